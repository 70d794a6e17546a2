"""The part of indexing that runs in parallel: a batch of photos in, a segment per feature out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geo.retrieval.extraction import Extracted, extract_photos
from geo.retrieval.feature import AnyFeature
from geo.retrieval.threads import map_on_cores
from geo.workspace.bundles import Bundle


@dataclass(frozen=True)
class Job:
    """A photo, the features to work out, and its views' ids. Only a new photo has a `stamp`."""

    item: Extracted
    names: Sequence[str]
    views: Sequence[int]
    stamp: str | None = None


Batch = Sequence[Job]
Encoded = tuple[Batch, dict[str, Bundle]]
Encoders = Mapping[str, tuple[AnyFeature, Bundle]]
"""Each feature by name, prepared, with its vocabulary."""

Spread = Callable[[Encoders, Iterator[Batch]], Iterator[Encoded]]
"""Runs `encode` on each batch somewhere, and gives the results in order."""


def on_cores(encoders: Encoders, batches: Iterator[Batch]) -> Iterator[Encoded]:
    return map_on_cores(partial(encode, encoders), batches)


def encode(encoders: Encoders, batch: Batch) -> Encoded:
    """The jobs, with their items' headings or failures filled in, and the segments by name."""
    needed = {name: encoders[name][0] for job in batch for name in job.names}
    extract_photos([job.item for job in batch], needed)
    for job in batch:
        if not (job.stamp or job.item.failure) and len(job.item.facing_deg) != len(job.views):
            job.item.failure = "it has changed since it was indexed; index it again"
    segments = {}
    for name, feature in needed.items():
        good = [job for job in batch if name in job.names and not job.item.failure]
        if good:
            raws = [raw for job in good for raw in job.item.raws[name]]
            views = [view for job in good for view in job.views[: len(job.item.facing_deg)]]
            segments[name] = feature.encode(encoders[name][1], raws, np.array(views, np.int64))
    for job in batch:
        job.item.raws.clear()
    return batch, segments
