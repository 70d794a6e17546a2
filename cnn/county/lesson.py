"""What a county net learns from, and how it is to be trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geo.cnn.county.settings import CountySettings
from geo.cnn.training import Recipe, Schedule
from geo.cnn.training_batches import Samples
from geo.imagery.spacing import Metres

THUMBNAIL_PX = (80, 50)
HEADINGS = 4


class Views(NamedTuple):
    """One place's inputs, a row for each view, and the way that each faces in degrees or NaN."""

    inputs: NDArray[Any]
    facing_deg: NDArray[np.floating]


@dataclass(frozen=True)
class Examples:
    """Places, each with the number of its region and its point."""

    views: Sequence[Views]
    regions: NDArray[np.intp]
    points_m: Metres


@dataclass(frozen=True)
class Lesson:
    settings: CountySettings
    training: Examples
    region_count: int


@dataclass(frozen=True)
class Plan:
    """`samples(examples, varied)` makes the batches. Output `i` counts for `output_regions[i]`."""

    recipe: Recipe
    schedule: Schedule
    samples: Callable[[Examples, bool], Samples]
    output_regions: NDArray[np.intp]


def by_heading(views: Views) -> NDArray[Any]:
    """The views that face nearest to north, east, south and west. A slot with none is zero.

    Views with no heading fill the free slots in their order.
    """
    slots = np.zeros((HEADINGS, *views.inputs.shape[1:]), views.inputs.dtype)
    apart = np.abs((views.facing_deg[:, None] - 90 * np.arange(HEADINGS) + 180) % 360 - 180)
    apart = np.nan_to_num(apart, nan=999)
    for _ in range(min(len(apart), HEADINGS)):
        view, slot = np.unravel_index(apart.argmin(), apart.shape)
        slots[slot] = views.inputs[view]
        apart[view] = apart[:, slot] = np.inf
    return slots
