"""Dropout for large feature maps. Importing this imports Keras."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("geo")  # type: ignore[misc, unused-ignore]
class MapDropout(keras.layers.Dropout):  # type: ignore[misc]
    """Dropout on (batch, rows, columns, channels) that draws far fewer random numbers.

    Each picture's mask is a window into one tall mask, a row below that of the picture before.
    Every unit is still dropped on its own, and anew for each picture. On a CPU, drawing a whole
    mask for each picture takes a third of a small net's time.
    """

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        pictures, rows, columns, channels = ops.shape(inputs)
        draws = keras.random.uniform(
            (pictures + rows, columns, channels), dtype="float32", seed=self.seed_generator
        )
        tall = ops.cast(ops.cast(draws >= self.rate, "float32") / (1 - self.rate), inputs.dtype)
        windows = ops.arange(pictures)[:, None] + ops.arange(rows)
        return inputs * ops.take(tall, windows, axis=0)
