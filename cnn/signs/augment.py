"""How the compact net's training pictures are varied: framing, light, blur and damage.

One picture at a time, in 8 bits through OpenCV, so that it costs a fraction of the net's step.
"""

import math
from collections.abc import Sequence
from random import Random

import cv2
import numpy as np

from geo.cnn.signs.pixels import Box, Floats, Image, cut, widened

_LEVELS = np.arange(256, dtype=np.float32) / 255


def random_colour(rng: Random, brightest: float = 255) -> tuple[float, float, float]:
    """A grey, or less often a strong colour."""
    grey, tint = rng.uniform(0, brightest), rng.choice((0.1, 0.1, 0.6)) * brightest
    return grey + rng.uniform(-tint, tint), grey, grey + rng.uniform(-tint, tint)


def random_warp(rng: Random) -> Floats:
    """A turn and a shear, mostly small."""
    angle, shear = math.radians(rng.gauss(0, 7)), rng.gauss(0, 0.06)
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, shear - sin], [sin + rng.gauss(0, 0.04), cos]], np.float32)


def jittered(box: Sequence[float], deviation: float, rng: Random) -> Box:
    """Move each edge on its own, by `deviation` times the box's size."""
    left, top, right, bottom = box
    x, y = deviation * (right - left), deviation * (bottom - top)
    return rng.gauss(left, x), rng.gauss(top, y), rng.gauss(right, x), rng.gauss(bottom, y)


def sign_view(image: Image, box: Sequence[float], side: int, margin: float, rng: Random) -> Image:
    """The sign as the locator might frame it, on another day."""
    if rng.random() < 0.1:  # A crop that cuts into the sign.
        left, top, right, bottom = (max(round(edge), 0) for edge in jittered(box, 0.07, rng))
        if (inside := image[top:bottom, left:right]).size:
            image, box = inside, (box[0] - left, box[1] - top, box[2] - left, box[3] - top)
    frame = jittered(widened(box, rng.gauss(margin, 0.03)), 0.035, rng)
    return weathered(cut(image, frame, side, random_warp(rng)), rng)


def loose_view(
    image: Image, box: Sequence[float], backdrop: Image, side: int, rng: Random
) -> tuple[Image, Box]:
    """The sign as a person might crop it, and its box there, as fractions of the side.

    GTSRB has only a thin border, so the rest is the edge repeated or the square `backdrop`.
    """
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    low, high = rng.choice(((0.05, 0.35), (-0.12, 0.4), (0.0, 0.8), (0.3, 1.0)))
    x0, x1 = left - rng.uniform(low, high) * width, right + rng.uniform(low, high) * width
    y0, y1 = top - rng.uniform(low, high) * height, bottom + rng.uniform(low, high) * height
    view = cut(image, (x0, y0, x1, y1), side)
    x, y = 1 / (x1 - x0), 1 / (y1 - y0)
    if rng.random() < 0.65:
        kept = np.zeros((side, side), np.float32)
        rows = slice(max(round(-y0 * y * side), 0), round((image.shape[0] - y0) * y * side))
        columns = slice(max(round(-x0 * x * side), 0), round((image.shape[1] - x0) * x * side))
        kept[rows, columns] = 1
        if rng.random() < 0.7:  # Hide the seam, which a real photo does not have.
            kept = np.asarray(cv2.blur(kept, (3, 3)))
            gain = (cv2.mean(view)[1] + 1) / (cv2.mean(backdrop)[1] + 1)
            backdrop = np.asarray(cv2.convertScaleAbs(backdrop, alpha=gain))
        view = np.asarray(cv2.blendLinear(view, backdrop, kept, 1 - kept))
    place = (left - x0) * x, (top - y0) * y, (right - x0) * x, (bottom - y0) * y
    return weathered(view, rng), place


def weathered(view: Image, rng: Random) -> Image:
    """Apply each kind of damage with its own chance. `view` may be changed in place."""
    for chance, damage in DAMAGE:
        if rng.random() < chance:
            view = damage(view, rng)
    return view


