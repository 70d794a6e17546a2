"""The building block of our own nets. Importing this imports Keras."""

from typing import Any

from keras import layers


def conv_block(
    x: Any,
    filters: int,
    kernel: int = 3,
    stride: int = 1,
    pool: bool = False,
    padding: str = "same",
) -> Any:
    """A convolution, batch normalisation and ReLU."""
    x = layers.Conv2D(filters, kernel, stride, padding, use_bias=False)(x)
    if pool:  # Before the normalisation, which then has a quarter of the work.
        x = layers.MaxPooling2D()(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9, scale=False)(x))
