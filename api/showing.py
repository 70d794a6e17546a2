"""Pages of results, places and features. Each shows itself in a notebook, and `save` writes it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from geo.api.paths import PathLike, as_paths
from geo.features.arrays import Bytes
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.queries import read_queries
from geo.imagery.synthetic import is_synthetic
from geo.report.page import Block, Page, Section, Strip
from geo.report.pictures import Shot, load_shots, picture
from geo.report.words import skipped_lines
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from geo.api.county_prediction import CountyPredictions
    from geo.bench.results import BenchResult

_SIDE_PX = 400
"""The height of the published system's views."""


def show_bench(result: BenchResult) -> Page:
    """The report on what `bench` returned."""
    from geo.report.bench import bench_page

    return bench_page(result)


def show_county(query: PathLike, found: CountyPredictions, *, each: bool = False) -> Page:
    """The report on what `predict_county` returned for this `query` and `each`, with no `top`."""
    from geo.report.county import Naming, county_page

    queries = read_queries(Path(query).expanduser(), each)[0]
    places = {photo.path: place for place in queries for photo in place.photos}
    if any(r.query[0] not in places or len(r.top) < len(found.regions) for r in found.results):
        raise UsageError("The map needs the predictions for this same query, made with no `top`.")
    namings = [
        Naming(places[r.query[0]], {guess.id: guess.probability for guess in r.top}, r.truth)
        for r in found.results
    ]
    vote = f" with the vote of the nearest places ({found.vote})" if found.vote else ""
    return county_page(
        namings,
        found.regions,
        found.model + vote,
        each=each or len(namings) > 1,
        synthetic=found.synthetic,
        notes=[*found.notes, *skipped_lines(found.skipped)],
    )


def show_places(*, workspace: PathLike | None = None) -> Page:
    """The indexed places on a map and, by their elevations, in rotating 3-D."""
    from geo.report.places import places_page

    snapshot = Snapshot(workspace_folder(workspace))
    return places_page(list(map(snapshot.place, snapshot.read_positions())), snapshot.synthetic)


def show_place(name: str, *, workspace: PathLike | None = None) -> Page:
    """The views of an indexed place, by its name or by the path of one of its photos."""
    from geo.report.places import place_page

    snapshot = Snapshot(workspace_folder(workspace))
    positions, path = snapshot.read_positions(), Path(name).expanduser().resolve()
    places = list(map(snapshot.place, positions))
    found = [p for p in places if any(photo.path == path for photo in p.photos)]
    found = found or [place for place in places if place.name == name]
    if not found:
        raise GeoError(f"No indexed place is called {name}. The first is {places[0].name}.")
    if len(found) > 1:
        example = found[0].photos[0].path
        raise GeoError(f"{len(found)} places are called {name}. Name a photo, such as {example}.")
    return place_page(found[0], list(positions.values()), snapshot.synthetic)


def show_hsv(photos: PathLike | Iterable[PathLike]) -> Page:
    """The pixels of one or two photos in the HSV cylinder."""
    import numpy as np

    from geo.report.features import hsv_cylinder

    if len(paths := as_paths(photos)) not in (1, 2):
        raise UsageError("The HSV cylinder takes one photo, or two to compare.")
    strips, cylinders, synthetic = [], [], False
    for number, path in enumerate(paths, 1):
        shots, pixels = zip(*readable_shots(path), strict=True)
        columns = min(len(shots), 2)
        strips.append(Strip("", [s.picture(720) for s in shots], columns, columns, wide=False))
        flat = np.concatenate([view.reshape(-1, 3) for view in pixels])
        cylinders.append(hsv_cylinder(f"{number}. {path.resolve().name}", flat))
        synthetic |= is_synthetic(shots[0].photo.path)
    return Page("Colours in the HSV cylinder", [], [Section("", [*strips, *cylinders])], synthetic)


def show_hog(photo: PathLike) -> Page:
    """The histograms of oriented gradients of each view, as published: 8 directions, 8×8 pixels."""
    from geo.report.features import hog_glyphs

    blocks: list[Block] = []
    for shot, pixels in readable_shots(photo):
        if min(pixels.shape[:2]) < 8:
            raise GeoError(f"{shot.photo.path} is smaller than one cell of 8×8 pixels.")
        glyphs = picture(hog_glyphs(pixels), "Its HOG glyphs")
        blocks.append(Strip("", [shot.picture(1280), glyphs], 2, 1))
    summary = (
        "Each cell of 8×8 pixels has a stroke for each of 8 directions. A stroke lies along the "
        "edges that it counts, and is brighter the stronger they are."
    )
    sections = [Section("", blocks)]
    return Page(
        "Histograms of oriented gradients", [summary], sections, is_synthetic(shot.photo.path)
    )


def show_surf(photo: PathLike, threshold: float = 100) -> Page:
    """The SURF keypoints of each view. The published pictures have a `threshold` of 5000."""
    from geo.report.features import surf_circles

    if not 0 <= threshold < math.inf:
        raise UsageError("The threshold must be zero or more.")
    views = list(readable_shots(photo))
    charts = []
    for number, (shot, pixels) in enumerate(views, 1):
        chart = surf_circles(f"{number}. {shot.photo.path.name}", shot, pixels, threshold)
        charts.append(replace(chart, wide=len(views) == 1))
    summary = "A circle's radius is twice the keypoint's scale σ, and its spoke is the orientation."
    return Page("SURF keypoints", [summary], [Section("", charts)], is_synthetic(shot.photo.path))


def readable_shots(query: PathLike) -> Iterator[tuple[Shot, Bytes]]:
    """The views of a photo or of a folder of one place's photos, with their pixels."""
    (place,), _ = read_queries(Path(query).expanduser(), each=False)
    for shot in load_shots(place.photos, _SIDE_PX):
        if shot.pixels is None:
            raise GeoError(f"{shot.photo.path}: {shot.failure}")
        yield shot, shot.pixels
