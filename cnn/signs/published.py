"""The two published recipes: a Cireşan-style net, and a net with Inception modules."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from geo.cnn.signs.pixels import PREPROCESSING, Image, cut, whole
from geo.cnn.signs.run import Run
from geo.cnn.signs.settings import NETS
from geo.cnn.training import Recipe, Schedule
from geo.cnn.training_batches import Samples
from geo.imagery.signs.records import Sign

SIDE = NETS["ciresan"].side


def train_ciresan(run: Run) -> None:
    """Adam on four times the data, until the validation loss stops falling."""
    import keras

    images, labels = _squares(run.split.train), run.labels(run.split.train)
    images = fourfold(images, np.random.default_rng(run.seed))
    recipe = _recipe(lambda: ciresan_net(len(run.class_ids)), lambda _: keras.optimizers.Adam())
    schedule = Schedule(run.settings.epoch_count, 64, run.seed, patience=5)
    _train(run, recipe, _samples(run, images, np.tile(labels, 4)), schedule)


def train_inception(run: Run) -> None:
    """Adam at 5e-4, lowered to 1e-5 in four steps over the second half of the run."""
    import keras

    def optimizer(steps: int) -> Any:
        rates = np.geomspace(5e-4, 1e-5, 5).tolist()
        stages = [steps * eighths // 8 for eighths in (4, 5, 6, 7)]
        return keras.optimizers.Adam(
            keras.optimizers.schedules.PiecewiseConstantDecay(stages, rates)
        )

    settings, labels = run.settings, run.labels(run.split.train)
    changes = [change for name, change in AUGMENTATIONS.items() if name in settings.augment]
    samples = _samples(run, _squares(run.split.train), labels, changes)
    if "replicate" in settings.augment:
        counts = np.bincount(labels)
        samples = Samples(
            samples.count, samples.load, np.maximum(counts.mean() / counts[labels], 1)
        )
    recipe = _recipe(
        lambda: inception_net(len(run.class_ids), settings.l2, settings.batch_norm), optimizer
    )
    _train(run, recipe, samples, Schedule(settings.epoch_count, 128, run.seed))


def ciresan_net(classes: int) -> Any:
    """Three convolutions and one dense layer on a grey picture. Returns logits."""
    import keras
    from keras import layers

    from geo.cnn.dropout import MapDropout

    x = picture = keras.Input((SIDE, SIDE, 1))
    for filters, kernel in ((100, 7), (150, 4), (250, 2)):
        x = layers.Conv2D(filters, kernel, activation="relu")(x)
        x = layers.MaxPooling2D()(MapDropout(0.3)(x))
    x = layers.Dropout(0.35)(layers.Dense(300, activation="relu")(layers.Flatten()(x)))
    return keras.Model(picture, layers.Dense(classes, dtype="float32")(x), name="ciresan")


def inception_net(classes: int, l2: float = 0.0, batch_norm: bool = False) -> Any:
    """A strided convolution, GoogLeNet's modules 3a and 3b, three dense layers. Returns logits."""
    import keras
    from keras import layers

    penalty = keras.regularizers.L2(l2) if l2 else None

    def conv(x: Any, filters: int, kernel: int) -> Any:
        return layers.Conv2D(
            filters, kernel, 1, "same", activation="relu", kernel_regularizer=penalty
        )(x)

    def activated(x: Any) -> Any:
        # Within the modules, normalising would double the time. The dense layers need it most.
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x) if batch_norm else x)

    def module(x: Any, one: int, to3: int, three: int, to5: int, five: int, pooled: int) -> Any:
        return layers.Concatenate()(
            [
                conv(x, one, 1),
                conv(conv(x, to3, 1), three, 3),
                conv(conv(x, to5, 1), five, 5),
                conv(layers.MaxPooling2D(3, 1, "same")(x), pooled, 1),
            ]
        )

    picture = keras.Input((SIDE, SIDE, 3))
    x = activated(layers.Conv2D(64, 7, 2, "same", kernel_regularizer=penalty)(picture))
    x = module(x, 64, 96, 128, 16, 32, 32)
    x = module(x, 128, 128, 192, 32, 96, 64)
    x = layers.Flatten()(layers.MaxPooling2D(3, 2)(x))
    for units in (200, 400, 300):
        x = layers.Dropout(0.5)(activated(layers.Dense(units, kernel_regularizer=penalty)(x)))
    return keras.Model(picture, layers.Dense(classes, dtype="float32")(x), name="inception")


