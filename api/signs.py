"""Traffic signs: fetch GTSRB, train a net, score it, and name the sign in a photo."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from geo.api.models import find_model, model_folder
from geo.api.paths import PathLike, as_paths
from geo.cnn.signs.settings import KNOWN_SHARE, SignSettings
from geo.imagery.errors import GeoError, PhotoError, UsageError
from geo.imagery.photo import Skipped
from geo.imagery.progress import Progress, silent

if TYPE_CHECKING:
    from geo.cnn.signs.model import SignModel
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

_MAX_BATCH = 256
_SMALL_FILE_BYTES = 32_000
_loading_small = threading.Lock()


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
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> SignPredictions:
    """Name the sign in each picture, or in every picture under a folder. Needs no TensorFlow.

    Raises:
        GeoError: a path does not exist, or no picture at all can be read.
    """
    from concurrent.futures import ThreadPoolExecutor

    if top < 1:
        raise UsageError("The number of classes to show must be at least 1.")
    paths, skipped = _find_pictures(as_paths(images))
    net = load_sign_model(model, workspace)
    results: list[SignPrediction] = []
    threads, done = min(os.process_cpu_count() or 1, 8), 0
    with ThreadPoolExecutor(threads) as pool:
        for part in pool.map(lambda b: _predict(net, b, top), _batches(paths, threads)):
            results += part.results
            skipped += part.skipped
            done += len(part.results) + len(part.skipped)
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


def _batches(paths: list[Path], threads: int) -> Iterator[list[Path]]:
    """Large ones, which cost least, then ever smaller, so that the threads end together."""
    start = 0
    while start < len(paths):
        size = min((len(paths) - start) // (2 * threads) + 1, _MAX_BATCH)
        yield paths[start : start + size]
        start += size


def _predict(model: SignModel, paths: list[Path], top: int) -> SignPredictions:
    from geo.imagery.image import load_image
    from geo.imagery.signs.records import SHORT_SIDE_PX

    loaded, skipped = [], []
    # Loading a small file is mostly Python's work. Threads that do it at once only trade the GIL.
    small = _are_small(paths)
    with _loading_small if small else nullcontext():
        for path, source in zip(paths, list(map(_read, paths)) if small else paths, strict=True):
            try:
                loaded.append((path, load_image(source, SHORT_SIDE_PX)))
            except PhotoError as error:
                skipped.append(Skipped(path, str(error)))
    if not loaded:
        return SignPredictions([], skipped)
    answers, manifest = model([image for _, image in loaded]), model.manifest
    ranks = (-answers.probabilities).argsort(axis=1, kind="stable")[:, :top].tolist()
    rows = zip(loaded, answers.known.tolist(), answers.probabilities.tolist(), ranks, strict=True)
    ids, names = manifest.class_ids, manifest.class_names
    results = [
        SignPrediction(path, known, tuple(SignGuess(ids[i], names[i], chances[i]) for i in best))
        for (path, _), known, chances, best in rows
    ]
    return SignPredictions(results, skipped)


def _are_small(paths: list[Path]) -> bool:
    """Judged by a sample."""
    with suppress(OSError):
        sizes = sorted(path.stat().st_size for path in paths[::32])
        return len(sizes) > 1 and sizes[len(sizes) // 2] < _SMALL_FILE_BYTES
    return False


def _read(path: Path) -> Path | bytes:
    """The bytes of a small file. `load_image` says what is wrong with one that cannot be read."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if 0 < os.fstat(file.fileno()).st_size < _SMALL_FILE_BYTES:
            return file.readall()
    return path
