"""Adding photos to a workspace, and taking them out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from geo.api.paths import PathLike, as_paths
from geo.api.summary import Info, info
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Photo, Skipped
from geo.imagery.progress import Progress, silent
from geo.imagery.sources import find_photos, is_table, scan
from geo.imagery.synthetic import is_synthetic
from geo.retrieval.builder import Builder, remove_photos
from geo.retrieval.feature import AnyFeature
from geo.retrieval.learned import Learned
from geo.retrieval.methods import find_method
from geo.retrieval.registry import FEATURES
from geo.workspace.location import workspace_folder
from geo.workspace.writer import Writer, file_stamp, open_writer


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


def index(
    sources: PathLike | Iterable[PathLike] = (),
    *,
    methods: str | Sequence[str] = ("classical",),
    features: Iterable[AnyFeature] = (),
    weights: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> IndexResult:
    """Add the photos in folders or tables, and make every photo searchable by `methods`.

    Methods that the workspace already has are kept up too. Only what is new or changed is
    computed, and an interrupted call resumes. `features` overrides settings, for instance
    `[Keypoints(kind="sift"), Hsv(regions=4)]`; otherwise the stored ones, or the defaults, hold.
    `weights` is a Hugging Face name or a folder, for the net that `methods` use.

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
    found = scan(paths)
    if paths and not found.photos:
        raise _nothing_usable(found.skipped)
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
        builder = Builder(writer, progress)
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
        )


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
    return sorted(doomed)


def _sort_out(writer: Writer, photos: Sequence[Photo]) -> tuple[dict[Photo, str], int]:
    """The photos to decode, with their stamps, and the number that only needed new details."""
    fresh, described = {}, 0
    for photo in photos:
        entry, stamp = writer.entries.get(photo.path), file_stamp(photo.path) or "unreadable"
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
    folders = [source.resolve() for source in sources if source.is_dir()]
    return sum(
        any(map(path.is_relative_to, folders)) and file_stamp(path) is None
        for path in writer.entries.keys() - found
    )


def _nothing_usable(skipped: Sequence[Skipped]) -> GeoError:
    lines = [f"\n  {file.path}: {file.reason}" for file in skipped[:5]]
    more = f"\n  and {len(skipped) - 5:,} more" if len(skipped) > 5 else ""
    return GeoError(f"Found no photo that can be indexed.{''.join(lines)}{more}")
