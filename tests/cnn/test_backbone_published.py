"""The published weights, against outputs of transformers 5.27.1 and timm 1.1.0 in float32."""

import numpy as np
import pytest

from geo.cnn.backbones import load_backbone
from geo.cnn.backbones.families import recognise
from geo.cnn.backbones.weights import find_weights
from geo.imagery.errors import GeoError

# The depth, the grid, and `summary` of the publisher's output for `synthetic_image`.
# fmt: off
PUBLISHED = {
    "facebook/dinov2-small": (12, (8, 16), [
        0.5322, 0.2702, 0.0583, 0.5796, -0.3394, 0.6576, 0.7233, -0.6073,
        1.4403, -0.8223, 0.2934, 0.6832, 0.3263, 1.0276, 0.0878, 0.6875,
    ]),
    "facebook/dinov2-base": (12, (8, 16), [
        0.0960, 0.2300, -0.0755, 0.1961, -0.8372, 0.1030, 0.4737, -0.5497,
        0.3407, -0.3532, -0.6497, 0.9960, -0.9774, 0.1770, 0.2393, 0.2281,
    ]),
    "timm/resnet18.a1_in1k": (3, (7, 14), [
        -1.9204, 1.8374, 0.8803, 4.6050, -2.4167, 1.6617, 2.7405, 1.9745,
        -2.4237, 1.7316, -1.2635, -0.4879, -0.0767, 2.6820, 1.1176, -2.0386,
    ]),
    "timm/resnet50.a1_in1k": (3, (7, 14), [
        2.8740, -2.7751, 0.0242, 3.5747, -0.7104, 5.0901, -4.1688, -0.1392,
        -0.4845, -3.1614, -0.3046, -1.3551, 2.5309, 0.9061, -2.2426, -3.7466,
    ]),
}
# fmt: on


def synthetic_image():
    random = np.random.RandomState(0)  # Its stream, unlike the default generator's, never changes.
    squares = np.kron(random.randint(0, 224, (7, 14, 3)), np.ones((16, 16, 1), int))
    return (squares + random.randint(0, 32, squares.shape)).astype(np.uint8)


def summary(grid):
    """Sixteen random projections, each of which depends on every value and its place."""
    directions = np.random.RandomState(1).normal(size=(16, grid.size))
    return directions @ grid.ravel() / np.sqrt(grid.size)


def weights_or_skip(name):
    try:
        return find_weights(name)
    except GeoError:
        pytest.skip(f"needs {name}, which is not cached and cannot be downloaded")


@pytest.mark.parametrize("name", PUBLISHED)
def test_keras_model_matches_the_publisher(name):
    depth, (rows, cols), expected = PUBLISHED[name]
    net = recognise(weights_or_skip(name), depth)
    pixels = (synthetic_image() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    output = np.asarray(net.build()(net.inputs(pixels[None].astype(np.float32))))
    grid = output.reshape(-1, net.channels)[-rows * cols :]
    np.testing.assert_allclose(summary(grid), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/resnet18.a1_in1k"])
def test_int8_export_stays_close_to_the_publisher(name):
    weights_or_skip(name)
    depth, (rows, cols), expected = PUBLISHED[name]
    [grid] = load_backbone(name, depth=depth, cells=rows * cols).patches([synthetic_image()])
    assert grid.shape[:2] == (rows, cols)
    assert np.linalg.norm(summary(grid) - expected) < 0.15 * np.linalg.norm(expected)
