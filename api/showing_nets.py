"""Pages of a trained model: its layers, their activations, and how its training went."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from geo.api.models import find_model, trained_models
from geo.api.paths import PathLike
from geo.api.showing import readable_shots
from geo.api.showing_signs import read_sign
from geo.cnn.county.lesson import by_heading
from geo.cnn.county.settings import NETS, CountySettings
from geo.cnn.signs import model as sign_model
from geo.cnn.signs.member import VIEW_MARGINS
from geo.cnn.signs.pixels import PREPROCESSING, cut, whole, widened
from geo.cnn.signs.scoring import batches
from geo.cnn.training import Epoch, read_history
from geo.county import model as county_model
from geo.county.inputs import Thumbnails
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Place
from geo.imagery.progress import Progress, silent
from geo.report.nets import activation_sheets, net_diagram
from geo.report.page import Chart, Page, Section, Strip
from geo.report.pictures import load_shots, picture
from geo.report.signs import class_label, sign_picture
from geo.report.training import Exam, exam_sections, learning_curves
from geo.workspace.location import workspace_folder


def show_net(
    task: str = "county", model: PathLike | None = None, *, workspace: PathLike | None = None
) -> Page:
    """A diagram of the net of a `county` or `signs` model. The defaults are those of prediction."""
    found = _find(task, model, workspace)
    return Page(f"The net of {found.name}", [], [Section("", list(found.diagrams()))])


def show_activations(
    task: str,
    photo: PathLike,
    model: PathLike | None = None,
    *,
    workspace: PathLike | None = None,
) -> Page:
    """What each convolution makes of a photo. Of an ensemble, the first member is shown."""
    found = _find(task, model, workspace)
    if isinstance(found, _Signs):
        image, member = read_sign(Path(photo).expanduser()).image, found.manifest.members[0]
        box = whole(image)
        if member.locator:
            located = sign_model.SignModel(found.folder).locate(image)
            box = widened(located, VIEW_MARGINS[0])
        seen = cut(image, box, member.side)[None]
        inputs, shown = PREPROCESSING[member.preprocessing](seen)[0], [picture(image, "The photo")]
    else:
        if NETS[found.manifest.net].pretrained:
            raise GeoError(f"{found.name} has no convolutions. The nets small and towers do.")
        shots = [shot for shot, _ in readable_shots(photo)]
        views = Thumbnails().encode(Place("", None, tuple({s.photo: 0 for s in shots})))
        if not len(views.inputs):
            raise GeoError(f"{photo} is blank.")
        whole_place = NETS[found.manifest.net].by_heading
        seen = by_heading(views) if whole_place else views.inputs[:1]
        inputs, shown = (
            seen if whole_place else seen[0],
            [s.picture(400) for s in shots[: len(seen)]],
        )
    shown += [picture(view, "As the net gets it", exact=True) for view in seen]
    summary = "A tile is one channel, stretched from its least value, black, to its greatest."
    sections = [
        Section("", [Strip("", shown, 6 if task == "signs" else 4)]),
        Section("Convolutions", activation_sheets(found.net, inputs)),
    ]
    return Page(f"Activations of {found.name}", [summary], sections, found.synthetic)


def show_training(
    task: str = "county",
    model: PathLike | None = None,
    *,
    data: PathLike | None = None,
    test: bool = False,
    regions: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
) -> Page:
    """A model's learning curves, net, scores by class and worst mistakes. Nothing is trained.

    The last two are of pictures that the net had not learnt. For signs they need the `data`: its
    validation signs or, with `test`, its test set. For county they need the workspace as it was in
    training, and the same `regions`.
    """
    found = _find(task, model, workspace)
    if isinstance(found, _Signs):
        if regions is not None or (test and data is None):
            raise UsageError("Signs take --data PATH, with or without --test, and no --regions.")
        exam = found.exam(data, test, progress)
    elif data is not None or test:
        raise UsageError("--data and --test are options of signs.")
    else:
        exam = found.exam(regions, workspace, progress)
    runs, absent = found.histories(), "This model came without the record of its epochs."
    sections = [
        Section(
            "Learning curves", [found.curves_note, *learning_curves(runs)] if runs else [absent]
        ),
        *([] if isinstance(exam, str) else exam_sections(exam)),
        Section("The net", list(found.diagrams())),
    ]
    summary = exam if isinstance(exam, str) else exam.summary
    return Page(f"Training of {found.name}", [summary], sections, found.synthetic)


@dataclass
class _Signs:
    folder: Path
    name: str
    synthetic = False
    curves_note = "Training pictures are augmented, so they may score below the validation signs."

    def __post_init__(self) -> None:
        self.manifest = sign_model.read_manifest(self.folder)
        self.net = self.folder / self.manifest.members[0].net
        self._runs = [self.folder / "runs" / run / "net" for run in self.manifest.training["runs"]]

    def diagrams(self) -> Iterator[Chart]:
        members = self.manifest.members
        if members[0].peek:
            yield net_diagram("Peek", self.folder / members[0].peek)
        if members[0].locator:
            yield net_diagram("Locator", self.folder / members[0].locator)
        if members[0].glance:
            yield net_diagram("Glance", self.folder / members[0].glance)
        yield net_diagram(f"Each of {len(members)} members" if members[1:] else "Net", self.net)

    def histories(self) -> dict[str, list[Epoch]]:
        runs = zip(self.manifest.members, self._runs, strict=True)
        return {f"seed {member.seed}": read_history(run) for member, run in runs if run.is_dir()}

    def exam(self, data: PathLike | None, test: bool, progress: Progress) -> Exam | str:
        from geo.cnn.signs.trainer import without_classes
        from geo.imagery.signs.reader import read_signs
        from geo.imagery.signs.records import fingerprint
        from geo.imagery.signs.split import split_signs

        manifest = self.manifest
        if data is None:
            return "For scores by class and the worst mistakes, give --data PATH."
        if not test and not all(run.is_dir() for run in self._runs):
            return "This model may have learnt its validation signs. For scores, add --test."
        found = read_signs(Path(data).expanduser(), test, progress)
        if test:
            signs = [sign for sign in found.test if sign.class_id in manifest.class_ids]
            if not signs:
                raise GeoError(f"No test sign in {data} belongs to a class of {self.name}.")
        else:
            split = split_signs(without_classes(found, manifest.training["settings"]["leave_out"]))
            signs = list(split.validation)
            if fingerprint([*split.train, *signs]) != manifest.training["data"]["fingerprint"]:
                raise GeoError(f"{self.name} was trained on other data than {data}. Add --test.")
            # The model itself may have been refitted on these signs.
            runs = zip(manifest.members, self._runs, strict=True)
            earlier = [replace(m, net=str(run.resolve() / "net.tflite")) for m, run in runs]
            manifest = replace(manifest, members=earlier)
        net = sign_model.SignModel(self.folder, manifest)
        return Exam(
            "test signs" if test else "validation signs",
            list(map(class_label, manifest.class_ids, manifest.class_names, strict=True)),
            np.concatenate([net(batch).probabilities for batch in batches(signs)]),
            np.searchsorted(manifest.class_ids, [sign.class_id for sign in signs]),
            lambda number: sign_picture(signs[number].image),
        )


@dataclass
class _County:
    folder: Path
    name: str
    curves_note = "These are of the net that learnt from the training split, before its refit."

    def __post_init__(self) -> None:
        self.manifest = county_model.read_manifest(self.folder)
        self.net, self.synthetic = self.folder / self.manifest.weights, self.manifest.synthetic
        self._history = self.manifest.training["held_out_history"]

    def diagrams(self) -> Iterator[Chart]:
        pretrained = NETS[self.manifest.net].pretrained
        yield net_diagram("Net, on a view's DINOv2 descriptor" if pretrained else "Net", self.net)

    def histories(self) -> dict[str, list[Epoch]]:
        return {self.name: [Epoch(**epoch) for epoch in self._history]}

    def exam(
        self, regions: PathLike | None, workspace: PathLike | None, progress: Progress
    ) -> Exam | str:
        from geo.county.study import CountyStudy
        from geo.imagery.labels import label_places
        from geo.imagery.splits import Role
        from geo.retrieval.references import Stage
        from geo.workspace.snapshot import Snapshot
        from geo.workspace.splits import Survey

        settings = CountySettings(**self.manifest.training["settings"])
        survey = Survey(Snapshot(workspace_folder(workspace)))
        labels = label_places(
            survey.places, None if regions is None else Path(regions).expanduser()
        )
        study = CountyStudy(Stage(survey, progress), labels, lambda _: None)
        run = study.run_folder(settings, refit=False)
        if (
            not (run / county_model.MANIFEST).exists()
            or county_model.read_manifest(run).training["history"] != self._history
        ):
            return (
                "The places, regions or cache are not those of the training, so there are no "
                "scores by class. Give the same --regions, or run `geo train-cnn --report` again."
            )
        if not len(rows := study.rows(settings.split, Role.TEST)):
            return "No place was held out for testing."
        places = study.places(rows)
        return Exam(
            f"held-out places ({settings.split} split)",
            [region.name for region in labels.regions],
            study.probabilities(settings, places),
            labels.of_place[rows],
            lambda number: load_shots(places[number].photos[:1], 260)[0].picture(400),
        )


def _find(task: str, model: PathLike | None, workspace: PathLike | None) -> _Signs | _County:
    if task not in ("county", "signs"):
        raise UsageError(f"There is no task {task!r}. Choose county or signs.")
    if model is not None:
        folder = find_model(task, model, workspace)
        return (_Signs if task == "signs" else _County)(folder, folder.resolve().name)
    if task == "signs":
        return _Signs(sign_model.SHIPPED, "the shipped sign model")
    if not (trained := trained_models(task, workspace)):
        raise GeoError("The workspace has no county model yet. Run `geo train-cnn`.")
    return _County(trained[-1], trained[-1].name)
