"""Keeping a feature's segments in shape: adding, growing, merging and removing."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from geo.retrieval.feature import GROWTH, AnyFeature, is_grown
from geo.retrieval.segments import MAX_SEGMENT_VIEWS, merge, most_views, plan_merges, without
from geo.workspace.bundles import Bundle
from geo.workspace.catalogue import StoredFeature
from geo.workspace.writer import Writer

GROWN_VIEWS = 8192
"""From this many views a feature's index takes the form that suits a large workspace."""


def add_views(
    writer: Writer, feature: AnyFeature, stored: StoredFeature, parts: Sequence[Bundle]
) -> StoredFeature:
    """Store what `feature.encode` gave. Returns the feature as it is now; the caller commits."""
    if is_grown(stored.vocabulary):
        writer.add_segment(stored, feature.grow(stored.vocabulary, parts))
        return stored
    writer.add_segment(stored, merge(parts))
    return _grown(writer, feature, stored) if stored.view_count >= GROWN_VIEWS else stored


def _grown(writer: Writer, feature: AnyFeature, stored: StoredFeature) -> StoredFeature:
    # The sample is the oldest views, so that it does not depend on where the checkpoints fell.
    views = np.sort(np.concatenate([segment["views"] for segment in stored.segments.values()]))
    newer = views[min(MAX_SEGMENT_VIEWS, GROWN_VIEWS) :]
    older = [s for s in stored.segments.values() if not np.isin(s["views"], newer).all()]
    growth = feature.fit_growth([merge([without(segment, newer) for segment in older])])
    stored = writer.extend_vocabulary(stored, {GROWTH: growth})
    for name in list(stored.segments):
        _replace(writer, stored, [name], feature.grow(stored.vocabulary, [stored.segments[name]]))
    return stored


def compact(writer: Writer, stored: StoredFeature) -> None:
    """Merge small segments, with a commit after each merge."""
    sizes = {name: len(segment["views"]) for name, segment in stored.segments.items()}
    for names in plan_merges(sizes, most_views(stored)):
        _replace(writer, stored, names, merge([stored.segments[name] for name in names]))
        writer.commit()


def remove_photos(writer: Writer, features: Iterable[StoredFeature], paths: Sequence[Path]) -> None:
    """Take catalogued photos and their vectors out. The caller commits."""
    if not paths:
        return
    views = np.array([v for entry in writer.entries.of(paths).values() for v in entry.views])
    for stored in features:
        for name in list(stored.segments):
            if (rest := without(stored.segments[name], views)) is not stored.segments[name]:
                _replace(writer, stored, [name], rest)
    writer.forget_photos(paths)


def _replace(writer: Writer, stored: StoredFeature, names: Sequence[str], new: Bundle) -> None:
    writer.drop_segments(stored, names)
    if len(new["views"]):
        writer.add_segment(stored, new)
