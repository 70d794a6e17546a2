"""Our own recipe: a tiny locator frames the sign, and a small net reads it.

Framing first spends all of the net's pixels on the sign, however the photo was cropped. The net
has one more output, "none of these", which it learns from synthetic clutter and repainted signs.
Two far smaller nets, the peek and the glance, learn the same and spare it the easy pictures.
"""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.random import Generator
from numpy.typing import NDArray

from geo.cnn.blocks import conv_block
from geo.cnn.signs.augment import loose_view, sign_view, weathered
from geo.cnn.signs.member import LOCATOR_SIDE, PEEK_MARGIN, PEEK_SIDE, VIEW_MARGINS
from geo.cnn.signs.negatives import clutter, repainted
from geo.cnn.signs.pixels import Image, colour_and_contrast, cut, whole, widened
from geo.cnn.signs.run import Run
from geo.cnn.signs.settings import NETS
from geo.cnn.training import Recipe, Schedule
from geo.cnn.training_batches import Samples
from geo.cnn.training_optimizers import ConvMuon, warm_cosine
from geo.imagery.signs.records import Sign

SIDE = NETS["compact"].side
CLUTTER_SHARE = 0.03
REPAINTED_SHARE = 0.12
_BATCH = 128
_MIN_STEPS = 20
"""Per epoch, so that a small data set is learnt too."""


def train_compact(run: Run) -> None:
    """Train the locator and the net, then let the net learn the validation signs as well."""
    train, validation, epochs = run.split.train, run.split.validation, run.settings.epoch_count

    def schedule(share: float) -> Schedule:
        return Schedule(max(round(share * epochs), 1), _BATCH, run.seed, min_steps=_MIN_STEPS)

    def recipe(rate: float, net: Callable[[int], Any] = compact_net) -> Recipe:
        return Recipe(
            partial(net, len(run.class_ids) + 1),
            lambda steps: ConvMuon(warm_cosine(rate, steps), weight_decay=0.05),
            keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1),
            metrics=("accuracy",),
        )

    locator = Recipe(locator_net, lambda steps: ConvMuon(warm_cosine(6e-3, steps), 0.05), "mae")
    run.train("locator", locator, _loose_crops(train), None, schedule(0.3))
    varied, plain = _varied(run, train, np.ones(len(train))), _plain(run, validation)
    net = run.train("net", recipe(6e-3), varied, plain, schedule(1), "int8")
    # The net as it stands is kept for calibration. The signs that are new to it come up more often.
    emphasis = np.repeat([1.0, 3.0], [len(train), len(validation)])
    everything = _varied(run, [*train, *validation], emphasis)
    run.train("refit", recipe(1e-3), everything, None, schedule(0.1), "int8", start_from=net)
    if run.is_first:
        run.train("glance", recipe(6e-3, glance_net), varied, plain, schedule(1.5))
        middles = _varied(run, train, np.ones(len(train)), located=False)
        peek = recipe(6e-3, partial(glance_net, side=PEEK_SIDE))
        run.train("peek", peek, middles, None, schedule(1.5))


def compact_net(outputs: int) -> Any:
    """Six convolutions and a dense layer. Returns logits."""
    picture = keras.Input((SIDE, SIDE, 4))
    x = conv_block(picture, 32, kernel=4, stride=2)
    x = conv_block(conv_block(x, 64, pool=True), 64)
    x = conv_block(conv_block(x, 128, pool=True), 128)
    x = layers.Flatten()(conv_block(x, 160, padding="valid"))
    x = layers.Dense(128, use_bias=False)(layers.Dropout(0.2)(x))
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(picture, layers.Dense(outputs, dtype="float32")(x), name="compact")


