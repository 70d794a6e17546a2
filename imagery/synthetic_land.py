"""The geography of the synthetic Colorado: where its places lie, and what the land is like."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geo.imagery.photo import Position

PLACES_PER_DRIVE = 4
_STOP_SPACING_M = 1200.0
_METRES_PER_DEGREE = 111_100.0
# Latitude, longitude and radius in degrees of Golden, Denver, Colorado Springs, Fort Collins,
# Boulder, Pueblo, Greeley, Grand Junction, Durango, Leadville, Alamosa, Sterling, Lamar, Craig.
_TOWNS = np.array([
    (39.76, -105.22, 0.06), (39.74, -104.99, 0.20), (38.83, -104.82, 0.12), (40.59, -105.08, 0.08),
    (40.01, -105.27, 0.06), (38.25, -104.61, 0.08), (40.42, -104.71, 0.07), (39.06, -108.55, 0.07),
    (37.28, -107.88, 0.05), (39.25, -106.29, 0.04), (37.47, -105.87, 0.04), (40.63, -103.21, 0.04),
    (38.09, -102.62, 0.04), (40.52, -107.55, 0.04),
])  # fmt: skip


@dataclass(frozen=True)
class Site:
    """A place of the world. `town`, `mountains` and the three `tints` run from 0 to 1."""

    seed: int
    number: int
    position: Position
    sequence: str
    time: datetime
    road_deg: float
    elevation_m: float
    town: float
    mountains: float
    tints: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"place-{self.number:05d}"


def find_site(seed: int, number: int) -> Site:
    """One stop of a short straight drive. The first drive, and a third of all, start in a town."""
    drive, stop = divmod(number, PLACES_PER_DRIVE)
    rng = np.random.default_rng([seed, drive, 0])
    lat, lon = rng.uniform(37.05, 40.95), rng.uniform(-108.98, -102.12)
    if drive % 3 == 0:
        town_lat, town_lon, radius = _TOWNS[drive // 3 % len(_TOWNS)]
        lat, lon = rng.uniform(-0.6, 0.6, 2) * radius + (town_lat, town_lon)
    road, along_m = rng.uniform(0, 2 * math.pi), stop * _STOP_SPACING_M
    position = move(Position(lat, lon), along_m * math.sin(road), along_m * math.cos(road))
    lat, lon = position.lat or 0.0, position.lon or 0.0
    start = datetime(2024, 5, 1, 15, tzinfo=UTC) + timedelta(int(rng.integers(150)))
    relief = float(mountains(lat, lon))
    nearest = np.min(np.hypot(_TOWNS[:, 0] - lat, 0.78 * (_TOWNS[:, 1] - lon)) / _TOWNS[:, 2])
    # Slow waves of soil, vegetation and paint, about a county or two long.
    waves = ((1.9, 0.7), (-0.9, 1.7), (2.3, -2.1))
    tints = tuple(0.5 + 0.5 * math.sin(north * lat + east * lon) for north, east in waves)
    return Site(
        *(seed, number, position, f"drive-{drive:04d}", start + timedelta(seconds=75 * stop)),
        road_deg=math.degrees(road),
        elevation_m=1080 + 180 * min(-102 - lon, 3) + 1500 * relief,
        town=math.exp(-(nearest**2) / 2),
        mountains=relief,
        tints=tints,
    )


def mountains(lat: ArrayLike, lon: ArrayLike) -> NDArray[np.float64]:
    """How mountainous the land is: 0 on the plains, 1 in the Rockies, less on the far plateau."""
    lat, lon = np.asarray(lat), np.asarray(lon)
    front_range = 0.5 - 0.5 * np.tanh((lon + 105.25) / 0.25)
    plateau = 0.5 - 0.5 * np.tanh((lon + 108.0) / 0.4)
    valleys = 0.85 + 0.15 * np.sin(3.1 * lat) * np.cos(2.7 * lon)
    return np.asarray(front_range * (1 - 0.65 * plateau) * valleys)


def move(position: Position, east_m: float, north_m: float) -> Position:
    """A position a short way off."""
    lat, lon = position.lat or 0.0, position.lon or 0.0
    east_deg = east_m / (_METRES_PER_DEGREE * math.cos(math.radians(lat)))
    return Position(float(lat + north_m / _METRES_PER_DEGREE), float(lon + east_deg))
