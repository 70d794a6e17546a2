"""From photo files to features, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from geo.features.local import WORKING_SIDE_PX
from geo.imagery.errors import PhotoError
from geo.imagery.photo import Photo
from geo.imagery.views import View, load_views
from geo.retrieval.feature import AnyFeature

STORED_CUTS = 4
"""The number of views that an indexed 360° photo is cut into."""

_BATCH_VIEWS = 32


@dataclass
class Extracted:
    """A photo's features by name, one item per view, or the reason why there are none."""

    photo: Photo
    facing_deg: list[float | None] = field(default_factory=list)
    raws: dict[str, list[Any]] = field(default_factory=dict)
    failure: str | None = None


def facing_deg(view: View) -> float | None:
    """A view's heading or, failing that, its angle within its 360° photo."""
    return view.turn_deg if view.heading_deg is None else view.heading_deg


def extract_photos(batch: Sequence[Extracted], features: Mapping[str, AnyFeature]) -> None:
    """Add to each item the features that it lacks. A photo that lacks none is not read."""
    for loaded in _load(batch, features):
        for name, feature in features.items():
            wanting = [(item, views) for item, views in loaded if name not in item.raws]
            raws = iter(feature.extract([view.pixels for _, views in wanting for view in views]))
            for item, views in wanting:
                item.raws[name] = [next(raws) for _ in views]


def _load(
    batch: Sequence[Extracted], features: Mapping[str, AnyFeature]
) -> Iterator[list[tuple[Extracted, list[View]]]]:
    """Decode a few photos at a time: enough to fill a GPU's batch, and few enough to hold."""
    loaded: list[tuple[Extracted, list[View]]] = []
    for item in batch:
        if item.failure or features.keys() <= item.raws.keys():
            continue
        try:
            views = load_views(item.photo, WORKING_SIDE_PX, STORED_CUTS)
        except PhotoError as error:
            item.failure = str(error)
            continue
        item.facing_deg = [facing_deg(view) for view in views]
        loaded.append((item, views))
        if sum(len(views) for _, views in loaded) >= _BATCH_VIEWS:
            yield loaded
            loaded = []
    yield loaded
