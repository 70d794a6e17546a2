"""Filling a workspace with vectors, in steps that each leave it searchable."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path

import numpy as np

from geo.imagery.photo import Photo, Skipped
from geo.imagery.progress import Progress
from geo.imagery.spacing import to_points
from geo.retrieval.encoding import Job, Spread, on_cores
from geo.retrieval.extraction import STORED_CUTS, Extracted, extract_photos
from geo.retrieval.feature import AnyFeature, Sample
from geo.retrieval.memo import Memo
from geo.retrieval.registry import restore
from geo.retrieval.segments import MAX_SEGMENT_VIEWS
from geo.retrieval.storing import add_views, compact, remove_photos
from geo.retrieval.threads import core_count, map_on_cores
from geo.workspace.bundles import Bundle
from geo.workspace.catalogue import StoredFeature, best_of_each
from geo.workspace.writer import Writer, file_stamp

REFIT_GROWTH = 3
CHECKPOINT_S = 5.0
CHECKPOINT_SHARE = 0.05
"""A large catalogue takes longer to save, so it is saved less often than that."""

_BATCH_PHOTOS = 32
_MAX_LOOSE_SEGMENTS = 256
"""A long run merges as it goes, since a process can map only so many files."""


class Builder:
    """One run of indexing. `skipped` and `notes` gather what the user should hear of."""

    def __init__(
        self,
        writer: Writer,
        progress: Progress,
        memo: Memo | None = None,
        spread: Spread = on_cores,
    ) -> None:
        self.skipped: dict[Path, Skipped] = {}
        self.notes: list[str] = []
        self._writer, self._progress, self._memo, self._spread = writer, progress, memo, spread
        self._features: dict[str, AnyFeature] = {}
        self._targets: dict[str, StoredFeature] = {}
        self._workload = 0
        self._sampled: dict[Path, Extracted] = {}

    def build(self, wanted: Mapping[str, AnyFeature], fresh: Mapping[Photo, str]) -> None:
        """Add the `fresh` photos, given with their stamps, and give all photos the features."""
        entries = self._writer.entries
        photo_count = len(entries) + sum(photo.path not in entries for photo in fresh)
        self._workload = max(2, photo_count if wanted else len(fresh))
        # A rebuild that was killed goes on, since the newest feature of a name is the target.
        self._targets = {stored.name: stored for stored in self._writer.read_features()}
        self._features = {name: restore(stored) for name, stored in self._targets.items()}
        for name, feature in wanted.items():
            feature = self._ready(feature)
            if name in self._targets and feature == self._features[name]:
                self._writer.restate_settings(self._targets[name], asdict(feature))
            elif self._targets.pop(name, None):
                self.notes.append(f"The settings of {name} changed, so it is computed anew.")
            self._features[name] = feature
        self._drop_outgrown(photo_count)
        if not self._fit(fresh):
            return
        self._run("Adding features to indexed photos", self._gaps())
        self._retire()
        names = list(self._targets)
        jobs = [
            Job(self._item(photo), names, self._writer.reserve_views(STORED_CUTS), stamp)
            for photo, stamp in fresh.items()
        ]
        self._sampled.clear()
        self._run("Indexing photos", jobs)
        for stored in self._targets.values():
            compact(self._writer, stored)

    def _drop_outgrown(self, photo_count: int) -> None:
        outgrown = [
            name
            for name, stored in self._targets.items()
            if stored.fitted_photos < self._features[name].settled_photos
            and stored.fitted_photos * REFIT_GROWTH <= photo_count
        ]
        if outgrown and all(map(file_stamp, self._writer.entries)):
            for name in outgrown:
                del self._targets[name]
            self.notes.append(f"Refitted {' and '.join(outgrown)}: the set had outgrown them.")
        elif outgrown:
            self.notes.append("The vocabulary is due a refit, which needs all indexed photos.")

    def _fit(self, fresh: Iterable[Photo]) -> bool:
        """Fit the features that have no vocabulary. False if no photo could be read."""
        unfitted = self._prepared(self._features.keys() - self._targets.keys())
        if not unfitted:
            return True
        known = {path: entry.photo for path, entry in self._writer.entries.of().items()}
        known.update((photo.path, photo) for photo in fresh)
        photos = sorted(known.values(), key=lambda photo: str(photo.path))
        random.Random(0).shuffle(photos)
        limit = max(1, *(feature.sample_views for feature in unfitted.values()))
        stage, usable, view_count = "Sampling photos for the vocabulary", [], 0

        def extract(batch: Sequence[Photo]) -> list[Extracted]:
            items = [Extracted(photo) for photo in batch]
            extract_photos(items, unfitted)
            return items

        batches = takewhile(lambda _: view_count < limit, self._batches(photos, 4))
        for items in map_on_cores(extract, batches):
            for item in items:
                self._sampled[item.photo.path] = item
                if item.failure:
                    self.skipped[item.photo.path] = Skipped(item.photo.path, item.failure)
                else:
                    usable.append(item)
                    view_count += len(item.facing_deg)
            self._progress(stage, min(view_count, limit, len(photos)), min(limit, len(photos)))
        if not usable:
            return False
        points_m = to_points([item.photo.position for item in usable for _ in item.facing_deg])
        # Judged by the first few alone, so that the number of cores has no say.
        total_views = round(len(photos) * np.mean([len(item.facing_deg) for item in usable[:32]]))
        for name, feature in unfitted.items():
            raws = [raw for item in usable for raw in item.raws[name]][: feature.sample_views]
            started = time.perf_counter()
            vocabulary = feature.fit(Sample(raws, points_m[: len(raws)], total_views))
            self._writer.set_fact(f"fit_s {name}", time.perf_counter() - started)
            settings = asdict(feature)
            self._targets[name] = self._writer.add_feature(name, settings, len(photos), vocabulary)
        return True

    def _gaps(self) -> list[Job]:
        """Jobs for the catalogued photos that lack a feature."""
        view_count = self._writer.count("views")
        held = {n: _held_views(f) for n, f in self._targets.items() if f.view_count < view_count}
        jobs = []
        for entry in self._writer.entries.of().values() if held else ():
            if names := [name for name, views in held.items() if entry.views[0] not in views]:
                jobs.append(Job(self._item(entry.photo), names, entry.views))
        return jobs

    def _item(self, photo: Photo) -> Extracted:
        sampled = self._sampled.get(photo.path)
        return sampled if sampled and sampled.photo == photo else Extracted(photo)

    def _retire(self) -> None:
        """Of two features with one name keep the fuller, so that a rebuild never loses a view."""
        features = self._writer.read_features()
        kept = best_of_each(features)
        for stored in features:
            if stored is not kept[stored.name]:
                self._writer.drop_feature(stored)
        for name, stored in kept.items():
            if stored.id != self._targets[name].id:
                self.notes.append(
                    f"Kept the earlier {name}, as some indexed photos are unreadable."
                )
                self._features[name] = restore(stored)
                for item in self._sampled.values():
                    item.raws.pop(name, None)
        self._targets = kept
        self._writer.commit()

    def _prepared(self, names: Iterable[str]) -> dict[str, AnyFeature]:
        for name in names:
            self._features[name] = self._ready(self._features[name])
        return {name: self._features[name] for name in sorted(names)}

    def _ready(self, feature: AnyFeature) -> AnyFeature:
        return feature.prepare(views=self._workload, progress=self._progress, memo=self._memo)

    @staticmethod
    def _batches[Item](items: Sequence[Item], most: int) -> Iterator[Sequence[Item]]:
        size = max(1, min(most, len(items) // (4 * core_count())))
        return (items[start : start + size] for start in range(0, len(items), size))

    def _run(self, stage: str, jobs: list[Job]) -> None:
        if not jobs:
            return
        ready = self._prepared({name for job in jobs for name in job.names})
        encoders = {name: (ready[name], self._targets[name].vocabulary) for name in ready}
        done, due = 0, time.monotonic() + CHECKPOINT_S
        finished: list[Job] = []
        segments: dict[str, list[Bundle]] = defaultdict(list)
        self._progress(stage, 0, len(jobs))
        for batch, encoded in self._spread(encoders, self._batches(jobs, _BATCH_PHOTOS)):
            finished += batch
            for name, segment in encoded.items():
                segments[name].append(segment)
            done += len(batch)
            full = sum(len(job.item.facing_deg) for job in finished) >= MAX_SEGMENT_VIEWS // 2
            if full or done == len(jobs) or time.monotonic() > due:
                started = time.monotonic()
                self._checkpoint(finished, segments)
                finished, segments = [], defaultdict(list)
                saving_s = time.monotonic() - started
                due = time.monotonic() + max(CHECKPOINT_S, saving_s / CHECKPOINT_SHARE)
            self._progress(stage, done, len(jobs))

    def _checkpoint(self, jobs: Sequence[Job], segments: Mapping[str, Sequence[Bundle]]) -> None:
        writer = self._writer
        added = [(job, job.stamp) for job in jobs if job.stamp and not job.item.failure]
        replaced = [
            job.item.photo.path for job, _ in added if job.item.photo.path in writer.entries
        ]
        remove_photos(writer, self._targets.values(), replaced)
        for job, stamp in added:
            views = dict(zip(job.views, job.item.facing_deg, strict=False))
            writer.add_photo(job.item.photo, stamp, views)
        for name, parts in segments.items():
            self._targets[name] = add_views(
                writer, self._features[name], self._targets[name], parts
            )
        writer.commit()
        for stored in self._targets.values():
            if len(stored.segments) > _MAX_LOOSE_SEGMENTS:
                compact(writer, stored)
        for item in (job.item for job in jobs):
            if item.failure:
                self.skipped[item.photo.path] = Skipped(item.photo.path, item.failure)
            else:
                self.skipped.pop(item.photo.path, None)


def _held_views(stored: StoredFeature) -> set[int]:
    return {view for segment in stored.segments.values() for view in segment["views"].tolist()}
