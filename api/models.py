"""Where trained models are kept."""

import re
from pathlib import Path

from geo.api.paths import PathLike
from geo.imagery.errors import GeoError, UsageError
from geo.workspace.location import workspace_folder


def model_folder(name: str, workspace: PathLike | None) -> Path:
    """The folder for a model that is to be trained."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(
            "A model's name has up to 64 letters, digits, dots, dashes or underscores."
        )
    return workspace_folder(workspace) / "models" / name


def trained_models(task: str, workspace: PathLike | None) -> list[Path]:
    """The folders of the workspace's `county` or `signs` models, the last trained last."""
    manifests = workspace_folder(workspace).glob(f"models/*/{task}.json")
    return [file.parent for file in sorted(manifests, key=lambda file: file.stat().st_mtime_ns)]


def find_model(task: str, model: PathLike, workspace: PathLike | None) -> Path:
    """The folder of a model, by its name, its net's name, or its path."""
    models = workspace_folder(workspace) / "models"
    for folder in (models / model, models / f"{task}-{model}", Path(model).expanduser()):
        if (folder / f"{task}.json").is_file():
            return folder
    if (models / model / "runs").is_dir():
        raise GeoError(f"The training of {model} is not finished. Run its command again to resume.")
    names = ", ".join(sorted(folder.name for folder in trained_models(task, workspace))) or "none"
    raise GeoError(
        f"No {task.removesuffix('s')} model is called {model}. Those in {models}: {names}."
    )
