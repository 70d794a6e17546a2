"""Which folder is the workspace."""

import os
from pathlib import Path


def workspace_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """The folder given, else `GEO_WORKSPACE`, else `./.geo`. It need not exist yet."""
    return Path(given or os.environ.get("GEO_WORKSPACE") or ".geo").expanduser().resolve()
