"""Pages of sign data, of its preprocessing and augmentation, and of a model's answers."""

from collections.abc import Iterable
from pathlib import Path

from geo.api.paths import PathLike
from geo.api.signs import load_sign_model, predict_signs
from geo.imagery.errors import GeoError, PhotoError, UsageError
from geo.imagery.files import PHOTO_SUFFIXES
from geo.imagery.image import load_image
from geo.imagery.progress import Progress, silent
from geo.imagery.signs.reader import read_signs
from geo.imagery.signs.records import SHORT_SIDE_PX, Sign
from geo.imagery.signs.split import split_signs
from geo.report import signs as figures
from geo.report.page import Cells, Page, Section
from geo.report.words import probability_text, skipped_lines

_ANSWERS_IN_A_ROW = 12
"""With more pictures than this, an overview leads to each."""


def show_signs(data: PathLike, *, samples: int = 10, progress: Progress = silent) -> Page:
    """The class counts of each split, some `samples` of each class, and the darkest pictures."""
    if samples < 1:
        raise UsageError("The number of samples must be at least 1.")
    signs = read_signs(Path(data).expanduser(), None, progress)
    split = split_signs(signs)
    parts = {"Training": split.train, "Validation": split.validation, "Test": signs.test}
    labels = {
        key: figures.class_label(key, name) for key, name in sorted(signs.class_names.items())
    }
    darkest = figures.preprocessings(figures.darkest(split.train))
    sections = [
        Section("", [figures.class_counts({k: v for k, v in parts.items() if v}, labels)]),
        Section("Samples", figures.samples(signs.train, labels, samples)),
        Section("The darkest pictures, before and after each preprocessing", list(darkest)),
        Section("Notes", skipped_lines(signs.skipped)),
    ]
    summary = f"{signs.layout}. The validation signs are held out {split.how}."
    return Page(f"{len(labels):,} classes of signs", [summary], sections)


def show_preprocessing(source: PathLike, *, progress: Progress = silent) -> Page:
    """One picture of a sign, or ten of a data set, as each net gets it."""
    rows = figures.preprocessings(figures.spread(_signs(source, progress), figures.ROW))
    summary = "Values that are no colours are stretched from black to white."
    return Page("Preprocessing", [summary], [Section("", list(rows))])


def show_augmentation(source: PathLike, *, progress: Progress = silent) -> Page:
    """Each random change that training makes, on one picture ten times or on ten of a data set."""
    signs = _signs(source, progress)
    chosen = figures.spread(signs, figures.ROW) if signs[1:] else signs * figures.ROW
    sections = [Section(net, rows) for net, rows in figures.augmentations(chosen).items()]
    return Page("Augmentation", ["What the training of each net does to a sign."], sections)


def show_predictions(
    images: PathLike | Iterable[PathLike],
    model: PathLike | None = None,
    *,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> Page:
    """For each picture of a sign, the top five classes and the probabilities of all."""
    classes = len(load_sign_model(model, workspace).manifest.class_ids)
    found = predict_signs(images, model, top=classes, workspace=workspace, progress=progress)
    parts, rows = [], []
    for result in found.results:
        name, best = result.image.name, result.top[0]
        ordered = sorted(result.top, key=lambda guess: guess.class_id)
        guesses = {figures.class_label(g.class_id, g.name): g.probability for g in ordered}
        blocks = figures.answer(name, read_sign(result.image).image, guesses, result.known)
        parts.append((f"{name}: {best.name if result.known else 'not known'}", blocks))
        rows.append(
            (name, "yes" if result.known else "no", best.name, probability_text(best.probability))
        )
    title, notes = "Signs in new pictures", Section("Notes", skipped_lines(found.skipped))
    if len(parts) <= _ANSWERS_IN_A_ROW:
        return Page(title, [], [*(Section(*part) for part in parts), notes])
    table = Cells("", ("Picture", "Known", "Sign", "Probability"), rows, linked=True)
    details = [Page(name, [], [Section("", blocks)]) for name, blocks in parts]
    return Page(title, [], [Section("", [table]), notes], details=details)


def read_sign(path: Path) -> Sign:
    """A picture of one sign, of no particular class."""
    try:
        return Sign(load_image(path, SHORT_SIDE_PX), 0)
    except PhotoError as error:
        raise GeoError(f"{path}: {error}") from None


def _signs(source: PathLike, progress: Progress) -> list[Sign]:
    path = Path(source).expanduser()
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return [read_sign(path)]
    return list(read_signs(path, False, progress).train)
