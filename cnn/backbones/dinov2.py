"""DINOv2 (Oquab et al., 2023), from weights in the layout of Hugging Face transformers.

The model computes the publisher's function, rearranged for 8-bit arithmetic. A few channels of the
residual stream are far larger than the rest and would use up the 8 bits, so the stream is held in a
rotated basis that spreads them over all channels. The rotation, the normalisations' centring, gain
and bias, and the layer scales are all folded into the dense layers, and cost nothing to run.
"""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from geo.cnn.backbones.net import filled
from geo.cnn.backbones.weights import Floats, Shapes, Weights

_HEAD_CHANNELS = 64
_NORM_EPSILON = 1e-6
_CLASS_TOKEN = "embeddings.cls_token"
_POSITIONS = "embeddings.position_embeddings"
_PROJECTION = "embeddings.patch_embeddings.projection"


class Dinov2:
    """The attention values of block `depth`, which match places better than any block's tokens."""

    family = "dinov2"
    default_cells = 432
    cell_px = 14

    def __init__(self, weights: Weights, depth: int | None) -> None:
        self.weights = weights
        _, positions, self.channels = weights.shapes[_POSITIONS]
        if self.channels % _HEAD_CHANNELS:
            raise ValueError("not a whole number of heads")
        self._table_side = math.isqrt(positions - 1)
        self.full_depth = sum(name.endswith(".norm1.weight") for name in weights.shapes)
        self.depth = self.full_depth if depth is None else depth
        self._offsets = lru_cache(maxsize=16)(self._make_offsets)

    def expected_shapes(self) -> Shapes:
        width = self.channels
        layers: Shapes = {
            _PROJECTION: (width, 3, self.cell_px, self.cell_px),
            "layernorm": (width,),
        }
        shapes: Shapes = {
            _CLASS_TOKEN: (1, 1, width),
            _POSITIONS: (1, 1 + self._table_side**2, width),
        }
        for block in (f"encoder.layer.{index}" for index in range(self.full_depth)):
            for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
                layers[f"{block}.attention.{part}"] = (width, width)
            layers[f"{block}.mlp.fc1"] = (4 * width, width)
            layers[f"{block}.mlp.fc2"] = (width, 4 * width)
            for half in (1, 2):
                layers[f"{block}.norm{half}"] = (width,)
                shapes[f"{block}.layer_scale{half}.lambda1"] = (width,)
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes

    def inputs(self, pixels: Floats) -> list[Floats]:
        """A row of pixels per token, blank for the class token, and what to add to each token.

        Cutting the image up out here leaves a graph that suits every image size.
        """
        batch, side = len(pixels), self.cell_px
        rows, cols = pixels.shape[1] // side, pixels.shape[2] // side
        cells = pixels.reshape(batch, rows, side, cols, side, 3).swapaxes(2, 3)
        tokens = np.pad(cells.reshape(batch, rows * cols, -1), ((0, 0), (1, 0), (0, 0)))
        offsets = self._offsets(rows, cols)
        return [tokens, np.broadcast_to(offsets, (batch, *offsets.shape))]

    def _make_offsets(self, rows: int, cols: int) -> Floats:
        table, side = self.weights[_POSITIONS][0], self._table_side
        grid = _bicubic(rows, side) @ table[1:].reshape(side, -1)
        grid = _bicubic(cols, side) @ grid.reshape(rows, side, -1)
        first = table[:1] + self.weights[_CLASS_TOKEN][0]
        rest = grid.reshape(rows * cols, -1) + self.weights[f"{_PROJECTION}.bias"]
        return _into_stream(np.concatenate([first, rest]))

    def build(self, batch: int | None = None, policy: str = "float32") -> Any:
        import keras
        from keras import layers, ops

        def dense(x: Any, kernel: Floats, bias: Floats, activation: str | None = None) -> Any:
            layer = layers.Dense(len(bias), activation, kernel_initializer="zeros", dtype=policy)
            return filled(layer, x, kernel, bias)

        def add(stream: Any, update: Any) -> Any:
            return stream + ops.cast(update, "float32")  # Its squares would overflow float16.

        def normalise(stream: Any) -> Any:
            power = ops.mean(ops.square(stream), axis=-1, keepdims=True)
            return stream * ops.rsqrt(power + _NORM_EPSILON)

        def heads(x: Any, block: str, part: str, scale: float = 1) -> Any:
            kernel, bias = self._reader(f"{block}.attention.attention.{part}", f"{block}.norm1")
            split = layers.Reshape((-1, len(bias) // _HEAD_CHANNELS, _HEAD_CHANNELS), dtype=policy)
            return ops.transpose(split(dense(x, kernel * scale, bias * scale)), (0, 2, 1, 3))

        def attend(x: Any, block: str) -> Any:
            queries = heads(x, block, "query", _HEAD_CHANNELS**-0.5)
            keys = ops.transpose(heads(x, block, "key"), (0, 1, 3, 2))
            y = ops.matmul(ops.softmax(ops.matmul(queries, keys)), heads(x, block, "value"))
            y = layers.Reshape((-1, self.channels), dtype=policy)(ops.transpose(y, (0, 2, 1, 3)))
            return dense(y, *self._writer(block, "attention.output.dense", "layer_scale1"))

        def feed_forward(x: Any, block: str) -> Any:
            y = dense(x, *self._reader(f"{block}.mlp.fc1", f"{block}.norm2"), "gelu")
            return dense(y, *self._writer(block, "mlp.fc2", "layer_scale2"))

        tokens = keras.Input((None, 3 * self.cell_px**2), batch_size=batch, name="input_0")
        offsets = keras.Input((None, self.channels), batch_size=batch, name="input_1")
        projection = self.weights[f"{_PROJECTION}.weight"].transpose(2, 3, 1, 0)
        projection = _into_stream(projection.reshape(-1, self.channels))
        x = add(offsets, dense(tokens, projection, np.zeros(self.channels, np.float32)))
        for block in (f"encoder.layer.{index}" for index in range(self.depth - 1)):
            x = add(x, attend(normalise(x), block))
            x = add(x, feed_forward(normalise(x), block))
        last = f"encoder.layer.{self.depth - 1}"
        values = self._reader(f"{last}.attention.attention.value", f"{last}.norm1")
        return keras.Model([tokens, offsets], dense(normalise(x), *values))

    def _reader(self, name: str, norm: str) -> tuple[Floats, Floats]:
        """The kernel and bias of a dense layer that follows a normalisation of the stream."""
        matrix = self.weights[f"{name}.weight"]
        bias = self.weights[f"{name}.bias"] + matrix @ self.weights[f"{norm}.bias"]
        return _rotate(matrix * self.weights[f"{norm}.weight"]).T, bias

    def _writer(self, block: str, name: str, layer_scale: str) -> tuple[Floats, Floats]:
        """The kernel and bias of a dense layer whose output is added to the stream."""
        scale = self.weights[f"{block}.{layer_scale}.lambda1"]
        kernel, bias = (self.weights[f"{block}.{name}.{part}"] for part in ("weight", "bias"))
        return _into_stream(kernel.T * scale), _into_stream(bias * scale)


def _rotate(vectors: Floats) -> Floats:
    """The Hartley transform of the last axis: orthogonal, and its own inverse."""
    spectrum = np.fft.fft(vectors, norm="ortho")
    return np.asarray(spectrum.real - spectrum.imag, np.float32)


def _into_stream(vectors: Floats) -> Floats:
    """Centre and rotate. Every reader of the stream would centre it, so the mean is never used."""
    return _rotate(vectors - vectors.mean(axis=-1, keepdims=True))


def _bicubic(size: int, source_size: int) -> Floats:
    """The matrix that resamples a line as PyTorch's bicubic interpolation does."""
    identity = np.eye(source_size, dtype=np.float32)
    resized = cv2.resize(identity, (source_size, size), interpolation=cv2.INTER_CUBIC)
    return np.asarray(resized, np.float32)
