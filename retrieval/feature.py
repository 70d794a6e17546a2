"""What a kind of stored vector has to provide for indexing and search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Bytes, Floats
from geo.imagery.progress import Progress, silent
from geo.imagery.spacing import Metres
from geo.retrieval.memo import Memo
from geo.workspace.bundles import Bundle
from geo.workspace.files import digest

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

ViewIds = NDArray[np.int64]

GROWTH = "growth"
"""The key of what `Feature.fit_growth` gave, in the vocabulary of a feature that has grown."""


@dataclass(frozen=True)
class Sample[Raw]:
    """Some views' raw features and (n, 3) positions, drawn from a set of about `total_views`."""

    raws: Sequence[Raw]
    points_m: Metres
    total_views: int


class Evidence(ABC):
    """What one feature says about one query view."""

    @abstractmethod
    def shortlist(self, count: int) -> ViewIds:
        """The ids of up to `count` of the most similar stored views."""

    @abstractmethod
    def similarity(self, views: ViewIds) -> Floats:
        """A quick score for each view; 0 for one that is not stored."""

    def closeness(self, views: ViewIds) -> Floats:
        """From 0 to 1: whether each view shows the query's scene from the same distance."""
        return np.zeros(len(views), np.float32)

    def agreement(self, views: ViewIds) -> Floats:
        """How well each view's parts match the query's in a consistent layout, from 0 upwards."""
        raise TypeError(f"{type(self).__name__} holds no local features")


class Store[Raw](ABC):
    """One feature's stored vectors, opened for search. Safe to share between threads."""

    @abstractmethod
    def look_up(self, raw: Raw, exact: bool = False) -> Evidence:
        """Compare one view, as `Feature.extract` gave it, with all that are stored.

        With `exact`, a grown index takes no short cut that a small one does not.
        """


@dataclass(frozen=True)
class Feature[Raw](ABC):
    """A frozen dataclass of settings that turns views into segments, and segments into a store.

    Fields must be plain JSON values. Two features that compare equal make the same vectors.
    """

    name: ClassVar[str]

    sample_views: ClassVar[int] = 256
    """The most views that the vocabulary is fitted on."""

    settled_photos: ClassVar[int] = 3000
    """A vocabulary fitted for a set of this many photos is never refitted."""

    @property
    def identity(self) -> str:
        """A name for the settings that decide the vectors."""
        return digest([getattr(self, field.name) for field in fields(self) if field.compare])

    def prepare(self, *, views: int, progress: Progress = silent, memo: Memo | None = None) -> Self:
        """The feature, ready to extract about that many `views`. A costly one uses the `memo`."""
        return self

    @abstractmethod
    def extract(self, images: Sequence[Bytes]) -> list[Raw]:
        """What is computed from each RGB view before any vocabulary is known."""

    @abstractmethod
    def fit(self, sample: Sample[Raw]) -> Bundle:
        """The vocabulary: whatever is learnt from the references."""

    @abstractmethod
    def encode(self, vocabulary: Bundle, raws: Sequence[Raw], views: ViewIds) -> Bundle:
        """A segment, as `geo.retrieval.segments` describes it, that holds these views."""

    @abstractmethod
    def fit_growth(self, segments: Sequence[Bundle]) -> NDArray[Any]:
        """What a large index needs, learnt from stored segments. It joins the vocabulary."""

    @abstractmethod
    def grow(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> Bundle:
        """These segments as one of a large index. No photo is read."""

    @abstractmethod
    def open(self, vocabulary: Bundle, segments: Sequence[Bundle]) -> Store[Raw]:
        """Load segments for search."""


AnyFeature = Feature[Any]


def is_grown(vocabulary: Bundle) -> bool:
    """Whether a feature's segments have the approximate form that suits a large workspace."""
    return GROWTH in vocabulary


def from_bundle[Fitted: DataclassInstance](kind: type[Fitted], vocabulary: Bundle) -> Fitted:
    """The fitted dataclass whose arrays `vars` put into a vocabulary."""
    return kind(*(vocabulary[field.name] for field in fields(kind)))
