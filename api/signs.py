"""Traffic signs: fetch GTSRB, train a net, score it, and name the sign in a photo."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from geo.api.models import find_model, model_folder
from geo.api.paths import PathLike, as_paths
from geo.cnn.signs.settings import KNOWN_SHARE, SignSettings
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Skipped
from geo.imagery.progress import Progress, silent

if TYPE_CHECKING:
    from geo.cnn.signs.model import Answers, Manifest, SignModel
    from geo.cnn.signs.scoring import Score

__all__ = [
    "SignGuess",
    "SignPrediction",
    "SignPredictions",
    "SignSettings",
    "SignTraining",
    "download_gtsrb",
    "load_sign_model",
    "predict_signs",
    "train_signs",
]


@dataclass(frozen=True, slots=True)
class SignGuess:
    """A class and its calibrated probability."""

    class_id: int
    name: str
    probability: float


@dataclass(frozen=True, slots=True)
class SignPrediction:
    """`known` is false for a sign outside the classes, or no sign; `top` then has lookalikes."""

    image: Path
    known: bool
    top: tuple[SignGuess, ...]


@dataclass(frozen=True, slots=True)
class SignPredictions:
    """One result for each readable picture, in the order given, and the files left out."""

    results: list[SignPrediction]
    skipped: list[Skipped]


@dataclass(frozen=True, slots=True)
class SignTraining:
    """A trained model. `validation` was scored before any net had learnt those signs.

    `test` and, for an ensemble, `member_tests` by seed are filled only if they were asked for.
    """

    name: str
    folder: Path
    class_names: dict[int, str]
    validation: Score
    test: Score | None
    member_tests: dict[int, Score]
    skipped: list[Skipped]


def download_gtsrb(
    folder: PathLike, base_url: str | None = None, progress: Progress = silent
) -> list[Path]:
    """Fetch GTSRB's three official archives into `folder`, resuming and checking each.

    `base_url` names a mirror. `train_signs` reads the folder as it is, with no unpacking.
    """
    from geo.imagery.signs import download

    return download.download_archives(
        Path(folder).expanduser(), base_url or download.OFFICIAL_URL, progress=progress
    )


def train_signs(
    data: PathLike,
    settings: SignSettings | None = None,
    *,
    name: str | None = None,
    test: bool = False,
    known_share: float = KNOWN_SHARE,
    workspace: PathLike | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] | None = None,
) -> SignTraining:
    """Train a sign model into `<workspace>/models/<name>`, by default `signs-<net>`.

    The same call again resumes, or returns at once if the training is done. The test set is read
    only with `test`. `notify` is told of the data, the split and the device before training starts.
    `known_share` of the validation signs will be called known; changing it trains nothing anew.
    """
    from geo.cnn.signs.model import MANIFEST, SignModel
    from geo.cnn.signs.scoring import score
    from geo.cnn.signs.trainer import train_model, without_classes
    from geo.cnn.training_device import choose_device
    from geo.imagery.signs.reader import read_signs
    from geo.imagery.signs.records import USUAL_BOX
    from geo.imagery.signs.split import split_signs

    if not 0 < known_share <= 1:
        raise UsageError("The share of known signs must be above 0 and at most 1, such as 0.97.")
    settings, tell = settings or SignSettings(), notify or (lambda _: None)
    name = f"signs-{settings.net}" if name is None else name
    folder = model_folder(name, workspace)
    signs = without_classes(read_signs(Path(data).expanduser(), test, progress), settings.leave_out)
    split = split_signs(signs)
    folder.mkdir(parents=True, exist_ok=True)
    for file in signs.skipped:
        tell(f"Skipped {file.path}: {file.reason}")
    tell(f"Data: {signs.layout}; {len(signs.class_names)} classes")
    tell(f"Split {split.how}: {len(split.train):,} to train, {len(split.validation):,} to validate")
    if lacking := sorted(set(signs.class_names) - {sign.class_id for sign in split.validation}):
        tell(f"Too few distinct pictures to validate the classes {', '.join(map(str, lacking))}")
    if settings.net == "compact" and (unboxed := sum(s.box is USUAL_BOX for s in signs.train)):
        tell(f"{unboxed:,} pictures have no box: their sign is taken to fill the middle 80%")
    if (folder / MANIFEST).exists():
        tell(
            f"The model {name} will be written anew. Its earlier runs are kept in {folder / 'runs'}"
        )
    device = choose_device()
    tell(f"Device: {device}")
    manifest, validation = train_model(
        signs, split, settings, folder, device, progress, known_share
    )

    alone = manifest.members if test and settings.members > 1 else []
    return SignTraining(
        name,
        folder,
        signs.class_names,
        validation,
        score(SignModel(folder), signs.test) if test else None,
        {
            m.seed: score(SignModel(folder, replace(manifest, members=[m])), signs.test)
            for m in alone
        },
        list(signs.skipped),
    )


def load_sign_model(model: PathLike | None = None, workspace: PathLike | None = None) -> SignModel:
    """The shipped model, or one by its name in the workspace or by its folder.

    Call the result on a list of RGB arrays.
    """
    from geo.cnn.signs.model import SHIPPED, SignModel

    return SignModel(SHIPPED if model is None else find_model("signs", model, workspace))


def predict_signs(
    images: PathLike | Iterable[PathLike],
    model: PathLike | None = None,
    *,
    top: int = 5,
    fork: bool = False,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> SignPredictions:
    """Name the sign in each picture, or in every picture under a folder. Needs no TensorFlow.

    `fork` reads many small pictures sooner on Linux, in processes instead of threads. It is for a
    program that has not used OpenCV yet, such as the `geo` command.

    Raises:
        GeoError: a path does not exist, or no picture at all can be read.
    """
    from geo.cnn.signs.files import answer_files

    if top < 1:
        raise UsageError("The number of classes to show must be at least 1.")
    paths, skipped = _find_pictures(as_paths(images))
    net = load_sign_model(model, workspace)
    results: list[SignPrediction] = []
    done = 0
    for files, batch in answer_files(net, paths, fork):
        skipped += [Skipped(files[number], reason) for number, reason in batch.unreadable.items()]
        if batch.answers:
            read = [file for number, file in enumerate(files) if number not in batch.unreadable]
            results += _predictions(net.manifest, read, batch.answers, top)
        done += len(files)
        if len(paths) > 64:
            progress("Reading signs", done, len(paths))
    if not results:
        cause = f" {skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise GeoError(f"No picture could be read.{cause}" if cause else "No picture was found.")
    return SignPredictions(results, skipped)


def _find_pictures(sources: Iterable[Path]) -> tuple[list[Path], list[Skipped]]:
    from geo.imagery.files import list_folder

    paths, skipped = [], []
    for source in sources:
        if source.is_dir():
            listing = list_folder(source)
            paths += listing.photos
            skipped += listing.skipped
        elif source.exists():
            paths.append(source)
        else:
            raise GeoError(f"{source}: no such file or folder")
    return paths, skipped


def _predictions(
    manifest: Manifest, paths: list[Path], answers: Answers, top: int
) -> list[SignPrediction]:
    ranks = (-answers.probabilities).argsort(axis=1, kind="stable")[:, :top].tolist()
    rows = zip(paths, answers.known.tolist(), answers.probabilities.tolist(), ranks, strict=True)
    ids, names = manifest.class_ids, manifest.class_names
    return [
        SignPrediction(path, known, tuple(SignGuess(ids[i], names[i], chances[i]) for i in best))
        for path, known, chances, best in rows
    ]
