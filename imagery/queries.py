"""From what the user points at to queries: places whose position may be unknown."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geo.imagery.distance import distance_m
from geo.imagery.errors import GeoError
from geo.imagery.names import MAX_VIEWS
from geo.imagery.photo import Photo, Place, Skipped
from geo.imagery.places import group_places
from geo.imagery.sources import find_photos

MAX_SPREAD_M = 25.0
MAX_SPREAD_FRAMES = 2
MAX_SPREAD_S = 300.0
MAX_UNLABELLED_VIEWS = 4


def read_queries(path: Path, each: bool) -> tuple[list[Place], list[Skipped]]:
    """Read a photo, a folder or a table as one query, or with `each` as many.

    With `each`, every photo is a query, and so is a subfolder that forms a place or holds at
    most four photos with no positions or times. Also returns the files that were left out.

    Raises:
        GeoError: there is no usable photo, or one query was asked for and they show several.
    """
    found = find_photos([path])
    if not found.photos:
        if not found.skipped:
            raise GeoError(f"{path}: holds no photos")
        first = found.skipped[0]
        if first.path.name == path.name:
            raise GeoError(f"{path}: {first.reason}")
        raise GeoError(f"{path}: holds no usable photo; {first.path.name}: {first.reason}")
    root = path.resolve() if path.is_dir() else path.parent.resolve()
    if each:
        return _split(root, found.photos), found.skipped
    if evidence := _several_places(found.photos):
        raise GeoError(
            f"{path} shows several places: {evidence}. Add --each to search for each on its own."
        )
    name = root.name if path.is_dir() else path.name
    return [_query(name, found.photos)], found.skipped


def _split(root: Path, photos: Sequence[Photo]) -> list[Place]:
    folders = defaultdict(list)
    for photo in photos:
        folders[photo.path.parent].append(photo)
    queries = []
    for folder, views in folders.items():
        if folder != root and len(views) > 1 and _forms_place(views):
            queries.append(_query(_name(root, folder), views))
        else:
            queries += [_query(_name(root, view.path), [view]) for view in views]
    return queries


def _forms_place(photos: Sequence[Photo]) -> bool:
    if len(photos) > MAX_VIEWS:
        return False
    unlabelled = all(p.position is None and p.time is None and p.place is None for p in photos)
    return (unlabelled and len(photos) <= MAX_UNLABELLED_VIEWS) or len(group_places(photos)) == 1


def _several_places(photos: Sequence[Photo]) -> str | None:
    """What shows that these are not the views of one place, if anything does."""
    if len(photos) > MAX_VIEWS:
        return f"it has {len(photos)} photos, and one query takes at most {MAX_VIEWS}"
    if len(group_places(photos)) == 1:
        return None
    for a, b in itertools.combinations(photos, 2):
        pair = f"{a.path.name} and {b.path.name}"
        if a.place and b.place and a.place != b.place:
            return f"{a.place} and {b.place}"
        if a.position and b.position:
            if (apart_m := distance_m(a.position, b.position)) is not None:
                if apart_m > MAX_SPREAD_M:
                    return f"{pair} were taken {apart_m:,.0f} m apart"
                continue
            frames = [p.frame for p in (a.position, b.position) if p.frame is not None]
            if frames and max(frames) - min(frames) > MAX_SPREAD_FRAMES:
                return f"{pair} are {max(frames) - min(frames)} frames apart"
        if a.time is not None and b.time is not None and abs(a.time - b.time) > MAX_SPREAD_S:
            return f"{pair} were taken {abs(a.time - b.time) / 60:,.0f} minutes apart"
        if a.path.parent != b.path.parent:
            return f"{pair} are in different folders"
    return None


def _query(name: str, photos: Sequence[Photo]) -> Place:
    """The photos as one place, which stands and is timed as those with a position say."""
    placed = [photo for photo in photos if photo.position] or photos
    place = group_places([replace(photo, place=name) for photo in placed])[0]
    return replace(place, name=name, photos=tuple(photos))


def _name(root: Path, path: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
