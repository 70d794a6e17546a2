"""Adding photos to a workspace, and taking them out."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from geo.api.paths import PathLike, as_paths
from geo.api.summary import Info, info
from geo.imagery.errors import GeoError, PhotoError, UsageError
from geo.imagery.image import load_image
from geo.imagery.photo import Photo, Skipped, tally_reasons
from geo.imagery.places import group_places
from geo.imagery.progress import Progress, silent
from geo.imagery.sources import Scan, find_photos, is_table, scan
from geo.imagery.synthetic import is_synthetic
from geo.retrieval.builder import Builder
from geo.retrieval.cluster import on_cluster
from geo.retrieval.encoding import on_cores
from geo.retrieval.feature import AnyFeature
from geo.retrieval.learned import Learned
from geo.retrieval.methods import find_method
from geo.retrieval.registry import FEATURES
from geo.retrieval.storing import remove_photos
from geo.retrieval.threads import map_on_cores
from geo.workspace.files import clear_cache
from geo.workspace.location import workspace_folder
from geo.workspace.writer import Writer, file_stamp, open_writer


@dataclass(frozen=True)
class Found:
    """The sources' usable photos. `positions` counts them by what gave their position."""

    photos: int
    places: int
    with_heading: int
    positions: dict[str, int]


@dataclass(frozen=True)
class Preview:
    """What `index` would take from the sources, and what it would leave out."""

    found: Found
    skipped: list[Skipped]


@dataclass(frozen=True)
class IndexResult:
    """Counts of the sources' photos, what was left out, and the workspace as it is now.

    `refreshed` photos had new pixels or new details, such as a corrected position.
    """

    added: int
    refreshed: int
    unchanged: int
    skipped: list[Skipped]
    notes: list[str]
    info: Info
    found: Found


