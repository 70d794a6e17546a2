"""Training a county net, and naming the region of a photo."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from geo.api.models import model_folder
from geo.api.paths import PathLike
from geo.bench.metrics import Bootstrap
from geo.cnn.county.settings import CountySettings
from geo.cnn.scores import balanced_accuracy, calibration_error
from geo.county.model import prior_of
from geo.county.study import CountyStudy, publish
from geo.county.vote import Probabilities
from geo.imagery.errors import GeoError
from geo.imagery.labels import label_places
from geo.imagery.progress import Progress, silent
from geo.imagery.splits import NoSplitError, Role, resampling_units
from geo.retrieval.methods import default_method
from geo.retrieval.references import Stage
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot
from geo.workspace.splits import Survey


@dataclass(frozen=True)
class CountyScore:
    """One way of naming regions, on places that it did not learn from.

    The interval is the bench's, which draws neighbouring places together.
    """

    method: str
    places: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    calibration_error: float


@dataclass(frozen=True)
class CountyTraining:
    """A trained model. `held_out` was scored before the net was refitted on all `places`.

    `vote` is the search method whose neighbours' vote is blended in, if that showed a gain.
    """

    name: str
    folder: Path
    regions: int
    places: int
    split: str
    split_fingerprint: str
    gap_m: float
    held_out: list[CountyScore]
    vote: str | None
    synthetic: bool


def train_county(
    settings: CountySettings | None = None,
    *,
    regions: PathLike | None = None,
    name: str | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] | None = None,
) -> CountyTraining:
    """Train a net on the workspace's places, into `models/<name>`, by default `county-<net>`.

    `regions` is a GeoJSON file, shapefile or GeoPackage. The same call again resumes. `notify` is
    told of the regions, the split and the device.

    Raises:
        GeoError: there is no workspace, or too few places, or the weights cannot be had.
    """
    settings, tell = settings or CountySettings(), notify or (lambda _: None)
    name = f"county-{settings.net}" if name is None else name
    folder = model_folder(name, workspace)
    survey = Survey(Snapshot(workspace_folder(workspace)))
    labels = label_places(survey.places, None if regions is None else Path(regions).expanduser())
    for note in labels.notes(survey.places):
        tell(note)
    study = CountyStudy(Stage(survey, progress), labels, tell)
    try:
        split = study.stage.split(settings.split)
    except NoSplitError as error:
        other = " `--split random` needs no such area." if settings.split == "spatial" else ""
        raise GeoError(f"The places allow no {settings.split} split: {error}.{other}") from None
    trained, tested = (study.rows(settings.split, role) for role in (Role.TRAIN, Role.TEST))
    gap = f", at least {split.gap_m:,.0f} m from the others" if split.gap_m else ""
    tell(
        f"Split {settings.split} ({survey.fingerprint(split)}): {len(trained):,} places to train, "
        f"{len(study.tuning_rows(settings.split)):,} to calibrate, {len(tested):,} to test{gap}."
    )

    places, truth = study.places(tested), labels.of_place[tested]
    if ceiling := study.ceiling_note(settings.split, truth):
        tell(ceiling)
    prior = prior_of(np.bincount(labels.of_place[trained], minlength=len(labels.regions)))
    study.check_weights(settings)
    # Every search comes before the training, so that an index and TensorFlow never share memory.
    method = default_method(survey.snapshot)
    votes = study.votes(settings.split, method, places)
    blend = study.blend(settings, method)
    answers = {"largest region": np.tile(prior, (len(places), 1))}
    answers[settings.net] = study.probabilities(settings, places)
    if blend:
        answers[f"{settings.net} + {method} vote"] = blend(answers[settings.net], votes)
    units = resampling_units(survey.points_m[tested], [survey.sequences[row] for row in tested])
    scores = [_score(row, found, truth, units) for row, found in answers.items() if len(truth)]

    model = study.model(settings, refit=True)
    record = model.manifest.training | {
        "split": survey.fingerprint(split),
        "held_out": list(map(asdict, scores)),
        "held_out_history": study.model(settings).manifest.training["history"],
    }
    publish(model, replace(model.manifest, blend=blend, training=record), folder)
    return CountyTraining(
        name=name,
        folder=folder,
        regions=len(labels.regions),
        places=len(record["places"]),
        split=settings.split,
        split_fingerprint=survey.fingerprint(split),
        gap_m=split.gap_m,
        held_out=scores,
        vote=blend.method if blend else None,
        synthetic=survey.snapshot.synthetic,
    )


def _score(
    method: str, probabilities: Probabilities, truth: np.ndarray, units: np.ndarray
) -> CountyScore:
    right = probabilities.argmax(axis=1) == truth
    interval = Bootstrap(units, seed=0).interval(right)
    error = calibration_error(probabilities.max(axis=1), right)
    balanced = balanced_accuracy(truth, right)
    return CountyScore(method, len(truth), float(right.mean()), interval, balanced, error)
