"""Training county nets on a workspace: first on a split, to calibrate and score, then on all."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import shapely
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from geo.cnn.county.lesson import Examples, Lesson, Plan, Views
from geo.cnn.county.settings import NETS, CountySettings
from geo.cnn.lite import export_lite
from geo.cnn.training import train
from geo.cnn.training_device import Device, choose_device
from geo.county.inputs import Descriptors, Encoder, InputCache, Thumbnails, fit_descriptors
from geo.county.model import MANIFEST, CountyModel, Manifest, Tuning
from geo.county.vote import Blend, Probabilities, Votes, fit_blend, votes_of
from geo.imagery.errors import GeoError
from geo.imagery.labels import Labels
from geo.imagery.photo import Place
from geo.imagery.progress import Progress
from geo.imagery.splits import Role
from geo.retrieval.changes import Spoiling
from geo.retrieval.memo import Memo
from geo.retrieval.patches import Dinov2
from geo.retrieval.references import Stage
from geo.retrieval.threads import map_on_cores
from geo.workspace.files import cache_of, cached_arrays, digest, write_arrays, write_whole
from geo.workspace.splits import place_stamp

_LATER_VISIT = Spoiling("zoom", 1.25)
_MIMICKED_VISITS = 60
_HEAD_REVISION = 2  # Raise this when `pretrained` changes, so that no cached run is resumed.


class CountyStudy:
    """The places of a stage with their labels. Every step is cached, so a repeat costs nothing."""

    def __init__(self, stage: Stage, labels: Labels, notify: Callable[[str], None]) -> None:
        self.stage, self.survey, self.labels = stage, stage.survey, labels
        self._progress: Progress = stage.progress
        self._workspace = self.survey.snapshot.folder
        self._encoders: dict[object, Encoder] = {}
        self._named: dict[str, Dinov2] = {}
        self._caches: dict[str, InputCache] = {}

        @cache
        def device() -> Device:
            chosen = choose_device()
            notify(f"Device: {chosen}")
            return chosen

        self._device = device

    def rows(self, protocol: str | None, *roles: Role) -> NDArray[np.intp]:
        """The labelled places with these roles in a split, or all of them."""
        rows = self.stage.split(protocol).rows(*roles) if protocol else self.stage.everything
        return rows[self.labels.of_place[rows] >= 0]

    def tuning_rows(self, protocol: str) -> NDArray[np.intp]:
        """The places that calibration may see. They are neither learnt nor tested on."""
        return self.rows(protocol, Role.VALIDATION, Role.NEARBY)

    def ceiling_note(self, protocol: str | None, truth: NDArray[np.intp]) -> str | None:
        """Says so if a held-out area has taken all of a region's places, such as its only town."""
        lost = ~np.isin(truth, self.labels.of_place[self.rows(protocol, Role.TRAIN)])
        if not lost.any():
            return None
        return (
            f"{lost.sum():,} of {len(lost):,} test places lie in regions with no training place, "
            f"so accuracy cannot pass {1 - lost.mean():.1%}."
        )

    def places(self, rows: NDArray[np.intp]) -> list[Place]:
        return [self.survey.places[row] for row in rows.tolist()]

    def views(self, encoder: Encoder, places: Sequence[Place]) -> list[Views]:
        if encoder.key not in self._caches:
            self._caches[encoder.key] = InputCache(self._workspace, encoder)
        return self._caches[encoder.key].views(places, self._progress)

    def check_weights(self, settings: CountySettings) -> None:
        """Fail at once, and not after hours of other work, if the backbone cannot be had."""
        if (
            NETS[settings.net].pretrained
            and not (self.run_folder(settings, True) / MANIFEST).exists()
        ):
            self._prepared(self._backbone(settings))

    def run_folder(self, settings: CountySettings, refit: bool) -> Path:
        """Where a run is kept. Its name stands for everything that decides its outcome."""
        backbone = self._backbone(settings) if NETS[settings.net].pretrained else None
        key = digest(
            replace(settings, epochs=settings.epoch_count, weights=None),
            backbone and (backbone.identity, backbone.weights, _HEAD_REVISION),
            self.survey.stamps,
            self.stage.split(settings.split).roles.tolist(),
            [(region.id, region.name) for region in self.labels.regions],
            self.labels.of_place.tolist(),
        )
        part = "all" if refit else settings.split
        return cache_of(self._workspace) / "runs" / f"{settings.net}-{part}-{key}"

    def model(self, settings: CountySettings, refit: bool = False) -> CountyModel:
        """The net of the split's training places, or with `refit` that of all places.

        Both have the calibration that was fitted for the former.
        """
        folder = self.run_folder(settings, refit)
        tuning = self.model(settings).manifest.tuning if refit else None
        try:
            with FileLock(folder / ".lock", blocking=False):
                if not (folder / MANIFEST).exists():
                    self._train(settings, tuning, folder).write(folder)
        except Timeout:
            raise GeoError(f"Another process is training {folder}.") from None
        return CountyModel(folder)

    def probabilities(
        self,
        settings: CountySettings,
        places: Sequence[Place],
        refit: bool = False,
        change: Spoiling | None = None,
    ) -> Probabilities:
        """What `model` says of some places."""
        model = self.model(settings, refit)

        def compute() -> dict[str, Probabilities]:
            encoder = self._encoder(settings)
            if change is None:
                return {"regions": model.probabilities(self.views(encoder, places))}
            changed = map_on_cores(partial(encoder.encode, alter=change.apply), places)
            return {"regions": model.probabilities(list(changed))}

        path = model.folder / f"answers-{digest(change, list(map(place_stamp, places)))}.npz"
        return cached_arrays(path, compute)["regions"]

    def votes(
        self,
        protocol: str | None,
        method: str,
        places: Sequence[Place],
        change: Spoiling | None = None,
    ) -> Votes:
        """The vote of the nearest training places of a split, or of the nearest of all places."""
        rankings = self.stage.references(protocol).rank(
            [method], places, "Finding neighbours", change
        )
        regions = np.append(self.labels.of_place, -1)[rankings[method].rows]
        return votes_of(regions, rankings[method].confidence, len(self.labels.regions))

    def blend(self, settings: CountySettings, method: str) -> Blend | None:
        """How to mix in the method's vote, if validation shows a gain from that.

        The vote helps most at places that are indexed, which no held-out place is. So some
        training places join them, zoomed as if seen again from a few steps further on.
        """
        held, known = self.tuning_rows(settings.split), self.rows(settings.split, Role.TRAIN)
        if not len(held):
            return None
        again = np.random.default_rng(0).permutation(known)[: min(len(held), _MIMICKED_VISITS)]
        parts = (self.places(held), None), (self.places(again), _LATER_VISIT)
        votes = [self.votes(settings.split, method, *part) for part in parts]
        alone = np.vstack([self.probabilities(settings, p, change=change) for p, change in parts])
        both = Votes(np.vstack([v.shares for v in votes]), np.hstack([v.confidence for v in votes]))
        return fit_blend(method, alone, both, self.labels.of_place[np.r_[held, again]])

    def _backbone(self, settings: CountySettings) -> Dinov2:
        stored = self.survey.snapshot.features.get(Dinov2.name)
        if settings.weights:  # Only the loaded weights tell whether a folder's have changed.
            if settings.weights not in self._named:
                self._named[settings.weights] = self._prepared(Dinov2(weights=settings.weights))
            return self._named[settings.weights]
        return Dinov2(**stored.settings) if stored else Dinov2()

    def _prepared(self, backbone: Dinov2) -> Dinov2:
        try:
            return backbone.prepare(
                views=max(len(self.survey.places), 2),
                progress=self._progress,
                memo=Memo(self._workspace),
            )
        except GeoError as error:
            raise GeoError(f"{error}\n`geo train-cnn --net small` needs no weights.") from error

    def _encoder(self, settings: CountySettings) -> Encoder:
        if not NETS[settings.net].pretrained:
            return Thumbnails()
        key = settings.weights, settings.split
        if key not in self._encoders:
            training = self.places(self.stage.split(settings.split).rows(Role.TRAIN))
            backbone = self._prepared(self._backbone(settings))
            self._encoders[key] = fit_descriptors(
                backbone, training, self._workspace, settings.split, self._progress
            )
        return self._encoders[key]

    def _examples(self, encoder: Encoder, rows: NDArray[np.intp]) -> tuple[Examples, list[str]]:
        """The places that have a usable view, and their stamps."""
        views = self.views(encoder, self.places(rows))
        rows = rows[[len(place.inputs) > 0 for place in views]]
        usable = [place for place in views if len(place.inputs)]
        examples = Examples(usable, self.labels.of_place[rows], self.survey.points_m[rows])
        return examples, [self.survey.stamps[row] for row in rows.tolist()]

    def _train(self, settings: CountySettings, tuning: Tuning | None, folder: Path) -> Manifest:
        """Given a `tuning`, train on all places. Else train on the split's, and fit one."""
        self.stage.close()
        encoder, protocol = self._encoder(settings), None if tuning else settings.split
        training, stamps = self._examples(encoder, self.rows(protocol, Role.TRAIN))
        if len(set(training.regions.tolist())) < 2:
            raise GeoError(
                "The training places that can be read lie in fewer than two regions. Index more "
                "photos, and keep them where they were indexed."
            )
        held_rows = self.tuning_rows(settings.split)
        held = self._examples(encoder, held_rows[:0] if tuning else held_rows)[0]
        device, count = self._device(), len(self.labels.regions)
        plan: Plan = resolve_name(NETS[settings.net].plan)(Lesson(settings, training, count))
        net, history = train(
            plan.recipe,
            plan.samples(training, True),
            plan.samples(held, False) if held.views else None,
            plan.schedule,
            folder,
            device,
            stage=f"Training {settings.net} on {len(stamps):,} places",
            progress=self._progress,
        )
        export_lite(net, folder / "net.tflite", "float16")
        sizes = np.bincount(training.regions, minlength=count).tolist()
        manifest = Manifest(
            net=settings.net,
            weights="net.tflite",
            regions=[
                {
                    "id": r.id,
                    "name": r.name,
                    "outline": shapely.to_wkb(r.outline, True),
                    "places": n,
                }
                for r, n in zip(self.labels.regions, sizes, strict=True)
            ],
            output_regions=plan.output_regions.tolist(),
            by_column=self.labels.by_column,
            synthetic=self.survey.snapshot.synthetic,
            training={
                "settings": asdict(replace(settings, epochs=settings.epoch_count)),
                "regions": self.labels.source,
                "device": str(device),
                "weights": net.count_params(),
                "history": list(map(asdict, history)),
                "places": stamps,
            },
        )
        if isinstance(encoder, Descriptors):
            write_arrays(folder / "vocabulary.npz", **encoder.vocabulary)
            manifest = replace(
                manifest, backbone=asdict(encoder.feature), vocabulary="vocabulary.npz"
            )
        if held.views:
            tuning = CountyModel(folder, manifest).fit_tuning(held.views, held.regions)
        return replace(manifest, tuning=tuning or Tuning())


def publish(model: CountyModel, manifest: Manifest, folder: Path) -> None:
    """Copy a run's model out of the cache. A reader sees the earlier model there, or this one."""

    def copied(name: str) -> str:
        unique = f"county-{model.folder.name}-{name}"
        write_whole(folder / unique, partial(shutil.copyfile, model.folder / name))
        return unique

    with FileLock(folder / ".lock"):
        vocabulary = manifest.vocabulary and copied(manifest.vocabulary)
        manifest = replace(manifest, weights=copied(manifest.weights), vocabulary=vocabulary)
        manifest.write(folder)
        for file in folder.glob("county-*-all-*"):
            if file.name not in (manifest.weights, manifest.vocabulary):
                file.unlink()
