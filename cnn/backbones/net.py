"""What each family of backbones provides."""

from typing import Any, Protocol

from geo.cnn.backbones.weights import Floats, Shapes, Weights


class Net(Protocol):
    """An architecture, sized by its weights and cut at some depth. Only `build` imports Keras."""

    family: str
    default_cells: int
    weights: Weights
    depth: int
    full_depth: int
    channels: int
    cell_px: int

    def __init__(self, weights: Weights, depth: int | None) -> None:
        """Read the sizes off `weights`. Raises LookupError or ValueError if it cannot."""

    def expected_shapes(self) -> Shapes:
        """The name and shape of every tensor that the publisher's file must have."""

    def inputs(self, pixels: Floats) -> list[Floats]:
        """The model's inputs for standardised images of shape (batch, height, width, 3)."""

    def build(self, batch: int | None = None, policy: str = "float32") -> Any:
        """The filled Keras model, for any image size. It gives `channels` values per cell."""


def filled(layer: Any, x: Any, kernel: Floats, bias: Floats) -> Any:
    """Apply a new dense or convolution layer to `x`, and give it its weights."""
    y = layer(x)
    layer.set_weights([kernel, bias])
    return y
