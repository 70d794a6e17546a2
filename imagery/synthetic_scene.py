"""What stands at a place of the synthetic Colorado, and how one visit finds it."""

import math
import random
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.imagery.synthetic_land import Site, mountains
from geo.imagery.synthetic_render import NOISE_SIDE, TEXTURE_SIDE, Scene

_Bytes = NDArray[np.uint8]
_Colour = Sequence[float]  # BGR
_PAINTS = (
    *((62, 78, 150), (84, 112, 170), (140, 178, 208), (196, 216, 226), (222, 226, 228)),
    *((160, 156, 150), (168, 140, 104), (112, 136, 96), (66, 88, 118), (52, 52, 140)),
)
_SIGN_PAINTS = ((60, 110, 20), (140, 70, 20), (40, 40, 170), (30, 60, 100), (40, 36, 34))
_TRADES = ("CAFE", "FEED", "MOTEL", "RANCH", "TOOLS", "BOOKS", "INN", "GAS", "DELI", "CAMP")
_OWNERS = ("ELK", "ASPEN", "MESA", "PINE", "GOLD", "BEAR", "SAGE", "FOX", "RIO", "PEAK", "OX")
_VARIANTS = 6
_PINE, _BROADLEAF, _SHRUB, _ROCK, _POLE = range(5)
_TONES = ((48, 84, 44), (48, 122, 84), (92, 128, 112), (122, 134, 150), (54, 68, 88))
_BEARINGS = 4 * NOISE_SIDE


def build_scene(site: Site, again: bool) -> Scene:
    """The landmarks come from the site alone; light, clouds and a revisit's pose from the visit."""
    rng = random.Random(f"{site.seed} {site.number}")
    visit = random.Random(f"{site.seed} {site.number} {again}")
    urban = rng.random() < site.town
    half_width_m = rng.uniform(5, 6.5) if urban else rng.uniform(3.2, 4.2)
    layout = _Layout(rng, site, half_width_m)
    layout.add_street() if urban else layout.add_farms()
    layout.add_nature(12 if urban else round(35 + 70 * site.mountains))

    along_m = visit.choice((-1, 1)) * visit.uniform(2, 5.5) * again
    across_m, road = visit.uniform(-2, 2) * again, math.radians(site.road_deg)
    panels = np.array(layout.panels, np.float32)
    sun = visit.uniform(0, 2 * math.pi)
    facing = np.arctan2(panels[:, 3] - panels[:, 1], panels[:, 2] - panels[:, 0])
    panels = np.column_stack([panels, 0.88 + 0.17 * np.cos(facing - sun)])
    # A wall is as near as its nearest point, which keeps a house in front of its neighbour.
    ends = np.sort(panels[:, :4].reshape(-1, 2, 2), axis=1)
    nearest = np.clip(np.array([across_m, along_m]), ends[:, 0], ends[:, 1])
    order = np.argsort(np.hypot(*(nearest - (across_m, along_m)).T), kind="stable")
    cover, land = visit.uniform(-1.0, 0.9), _own_noise(rng)
    return Scene(
        panels=panels[order].astype(np.float32),
        textures=np.concatenate([_nature(), np.array(layout.textures)]),
        ridges=_ridges(site, rng, land),
        palette=_palette(site, rng, visit, cover, 1.0 if again else 0.4),
        road_deg=site.road_deg,
        road_half_width_m=half_width_m,
        pavement_m=3.5 * urban,
        snow_line=0.27 - 0.1 * site.mountains - 0.02 * site.tints[1],
        land=land,
        clouds=_own_noise(visit),
        cloud_cover=cover,
        camera_m=(
            along_m * math.sin(road) + across_m * math.cos(road),
            along_m * math.cos(road) - across_m * math.sin(road),
        ),
        turn_deg=visit.uniform(-12, 12) * again,
        horizon_row=240 + visit.uniform(-10, 10) * again,
    )


