"""Finding labelled signs in a folder or zip, whichever way they were laid out."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.files import list_folder
from geo.imagery.image import load_image
from geo.imagery.photo import Skipped
from geo.imagery.progress import Progress, silent
from geo.imagery.signs import gtsrb
from geo.imagery.signs.archives import unpack
from geo.imagery.signs.pickles import read_pickled_signs
from geo.imagery.signs.records import SHORT_SIDE_PX, USUAL_BOX, Sign, SignData
from geo.imagery.signs.tables import Annotation, read_annotations, read_class_names

# Of several folders for one part, the one that is named first here is used.
_PART_NAMES = {
    "train": ("final_training", "train", "training"),
    "validation": ("valid", "val", "validation"),
    "test": ("final_test", "test", "testing"),
}
_PART_OF = {name: part for part, names in _PART_NAMES.items() for name in names}
_TRACK = re.compile(r"(?:\d{5}_)?(\d{5})_\d{5}")


class _Missing(GeoError):
    """A part of the data is not there, but may be in an archive."""


def read_signs(path: Path, with_test: bool | None = False, progress: Progress = silent) -> SignData:
    """Read GTSRB (official, Kaggle's or Udacity's), or any folder with one subfolder per class.

    `path` is a folder, a zip, a folder of zips, or one of Udacity's pickles. The test set is left
    unread unless `with_test` asks for it, or is None, which takes it if there is one.
    """
    if not path.exists():
        raise GeoError(f"{path}: no such file or folder")
    path = path.resolve()
    if path.is_dir():
        try:
            return _Reader([path], progress).read(with_test)
        except _Missing:
            folders, archives = [path], _files([path], r".*\.zip", depth=0)
            if not archives:
                raise
    elif path.suffix.lower() == ".zip":
        folders, archives = [], [path]
    elif path.suffix.lower() in (".p", ".pkl", ".pickle", ".csv"):
        return read_signs(path.parent, with_test, progress)
    else:
        raise GeoError(f"{path}: not a folder, a zip or a pickle of signs")
    with TemporaryDirectory(prefix="geo-signs-") as scratch:
        # Each is unpacked under its own name, so messages can point into the archive itself.
        def real(text: object) -> str:
            return str(text).replace(os.path.realpath(scratch), str(archives[0].parent))

        folders += unpack(archives, Path(scratch).resolve(), progress)
        try:
            data = _Reader(folders, progress).read(with_test)
        except GeoError as error:
            raise GeoError(real(error)) from None
        return replace(data, skipped=[Skipped(Path(real(s.path)), s.reason) for s in data.skipped])


def _files(roots: Iterable[Path], pattern: str, depth: int = 5) -> list[Path]:
    """The files whose name matches, in any letter case, outside hidden folders."""
    matches, found = re.compile(pattern, re.IGNORECASE).fullmatch, []
    for root in roots:
        for folder, children, names in os.walk(root):
            deeper = len(Path(folder).parts) - len(root.parts) < depth
            children[:] = sorted(child for child in children if deeper and child[0] != ".")
            found += [Path(folder, n) for n in sorted(names) if matches(n) and n[0] != "."]
    return found


@dataclass(frozen=True, slots=True)
class _Part:
    """The folder of the training, validation or test set, and all the pictures under it."""

    folder: Path
    photos: list[Path]

    def by_class_folder(self) -> tuple[dict[str, list[Path]], list[Path]]:
        """The pictures by class folder, and those in none. Wrappers like `Images` do not count."""
        depth = len(Path(os.path.commonpath([photo.parent for photo in self.photos])).parts)
        classes, loose = defaultdict(list), []
        for photo in self.photos:
            if len(photo.parts) > depth + 1:
                classes[photo.parts[depth]].append(photo)
            else:
                loose.append(photo)
        return classes, loose


class _Reader:
    def __init__(self, roots: Sequence[Path], progress: Progress) -> None:
        self.roots = roots
        self.progress = progress
        self.skipped: list[Skipped] = []

    def read(self, with_test: bool | None) -> SignData:
        pickles = _files(self.roots, r"(train|valid|test)\.(p|pkl|pickle)")
        data = self.pickled(pickles, with_test) if pickles else self.in_folders(with_test)
        present = sorted({sign.class_id for sign in data.train})
        if len(present) < 2:
            raise GeoError(f"{self.roots[0]}: needs readable pictures of at least two classes")
        names = dict(enumerate(gtsrb.CLASS_NAMES)) if data.is_gtsrb else data.class_names
        for table in _files(self.roots, r"sign_?names\.csv")[:1]:
            names = names | read_class_names(table)
        return replace(data, class_names={i: names.get(i, str(i)) for i in present})

    def pickled(self, files: Sequence[Path], with_test: bool | None) -> SignData:
        by_stem = {file.stem.lower(): file for file in files if file.parent == files[0].parent}
        if len(by_stem) < len(files):
            raise GeoError(f"{self.roots[0]}: holds several sets of pickles; give one's folder")
        for stem in ("train", "test") if with_test else ("train",):
            if stem not in by_stem:
                raise _Missing(f"{files[0].parent}: has no {stem}.p")
        train = read_pickled_signs(by_stem["train"])
        return SignData(
            "Udacity's pickles",
            class_names={},
            is_gtsrb={sign.class_id for sign in train} == set(range(len(gtsrb.CLASS_NAMES))),
            train=train,
            validation=read_pickled_signs(by_stem["valid"]) if "valid" in by_stem else (),
            test=read_pickled_signs(by_stem["test"])
            if with_test is not False and "test" in by_stem
            else (),
        )

    def in_folders(self, with_test: bool | None) -> SignData:
        parts = self.parts()
        folders = sorted(parts["train"].by_class_folder()[0])
        if len(folders) < 2:
            raise _Missing(f"{parts['train'].folder}: needs a subfolder for each of the classes")
        numbered = all(re.fullmatch(r"[0-9]{1,9}", name) for name in folders)
        ids = {name: int(name) if numbered else i for i, name in enumerate(folders)}
        if len(set(ids.values())) < len(ids):
            raise GeoError(f"{parts['train'].folder}: two folders have the same class number")
        if with_test and "test" not in parts:
            raise _Missing(
                f"{self.roots[0]}: has no test set. Give the folder that holds both sets."
            )
        test = (
            self.test_set(parts["test"], ids) if with_test is not False and "test" in parts else ()
        )
        train = self.by_class(parts["train"], ids, "training")
        is_gtsrb = (
            numbered
            and max(ids.values()) < len(gtsrb.CLASS_NAMES)
            and 2 * sum(sign.track is not None for sign in train) > len(train)
        )
        edition = gtsrb.EDITIONS.get(len(train), "neither edition in full")
        return SignData(
            f"GTSRB, {edition}" if is_gtsrb else "one subfolder per class",
            {} if numbered else {i: name for name, i in ids.items()},
            is_gtsrb,
            train,
            self.by_class(parts["validation"], ids, "validation") if "validation" in parts else (),
            test,
            self.skipped,
        )

    def parts(self) -> dict[str, _Part]:
        photos: dict[Path, list[Path]] = defaultdict(list)
        others: list[Path] = []
        for root in self.roots:
            listing = list_folder(root)
            self.skipped += listing.skipped
            for photo in listing.photos:
                names = photo.parts[len(root.parts) : -1]
                at = next((i for i, name in enumerate(names) if name.lower() in _PART_OF), None)
                (others if at is None else photos[root.joinpath(*names[: at + 1])]).append(photo)
        parts = {}
        for part, names in _PART_NAMES.items():
            rivals = next(
                filter(None, ([f for f in photos if f.name.lower() == n] for n in names)), []
            )
            # Kaggle's zip has both `Train` and `train`; a zip may lie beside its unpacked copy.
            if len({len(photos[folder]) for folder in rivals}) > 1:
                raise GeoError(f"{rivals[0]} and {rivals[1]} are both {part} sets; give only one")
            if rivals:
                parts[part] = _Part(rivals[0], photos[rivals[0]])
        if not parts and others:
            return {"train": _Part(self.roots[0], others)}
        if "train" not in parts:
            raise _Missing(
                f"{self.roots[0]}: no training pictures found. Expected GTSRB's folders, zips or "
                "pickles, or one subfolder of pictures for each class."
            )
        return parts

    def by_class(self, part: _Part, ids: dict[str, int], stage: str) -> list[Sign]:
        """The signs of a part with one folder per class, with boxes from its tables, if any."""
        folders, loose = part.by_class_folder()
        if not folders and loose[0].parent != part.folder:
            folders, loose = {loose[0].parent.name: loose}, []
        self.skipped += [Skipped(photo, "lies in no class folder") for photo in loose]
        tables = _files([part.folder], r"GT-\d+\.csv") + _table_beside(part)
        rows = [row for table in tables for row in read_annotations(table)]
        boxes = {(row.class_id, Path(row.file_name).stem): row.box for row in rows}
        wanted = []
        for name, photos in folders.items():
            class_id = ids.get(name, int(name) if re.fullmatch(r"[0-9]{1,9}", name) else None)
            if class_id not in ids.values() or class_id is None:
                self.skipped.append(Skipped(photos[0].parent, "not a class of the training set"))
                continue
            for photo in photos:
                box = boxes.get((class_id, photo.stem), USUAL_BOX)
                wanted.append((photo, Annotation(photo.name, class_id, box)))
        return self.load(sorted(wanted, key=lambda pair: (pair[1].class_id, pair[0].parts)), stage)

    def test_set(self, part: _Part, ids: dict[str, int]) -> list[Sign]:
        if part.by_class_folder()[0]:
            return self.by_class(part, ids, "test")
        tables = _table_beside(part) or _files(self.roots, r"GT-final_test\.csv")
        if not tables:
            raise _Missing(
                f"{part.folder}: the test pictures have no labels. "
                "They are in GT-final_test.csv, from GTSRB_Final_Test_GT.zip, or in Test.csv."
            )
        rows = list(dict.fromkeys(read_annotations(tables[0])))
        for name, count in Counter(row.file_name for row in rows).items():
            if count > 1:
                raise GeoError(f"{tables[0]}: has differing rows for {name}")
        by_stem = {Path(row.file_name).stem: row for row in rows}
        for stem in sorted(by_stem.keys() - {photo.stem for photo in part.photos}):
            self.skipped.append(Skipped(part.folder / by_stem[stem].file_name, "no such file"))
        for photo in (photo for photo in part.photos if photo.stem not in by_stem):
            self.skipped.append(Skipped(photo, f"has no row in {tables[0].name}"))
        return self.load([(p, by_stem[p.stem]) for p in part.photos if p.stem in by_stem], "test")

    def load(self, wanted: Sequence[tuple[Path, Annotation]], stage: str) -> list[Sign]:
        signs = []
        for done, (photo, row) in enumerate(wanted, 1):
            track = _TRACK.fullmatch(photo.stem)
            try:
                image = load_image(photo, SHORT_SIDE_PX)
                signs.append(Sign(image, row.class_id, row.box, int(track[1]) if track else None))
            except PhotoError as error:
                self.skipped.append(Skipped(photo, str(error)))
            self.progress(f"Reading the {stage} pictures", done, len(wanted))
        return signs


def _table_beside(part: _Part) -> list[Path]:
    """Kaggle's `Train.csv` for the folder `Train`, and likewise for the other parts."""
    if part.folder.name.lower() not in _PART_OF:
        return []
    return _files([part.folder.parent], re.escape(part.folder.name) + r"\.csv", depth=0)[:1]
