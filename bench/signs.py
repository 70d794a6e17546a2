"""The signs task: hand-made features under LDA against the nets, on one test set."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from geo.bench.cost import Probe, measure
from geo.bench.linear import SIGN_FEATURES, Linear, fit_lda, sign_features
from geo.bench.metrics import Bootstrap, score_classes
from geo.bench.results import BenchResult, Cost, Kind, SplitInfo
from geo.bench.settings import BenchSettings
from geo.bench.verdict import judge, share_metric
from geo.cnn.signs.model import MANIFEST, SHIPPED, SignModel, read_manifest
from geo.cnn.signs.scoring import batches
from geo.cnn.signs.settings import SignSettings
from geo.cnn.signs.trainer import train_model
from geo.cnn.training_device import choose_device
from geo.features.arrays import Floats
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.progress import Progress
from geo.imagery.signs.records import Sign, SignData, fingerprint
from geo.imagery.signs.split import split_signs
from geo.retrieval.threads import core_count, map_on_cores
from geo.workspace.files import cache_of, cached_arrays, digest

CLASSICAL = {**{name: (name,) for name in SIGN_FEATURES}, "classical": SIGN_FEATURES}

# The nets that the bench trains if the workspace has none of that name, and the seconds of one
# core that each takes for a training picture in an epoch.
TRAINABLE = {
    "compact": (SignSettings("compact"), 0.0026),
    "ciresan": (SignSettings("ciresan"), 0.001),
    "ciresan-ensemble": (SignSettings("ciresan", members=10), 0.01),
    "inception": (SignSettings("inception"), 0.0035),
}

_Entry = tuple[str, Kind, Floats, Cost]


class SignsBench:
    """Scores `names`, or by default the classical entries and the nets that need no training."""

    def __init__(
        self,
        data: SignData,
        names: Sequence[str],
        everything: bool,
        workspace: Path,
        settings: BenchSettings,
        progress: Progress,
    ) -> None:
        self._test_from = "the data's test set"
        if not data.test:
            held = split_signs(replace(data, train=[*data.train, *data.validation], validation=()))
            data = replace(data, train=held.train, validation=(), test=held.validation)
            self._test_from = f"signs held out {held.how}"
        self._data, self._split, self._settings = data, split_signs(data), settings
        self._cache, self._progress = cache_of(workspace) / "signs", progress
        learnt = [*self._split.train, *self._split.validation]
        self._data_id, self._class_ids = fingerprint(learnt), sorted(data.class_names)
        seen = {hash(sign.image.tobytes()) for sign in learnt}
        copies = [hash(sign.image.tobytes()) in seen for sign in data.test]
        self._leaks = [f"test picture {row + 1}" for row in np.flatnonzero(copies)]
        self._test = [sign for sign, copy in zip(data.test, copies, strict=True) if not copy]
        if not self._test:
            raise GeoError("Every test picture is a copy of a training picture.")
        self._key = digest(self._data_id, fingerprint(self._test))

        folders = {f.parent.name: f.parent for f in sorted(workspace.glob(f"models/*/{MANIFEST}"))}
        folders = {"shipped": SHIPPED, **folders}
        trained_on = {
            n: read_manifest(f).training["data"]["fingerprint"] for n, f in folders.items()
        }
        self._models = {n: f for n, f in folders.items() if trained_on[n] == self._data_id}
        self._strangers = [n for n in folders if n not in self._models and n in (names or folders)]
        choices = [*CLASSICAL, *folders, *TRAINABLE]
        if unknown := [name for name in names if name not in choices]:
            raise UsageError(f"Signs have no method {unknown[0]!r}. Choose {', '.join(choices)}.")
        lacking = [name for name in TRAINABLE if f"signs-{name}" not in self._models]
        trained = lacking if everything else [] if self._models else ["compact"]
        chosen = names or [*CLASSICAL, *self._models, *trained]
        self._names = [name for name in dict.fromkeys(chosen) if name not in self._strangers]

    def expected_s(self) -> float:
        seconds, pictures = 0.0, len(self._split.train)
        for name in self._names:
            if name in CLASSICAL:
                seconds += 0 if self._path(name).exists() else 2 + 0.0008 * pictures
            elif name not in self._models and not (self._run_folder(name) / MANIFEST).exists():
                seconds += 20 + self._recipe(name).epoch_count * pictures * TRAINABLE[name][1]
        return seconds / core_count()

    def run(self, result: BenchResult) -> None:
        result.skipped += [
            f"The sign model {name}: it was trained on other data, so it has seen another split."
            for name in self._strangers
        ]
        known = [sign.class_id in self._class_ids for sign in self._test]
        if not all(known):
            raise GeoError("The test set has a class that the training set lacks.")
        groups = [
            f"{sign.class_id} {sign.track}" if sign.track is not None else str(row)
            for row, sign in enumerate(self._test)
        ]
        bootstrap = Bootstrap(np.unique(groups, return_inverse=True)[1], self._settings.seed)
        info = SplitInfo(
            *("signs", "test", self._key[:12], f"{self._data.layout}; {self._test_from}"),
            training=len(self._split.train),
            test=len(self._test),
            units=len(set(groups)),
            duplicates=self._leaks,
            shared_sequences=0,
        )
        result.splits.append(info)
        classes = [(number, self._data.class_names[number]) for number in self._class_ids]
        truth, outcomes = self._labels(self._test), {}
        for name, kind, probabilities, cost in self._entries():
            outcomes[name] = probabilities.argmax(axis=1) == truth
            result.signs.append(
                score_classes(name, kind, info, classes, probabilities, truth, bootstrap, cost)
            )
        if self._names:
            metric = share_metric("accuracy", decimals=2)
            result.verdicts.append(judge("signs", result.signs, outcomes, metric, bootstrap))

    def _entries(self) -> Iterator[_Entry]:
        sizes = np.bincount(self._labels(self._split.train), minlength=len(self._class_ids))
        yield "largest class", "chance", np.tile(sizes / sizes.sum(), (len(self._test), 1)), Cost()

        @cache
        def features(part: str, name: str) -> Floats:
            signs = self._test if part == "test" else getattr(self._split, part)
            self._progress(f"Describing signs by {name}", 0, 1)
            return np.array([sign_features(sign.image, [name]) for sign in signs])

        for name in self._names:
            yield self._classical(name, features) if name in CLASSICAL else self._neural(name)

    def _classical(self, name: str, features: Callable[[str, str], Floats]) -> _Entry:
        def compute() -> dict[str, Any]:
            train, validation, test = (
                np.hstack([features(part, feature) for feature in CLASSICAL[name]])
                for part in ("train", "validation", "test")
            )
            started = time.perf_counter()
            linear = fit_lda(
                (train, self._labels(self._split.train)),
                (validation, self._labels(self._split.validation)),
                len(self._class_ids),
            )
            return {**vars(linear), "fit_s": time.perf_counter() - started, "test": linear(test)}

        found = cached_arrays(self._path(name), compute)
        linear = Linear(found["weights"], found["offsets"])
        timed = self._timed(name, partial(_linear_probe, CLASSICAL[name], linear))
        cost = replace(timed, fit_s=float(found["fit_s"]), stored_bytes=linear.bytes)
        return f"{name} + LDA", "classical", found["test"], cost

    def _neural(self, name: str) -> _Entry:
        folder = self._models.get(name) or self._run_folder(name)
        if not (folder / MANIFEST).exists():
            recipe, device = self._recipe(name), choose_device()
            train_model(self._data, self._split, recipe, folder, device, self._progress)
        manifest = read_manifest(folder)

        def compute() -> dict[str, Any]:
            self._progress(f"Reading signs with {name}", 0, 1)
            answers = map_on_cores(SignModel(folder), batches(self._test))
            return {"test": np.concatenate([answer.probabilities for answer in answers])}

        key = digest(manifest)
        files = [file for m in manifest.members for file in m.files]
        cost = replace(
            self._timed(key, partial(_net_probe, folder)),
            extraction_ms=None,
            fit_s=sum(run["wall_s"] for run in manifest.training["runs"].values()),
            stored_bytes=sum((folder / file).stat().st_size for file in files),
        )
        return name, "neural", cached_arrays(self._path(key), compute)["test"], cost

    def _recipe(self, name: str) -> SignSettings:
        return replace(TRAINABLE[name][0], epochs=self._settings.epochs, seed=self._settings.seed)

    def _run_folder(self, name: str) -> Path:
        return self._cache / f"{name}-{digest(self._recipe(name), self._data_id)}"

    def _timed(self, name: str, loader: Callable[[], Probe]) -> Cost:
        images = [sign.image for sign in self._test]
        return measure(self._path(f"cost-{name}"), lambda: loader, images)

    def _path(self, name: str) -> Path:
        return self._cache / f"{name}-{self._key}.npz"

    def _labels(self, signs: Sequence[Sign]) -> Any:
        return np.searchsorted(self._class_ids, [sign.class_id for sign in signs])


def _linear_probe(names: Sequence[str], linear: Linear) -> Probe:
    extract = partial(sign_features, names=names)
    return Probe(lambda image: [image], extract, lambda image: linear(extract(image)))


def _net_probe(folder: Path) -> Probe:
    model = SignModel(folder)
    return Probe(lambda _: [], len, lambda image: model([image]))
