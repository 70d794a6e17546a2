"""Tell which architecture a file of weights belongs to."""

from geo.cnn.backbones.dinov2 import Dinov2
from geo.cnn.backbones.net import Net
from geo.cnn.backbones.resnet import ResNet
from geo.cnn.backbones.weights import Weights
from geo.imagery.errors import GeoError, UsageError

FAMILIES: tuple[type[Net], ...] = (Dinov2, ResNet)

_TRAINING_ONLY = ("fc.weight", "fc.bias", "embeddings.mask_token")


def recognise(weights: Weights, depth: int | None = None) -> Net:
    """The net that uses exactly these tensors. A near relative would run, but give nonsense."""
    shapes = {
        name: shape
        for name, shape in weights.shapes.items()
        if name not in _TRAINING_ONLY and not name.endswith(".num_batches_tracked")
    }
    for family in FAMILIES:
        try:
            net = family(weights, depth)
        except LookupError, ValueError:
            continue
        if net.expected_shapes() == shapes:
            if not 1 <= net.depth <= net.full_depth:
                raise UsageError(f"The depth of this net is 1 to {net.full_depth}, not {depth}.")
            return net
    raise GeoError(
        f"{weights.path} holds neither a plain ResNet like timm/resnet50.a1_in1k nor a DINOv2 "
        "without registers like facebook/dinov2-base."
    )
