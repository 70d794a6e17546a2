"""`geo collect`."""

import shlex
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from geo import api
from geo.cli.output import JsonFlag, count, note, print_json, progress_bars, say
from geo.imagery.errors import UsageError

_DATE = ["%Y-%m-%d"]


def collect(
    service: Annotated[
        Literal["panoramax", "mapillary"],
        typer.Argument(case_sensitive=False, help="Mapillary needs a token in $MAPILLARY_TOKEN."),
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the photos go.")],
    bbox: Annotated[
        str | None, typer.Option(metavar="W,S,E,N", help="The area, as a box in degrees.")
    ] = None,
    regions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The area, as GeoJSON, a shapefile or a GeoPackage."),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="NAME", help="The area, as a US state.")
    ] = None,
    county: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The area, as a US county. Add --state if need be."),
    ] = None,
    places: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many places, spread evenly.")
    ] = 1000,
    since: Annotated[
        datetime | None, typer.Option(formats=_DATE, metavar="YYYY-MM-DD", help="The first day.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=_DATE, metavar="YYYY-MM-DD", help="The last day.")
    ] = None,
    only_360: Annotated[
        bool, typer.Option("--only-360", help="Take no flat photos, even where there is no other.")
    ] = False,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="Take originals, not copies 2,048 pixels wide.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="One Panoramax instance, in place of the catalogue."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Download open street photos of an area, ready for `geo index`. Run it again to resume."""
    try:
        edges = None if bbox is None else [float(edge) for edge in bbox.split(",")]
    except ValueError:
        raise UsageError(f"--bbox {bbox} is not four numbers, like 4.8,45.7,4.9,45.8.") from None
    with progress_bars() as progress:
        result = api.collect(
            service,
            folder,
            bbox=edges,
            regions=regions,
            state=state,
            county=county,
            places=places,
            since=since.date() if since else None,
            until=until.date() if until else None,
            only_360=only_360,
            full_size=full_size,
            url=url,
            progress=progress,
        )
    for line in (*(f"Skipped {f.link}: {f.reason}" for f in result.failed), *result.notes):
        note(line)
    if as_json:
        print_json(asdict(result))
        return
    say(
        f"{count(result.downloaded, 'photo')} downloaded, {result.panoramas:,} of them 360°; "
        f"{len(result.failed):,} skipped. {folder} holds {count(result.places, 'place')} in this "
        f"area, with their credits in photos.csv.\nNext: geo index {shlex.quote(str(folder))}"
    )
