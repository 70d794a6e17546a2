"""Holding out validation signs, so that no physical sign is on both sides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from geo.imagery.errors import GeoError
from geo.imagery.signs.records import Sign, SignData

VALIDATION_SHARE = 0.11
"""As in the published split: 4,410 of 39,209."""

_DUPLICATE_CORRELATIONS = (0.9, 0.98)
"""The second is for a class that the first links whole, as it does with neatly centred crops."""


@dataclass(frozen=True, slots=True)
class Split:
    """`how` tells the user on what the split was made."""

    train: Sequence[Sign]
    validation: Sequence[Sign]
    how: str


def split_signs(data: SignData) -> Split:
    """Use the data's own validation set, or hold out whole groups of each class.

    The split depends on the data alone, so all seeds and nets are judged on the same signs.
    """
    if data.validation:
        return Split(data.train, data.validation, "as given")
    by_class: dict[int, list[Sign]] = defaultdict(list)
    for sign in data.train:
        by_class[sign.class_id].append(sign)
    train: list[Sign] = []
    validation: list[Sign] = []
    for class_id, signs in sorted(by_class.items()):
        for correlation in _DUPLICATE_CORRELATIONS:
            if len(groups := _groups(signs, correlation)) > 1:
                break
        groups = [groups[i] for i in np.random.default_rng(class_id).permutation(len(groups))]
        train += groups.pop(max(range(len(groups)), key=lambda i: len(groups[i])))
        wanted, held = VALIDATION_SHARE * len(signs), 0
        for group in groups:
            if held == 0 or held + len(group) / 2 <= wanted:
                validation += group
                held += len(group)
            else:
                train += group
    if not validation:
        raise GeoError(
            "Nothing can be held out for validation: each class has only one track, "
            "or only copies of one picture. Add pictures of other signs."
        )
    tracked = {sign.track is not None for sign in data.train}
    if tracked == {True}:
        return Split(train, validation, "by track")
    which = "some files have" if True in tracked else "the data has"
    return Split(train, validation, f"per class, near-duplicates together, as {which} no tracks")


def _groups(signs: Sequence[Sign], correlation: float) -> list[list[Sign]]:
    """The tracks. Where pictures have none, near-duplicates are linked too."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(len(signs)))
    first_of_track: dict[int, int] = {}
    for i, sign in enumerate(signs):
        if sign.track is not None:
            linked.merge(i, first_of_track.setdefault(sign.track, i))
    if loose := [i for i, sign in enumerate(signs) if sign.track is None]:
        small = [cv2.resize(sign.image, (16, 16), interpolation=cv2.INTER_AREA) for sign in signs]
        vectors = np.array(small, np.float32).reshape(len(signs), -1)
        vectors -= vectors.mean(axis=1, keepdims=True)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
        for i in loose:
            for twin in np.flatnonzero(vectors @ vectors[i] > correlation).tolist():
                linked.merge(i, twin)
    return [[signs[i] for i in group] for group in sorted(map(sorted, linked.subsets()))]
