"""From the photos of queries to rankings, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from geo.features.arrays import Bytes
from geo.features.local import WORKING_SIDE_PX
from geo.imagery.errors import PhotoError
from geo.imagery.photo import Photo, Place, Skipped
from geo.imagery.views import View, load_views
from geo.retrieval.searcher import Ranking, Searcher
from geo.retrieval.threads import map_on_cores

QUERY_CUTS = 8
"""A 360° query is cut twice as finely as a reference, so that some cut lines up at any turn."""

Sight = tuple[Bytes, float | None]
"""A view's pixels, and the way that it faces if known."""

Change = Callable[[list[Sight]], list[Sight]]


@dataclass(frozen=True)
class Answer:
    """The photos that were read and those that were not. If any was, a ranking per method."""

    paths: list[Path]
    skipped: list[Skipped]
    rankings: list[Ranking]


def answer_queries(
    searcher: Searcher, queries: Sequence[Place], top: int, change: Change | None = None
) -> Iterator[Answer]:
    """Spread many queries over the cores, or else the views of the only one.

    `change` alters each query's views first.
    """
    spread = map_on_cores if len(queries) == 1 else map

    def answer(query: Place) -> Answer:
        paths, skipped, sights = load_query(query, spread)
        if not sights:
            return Answer(paths, skipped, [])
        sights = change(sights) if change else sights
        observations = list(spread(lambda sight: searcher.observe(*sight), sights))
        rankings = [searcher.rank(method, observations, top) for method in searcher.methods]
        return Answer(paths, skipped, rankings)

    return map(answer, queries) if len(queries) == 1 else map_on_cores(answer, queries)


def load_query(
    query: Place, spread: Callable[..., Iterator[list[View] | Skipped]] = map
) -> tuple[list[Path], list[Skipped], list[Sight]]:
    """The photos that can be read, those that cannot, and the views of the former."""
    loaded = dict(zip(query.photos, spread(_load, query.photos), strict=True))
    read = {photo.path: views for photo, views in loaded.items() if isinstance(views, list)}
    # The angles within a 360° photo say nothing of how it lies to another photo.
    sights = [
        (view.pixels, view.turn_deg if len(read) == 1 else view.heading_deg)
        for cut in read.values()
        for view in cut
    ]
    return list(read), [item for item in loaded.values() if isinstance(item, Skipped)], sights


def _load(photo: Photo) -> list[View] | Skipped:
    try:
        return load_views(photo, WORKING_SIDE_PX, QUERY_CUTS)
    except PhotoError as error:
        return Skipped(photo.path, str(error))
