"""Timing `geo` beside its peers."""

import platform
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
from PIL import Image
from threadpoolctl import threadpool_limits

from geo.api.paths import PathLike
from geo.bench.command_speed import compare_each, compare_help, compare_index, compare_search
from geo.bench.every_command import CommandTime, time_every_command
from geo.bench.feature_speed import (
    SIZE_PX,
    compare_backbone,
    compare_hog,
    compare_hsv,
    compare_surf,
)
from geo.bench.timing import Comparison
from geo.features.arrays import resized
from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.image import load_image
from geo.imagery.progress import Progress, silent
from geo.imagery.sources import find_photos
from geo.imagery.synthetic import is_synthetic
from geo.retrieval.learned import Resnet
from geo.retrieval.methods import indexed_methods
from geo.retrieval.patches import Dinov2
from geo.retrieval.threads import core_count
from geo.workspace.catalogue import NoWorkspaceError
from geo.workspace.files import write_json
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot

_TIMED_PHOTOS = 8


@dataclass(frozen=True)
class SpeedResult:
    """The comparisons, the peers that were left out, and what they ran on."""

    speed: list[Comparison]
    skipped: list[str]
    synthetic: bool
    machine: str
    commands: list[CommandTime]


def bench_speed(
    data: PathLike | None = None,
    *,
    queries: PathLike | None = None,
    everything: bool = False,
    photos: int = 2000,
    surf_python: PathLike | None = None,
    torch_python: PathLike | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> SpeedResult:
    """Time features, indexing and search on up to `photos` photos, resized to 640×400.

    The photos are those in `data`, or else the workspace's. Search is timed in the workspace if
    it has `classical`, and otherwise in a temporary one. `surf_python` and `torch_python` are
    the interpreters of the two peers that need an environment of their own. `out` is a
    folder for `speed.json`. `queries` are photos to search one by one, and `everything` also
    times each command by itself, which takes minutes.
    """
    try:
        snapshot = Snapshot(workspace_folder(workspace))
        sources = snapshot.read_paths()
    except NoWorkspaceError:
        if data is None:
            raise
        snapshot = None
    if data is not None:
        sources = [photo.path for photo in find_photos([Path(data).expanduser()]).photos]
    opencv = Path(surf_python) if surf_python else None
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        copies = _write_copies(_spread(sources, photos), scratch / "photos", progress)
        images = [load_image(path) for path in _spread(copies, _TIMED_PHOTOS)]
        progress("Timing features", 0, 1)
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            with threadpool_limits(1):
                rows = [*compare_surf(images, opencv, scratch)]
                rows += [*compare_hog(images), *compare_hsv(images)]
        finally:
            cv2.setNumThreads(threads)
        if torch_python:
            nets = (Resnet.weights, Dinov2.weights)
            rows += [compare_backbone(images, net, Path(torch_python)) for net in nets]
        progress("Timing commands", 0, 1)
        rows.append(compare_index(scratch / "photos", scratch / "workspace", opencv))
        searched, methods = scratch / "workspace", ["classical"]
        if snapshot and "classical" in (indexed := indexed_methods(snapshot)):
            searched, methods = (
                snapshot.folder,
                [m for m in ("classical", "hybrid") if m in indexed],
            )
        rows += compare_search(copies[len(copies) // 2], searched, methods, scratch)
        if queries is not None:
            asked = [photo.path for photo in find_photos([Path(queries).expanduser()]).photos]
            _write_copies(_spread(asked, photos), scratch / "queries", progress)
            rows.append(compare_each(scratch / "queries", scratch / "workspace", opencv, scratch))
        rows.append(compare_help())
        own = snapshot.folder if snapshot else None
        commands = list(time_every_command(scratch / "demo", own, progress)) if everything else []
    absent = {
        "OpenCV's SURF and the plain script need --surf-python.": surf_python,
        "PyTorch needs --torch-python.": torch_python,
    }
    result = SpeedResult(
        speed=rows,
        skipped=[reason for reason, python in absent.items() if not python],
        synthetic=is_synthetic(sources[0]),
        machine=f"{core_count()} cores, {platform.machine()}, Python {platform.python_version()}",
        commands=commands,
    )
    if out is not None:
        write_json(Path(out).expanduser() / "speed.json", asdict(result))
    return result


def _spread(paths: Sequence[Path], count: int) -> list[Path]:
    count = min(count, len(paths))
    return [paths[number * len(paths) // count] for number in range(count)]


def _write_copies(sources: Sequence[Path], folder: Path, progress: Progress) -> list[Path]:
    """Give all sides the same JPEG files, as the frames of one walk."""
    folder.mkdir()
    copies = []
    for number, source in enumerate(sources):
        progress("Resizing photos", number, len(sources))
        try:
            pixels = resized(load_image(source, SIZE_PX[0]), *SIZE_PX)
        except PhotoError:
            continue
        copies.append(folder / f"frame-{number}.jpg")
        Image.fromarray(pixels).save(copies[-1], quality=90)
    if not copies:
        raise GeoError("Found no readable photo to time.")
    rows = (f"{path.name},{frame}\n" for frame, path in enumerate(copies))
    (folder / "photos.csv").write_text("image,frame\n" + "".join(rows))
    return copies
