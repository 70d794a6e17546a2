"""The published multi-direction net: towers with their own weights for each heading."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from geo.cnn.county.lesson import HEADINGS, THUMBNAIL_PX, Examples, Lesson, Plan, by_heading
from geo.cnn.training import Recipe, Schedule
from geo.cnn.training_batches import Samples


def plan_towers(lesson: Lesson) -> Plan:
    """Adadelta at the rate of its day, in batches of 32, on the pictures as they are."""
    settings = lesson.settings
    recipe = Recipe(
        partial(towers_net, lesson.region_count, settings.towers, settings.activation),
        lambda _: keras.optimizers.Adadelta(1.0, epsilon=1e-6),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=("accuracy",),
    )
    schedule = Schedule(settings.epoch_count, 32, settings.seed)
    return Plan(recipe, schedule, _samples, np.arange(lesson.region_count))


def towers_net(regions: int, towers: int = 2, activation: str = "relu") -> Any:
    """Takes the views to the north, east, south and west, from 0 to 255. Returns logits."""

    def activated(layer: Any, x: Any, units: int, *kernel: int) -> Any:
        if activation == "relu":
            return layer(units, *kernel, activation="relu")(x)
        shared_axes = (1, 2) if kernel else None
        bend = (
            layers.LeakyReLU() if activation == "leaky" else layers.PReLU(shared_axes=shared_axes)
        )
        return bend(layer(units, *kernel)(x))

    def tower(x: Any, kernel: int) -> Any:
        x = activated(layers.Conv2D, x, 256, kernel)
        x = layers.MaxPooling2D()(activated(layers.Conv2D, x, 128, 3))
        x = layers.MaxPooling2D()(activated(layers.Conv2D, x, 128, 3))
        return activated(layers.Dense, layers.Flatten()(layers.Dropout(0.25)(x)), 128)

    place = keras.Input((HEADINGS, *THUMBNAIL_PX[::-1], 3))
    views = keras.ops.unstack(layers.Rescaling(1 / 255)(place), axis=1)
    x = layers.Concatenate()([tower(view, kernel) for view in views for kernel in (3, 5)[:towers]])
    x = layers.Dropout(0.5)(activated(layers.Dense, x, 1024))
    return keras.Model(place, layers.Dense(regions, dtype="float32")(x), name="towers")


def _samples(examples: Examples, varied: bool) -> Samples:
    def load(indices: NDArray[np.intp], _: object) -> tuple[Any, Any]:
        places = np.array([by_heading(examples.views[i]) for i in indices], np.float32)
        return places, examples.regions[indices]

    return Samples(len(examples.views), load)