def glance_net(outputs: int, side: int = SIDE) -> Any:
    """Like `compact_net`, narrower, and with strides for pooling. Returns logits."""
    picture = keras.Input((side, side, 4))
    x = conv_block(picture, 16, kernel=4, stride=2)
    x = conv_block(conv_block(x, 32, stride=2), 32)
    x = conv_block(conv_block(x, 64, stride=2), 96, padding="valid")
    x = layers.Dense(128, use_bias=False)(layers.Flatten()(x))
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(picture, layers.Dense(outputs, dtype="float32")(x), name="glance")


def locator_net() -> Any:
    """Returns the sign's left, top, right and bottom, as fractions of the picture."""
    picture = keras.Input((LOCATOR_SIDE, LOCATOR_SIDE, 4))
    x = conv_block(conv_block(picture, 16, kernel=4, stride=2), 32, stride=2)
    x = conv_block(conv_block(conv_block(x, 32), 48, stride=2), 48)
    x = layers.Dense(64, "relu")(layers.Flatten()(x))
    offsets = layers.Dense(4, kernel_initializer="zeros", dtype="float32")(x)
    box = layers.Rescaling(0.1, [0.2, 0.2, 0.8, 0.8], dtype="float32")(offsets)
    return keras.Model(picture, box, name="locator")


def _loose_crops(signs: Sequence[Sign]) -> Samples:
    def load(indices: NDArray[np.intp], generator: Generator) -> tuple[Any, Any]:
        rng = Random(generator.bytes(8))
        backdrops = [clutter(rng.choice(signs).image, LOCATOR_SIDE, rng) for _ in range(24)]
        crops = [
            loose_view(signs[i].image, signs[i].box_px, rng.choice(backdrops), LOCATOR_SIDE, rng)
            for i in indices
        ]
        views, boxes = zip(*crops, strict=True)
        return colour_and_contrast(np.stack(views)), np.array(boxes, np.float32)

    return Samples(len(signs), load)


def _varied(
    run: Run, signs: Sequence[Sign], emphasis: NDArray[np.float64], located: bool = True
) -> Samples:
    """Augmented signs and negatives. A class comes up as often as the square root of its size.

    Unless `located`, they are framed as the peek sees them.
    """
    side, margin = (SIDE, VIEW_MARGINS[0]) if located else (PEEK_SIDE, PEEK_MARGIN)

    def example(sign: Sign, rng: Random) -> tuple[Image, int | None]:
        chance, box = rng.random(), sign.box_px
        if chance < CLUTTER_SHARE:
            return weathered(clutter(sign.image, side, rng), rng), None
        fake = repainted(sign.image, box, rng) if chance > 1 - REPAINTED_SHARE else None
        frame = box if located else whole(sign.image)
        view = sign_view(sign.image if fake is None else fake, frame, side, margin, rng)
        if sign.class_id in run.mirrored and rng.random() < 0.5:
            return view[:, ::-1], run.mirrored[sign.class_id] if fake is None else None
        return view, sign.class_id if fake is None else None

    def load(indices: NDArray[np.intp], generator: Generator) -> tuple[Any, Any]:
        rng = Random(generator.bytes(8))
        return _batch(run, [example(signs[i], rng) for i in indices])

    labels = run.labels(signs)
    repeats = emphasis / np.sqrt(np.bincount(labels)[labels])
    return Samples(len(signs), load, repeats / repeats.mean())


def _plain(run: Run, signs: Sequence[Sign]) -> Samples:
    views = [(cut(s.image, widened(s.box_px, VIEW_MARGINS[0]), SIDE), s.class_id) for s in signs]
    return Samples(len(signs), lambda indices, _: _batch(run, [views[i] for i in indices]))


def _batch(run: Run, examples: Sequence[tuple[Image, int | None]]) -> tuple[Any, Any]:
    """Inputs and one-hot targets. The class None is the last output."""
    outputs = [*run.class_ids, None]
    targets = np.zeros((len(examples), len(outputs)), np.float32)
    targets[range(len(examples)), [outputs.index(class_id) for _, class_id in examples]] = 1
    return colour_and_contrast(np.stack([view for view, _ in examples])), targets
