"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from geo.imagery.errors import UsageError

METHOD_NAMES = "hsv, hog, surf, classical, resnet, dinov2 or hybrid"
"""For help texts, which must appear without importing the methods."""

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="The workspace folder. Default: $GEO_WORKSPACE, else ./.geo",
    ),
]
QueryArgument = Annotated[
    Path,
    typer.Argument(
        metavar="QUERY", help="A photo, a 360° photo, or a folder of views of one place."
    ),
]
EachOption = Annotated[
    bool, typer.Option("--each", help="Take every photo or place in QUERY on its own.")
]
RegionsOption = Annotated[
    Path | None,
    typer.Option(
        "--regions",
        metavar="FILE",
        help="GeoJSON, shapefile or GeoPackage. Default: the region column, else US counties.",
    ),
]


def refuse_options(owner: str, **options: object) -> None:
    """Refuse the options that were given, rather than ignore them."""
    if given := [name for name, value in options.items() if value not in (None, False)]:
        raise UsageError(f"--{given[0].replace('_', '-')} is an option of {owner}.")