def _stickers(view: Image, rng: Random) -> Image:
    side, brightest = len(view), float(view.max())
    for _ in range(rng.randint(1, 3)):
        x, y = rng.randrange(side), rng.randrange(side)
        reach_x, reach_y = rng.randint(1, side // 7), rng.randint(1, side // 7)
        corners = (x - reach_x, y - reach_y), (x + reach_x, y + reach_y)
        cv2.rectangle(view, *corners, random_colour(rng, brightest), cv2.FILLED)
    return view


def _branches(view: Image, rng: Random) -> Image:
    """Twigs, poles and scribbles."""
    side, colour = len(view), random_colour(rng, float(view.max()))
    for _ in range(rng.randint(1, 2)):
        ends = [(rng.randint(-5, side + 5), rng.randint(-5, side + 5)) for _ in range(2)]
        cv2.line(view, ends[0], ends[1], colour, rng.choice((1, 1, 2, 3)), cv2.LINE_AA)
    return view


def _shadow(view: Image, rng: Random) -> Image:
    """Uneven light: a smooth field, or one with the hard edges of sun through leaves."""
    cells = rng.randint(2, 6)
    coarse = np.frombuffer(rng.randbytes(cells * cells), np.uint8).reshape(cells, cells)
    field = cv2.resize(coarse, view.shape[:2], interpolation=cv2.INTER_CUBIC)
    edge = np.clip((_LEVELS - 0.5) * rng.choice((1, 3, 10)) + 0.5, 0, 1)
    darkest = rng.uniform(0.25, 0.8)
    light = cv2.LUT(field, (255 * (darkest + (1 - darkest) * edge)).astype(np.uint8))
    light = cv2.cvtColor(light, cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.multiply(view, light, scale=1 / (255 * math.sqrt(darkest))))


def _glare(view: Image, rng: Random) -> Image:
    """Overexposure, where white bleeds into the thin dark strokes."""
    bloom = cv2.blur(view, (3, 3))
    gain = rng.uniform(1.0, 2.2) * 255 / (float(bloom.max()) + 1)
    return np.asarray(cv2.addWeighted(view, gain / 2, bloom, gain / 2, 0))


def _distance(view: Image, rng: Random) -> Image:
    small = rng.randint(round(0.35 * len(view)), round(0.75 * len(view)))
    return np.asarray(cv2.resize(cv2.resize(view, (small, small)), view.shape[:2]))


def _motion(view: Image, rng: Random) -> Image:
    streak = np.zeros((7, 7), np.float32)
    x, y = rng.randint(-3, 3), rng.randint(-3, 3)
    cv2.line(streak, (3 - x, 3 - y), (3 + x, 3 + y), 1.0)
    return np.asarray(cv2.filter2D(view, -1, streak / streak.sum()))


def _colour(view: Image, rng: Random) -> Image:
    """Faded or vivid paint, under light of another colour."""
    saturation = rng.uniform(0.3, 1.7)
    mix = np.eye(3) * saturation + (1 - saturation) / 3
    return np.asarray(cv2.transform(view, mix * [[rng.gauss(1, 0.1)] for _ in range(3)]))


def _gamma(view: Image, rng: Random) -> Image:
    return np.asarray(cv2.LUT(view, (255 * _LEVELS ** rng.uniform(0.55, 1.4)).astype(np.uint8)))


def _night(view: Image, rng: Random) -> Image:
    """Few grey levels, and sensor noise."""
    noise = np.frombuffer(rng.randbytes(view.size), np.uint8).reshape(view.shape)
    gain = rng.uniform(20, 90) / (float(view.max()) + 1)
    return np.asarray(cv2.addWeighted(view, gain, noise, rng.uniform(0, 5) / 255, 0))


DAMAGE = (
    (0.3, _stickers),
    (0.2, _branches),
    (0.3, _shadow),
    (0.15, _glare),
    (0.25, _distance),
    (0.2, _motion),
    (0.6, _colour),
    (0.4, _gamma),
    (0.12, _night),
)
