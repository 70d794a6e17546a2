"""ResNet (He et al., 2016), from weights in the layout of timm and torchvision."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from geo.cnn.backbones.net import filled
from geo.cnn.backbones.weights import Floats, Shapes, Weights

_DEFAULT_STAGES = 3
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class _Conv:
    """A convolution and the batch normalisation after it."""

    name: str
    norm: str
    inputs: int
    outputs: int
    side: int
    stride: int = 1


@dataclass(frozen=True)
class _Block:
    stage: int
    branch: list[_Conv]
    shortcut: _Conv | None


class ResNet:
    """The feature map after `depth` of the four stages."""

    family = "resnet"
    default_cells = 336
    full_depth = 4

    def __init__(self, weights: Weights, depth: int | None) -> None:
        self.weights = weights
        self.depth = _DEFAULT_STAGES if depth is None else depth
        self.cell_px: int = 2 ** (self.depth + 1)
        self._stem = _Conv("conv1", "bn1", 3, weights.shapes["conv1.weight"][0], 7, 2)
        self._blocks = list(self._plan())
        widths = {block.stage: block.branch[-1].outputs for block in self._blocks}
        self.channels = widths.get(self.depth, 0)

    def _plan(self) -> Iterator[_Block]:
        shapes, inputs = self.weights.shapes, self._stem.outputs
        for stage in range(1, self.full_depth + 1):
            width = shapes[f"layer{stage}.0.conv1.weight"][0]
            names = (f"layer{stage}.{index}" for index in count())
            for name in takewhile(lambda name: f"{name}.conv1.weight" in shapes, names):
                stride = 2 if stage > 1 and name.endswith(".0") else 1
                if f"{name}.conv3.weight" in shapes:
                    outputs = shapes[f"{name}.conv3.weight"][0]
                    sizes = [(inputs, width, 1), (width, width, 3, stride), (width, outputs, 1)]
                else:
                    outputs = width
                    sizes = [(inputs, width, 3, stride), (width, width, 3)]
                branch = [
                    _Conv(f"{name}.conv{step}", f"{name}.bn{step}", *size)
                    for step, size in enumerate(sizes, 1)
                ]
                down = f"{name}.downsample"
                shortcut = _Conv(f"{down}.0", f"{down}.1", inputs, outputs, 1, stride)
                yield _Block(stage, branch, shortcut if stride > 1 or inputs != outputs else None)
                inputs = outputs

    def expected_shapes(self) -> Shapes:
        convs = [conv for block in self._blocks for conv in (*block.branch, block.shortcut) if conv]
        shapes: Shapes = {}
        for conv in (self._stem, *convs):
            shapes[f"{conv.name}.weight"] = (conv.outputs, conv.inputs, conv.side, conv.side)
            shapes |= {f"{conv.norm}.{part}": (conv.outputs,) for part in _NORM_PARTS}
        return shapes

    def inputs(self, pixels: Floats) -> list[Floats]:
        return [pixels]

    def build(self, batch: int | None = None, policy: str = "float32") -> Any:
        import keras
        from keras import layers

        def convolve(x: Any, conv: _Conv, activation: str | None = None) -> Any:
            padding = "same"
            if conv.stride > 1 and conv.side > 1:
                # With a stride, "same" pads unevenly, and the weights were trained on even padding.
                x, padding = layers.ZeroPadding2D(conv.side // 2, dtype=policy)(x), "valid"
            layer = layers.Conv2D(
                conv.outputs, conv.side, conv.stride, padding, activation=activation, dtype=policy
            )
            return filled(layer, x, *self._with_norm_folded(conv))

        pixels = keras.Input((None, None, 3), batch_size=batch)
        x = layers.ZeroPadding2D(1, dtype=policy)(convolve(pixels, self._stem, "relu"))
        x = layers.MaxPooling2D(3, 2, dtype=policy)(x)
        for block in takewhile(lambda block: block.stage <= self.depth, self._blocks):
            y = x
            for conv in block.branch:
                y = convolve(y, conv, None if conv is block.branch[-1] else "relu")
            x = keras.ops.relu(y + (convolve(x, block.shortcut) if block.shortcut else x))
        return keras.Model([pixels], x)

    def _with_norm_folded(self, conv: _Conv) -> tuple[Floats, Floats]:
        gain, bias, mean, variance = (self.weights[f"{conv.norm}.{part}"] for part in _NORM_PARTS)
        scale = np.asarray(gain / np.sqrt(variance + _NORM_EPSILON), np.float32)
        kernel = self.weights[f"{conv.name}.weight"].transpose(2, 3, 1, 0)
        return kernel * scale, bias - mean * scale