def fourfold(images: Image, rng: Generator) -> Image:
    """The pictures, a turned copy of each, then a copy of both with the corners moved."""
    images = np.concatenate([images, [_rotate(image, rng) for image in images]])
    return np.concatenate([images, [_move_corners(image, rng) for image in images]])


def _rotate(image: Image, rng: Generator) -> Image:
    angle = math.radians(rng.uniform(-20, 20))
    cos, sin = math.cos(angle), math.sin(angle)
    return cut(image, whole(image), SIDE, np.array([[cos, -sin], [sin, cos]], np.float32))


def _move_corners(image: Image, rng: Generator) -> Image:
    corners = np.array([[0, 0], [0, SIDE], [SIDE, SIDE], [SIDE, 0]], np.float32)
    moved = corners + rng.uniform(-0.1 * SIDE, 0.1 * SIDE, (4, 2)).astype(np.float32)
    matrix = cv2.getPerspectiveTransform(moved, corners)
    return np.asarray(
        cv2.warpPerspective(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    )


def _zoom(image: Image, rng: Generator) -> Image:
    inset = rng.uniform(0, 0.12 * SIDE)
    return cut(image, (inset, inset, SIDE - inset, SIDE - inset), SIDE)


def _translate(image: Image, rng: Generator) -> Image:
    x, y = rng.uniform(-0.1 * SIDE, 0.1 * SIDE, 2)
    return cut(image, (x, y, x + SIDE, y + SIDE), SIDE)


def _sharpen(image: Image, rng: Generator) -> Image:
    gain = rng.uniform(0.5, 1.5)
    return np.asarray(
        cv2.addWeighted(image, 1 + gain, cv2.GaussianBlur(image, (0, 0), 1.5), -gain, 0)
    )


def _contrast(image: Image, rng: Generator) -> Image:
    gain = 2 ** rng.uniform(-1, 1)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, (1 - gain) * float(image.mean())))


def _salt_and_pepper(image: Image, rng: Generator) -> Image:
    chance = rng.random((SIDE, SIDE, 1))
    return np.where(chance < 0.01, 0, np.where(chance > 0.99, 255, image)).astype(np.uint8)


_Change = Callable[[Image, Generator], Image]
AUGMENTATIONS: dict[str, _Change] = {
    "zoom": _zoom,
    "translate": _translate,
    "rotate": _rotate,
    "sharpen": _sharpen,
    "contrast": _contrast,
    "salt-pepper": _salt_and_pepper,
}
"""Each that is chosen changes half of the pictures, anew in every epoch."""


def _squares(signs: Sequence[Sign]) -> Image:
    return np.stack([cut(sign.image, whole(sign.image), SIDE) for sign in signs])


def _samples(
    run: Run, images: Image, labels: NDArray[np.intp], changes: Sequence[_Change] = ()
) -> Samples:
    def load(indices: NDArray[np.intp], rng: Generator) -> tuple[Any, Any]:
        batch = images[indices]
        for change in changes:
            for i in np.flatnonzero(rng.random(len(batch)) < 0.5):
                batch[i] = change(batch[i], rng)
        return PREPROCESSING[run.preprocessing](batch), labels[indices]

    return Samples(len(images), load)


def _recipe(net: Callable[[], Any], optimizer: Callable[[int], Any]) -> Recipe:
    import keras

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return Recipe(net, optimizer, loss, metrics=("accuracy",))


def _train(run: Run, recipe: Recipe, samples: Samples, schedule: Schedule) -> None:
    held_out = _samples(run, _squares(run.split.validation), run.labels(run.split.validation))
    run.train("net", recipe, samples, held_out, schedule)
