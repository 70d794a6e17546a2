"""From a photo to the flat pictures that methods work on."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geo.imagery.image import decode, load_image, open_image, upright_size
from geo.imagery.metadata import read_gpano, read_heading
from geo.imagery.panorama import cut_view, fill_sphere, find_coverage, sphere_height, wraps_around
from geo.imagery.photo import Photo
from geo.imagery.strips import split_strip


@dataclass(frozen=True, slots=True)
class View:
    """A flat RGB picture that faces one way.

    `turn_deg` is the clockwise angle from the first view of the same 360° photo; it is known
    even when the heading is not. A flat photo has none.
    """

    pixels: NDArray[np.uint8]
    heading_deg: float | None
    turn_deg: float | None


def load_views(photo: Photo, short_side: int, cuts: int = 4) -> list[View]:
    """Load a flat photo as one view, or a 360° photo as `cuts` evenly spaced ones.

    Cut views are 90° wide, 8:5 and `short_side` high. They start at north if the heading is
    known, else at the picture's centre. A partial panorama gives only the views it covers.
    A strip gives its four views as they are, clockwise; its heading is that of the first.

    Raises:
        PhotoError: the file is not a usable image.
    """
    with open_image(photo.path) as image:
        heading = read_heading(image) if photo.heading_deg is None else photo.heading_deg
        width, height = upright_size(image)
        coverage = find_coverage(read_gpano(image), width, height)
        if coverage is None:
            return _flat_views(decode(image, short_side), heading)
        rows = sphere_height(short_side) * coverage.height
        pixels = decode(image, math.ceil(rows * min(1, width / height)))

    first_yaw = (coverage.left + coverage.width / 2 - 0.5) * 360 if heading is None else -heading
    turns = [t for t in (360 * cut / cuts for cut in range(cuts)) if coverage.holds(first_yaw + t)]
    if not turns or not (coverage.certain or wraps_around(pixels)):
        return [View(load_image(photo.path, short_side), heading, None)]
    sphere = fill_sphere(pixels, coverage)
    return [
        View(
            cut_view(sphere, first_yaw + turn, short_side),
            None if heading is None else turn,
            turn - turns[0],
        )
        for turn in turns
    ]


def _flat_views(pixels: NDArray[np.uint8], heading: float | None) -> list[View]:
    strip = split_strip(pixels)
    if strip is None:
        return [View(pixels, heading, None)]
    turns = (360 * index / len(strip) for index in range(len(strip)))
    return [
        View(view, None if heading is None else (heading + turn) % 360, turn)
        for view, turn in zip(strip, turns, strict=True)
    ]
