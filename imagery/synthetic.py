"""A seeded synthetic Colorado, written as folders of photos."""

import contextlib
import csv
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2

from geo.imagery.counties import counties_at
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.files import TABLE_NAME, list_folder
from geo.imagery.progress import Progress, silent
from geo.imagery.synthetic_land import Site, find_site, move

MAX_PLACES = 20_000

_HEADINGS = {"north": 0, "east": 90, "south": 180, "west": 270}
_MARK = b"geo: synthetic image"
_COMMENT = b"\xff\xfe" + (len(_MARK) + 2).to_bytes(2) + _MARK
_JFIF_BYTES = 20  # The comment follows the JFIF header, which must come first.
_BATCH = 64


@dataclass(frozen=True)
class World:
    """Where a world was written: reference photos, later visits, and one visit to try first."""

    photos: Path
    revisits: Path
    panorama: Path


def is_synthetic(path: Path) -> bool:
    """Whether `write_world` made this file. Reads a few bytes."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(_JFIF_BYTES + len(_COMMENT))[_JFIF_BYTES:] == _COMMENT
    except OSError:
        return False


def write_world(
    folder: Path, places: int, revisits: int, seed: int = 0, progress: Progress = silent
) -> World:
    """Write four 640×400 views of each place, and of up to `revisits` of them on another day.

    A revisit has other light and clouds, stands up to 6 m off and is turned by up to 12° from
    what its file names say. A place's pictures depend only on `seed` and its number. An earlier
    world in `folder` is replaced.

    Raises:
        GeoError: the folder holds other photos, or cannot be written.
    """
    if not 1 <= places <= MAX_PLACES:
        raise UsageError(f"the synthetic world has 1 to {MAX_PLACES:,} places, not {places:,}")
    if revisits < 0 or seed < 0:
        raise UsageError("the seed and the number of revisits cannot be negative")
    folder = folder.resolve()
    world = World(folder / "photos", folder / "revisits", folder / "panorama")
    sites = [find_site(seed, number) for number in range(places)]
    again = min(revisits, places)
    jobs = [(site, world.photos, False) for site in sites] + [(sites[0], world.panorama, True)]
    for site in (sites[step * places // again] for step in range(again)):
        jobs.append((site, world.revisits / site.name, True))
    try:
        stale = _earlier_files(world)
        for target in (world.revisits, *dict.fromkeys(target for _, target, _ in jobs)):
            target.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as pool:
            for start in range(0, len(jobs), _BATCH):  # In batches, so that Ctrl-C acts at once.
                batch = jobs[start : start + _BATCH]
                for paths in pool.map(lambda job: _visit(*job), batch):
                    stale.difference_update(paths)
                progress("Drawing", start + len(batch), len(jobs))
        stale.discard(_write_references(world.photos, sites))
        for path in stale:
            path.unlink()
            with contextlib.suppress(OSError):
                if path.parent.parent == world.revisits:
                    path.parent.rmdir()
    except OSError as error:
        raise GeoError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return world


def _earlier_files(world: World) -> set[Path]:
    """The files of an earlier world. Refuses to mix with, or write over, anything else."""
    files: set[Path] = set()
    for folder in (world.photos, world.revisits, world.panorama):
        listing = list_folder(folder)
        # A run that was killed may have left an empty file.
        foreign = [p for p in listing.photos if not is_synthetic(p) and p.stat().st_size]
        drawn = {path.parent for path in listing.photos}
        foreign += [table for table in listing.tables if table.parent not in drawn]
        if foreign:
            raise GeoError(f"{foreign[0]} is not part of a synthetic world; choose another folder")
        files.update(listing.photos, listing.tables)
    return files


def _visit(site: Site, folder: Path, again: bool) -> list[Path]:
    """Write the views of one visit, and a revisit's table."""
    # Numba is imported only when there is something to draw.
    from geo.imagery.synthetic_render import render
    from geo.imagery.synthetic_scene import build_scene

    scene = build_scene(site, again)
    paths = []
    for side, heading_deg in _HEADINGS.items():
        jpeg = cv2.imencode(".jpg", render(scene, heading_deg), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        path = folder / (f"{side}.jpg" if again else f"{site.name}_{side}.jpg")
        data = jpeg.tobytes()
        paths.append(_write(path, data[:_JFIF_BYTES] + _COMMENT + data[_JFIF_BYTES:]))
    if again:
        spot = move(site.position, *scene.camera_m)
        rows = [(path.name, f"{spot.lat:.7f}", f"{spot.lon:.7f}") for path in paths]
        paths.append(_write_table(folder, "image,lat,lon", rows))
    return paths


def _write_references(folder: Path, sites: Sequence[Site]) -> Path:
    rows = [
        (
            *(f"{site.name}_{side}.jpg", f"{site.position.lat:.7f}", f"{site.position.lon:.7f}"),
            *(heading_deg, site.name, site.sequence, round(site.elevation_m)),
            *(site.time.isoformat(), county.name if county else ""),
        )
        for site, county in zip(sites, counties_at([s.position for s in sites]), strict=True)
        for side, heading_deg in _HEADINGS.items()
    ]
    return _write_table(folder, "image,lat,lon,heading,place,sequence,elevation,time,region", rows)


def _write_table(folder: Path, header: str, rows: Sequence[Sequence[object]]) -> Path:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *rows])
    return _write(folder / TABLE_NAME, text.getvalue().encode())


def _write(path: Path, data: bytes) -> Path:
    # An unchanged file keeps its time stamp, so that indexing again can skip it.
    if not (path.is_file() and path.read_bytes() == data):
        path.write_bytes(data)
    return path
