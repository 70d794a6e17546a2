"""What a workspace holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geo.api.models import trained_models
from geo.api.paths import PathLike
from geo.retrieval.feature import is_grown
from geo.retrieval.methods import default_method, indexed_methods
from geo.workspace.catalogue import FORMAT_VERSION
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot


@dataclass(frozen=True)
class FeatureInfo:
    """One kind of stored vector, and the size of the set when its vocabulary was fitted.

    A `grown` index has the approximate form of a large workspace.
    """

    name: str
    views: int
    bytes: int
    fitted_photos: int
    settings: dict[str, Any]
    grown: bool


@dataclass(frozen=True)
class Info:
    """`default_method` is the one that `search` uses; `bytes` leaves out trained models."""

    workspace: Path
    format: int
    synthetic: bool
    places: int
    photos: int
    views: int
    methods: list[str]
    default_method: str
    bytes: int
    features: list[FeatureInfo]
    models: list[str]


def info(workspace: PathLike | None = None) -> Info:
    """Describe a workspace.

    Raises:
        GeoError: nothing is indexed there.
    """
    snapshot = Snapshot(workspace_folder(workspace))
    features = [
        FeatureInfo(
            name, f.view_count, f.bytes, f.fitted_photos, f.settings, is_grown(f.vocabulary)
        )
        for name, f in sorted(snapshot.features.items())
    ]
    return Info(
        workspace=snapshot.folder,
        format=FORMAT_VERSION,
        synthetic=snapshot.synthetic,
        places=snapshot.count("places"),
        photos=snapshot.count("photos"),
        views=snapshot.view_count,
        methods=indexed_methods(snapshot),
        default_method=default_method(snapshot),
        bytes=snapshot.catalogue_bytes + sum(feature.bytes for feature in features),
        features=features,
        models=[m.name for task in ("county", "signs") for m in trained_models(task, workspace)],
    )
