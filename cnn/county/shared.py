"""Our own county nets: one encoder reads each view, whichever way it faces.

A region is large and varied, so the outputs are patches of ground within the regions, and a
region's probability is the sum of its patches'. Part of each target spreads to the patches round
about, across borders too, so that neighbours share what they have in common.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers, ops
from numpy.random import Generator
from numpy.typing import NDArray

from geo.cnn.blocks import conv_block
from geo.cnn.county.lesson import THUMBNAIL_PX, Examples, Lesson, Plan
from geo.cnn.training import Recipe, Schedule
from geo.cnn.training_batches import Samples
from geo.cnn.training_optimizers import ConvMuon, warm_cosine
from geo.features.arrays import Floats, unit_rows
from geo.imagery.labels import balanced_groups
from geo.imagery.spacing import Metres, distances_m

_MAX_PATCHES = 1024
_CHUNK_PLACES = 512
_BATCH = 64
_MIN_STEPS = 8

_Vary = Callable[[NDArray[Any], Generator], NDArray[Any]]


def plan_pretrained(lesson: Lesson) -> Plan:
    """A cosine classifier on DINOv2 descriptors, whose weights start as the patches' means.

    A patch has too few views to learn from nothing, and weights of one length keep a patch of like
    views from outvoting a varied one (weight imprinting; Qi, Brown and Lowe, 2018).
    """
    patches = _Patches.of(lesson.training, size=2, spread=0.3)
    return _plan(
        lesson,
        patches,
        partial(pretrained_head, patches.directions(lesson.training)),
        lambda steps: keras.optimizers.SGD(warm_cosine(0.3, steps)),
    )


def plan_small(lesson: Lesson) -> Plan:
    """A small convolutional net on thumbnails, from scratch."""
    patches = _Patches.of(lesson.training, size=8, spread=0.6)
    return _plan(
        lesson,
        patches,
        partial(small_net, len(patches.regions)),
        lambda steps: ConvMuon(warm_cosine(4e-3, steps), weight_decay=0.1),
        vary=_another_day,
    )


def pretrained_head(directions: Floats) -> Any:
    """Takes a unit vector. Returns logits, at first by its cosine with each of the `directions`."""
    vector = keras.Input(directions.shape[1:])
    unit = keras.constraints.UnitNorm()
    cosines = layers.Dense(len(directions), kernel_constraint=unit, dtype="float32")
    logits = cosines(layers.Rescaling(16.0, dtype="float32")(vector))
    cosines.kernel.assign(directions.T)
    return keras.Model(vector, logits, name="pretrained")


def small_net(outputs: int) -> Any:
    """Takes a thumbnail, from 0 to 255. Returns logits."""
    picture = keras.Input((*THUMBNAIL_PX[::-1], 3))
    x = conv_block(layers.Rescaling(1 / 64, -2)(picture), 16, kernel=4, stride=2)
    x = conv_block(conv_block(x, 32, stride=2), 32)
    x = conv_block(conv_block(x, 64, stride=2), 96)
    # Sky, horizon and ground keep their rows, while left and right mean nothing.
    x = layers.Flatten()(layers.AveragePooling2D((1, x.shape[2]))(x))
    x = layers.Dense(128, use_bias=False)(layers.Dropout(0.2)(x))
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(picture, layers.Dense(outputs, dtype="float32")(x), name="small")


@dataclass(frozen=True)
class _Patches:
    """Each patch's region and middle, and the usual distance to the next patch.

    A share `spread` of a place's target goes to the patches round about.
    """

    regions: NDArray[np.intp]
    middles_m: Metres
    reach_m: float
    spread: float

    @classmethod
    def of(cls, places: Examples, size: float, spread: float) -> _Patches:
        """Patches of about `size` places, or of more if there would be too many."""
        size = max(size, len(places.regions) / _MAX_PATCHES)
        regions: list[int] = []
        middles = []
        for region in np.unique(places.regions).tolist():
            points_m = places.points_m[places.regions == region]
            groups = balanced_groups(points_m, round(len(points_m) / size))
            middles += [points_m[groups == group].mean(axis=0) for group in np.unique(groups)]
            regions += [region] * (len(middles) - len(regions))
        middles_m = np.array(middles)
        next_m = np.sort(distances_m(middles_m, middles_m), axis=1)[:, 1]
        return cls(np.array(regions), middles_m, max(float(np.median(next_m)), 1.0), spread)

    def targets(self, points_m: Metres, regions: NDArray[np.intp]) -> Any:
        apart = distances_m(points_m, self.middles_m) / self.reach_m
        around = np.exp(apart.min(axis=1, keepdims=True) - apart)
        targets = self.spread * around / around.sum(axis=1, keepdims=True)
        own = (apart + 1e9 * (self.regions != regions[:, None])).argmin(axis=1)
        targets[np.arange(len(own)), own] += 1 - self.spread
        return targets.astype(np.float32)

    def directions(self, places: Examples) -> Floats:
        """For each patch, the mean of the descriptors that have it as a target, at length 1."""
        sums = np.zeros((len(self.regions), places.views[0].inputs.shape[1]), np.float32)
        for start in range(0, len(places.views), _CHUNK_PLACES):
            part = slice(start, start + _CHUNK_PLACES)
            vectors = [views.inputs.sum(axis=0, dtype=np.float32) for views in places.views[part]]
            sums += self.targets(places.points_m[part], places.regions[part]).T @ np.array(vectors)
        return unit_rows(sums)


def _plan(
    lesson: Lesson,
    patches: _Patches,
    net: Callable[[], Any],
    optimizer: Callable[[int], Any],
    vary: _Vary | None = None,
) -> Plan:
    membership = np.eye(lesson.region_count, dtype=np.float32)[patches.regions]

    def accuracy(targets: Any, logits: Any) -> Any:
        """How often a single view names the right region."""
        named = ops.argmax(ops.matmul(ops.softmax(logits), membership), axis=1)
        return ops.equal(named, ops.take(patches.regions.astype("int32"), ops.argmax(targets, 1)))

    def samples(examples: Examples, varied: bool) -> Samples:
        views = [view for place in examples.views for view in place.inputs]
        owners = np.repeat(np.arange(len(examples.views)), [len(v.inputs) for v in examples.views])
        regions = examples.regions[owners]

        def load(indices: NDArray[np.intp], rng: Generator) -> tuple[Any, Any]:
            batch = [vary(views[i], rng) if vary and varied else views[i] for i in indices]
            targets = patches.targets(examples.points_m[owners[indices]], regions[indices])
            return np.array(batch, np.float32), targets

        # A region comes up as often as the square root of its size.
        repeats = 1 / np.sqrt(np.bincount(regions)[regions])
        return Samples(len(views), load, repeats / repeats.mean())

    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    settings = lesson.settings
    return Plan(
        Recipe(net, optimizer, loss, metrics=(accuracy,)),
        Schedule(settings.epoch_count, _BATCH, settings.seed, min_steps=_MIN_STEPS),
        samples,
        patches.regions,
    )


def _another_day(view: NDArray[Any], rng: Generator) -> NDArray[Any]:
    """The view from a little aside, perhaps mirrored, in other light."""
    width, height = THUMBNAIL_PX
    zoom, mirror = rng.uniform(0.9, 1.2), rng.choice((-1, 1))
    x, y = rng.normal((width / 2, height / 2), (6, 1.5))
    matrix = np.array(
        [[mirror * zoom, 0, x - mirror * zoom * width / 2], [0, zoom, y - zoom * height / 2]]
    )
    moved = cv2.warpAffine(view, matrix, THUMBNAIL_PX, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(moved * np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.02, 3)), np.float32)
