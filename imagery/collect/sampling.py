"""Choosing photos that lie evenly over an area, and 360° ones wherever there are any."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from geo.imagery.collect.service import Offer
from geo.imagery.distance import coordinates
from geo.imagery.photo import Position

MIN_SPACING_M = 5.0
"""Photos closer than this show the same place."""

_SHRINK = 0.85


class Sample(NamedTuple):
    """Chosen photos. None is within `spacing_m` of another, or of a position already held."""

    offers: list[Offer]
    spacing_m: float


def rank(offer: Offer) -> tuple[bool, str]:
    """Orders 360° photos first, and then at random but the same in every run."""
    return offer.sphere is None, offer.key


def spread(offers: Sequence[Offer], count: int, held: Sequence[Position] = ()) -> Sample:
    """Choose up to `count` photos in the gaps between the `held` positions.

    This is Poisson-disc sampling with a shrinking radius, so any first part of the sample is
    even too. A flat photo is chosen only if no 360° photo lies within the radius.
    """
    offers = sorted(offers, key=rank)
    if not offers:
        return Sample([], MIN_SPACING_M)
    points = coordinates([offer.position for offer in offers])
    spherical = np.array([offer.sphere is not None for offer in offers])
    tree = cKDTree(points)
    # The distance to the nearest photo taken; exact wherever it is below the radius.
    gap_m = cKDTree(coordinates(held)).query(points)[0]
    to_sphere_m = np.where(spherical, math.inf, cKDTree(points[spherical]).query(points)[0])
    chosen: list[Offer] = []
    radius_m = float(np.linalg.norm(np.ptp(points, axis=0))) + 2 * MIN_SPACING_M
    while radius_m > MIN_SPACING_M:
        radius_m = max(radius_m * _SHRINK, MIN_SPACING_M)
        for index in np.flatnonzero(np.minimum(gap_m, to_sphere_m) >= radius_m).tolist():
            if gap_m[index] >= radius_m:
                chosen.append(offers[index])
                if len(chosen) >= count:
                    return Sample(chosen, radius_m)
                near = tree.query_ball_point(points[index], radius_m)
                apart_m = np.linalg.norm(points[near] - points[index], axis=1)
                gap_m[near] = np.minimum(gap_m[near], apart_m)
    return Sample(chosen, MIN_SPACING_M)
