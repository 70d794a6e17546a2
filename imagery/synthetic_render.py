"""A small ray caster: upright textured panels on a plain, under ridges and a sky.

The camera is level, so all pixels of a column meet a panel at one depth. Colours are BGR, and
the scene's axes are metres to the right of the road and along it.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

WIDTH, HEIGHT = 640, 400
TEXTURE_SIDE = 128
NOISE_SIDE = 512
_FOCAL = WIDTH / 2  # 90° wide, so four views close the circle.
_EYE_M = 2.3

_Floats = NDArray[np.float32]
_Bytes = NDArray[np.uint8]


class Scene(NamedTuple):
    """A place as one visit finds it."""

    panels: _Floats  # Rows of x0, y0, x1, y1, height, texture, brightness.
    textures: _Bytes  # (n, x, y, BGRA), premultiplied.
    ridges: _Floats  # (3, bearings), nearest first: the tangent of each skyline's elevation.
    palette: _Floats  # Zenith, haze, grass, soil, asphalt, three ridges, and the light's colour.
    road_deg: float
    road_half_width_m: float
    pavement_m: float
    snow_line: float
    land: _Floats  # Tiles of noise.
    clouds: _Floats
    cloud_cover: float
    camera_m: tuple[float, float]  # East and north of the place.
    turn_deg: float
    horizon_row: float


def render(scene: Scene, heading_deg: float) -> _Bytes:
    """The BGR view, 90° wide, that faces a compass heading plus the visit's turn."""
    road = math.radians(scene.road_deg)
    east, north = scene.camera_m
    x, y = (
        east * math.cos(road) - north * math.sin(road),
        east * math.sin(road) + north * math.cos(road),
    )
    columns = np.empty((WIDTH, HEIGHT, 3), np.uint8)
    colours = np.empty((HEIGHT, 4), np.float32)  # BGR so far, and the light still let through.
    sky = np.empty((HEIGHT // 2, 3), np.float32)
    _cast(scene, x, y, math.radians(heading_deg + scene.turn_deg) - road, sky, colours, columns)
    return np.asarray(cv2.GaussianBlur(cv2.transpose(columns), (3, 3), 0.55), np.uint8)


# The kernels allocate nothing, so they need not count references, which threads would fight over.
_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)


@_kernel  # type: ignore[untyped-decorator]
def _cast(
    scene: Scene, x: float, y: float, yaw: float, sky: _Floats, colours: _Floats, out: _Bytes
) -> None:
    for column in range(WIDTH):
        right = (column - (WIDTH - 1) / 2) / _FOCAL
        dx, dy = math.sin(yaw) + right * math.cos(yaw), math.cos(yaw) - right * math.sin(yaw)
        for row in range(HEIGHT):
            colours[row, 0] = colours[row, 1] = colours[row, 2] = 0
            colours[row, 3] = 1
        _panels(scene, x, y, dx, dy, colours)
        if column % 2 == 0:
            _sky(scene, dx, dy, sky)
        _skyline(scene, dx, dy, sky, colours)
        _ground(scene, x, y, dx, dy, colours)
        blue, green, red = scene.palette[8, 0], scene.palette[8, 1], scene.palette[8, 2]
        for row in range(HEIGHT):
            out[column, row, 0] = min(int(colours[row, 0] * blue), 255)
            out[column, row, 1] = min(int(colours[row, 1] * green), 255)
            out[column, row, 2] = min(int(colours[row, 2] * red), 255)


@_kernel  # type: ignore[untyped-decorator]
def _panels(scene: Scene, x: float, y: float, dx: float, dy: float, colours: _Floats) -> None:
    """Panels are sorted nearest first, and each is seen from one side."""
    panels, textures, last = scene.panels, scene.textures, TEXTURE_SIDE - 1.001
    for index in range(len(panels)):
        px, py = panels[index, 0] - x, panels[index, 1] - y
        ex, ey = panels[index, 2] - panels[index, 0], panels[index, 3] - panels[index, 1]
        facing = dy * ex - dx * ey
        depth, along = (py * ex - px * ey) / facing, (py * dx - px * dy) / facing
        if facing < 1e-6 or depth < 0.5 or not 0 <= along < 1:
            continue
        foot = scene.horizon_row + _FOCAL * _EYE_M / depth
        top = foot - _FOCAL * panels[index, 4] / depth
        texture, u, rate = int(panels[index, 5]), int(along * last), last / (foot - top)
        fu = along * last - u
        for row in range(max(math.ceil(top), 0), min(math.ceil(foot), HEIGHT)):
            clear = colours[row, 3]
            if clear > 0.01:
                v = int((row - top) * rate)
                fv = (row - top) * rate - v
                for c in range(4):
                    a, b = textures[texture, u, v, c], textures[texture, u, v + 1, c]
                    p, q = textures[texture, u + 1, v, c], textures[texture, u + 1, v + 1, c]
                    value = (a * (1 - fv) + b * fv) * (1 - fu) + (p * (1 - fv) + q * fv) * fu
                    colours[row, c] += clear * value * (panels[index, 6] if c < 3 else -1 / 255)


@_kernel  # type: ignore[untyped-decorator]
def _skyline(scene: Scene, dx: float, dy: float, sky: _Floats, colours: _Floats) -> None:
    palette, ridges, reach = scene.palette, scene.ridges, math.hypot(dx, dy)
    bearing = (math.atan2(dx, dy) / (2 * math.pi) + scene.road_deg / 360 + 1) % 1
    step = int(bearing * ridges.shape[1]) % ridges.shape[1]
    for row in range(int(scene.horizon_row) + 1):
        clear = colours[row, 3]
        if clear <= 0.01:
            continue
        rise = (scene.horizon_row - row) / (_FOCAL * reach)
        layer = 0
        while layer < 3 and rise > ridges[layer, step]:
            layer += 1
        if layer < 3:
            # The tile repeats four times round, so each quarter reads other rows of it.
            u, v = bearing * NOISE_SIDE * 4, rise * 260 + 150 * layer + bearing * NOISE_SIDE
            rough = _sample(scene.land, u, v)
            relief = 1 + (0.2 - 0.05 * layer) * (rough - _sample(scene.land, u + 5, v + 2))
            snow = min(max((rise + 0.018 * rough - scene.snow_line) * 60, 0), 1) * (layer == 2)
            for c in range(3):
                rock = palette[5 + layer, c]
                colours[row, c] += clear * relief * (rock + (236 - rock) * snow)
        else:
            for c in range(3):
                colours[row, c] += clear * sky[row // 2, c]


@_kernel  # type: ignore[untyped-decorator]
def _sky(scene: Scene, dx: float, dy: float, sky: _Floats) -> None:
    """The sky is smooth, so one value serves two rows and two columns."""
    palette, reach = scene.palette, math.hypot(dx, dy)
    for pair in range(int(scene.horizon_row) // 2 + 1):
        rise = (scene.horizon_row - 2 * pair) / (_FOCAL * reach)
        far = 20 / (reach * (rise + 0.1))  # Clouds lie on a ceiling.
        density = _sample(scene.clouds, dx * far, dy * far) + scene.cloud_cover
        cloud = min(max(density * 0.45, 0), 1) * min(rise * 7, 1)
        haze = 0.16 / (rise + 0.16)
        for c in range(3):
            blue = palette[0, c] + (palette[1, c] - palette[0, c]) * haze
            sky[pair, c] = blue + (250 - 8 * density - blue) * cloud


@_kernel  # type: ignore[untyped-decorator]
def _ground(scene: Scene, x: float, y: float, dx: float, dy: float, colours: _Floats) -> None:
    palette, edge = scene.palette, scene.road_half_width_m
    for row in range(int(scene.horizon_row) + 1, HEIGHT):
        clear = colours[row, 3]
        if clear <= 0.01:
            continue
        depth = _FOCAL * _EYE_M / (row - scene.horizon_row + 0.5)
        gx, gy = x + dx * depth, y + dy * depth
        haze = depth / (depth + 900)
        grain = _sample(scene.land, gx * 22, gy * 22) * 14 / (depth + 14)
        off_road = abs(gx) - edge
        first, second, mix, shade = 4, 4, 0.0, 1 + 0.05 * grain
        if off_road < 0:
            if -0.42 < off_road < -0.28 or (abs(gx) < 0.08 and gy - 8 * math.floor(gy / 8) < 3):
                shade *= 2.1
        elif off_road < scene.pavement_m:
            shade *= 1.3 if off_road < 0.2 or gy - 2 * math.floor(gy / 2) < 0.07 else 1.7
        else:
            patch = _sample(scene.land, gx * 1.3, gy * 1.3)
            mix = min(max(0.3 + 0.3 * patch + 0.3 * grain + max(1 - off_road, 0), 0), 1)
            first, second, shade = 2, 3, 1 + 0.13 * grain
        for c in range(3):
            value = shade * (palette[first, c] + (palette[second, c] - palette[first, c]) * mix)
            colours[row, c] += clear * (value + (palette[1, c] - value) * haze)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _sample(tile: _Floats, u: float, v: float) -> float:
    i, j, wrap = math.floor(u), math.floor(v), NOISE_SIDE - 1
    fu, fv = u - i, v - j
    near = tile[i & wrap, j & wrap] * (1 - fv) + tile[i & wrap, (j + 1) & wrap] * fv
    far = tile[(i + 1) & wrap, j & wrap] * (1 - fv) + tile[(i + 1) & wrap, (j + 1) & wrap] * fv
    return float(near + (far - near) * fu)
