"""Our own county nets: one encoder reads each view, whichever way it faces.

A region is large and varied, so the outputs are patches of ground within the regions, and a
region's probability is the sum of its patches'. Part of each target spreads to the patches round
about, across borders too, so that neighbours share what they have in common.
"""

import math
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
from geo.imagery.labels import balanced_groups
from geo.imagery.spacing import Metres, distances_m

_PATCH_PLACES = 8
_MAX_PATCHES = 1024
_BATCH = 64
_MIN_STEPS = 8

_Vary = Callable[[NDArray[Any], Generator], NDArray[Any]]


def plan_pretrained(lesson: Lesson) -> Plan:
    """A linear layer on DINOv2 descriptors. The low rate keeps it near the patches' means."""
    size = lesson.training.views[0].inputs.shape[1]
    return _plan(
        lesson,
        partial(pretrained_head, size),
        lambda steps: keras.optimizers.Adam(warm_cosine(1.2e-4, steps)),
        spread=0.3,
    )


def plan_small(lesson: Lesson) -> Plan:
    """A small convolutional net on thumbnails, from scratch."""
    return _plan(
        lesson,
        small_net,
        lambda steps: ConvMuon(warm_cosine(4e-3, steps), weight_decay=0.1),
        spread=0.6,
        vary=_another_day,
    )


def pretrained_head(size: int, outputs: int) -> Any:
    """Takes a unit vector. Returns logits."""
    vector = keras.Input((size,))
    x = layers.Rescaling(math.sqrt(size), dtype="float32")(vector)
    logits = layers.Dense(outputs, kernel_initializer="zeros", dtype="float32")(x)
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
    """Each patch's region and middle, and the usual distance to the next patch."""

    regions: NDArray[np.intp]
    middles_m: Metres
    reach_m: float

    @classmethod
    def of(cls, places: Examples) -> _Patches:
        size = max(_PATCH_PLACES, len(places.regions) / _MAX_PATCHES)
        regions: list[int] = []
        middles = []
        for region in np.unique(places.regions).tolist():
            points_m = places.points_m[places.regions == region]
            groups = balanced_groups(points_m, round(len(points_m) / size))
            middles += [points_m[groups == group].mean(axis=0) for group in np.unique(groups)]
            regions += [region] * (len(middles) - len(regions))
        middles_m = np.array(middles)
        next_m = np.sort(distances_m(middles_m, middles_m), axis=1)[:, 1]
        return cls(np.array(regions), middles_m, max(float(np.median(next_m)), 1.0))

    def targets(self, points_m: Metres, regions: NDArray[np.intp], spread: float) -> Any:
        apart = distances_m(points_m, self.middles_m) / self.reach_m
        around = np.exp(apart.min(axis=1, keepdims=True) - apart)
        targets = spread * around / around.sum(axis=1, keepdims=True)
        own = (apart + 1e9 * (self.regions != regions[:, None])).argmin(axis=1)
        targets[np.arange(len(own)), own] += 1 - spread
        return targets.astype(np.float32)


def _plan(
    lesson: Lesson,
    net: Callable[[int], Any],
    optimizer: Callable[[int], Any],
    spread: float,
    vary: _Vary | None = None,
) -> Plan:
    patches = _Patches.of(lesson.training)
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
            targets = patches.targets(examples.points_m[owners[indices]], regions[indices], spread)
            return np.array(batch, np.float32), targets

        # A region comes up as often as the square root of its size.
        repeats = 1 / np.sqrt(np.bincount(regions)[regions])
        return Samples(len(views), load, repeats / repeats.mean())

    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    settings = lesson.settings
    return Plan(
        Recipe(partial(net, len(patches.regions)), optimizer, loss, metrics=(accuracy,)),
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