def index(
    sources: PathLike | Iterable[PathLike] = (),
    *,
    methods: str | Sequence[str] = ("classical",),
    features: Iterable[AnyFeature] = (),
    weights: PathLike | None = None,
    gpx: PathLike | Iterable[PathLike] = (),
    clock_offset_s: float | None = None,
    cluster: str | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> IndexResult:
    """Add the photos in folders or tables, and make every photo searchable by `methods`.

    Methods that the workspace already has are kept up too. Only what is new or changed is
    computed, and an interrupted call resumes. `features` overrides settings, for instance
    `[Keypoints(kind="sift"), Hsv(regions=4)]`; otherwise the stored ones, or the defaults, hold.
    `weights` is a Hugging Face name or a folder, for the net that `methods` use.

    Photos with no position are looked up by time on the `gpx` tracks. `clock_offset_s` is the
    camera's clock minus UTC; given alone, it calls on the tracks that lie in the folders.
    `cluster` is the address of a Dask scheduler, whose workers then read the photos.

    Raises:
        GeoError: a source is unusable, it has no usable photo, or another process is writing.
    """
    paths, folder = as_paths(sources), workspace_folder(workspace)
    methods = [methods] if isinstance(methods, str) else methods
    needed = [name for method in methods for name in find_method(method).features]
    if weights is not None:
        nets = {name for name in needed if issubclass(FEATURES[name], Learned)}
        if len(nets) != 1:
            raise UsageError("Give weights with one net's method: resnet, or dinov2 or hybrid.")
        features = [*features, FEATURES[nets.pop()](weights=str(weights))]  # type: ignore[call-arg]
    found = scan(paths, as_paths(gpx), clock_offset_s)
    if paths and not found.photos:
        raise _nothing_usable(found.skipped)
    workers = nullcontext(on_cores) if cluster is None else on_cluster(cluster)
    with open_writer(folder, create=bool(paths)) as writer:
        stored = {feature.name for feature in writer.read_features()}
        wanted = {name: FEATURES[name]() for name in needed if name not in stored}
        for feature in features:
            if feature.name not in (*needed, *stored):
                raise UsageError(f"Settings for {feature.name} were given, but no method uses it.")
            wanted[feature.name] = feature
        known = {photo.path for photo in found.photos if photo.path in writer.entries}
        fresh, described = _sort_out(writer, found.photos)
        _keep_worlds_apart(writer, fresh)
        with workers as spread:
            builder = Builder(writer, progress, spread=spread)
            builder.build(wanted, fresh)
        failed = builder.skipped.keys() & {photo.path for photo in fresh}
        skipped = [*found.skipped, *builder.skipped.values()]
        if paths and len(failed) == len(found.photos):
            raise _nothing_usable(skipped)
        if gone := _count_gone(writer, paths, known):
            builder.notes.append(
                f"{gone:,} indexed photos are no longer in the sources. They stay searchable "
                "until `geo remove` takes them out."
            )
        done = {photo.path for photo in fresh} - failed
        return IndexResult(
            added=len(done - known),
            refreshed=len(done & known) + described,
            unchanged=len(found.photos) - len(fresh) - described,
            skipped=skipped,
            notes=builder.notes,
            info=info(folder),
            found=_count_found(found, failed),
        )


def preview_index(
    sources: PathLike | Iterable[PathLike],
    *,
    gpx: PathLike | Iterable[PathLike] = (),
    clock_offset_s: float | None = None,
    progress: Progress = silent,
) -> Preview:
    """Read the sources as `index` does, damaged pixels included. No workspace is made or opened.

    Raises:
        GeoError: a source is unusable, or has no usable photo.
    """
    found = scan(as_paths(sources), as_paths(gpx), clock_offset_s)
    damaged = {}
    for done, file in enumerate(map_on_cores(_try_decoding, found.photos), 1):
        if file:
            damaged[file.path] = file
        progress("Checking photos", done, len(found.photos))
    skipped = [*found.skipped, *damaged.values()]
    if len(damaged) == len(found.photos):
        raise _nothing_usable(skipped)
    return Preview(_count_found(found, damaged), skipped)


def remove(
    paths: PathLike | Iterable[PathLike], *, workspace: PathLike | None = None
) -> list[Path]:
    """Take photos out of the workspace by file, folder or table, and return their paths.

    The files are not touched, and need not exist any more.

    Raises:
        GeoError: a path matches no indexed photo. Nothing is removed then.
    """
    with open_writer(workspace_folder(workspace)) as writer:
        within = defaultdict(list)
        for indexed in writer.entries:
            for holder in (indexed, *indexed.parents):
                within[holder].append(indexed)
        doomed: set[Path] = set()
        for path in as_paths(paths):
            names = {path.resolve(), path.parent.resolve() / path.name}
            if is_table(path):
                names = {photo.path for photo in find_photos([path]).photos}
            if not (matched := [photo for name in names for photo in within.get(name, ())]):
                raise GeoError(f"{path} matches no indexed photo, so nothing was removed.")
            doomed.update(matched)
        remove_photos(writer, writer.read_features(), sorted(doomed))
        writer.commit()
        clear_cache(writer.folder)
    return sorted(doomed)


def _try_decoding(photo: Photo) -> Skipped | None:
    try:
        load_image(photo.path, short_side=32)
    except PhotoError as error:
        return Skipped(photo.path, str(error))
    return None


def _count_found(found: Scan, failed: Container[Path]) -> Found:
    photos = [photo for photo in found.photos if photo.path not in failed]
    return Found(
        photos=len(photos),
        places=len(group_places(photos)),
        with_heading=sum(photo.heading_deg is not None for photo in photos),
        positions=dict(Counter(found.origins[photo.path] for photo in photos).most_common()),
    )


def _sort_out(writer: Writer, photos: Sequence[Photo]) -> tuple[dict[Photo, str], int]:
    """The photos to decode, with their stamps, and the number that only needed new details."""
    fresh, described = {}, 0
    entries = writer.entries.of([photo.path for photo in photos])
    for photo in photos:
        entry, stamp = entries.get(photo.path), file_stamp(photo.path) or "unreadable"
        # The heading decides where a 360° photo is cut.
        if entry is None or (entry.stamp, entry.photo.heading_deg) != (stamp, photo.heading_deg):
            fresh[photo] = stamp
        elif entry.photo != photo:
            writer.describe(photo)
            described += 1
    return fresh, described


def _keep_worlds_apart(writer: Writer, fresh: Iterable[Photo]) -> None:
    """The demo's invented places must never answer for real ones."""
    synthetic = writer.synthetic if writer.entries else None
    for photo in fresh:
        if synthetic is None:
            synthetic = is_synthetic(photo.path)
            writer.mark_synthetic(synthetic)
        elif is_synthetic(photo.path) != synthetic:
            kinds = ("real", "synthetic") if synthetic else ("synthetic", "real")
            raise GeoError(
                f"{photo.path} is a {kinds[0]} photo, and cannot share a workspace with "
                f"{kinds[1]} ones. Index it elsewhere with --workspace DIR."
            )


def _count_gone(writer: Writer, sources: Sequence[Path], found: set[Path]) -> int:
    folders = tuple(str(source.resolve() / "_")[:-1] for source in sources if source.is_dir())
    within = {path for path in writer.entries.ids if path.startswith(folders)}
    return sum(file_stamp(Path(path)) is None for path in within - set(map(str, found)))


def _nothing_usable(skipped: Sequence[Skipped]) -> GeoError:
    lines = [f"\n  {file.path}: {file.reason}" for file in skipped[:5]]
    more = f"\n  and {len(skipped) - 5:,} more" if len(skipped) > 5 else ""
    tally = f" Skipped {len(skipped):,}: {tally_reasons(skipped)}." if skipped else ""
    return GeoError(f"Found no photo that can be indexed.{tally}{''.join(lines)}{more}")
