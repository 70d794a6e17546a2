"""Images of any size to grids of patch features."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.cnn.backbones.export import open_export
from geo.cnn.backbones.families import recognise
from geo.cnn.backbones.gpu import KerasModel, has_gpu
from geo.cnn.backbones.net import Net
from geo.cnn.backbones.weights import Floats, find_weights
from geo.cnn.lite import Precision
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.progress import Progress, silent

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
_GPU_BATCH = 32
_MAX_CELLS = 2048


@dataclass(frozen=True)
class Backbone:
    """A pretrained net, ready to run. Made by `load_backbone`; safe to share between threads.

    `fingerprint` is the SHA-256 of the weights. With `depth` and `cells` it fixes the features.
    `batch_size` is the number of images that `patches` likes to be given at once.
    """

    fingerprint: str
    cells: int
    batch_size: int
    _net: Net
    _run: Callable[..., Floats]

    @property
    def family(self) -> str:
        """`resnet` or `dinov2`."""
        return self._net.family

    @property
    def channels(self) -> int:
        return self._net.channels

    @property
    def depth(self) -> int:
        return self._net.depth

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width in pixels to which such an image is resized."""
        rows, cols = grid_shape(height, width, self.cells)
        return rows * self._net.cell_px, cols * self._net.cell_px

    def patches(self, images: Sequence[NDArray[np.uint8]]) -> list[Floats]:
        """A (rows, cols, channels) grid for each (height, width, 3) RGB image; not normalised."""
        by_grid = defaultdict(list)
        for index, image in enumerate(images):
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                raise UsageError(f"Expected a uint8 RGB image, not {image.dtype} {image.shape}.")
            by_grid[grid_shape(image.shape[0], image.shape[1], self.cells)].append(index)
        grids: dict[int, Floats] = {}
        for (rows, cols), indices in by_grid.items():
            for start in range(0, len(indices), self.batch_size):
                batch = indices[start : start + self.batch_size]
                pixels = np.stack([self._standardise(images[index]) for index in batch])
                tokens = self._run(*self._net.inputs(pixels)).reshape(len(batch), -1, self.channels)
                if not np.isfinite(tokens).all():
                    raise GeoError(f"{self._net.weights.path} gives values that are not numbers.")
                cells = tokens[:, -rows * cols :]  # A class token may come first.
                grids.update(zip(batch, cells.reshape(len(batch), rows, cols, -1), strict=True))
        return [grids[index] for index in range(len(images))]

    def _standardise(self, image: NDArray[np.uint8]) -> Floats:
        height, width = self.input_size(image.shape[0], image.shape[1])
        method = cv2.INTER_AREA if height * width * 3 < image.size else cv2.INTER_CUBIC
        pixels = np.asarray(cv2.resize(image, (width, height), interpolation=method), np.float32)
        return np.asarray((pixels - _IMAGENET_MEAN) / _IMAGENET_DEVIATION, np.float32)


def grid_shape(height: int, width: int, cells: int) -> tuple[int, int]:
    """The rows and columns of a grid of at most `cells` cells, shaped nearly like the image."""
    aspect = max(height, width) / min(height, width)
    short = min(max(1, round(math.sqrt(cells / aspect))), math.isqrt(cells))
    long = min(cells // short, round(short * aspect))
    return (short, long) if height <= width else (long, short)


def load_backbone(
    weights: str,
    *,
    depth: int | None = None,
    cells: int | None = None,
    precision: Precision = "int8",
    threads: int = 1,
    gpu: bool = False,
    progress: Progress = silent,
) -> Backbone:
    """Load a ResNet or DINOv2 by its Hugging Face name, or from a folder or safetensors file.

    `depth` is the number of stages or blocks run, and `cells` the most patches per image; both
    default to what suits place recognition. `threads` is the number of cores that one call of
    `patches` uses: leave it at 1 if several threads call at once. With `gpu`, a GPU is used if
    there is one, which costs seconds to start and so suits indexing but not a single query.
    """
    net = recognise(find_weights(weights, progress), depth)
    cells = net.default_cells if cells is None else cells
    if not 1 <= cells <= _MAX_CELLS:
        raise UsageError(f"An image is cut into 1 to {_MAX_CELLS} cells, not {cells}.")
    fingerprint = net.weights.fingerprint()
    if gpu and has_gpu():
        return Backbone(fingerprint, cells, _GPU_BATCH, net, KerasModel(net))
    return Backbone(fingerprint, cells, 1, net, open_export(net, precision, threads, progress))