class _Layout:
    """Sets panels beside a road that runs along y."""

    def __init__(self, rng: random.Random, site: Site, half_width_m: float) -> None:
        self.rng, self.site, self.verge_m = rng, site, half_width_m
        self.panels: list[tuple[float, ...]] = []
        self.textures: list[_Bytes] = []
        self.lots: list[tuple[float, float]] = []

    def add_street(self) -> None:
        rng = self.rng
        for side in (-1, 1):
            y = rng.uniform(-62, -50)
            while y < 50:
                width, floors = rng.uniform(9, 14), rng.randint(1, 3) + (self.site.town > 0.85)
                x = side * (self.verge_m + rng.uniform(8, 12))
                if rng.random() < 0.8:
                    texture = self.keep(_building(rng, self.paint(), floors, gabled=False))
                    corners = [
                        (x, y),
                        (x, y + width),
                        (x + side * 10, y + width),
                        (x + side * 10, y),
                    ]
                    corners = corners[::-side]
                    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
                        self.panels.append((*start, *end, 1.2 + 3.1 * floors, texture))
                    self.lots.append((x + side * 5, y + width / 2))
                y += width + rng.uniform(0.5, 5)
        self.add_roadside(signs=2)

    def add_farms(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(2, 5)):
            x, y = self.spot(12, 40)
            floors = rng.randint(1, 2)
            if self.is_free(x, y):
                texture = self.keep(_building(rng, self.paint(), floors, gabled=True))
                self.stand(x, y, rng.uniform(9, 14), 3.5 + 2.8 * floors, texture)
                self.lots.append((x, y))
        self.add_roadside(signs=rng.randint(1, 3))

    def add_roadside(self, signs: int) -> None:
        rng = self.rng
        for _ in range(signs):
            x = rng.choice((-1, 1)) * (self.verge_m + rng.uniform(3, 5))
            size = rng.uniform(3, 4.2)
            self.stand(
                x, rng.choice((-1, 1)) * rng.uniform(9, 22), size, size, self.keep(_sign(rng))
            )
        x, first = rng.choice((-1, 1)) * (self.verge_m + 2.5), rng.uniform(-100, -70)
        for pole in range(7):
            self.stand(x, first + 30 * pole, 2.6, 9, _POLE * _VARIANTS)

    def add_nature(self, count: int) -> None:
        rng, high, green = self.rng, self.site.mountains, self.site.tints[1]
        weights = (3 * high**2, 0.15 + 0.5 * green + self.site.town, 1.3 - high, 0.1 + 0.5 * high)
        for kind in rng.choices(range(4), weights, k=count):
            x, y = self.spot(6, 90 if kind < _SHRUB else 35)
            height = rng.uniform(0.6, 1.2) * (12, 9, 1.7, 2)[kind]
            if self.is_free(x, y):
                texture = kind * _VARIANTS + rng.randrange(_VARIANTS)
                self.stand(x, y, height * (0.5, 0.9, 1.6, 1.7)[kind], height, texture)

    def spot(self, least_m: float, most_m: float) -> tuple[float, float]:
        x = self.rng.choice((-1, 1)) * (self.verge_m + self.rng.uniform(least_m, most_m))
        return x, self.rng.uniform(-1.2, 1.2) * most_m

    def is_free(self, x: float, y: float) -> bool:
        return all(math.dist((x, y), lot) > 10 for lot in self.lots)

    def stand(self, x: float, y: float, width: float, height: float, texture: int) -> None:
        """A cut-out that faces the middle of the place, and stays so for later visits."""
        half = width / 2 / math.hypot(x, y)
        self.panels.append(
            (x - y * half, y + x * half, x + y * half, y - x * half, height, texture)
        )

    def paint(self) -> _Colour:
        choice = round(self.rng.gauss(self.site.tints[2] * len(_PAINTS), 1.8))
        return [c + self.rng.uniform(-10, 10) for c in _PAINTS[choice % len(_PAINTS)]]

    def keep(self, picture: _Bytes) -> int:
        self.textures.append(_texture(picture, self.rng, 0.05))
        return len(_nature()) + len(self.textures) - 1


