"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
