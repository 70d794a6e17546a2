"""Synthetic pictures of no known sign, made from the training pictures and from random shapes."""

from collections.abc import Sequence
from random import Random

import cv2
import numpy as np

from geo.cnn.signs.augment import random_colour
from geo.cnn.signs.pixels import Floats, Image, cut

_MASK_SIDE = 48
_LETTERS = "ACDEFHKLMNOPRUVXY44999aeh"
"""None of them looks like the first digit of one of GTSRB's speed limits, as B, G, S and Z do."""


def clutter(image: Image, side: int, rng: Random) -> Image:
    """A square with no whole sign in it: a piece of `image`'s border, or overlapping shapes."""
    if rng.random() < 0.3:
        height, width = image.shape[:2]
        reach = rng.uniform(0.15, 0.4)
        x, y = rng.choice((0, 1 - reach)), rng.uniform(0, 1 - reach)
        x, y = (x, y) if rng.random() < 0.5 else (y, x)
        return cut(image, (x * width, y * height, (x + reach) * width, (y + reach) * height), side)
    cells, canvas = rng.choice((1, 2, 4, 8, 24)), 2 * side
    coarse = np.frombuffer(rng.randbytes(cells * cells), np.uint8).reshape(cells, cells)
    view = cv2.cvtColor(cv2.resize(coarse, (canvas, canvas)), cv2.COLOR_GRAY2RGB)
    for _ in range(rng.choice((0, 2, 5, 12, 30))):
        colour, reach = random_colour(rng), round(canvas * rng.uniform(0.15, 0.8) ** 2) + 1
        x, y, shape = rng.randrange(canvas), rng.randrange(canvas), rng.random()
        across, down = rng.randint(1, reach), rng.randint(1, reach)
        if shape < 0.45:
            cv2.rectangle(view, (x - across, y - down), (x + across, y + down), colour, cv2.FILLED)
        elif shape < 0.65:
            cv2.ellipse(view, (x, y), (across, down), rng.uniform(0, 180), 0, 360, colour, -1)
        else:
            end = rng.randrange(canvas), rng.randrange(canvas)
            cv2.line(view, (x, y), end, colour, rng.choice((1, 2, 4, 12)))
    return np.asarray(cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA))


def repainted(image: Image, box: Sequence[float], rng: Random) -> Image | None:
    """The sign with a random symbol for its own, in its own colours; None if it has no symbol.

    Often only half of the symbol is replaced, as unknown speed limits differ by one digit.
    """
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    is_half = rng.random() < 0.5
    x, y = left + width / 2, top + height * rng.uniform(0.49, 0.53 if is_half else 0.6)
    reach = rng.uniform(0.27 if is_half else 0.22, 0.32)
    rows = slice(max(round(y - reach * height), 0), round(y + reach * height))
    columns = slice(max(round(x - reach * width), 0), round(x + reach * width))
    patch = image[rows, columns]
    if min(patch.shape[:2]) < 8 or (paints := _ground_and_ink(patch)) is None:
        return None
    ground, ink = paints
    size = patch.shape[1], patch.shape[0]
    symbol = _random_digit_place(rng) if is_half else _random_symbol(rng)
    sharp = cv2.resize(symbol, size, interpolation=cv2.INTER_AREA) / np.float32(255)
    stroke = cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.4, 0.9))
    across, down = np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1])[:, None]
    cover = np.clip((1.15 - np.hypot(across, down)) * 5, 0, 1)
    # The red rim stays, so the sign keeps its shape.
    white = np.maximum(ground, ink) + 4
    redness = (patch[..., 0] + 4.0) / (patch[..., 1] + 4.0) * white[1] / white[0]
    cover *= np.clip((1.5 - redness) * 4, 0, 1)
    if cover.mean() < 0.4:
        return None
    if is_half:
        cover *= np.clip(0.5 - across * 8, 0, 1)
    change = cover[..., None] * (ground + stroke[..., None] * (ink - ground) - patch)
    if np.abs(change[..., 1]).mean() < (0.07 if is_half else 0.13) * abs(ink[1] - ground[1]):
        return None  # The old symbol would still show.
    result = image.copy()
    result[rows, columns] = patch + change
    return result


def _ground_and_ink(patch: Image) -> tuple[Floats, Floats] | None:
    """The two colours of a sign's middle, or None if it is blank."""
    height, width = patch.shape[:2]
    middle = patch[height // 4 : -(height // 6), width // 5 : -(width // 5)]
    colours = middle.reshape(-1, 3).astype(np.float32)
    colours = colours[np.argsort(colours[:, 1])]
    few = max(len(colours) // 7, 1)
    dark, light = colours[:few].mean(axis=0), colours[-few:].mean(axis=0)
    if light[1] < 1.4 * dark[1] + 3:
        return None
    # Symbols are light on blue, and dark on white.
    return (dark, light) if dark[2] > 1.35 * dark[0] else (light, dark)


def _random_symbol(rng: Random) -> Image:
    """Letters, or a few strokes and blobs, white on black."""
    mask = np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8)
    if rng.random() < 0.3:
        count = rng.randint(1, 3)
        inset = 12 if count == 1 else 3
        mask[6:-6, inset:-inset] = _random_letters(count, (_MASK_SIDE - 2 * inset, 36), rng)
        return mask
    x, y = rng.randint(10, 38), rng.randint(8, 42)
    for _ in range(rng.randint(3, 7)):
        end = rng.randint(8, 40), rng.randint(6, 44)
        if rng.random() < 0.25:
            cv2.circle(mask, end, rng.randint(3, 9), 255, rng.choice((cv2.FILLED, 3)))
        elif rng.random() < 0.85:
            cv2.line(mask, (x, y), end, 255, rng.randint(2, 7))
        x, y = end
    return mask


def _random_digit_place(rng: Random) -> Image:
    """One letter, where the first of two digits would stand."""
    mask = np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8)
    mask[7:-7, 3:24] = _random_letters(1, (21, 34), rng)
    return mask


def _random_letters(count: int, size: tuple[int, int], rng: Random) -> Image:
    text = "".join(rng.choices(_LETTERS, k=count))
    font, weight = cv2.FONT_HERSHEY_SIMPLEX, rng.randint(1, 3)
    line = np.zeros((64, 64 * count), np.uint8)
    cv2.putText(line, text, (4, 48), font, 1.2, 255, weight)
    x, y, width, height = cv2.boundingRect(line)
    return np.asarray(cv2.resize(line[y - 1 : y + height + 1, x - 1 : x + width + 1], size))
