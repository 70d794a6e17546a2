"""The demo: build a synthetic Colorado, index it and search it."""

from dataclasses import dataclass
from pathlib import Path

from geo.api.indexing import index, remove
from geo.api.paths import PathLike
from geo.api.searching import SearchResult, search
from geo.api.summary import Info
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent
from geo.imagery.synthetic import write_world
from geo.workspace.catalogue import NoWorkspaceError
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot

_MAX_REVISITS = 100


@dataclass(frozen=True)
class DemoResult:
    """Where the synthetic world lies, its index, and the answer and page for `panorama/`."""

    folder: Path
    info: Info
    search: SearchResult
    report: Path


def demo(
    folder: PathLike = "geo-demo",
    *,
    places: int = 200,
    seed: int = 0,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> DemoResult:
    """Write `photos/`, `revisits/` and `panorama/` in `folder`, index the first, search the last.

    The workspace is `folder/.geo` unless one is given. An earlier demo there is replaced.

    Raises:
        GeoError: the folder or the workspace holds real photos.
    """
    folder = Path(folder).expanduser().resolve()
    workspace = workspace_folder(workspace or folder / ".geo")
    earlier = _earlier_photos(workspace)
    world = write_world(folder, places, _MAX_REVISITS, seed, progress)
    if gone := [path for path in earlier if path.parent != world.photos or not path.exists()]:
        remove(gone, workspace=workspace)
    indexed = index(world.photos, workspace=workspace, progress=progress)
    report = folder / "demo-search.html"
    found = search(world.panorama, report=report, workspace=workspace, progress=progress)
    return DemoResult(folder, indexed.info, found, report)


def _earlier_photos(workspace: Path) -> list[Path]:
    try:
        snapshot = Snapshot(workspace)
    except NoWorkspaceError:
        return []
    if not snapshot.synthetic:
        raise GeoError(f"{workspace} holds real photos. Give the demo a folder of its own.")
    return snapshot.read_paths()
