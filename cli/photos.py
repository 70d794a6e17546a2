"""`geo index`, `geo remove` and `geo info`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from geo import api
from geo.cli.options import METHOD_NAMES, WorkspaceOption
from geo.cli.output import JsonFlag, count, note, print_json, print_table, progress_bars, say

if TYPE_CHECKING:
    from geo.api.indexing import Found
    from geo.api.summary import Info
    from geo.imagery.photo import Skipped
    from geo.retrieval.feature import AnyFeature


def index(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Folders or tables of photos. Leave out to add a method to the indexed photos.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help=f"{METHOD_NAMES}. Repeat for several. Default: classical."),
    ] = None,
    local_feature: Annotated[
        Literal["surf", "sift"] | None,
        typer.Option(case_sensitive=False, help="Use OpenCV's SIFT in place of SURF."),
    ] = None,
    hsv_regions: Annotated[
        int | None,
        typer.Option(min=4, max=5, help="5 regions give 960 values (the default), 4 give 768."),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_DIR",
            help="The net of resnet, dinov2 or hybrid: a Hugging Face name, or a folder.",
        ),
    ] = None,
    gpx: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A track that places photos by time. Repeatable."),
    ] = None,
    clock_offset: Annotated[
        str | None,
        typer.Option(
            metavar="OFFSET",
            help="How far the camera's clock is ahead of UTC: +02:00, -6h or 1h59m30s. "
            "Without --gpx, the tracks in the folders are used.",
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the photos."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Say what would be indexed and skipped; write nothing."),
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add geotagged photos to the workspace. Run it again to pick up new and changed ones."""
    from geo.imagery.errors import UsageError
    from geo.imagery.tracks import parse_clock_offset
    from geo.retrieval.histograms import Hsv
    from geo.retrieval.keypoints import Keypoints

    if not (sources or method or local_feature or hsv_regions):
        raise UsageError("Name a folder or table of photos, or a --method to add.")
    if not sources and (dry_run or gpx or clock_offset):
        raise UsageError("Name a folder or table of photos.")
    offset_s = None if clock_offset is None else parse_clock_offset(clock_offset)
    if sources and dry_run:
        _preview(sources, method or (), gpx or (), offset_s, as_json)
        return
    features: list[AnyFeature] = []
    if local_feature:
        features.append(Keypoints(kind=local_feature))
    if hsv_regions:
        features.append(Hsv(regions=4 if hsv_regions == 4 else 5))
    with progress_bars() as progress:
        result = api.index(
            sources or (),
            methods=method or "classical",
            features=features,
            weights=weights,
            gpx=gpx or (),
            clock_offset_s=offset_s,
            cluster=cluster,
            workspace=workspace,
            progress=progress,
        )
    report_problems(result.skipped, result.notes)
    if as_json:
        print_json(asdict(result))
        return
    if sources:
        say(_summary(result.found, result.skipped, "Skipped"))
        say(
            f"{count(result.added, 'photo')} added, {result.refreshed:,} refreshed, "
            f"{result.unchanged:,} unchanged, {len(result.skipped):,} skipped."
        )
    say(describe(result.info))
    if result.added and result.info.default_method == "classical":
        note(_hybrid_offer(result.info.views))


def _preview(
    sources: Sequence[Path],
    methods: Sequence[str],
    gpx: Sequence[Path],
    offset_s: float | None,
    as_json: bool,
) -> None:
    from geo.retrieval.methods import find_method

    for method in methods:
        find_method(method)
    with progress_bars() as progress:
        preview = api.preview_index(sources, gpx=gpx, clock_offset_s=offset_s, progress=progress)
    report_problems(preview.skipped, (), "Would skip")
    if as_json:
        print_json(asdict(preview))
    else:
        say(_summary(preview.found, preview.skipped, "Would skip"))
        say("This was a dry run: nothing was written.")


def _summary(found: Found, skipped: Sequence[Skipped], verb: str) -> str:
    from geo.imagery.photo import tally_reasons

    origins = ", ".join(f"{origin} ({number:,})" for origin, number in found.positions.items())
    return (
        f"Found {count(found.photos, 'photo')} at {count(found.places, 'place')}, "
        f"{found.with_heading:,} with a heading. Positions from: {origins}."
    ) + (f"\n{verb}: {tally_reasons(skipped)}." if skipped else "")


def _hybrid_offer(views: int) -> str:
    """The figures are those of docs/results.md. A CPU without VNNI takes three times as long."""
    from geo.retrieval.threads import core_count

    minutes = max(1, round(views * 0.22 / core_count() / 60))
    return (
        "`geo index --method hybrid` finds more places (70% against 60% on London photos) for a "
        f"350 MB download, {minutes:,} to {3 * minutes:,} min and "
        f"{max(1, views * 53 // 1000):,} MB of disk."
    )


def remove(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Photos, folders or tables.")
    ],
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Take photos out of the workspace. The files themselves are not touched."""
    removed = api.remove(paths, workspace=workspace)
    if as_json:
        print_json({"removed": removed})
    else:
        say(f"Removed {count(len(removed), 'photo')} from the workspace.")


def info(workspace: WorkspaceOption = None, as_json: JsonFlag = False) -> None:
    """Describe what the workspace holds."""
    result = api.info(workspace)
    if as_json:
        print_json(asdict(result))
        return
    say(describe(result))
    say(
        f"Format {result.format}, {result.bytes / 1e6:,.1f} MB, "
        f"{result.bytes / result.views / 1e3:,.1f} kB per view.\n"
    )
    rows = [
        (
            feature.name,
            f"{feature.views:,}",
            f"{feature.bytes / 1e6:,.1f}",
            "large" if feature.grown else "small",
            " ".join(f"{name}={value}" for name, value in feature.settings.items()),
        )
        for feature in result.features
    ]
    print_table(("Feature", "Views", "MB", "Index", "Settings"), rows)
    if result.models:
        say(f"\nTrained models: {', '.join(result.models)}")


def describe(held: Info) -> str:
    """Two lines on a workspace's contents and methods."""
    places = count(held.places, "synthetic place" if held.synthetic else "place")
    sift = any(feature.settings.get("kind") == "sift" for feature in held.features)
    return (
        f"{held.workspace} holds {places} in {count(held.views, 'view')}.\n"
        f"Methods: {', '.join(held.methods)}{' (SIFT in place of SURF)' if sift else ''}. "
        f"`geo search` uses {held.default_method}."
    )


def report_problems(
    skipped: Sequence[Skipped], notes: Sequence[str], verb: str = "Skipped"
) -> None:
    """Name each skipped file once, giving a reason that many share only once."""
    by_reason: dict[str, list[Path]] = {}
    for file in skipped:
        by_reason.setdefault(file.reason, []).append(file.path)
    for reason, paths in by_reason.items():
        if len(paths) == 1:
            note(f"{verb} {paths[0]}: {reason}")
        else:
            note(f"{verb} {len(paths):,} files: {reason}" + "".join(f"\n  {p}" for p in paths))
    for line in notes:
        note(line)