@cache
def _noise() -> NDArray[np.float32]:
    """Two by two tiles of fractal noise with mean 0 and deviation 1."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(NOISE_SIDE), np.fft.fftfreq(NOISE_SIDE)))
    white = np.fft.rfft2(np.random.default_rng(0).normal(size=(NOISE_SIDE, NOISE_SIDE)))
    tile = np.fft.irfft2(white / (frequency + 0.008) ** 1.35)
    return np.tile((tile - tile.mean()) / tile.std(), (2, 2)).astype(np.float32)


def _own_noise(rng: random.Random) -> NDArray[np.float32]:
    """A sum of shifted tiles: one shared tile would make unrelated places match."""
    shifts = [(rng.randrange(NOISE_SIDE), rng.randrange(NOISE_SIDE)) for _ in range(3)]
    first, second, third = (_noise()[y : y + NOISE_SIDE, x : x + NOISE_SIDE] for x, y in shifts)
    tile: NDArray[np.float32] = first + second
    tile -= third
    tile *= 1 / math.sqrt(3)
    return tile


def _ridges(site: Site, rng: random.Random, land: NDArray[np.float32]) -> NDArray[np.float32]:
    """Three skylines, each as high as the land is mountainous that far off in that direction."""
    bearings = np.linspace(0, 2 * np.pi, 65)
    reach = np.array([[0.03], [0.2], [0.6]])
    lat, lon = site.position.lat or 0.0, site.position.lon or 0.0
    relief = mountains(lat + reach * np.cos(bearings), lon + reach * np.sin(bearings))
    steps = np.arange(_BEARINGS) / _BEARINGS
    ridges = []
    for height, around in zip((0.07, 0.14, 0.23), relief, strict=True):
        row = np.convolve(np.tile(land[rng.randrange(NOISE_SIDE)], 3), np.ones(3) / 3, "same")
        shape = np.interp((steps + 1 + rng.random() / 2) * NOISE_SIDE, np.arange(len(row)), row)
        ridges.append(height * (0.06 + np.interp(steps * 64, range(65), around)) * (1 + shape / 4))
    return np.array(ridges, np.float32)


def _palette(
    site: Site, rng: random.Random, visit: random.Random, cover: float, change: float
) -> NDArray[np.float32]:
    def blend(a: _Colour, b: _Colour, share: float) -> list[float]:
        return [x + (y - x) * share for x, y in zip(a, b, strict=True)]

    red, green, _ = site.tints
    haze = (236, 222, 206)
    zenith = blend(blend((214, 132, 58), (190, 96, 30), site.mountains), haze, max(cover, 0) / 2)
    lush = 0.55 * green + 0.35 * site.mountains + rng.uniform(0, 0.1)
    grass = blend((92, 168, 188), (52, 118, 72), lush)
    soil = blend((124, 154, 174), (76, 108, 166), red)
    near = blend(grass, (50, 76, 48), 0.15 + 0.7 * site.mountains)
    hills = blend(blend(soil, (70, 86, 62), site.mountains), haze, 0.22)
    exposure, warmth = 1 + change * visit.uniform(-0.3, 0.1), change * visit.uniform(-0.06, 0.14)
    light = [exposure * (1 + warmth * channel) for channel in (-1, 0, 0.7)]
    asphalt = [rng.uniform(82, 108)] * 3
    return np.array(
        [zenith, haze, grass, soil, asphalt, near, hills, (168, 142, 130), light], np.float32
    )


def _canvas() -> _Bytes:
    return np.zeros((TEXTURE_SIDE, TEXTURE_SIDE, 4), np.uint8)


def _box(picture: _Bytes, x: float, y: float, width: float, height: float, paint: _Colour) -> None:
    corners = (round(x), round(y)), (round(x + width), round(y + height))
    cv2.rectangle(picture, *corners, (*paint, 255), cv2.FILLED)


def _shape(picture: _Bytes, points: Sequence[tuple[float, float]], paint: _Colour) -> None:
    cv2.fillPoly(picture, [np.array(points, np.int32)], (*paint, 255))


def _letter(picture: _Bytes, text: str, x: int, y: int, scale: float) -> None:
    letters = np.zeros(picture.shape[:2], np.uint8)
    cv2.putText(letters, text, (x, y), cv2.FONT_HERSHEY_DUPLEX, scale, 255, 1, cv2.LINE_AA)
    cv2.max(picture, cv2.merge([letters] * 4), picture)


def _texture(picture: _Bytes, rng: random.Random, roughness: float) -> _Bytes:
    """Weather a drawing, and lay it out column by column as the renderer reads it."""
    x, y = (rng.randrange(NOISE_SIDE - TEXTURE_SIDE) for _ in range(2))
    stains = 1 + roughness * _noise()[y : y + TEXTURE_SIDE, x : x + TEXTURE_SIDE]
    gain = cv2.merge([stains, stains, stains, np.ones_like(stains)])
    return np.asarray(cv2.transpose(cv2.multiply(picture, gain, dtype=cv2.CV_8U)), np.uint8)


def _building(rng: random.Random, paint: _Colour, floors: int, gabled: bool) -> _Bytes:
    picture, eaves = _canvas(), rng.randint(40, 56) if gabled else 6
    dark, trim = [0.55 * c for c in paint], rng.choice(((225, 232, 235), (48, 52, 60)))
    _box(picture, 4 * gabled, eaves, 127 - 8 * gabled, 128, paint)
    picture[eaves :: rng.randint(3, 6), :, :3] -= picture[-1, :, :3] // 10
    inset = rng.choice((14, 26, 63)) * gabled
    _shape(picture, [(0, eaves), (inset, 0), (127 - inset, 0), (127, eaves)], dark)
    _box(picture, 0, eaves, 127, 1, trim)
    bays, storey = rng.randint(3, 5), (122 - eaves) / floors
    bay, door, glazed = 116 / bays, rng.randrange(bays), rng.uniform(0.4, 0.65)
    for floor, column in np.ndindex(floors, bays):
        x, y = 6 + bay * (column + (1 - glazed) / 2), eaves + storey * (floor + 0.33)
        entrance = floor == floors - 1 and column == door
        width, height = bay * glazed, storey * (0.8 if entrance else 0.45)
        if entrance or rng.random() < 0.88:
            _box(picture, x - 1, y - 1, width + 2, height + 2, trim)
            glass = rng.choice(((50, 40, 32), (82, 66, 52), (96, 76, 60), (180, 146, 116)))
            _box(picture, x, y, width, height, dark if entrance else glass)
            _box(picture, x, y, width, height * rng.choice((0, 0, 0.3, 0.6)), (176, 196, 204))
    _box(picture, 4 * gabled, 125, 127 - 8 * gabled, 3, dark)
    if rng.random() < (0.3 if gabled else 0.8):
        x, y = rng.randint(6, 38), round(eaves + storey * (floors - 1)) - 2
        _box(picture, x, y, 82, 11, rng.choice(_SIGN_PAINTS))
        _letter(picture, f"{rng.choice(_OWNERS)} {rng.choice(_TRADES)}", x + 3, y + 10, 0.38)
    return picture


def _sign(rng: random.Random) -> _Bytes:
    picture = _canvas()
    for x in (20, 102):
        _box(picture, x, 60, 5, 68, (60, 76, 96))
    _box(picture, 1, 1, 125, 76, (230, 232, 232))
    _box(picture, 4, 4, 119, 70, rng.choice(_SIGN_PAINTS))
    _letter(picture, rng.choice(_OWNERS), rng.randint(8, 30), 34, 0.95)
    _letter(picture, f"{rng.choice(_TRADES)} {rng.randint(1, 99)}", 9, 64, 0.7)
    return picture


@cache
def _nature() -> _Bytes:
    """Plants, rocks and poles. All places share them, so a match on one proves little."""
    rng, textures = random.Random(0), []
    for kind, _ in np.ndindex(5, _VARIANTS):
        picture = _canvas()
        tone = [c + rng.uniform(-9, 9) for c in _TONES[kind]]
        if kind in (_PINE, _BROADLEAF, _POLE):
            _box(picture, 60, 3 if kind == _POLE else 50, 7, 128, (46, 60, 80))
        if kind == _POLE:
            _box(picture, 6, 9, 116, 1, tone)
            _box(picture, 22, 19, 84, 1, tone)
        for _ in range((700, 900, 700, 60, 0)[kind]):
            down, across = math.sqrt(rng.random()), rng.uniform(-1, 1)
            if kind == _PINE:
                x, y, size = 64 + 54 * down * across, 5 + 104 * down, 3 + 6 * down
            else:
                angle, size = across * math.pi, 22 if kind == _ROCK else 6
                x, up = 64 + (60 - size) * down * math.sin(angle), down * math.cos(angle)
                y = 52 - 44 * up if kind == _BROADLEAF else 124 - (118 - size) * abs(up)
            light = rng.uniform(0.65, 1.25) * (1.25 - (x + y) / 420)
            corners = [
                (x + size * math.cos(a), y + size * math.sin(a) * (0.5 if kind == _PINE else 1))
                for a in (1.26 * corner + rng.random() for corner in range(5))
            ]
            _shape(picture, corners, [light * c for c in tone])
        textures.append(cv2.GaussianBlur(_texture(picture, rng, 0.1), (3, 3), 0.7))
    return np.array(textures, np.uint8)
