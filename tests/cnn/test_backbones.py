"""Backbones with tiny random weights, against the papers' formulas in plain NumPy."""

import hashlib
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save, save_file
from scipy.special import erf, softmax

from geo.cnn.backbones import backbone as backbone_module
from geo.cnn.backbones import load_backbone
from geo.cnn.backbones.backbone import grid_shape
from geo.cnn.backbones.weights import find_weights
from geo.imagery.errors import GeoError, UsageError

CELLS = 12


def dinov2_tensors(width=128):
    random = np.random.default_rng(0)
    tensors = {
        "embeddings.cls_token": random.normal(size=(1, 1, width)),
        "embeddings.mask_token": np.zeros((1, width)),
        "embeddings.position_embeddings": random.normal(size=(1, 26, width)),
    }

    def layer(name, *shape):
        tensors[f"{name}.weight"] = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        tensors[f"{name}.bias"] = random.normal(size=shape[0]) / 4

    layer("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    layer("layernorm", width)
    for block in (f"encoder.layer.{index}" for index in range(3)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{block}.attention.{part}", width, width)
        layer(f"{block}.mlp.fc1", 4 * width, width)
        layer(f"{block}.mlp.fc2", width, 4 * width)
        for half in (1, 2):
            layer(f"{block}.norm{half}", width)
            tensors[f"{block}.layer_scale{half}.lambda1"] = random.normal(size=width)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def dinov2_by_hand(w, pixels):
    def linear(x, name):
        return x @ w[f"{name}.weight"].reshape(-1, x.shape[-1]).T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    cells = sliding_window_view(pixels, (14, 14), (0, 1))[::14, ::14]
    rows, cols = cells.shape[:2]
    table = w["embeddings.position_embeddings"][0]
    planes = table[1:].T.reshape(-1, 5, 5)
    positions = [cv2.resize(p, (cols, rows), interpolation=cv2.INTER_CUBIC).ravel() for p in planes]
    x = linear(cells.reshape(rows * cols, -1), "embeddings.patch_embeddings.projection")
    x = np.vstack([w["embeddings.cls_token"][0] + table[0], x + np.transpose(positions)])
    for block in ("encoder.layer.0", "encoder.layer.1"):
        y = norm(x, f"{block}.norm1")
        parts = (linear(y, f"{block}.attention.attention.{p}") for p in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, 2) for part in parts), strict=True)
        y = np.hstack([softmax(q @ k.T / 8, axis=1) @ v for q, k, v in heads])
        x = x + linear(y, f"{block}.attention.output.dense") * w[f"{block}.layer_scale1.lambda1"]
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        y = linear(y * (1 + erf(y / np.sqrt(2))) / 2, f"{block}.mlp.fc2")
        x = x + y * w[f"{block}.layer_scale2.lambda1"]
    values = linear(norm(x, "encoder.layer.2.norm1"), "encoder.layer.2.attention.attention.value")
    return values[1:].reshape(rows, cols, -1)


def resnet_tensors():
    random = np.random.default_rng(0)
    tensors = {"fc.weight": np.zeros((10, 32)), "fc.bias": np.zeros(10)}

    def conv(name, norm, *shape):
        tensors[f"{name}.weight"] = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        tensors[f"{norm}.num_batches_tracked"] = np.zeros(1)
        for part, mean in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{part}"] = mean + random.uniform(-0.3, 0.3, shape[0])

    conv("conv1", "bn1", 8, 3, 7, 7)
    for stage in range(1, 5):
        block, inputs, width = f"layer{stage}.0", 8 * max(1, stage - 1), 8 * stage
        conv(f"{block}.conv1", f"{block}.bn1", width, inputs, 3, 3)
        conv(f"{block}.conv2", f"{block}.bn2", width, width, 3, 3)
        if stage > 1:
            conv(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1, 1)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def resnet_by_hand(w, pixels):
    def windows(x, side, stride):
        x = np.pad(x, [(side // 2,) * 2] * 2 + [(0, 0)])
        return sliding_window_view(x, (side, side), (0, 1))[::stride, ::stride]

    def conv(x, name, norm, stride):
        kernel = w[f"{name}.weight"]
        x = np.einsum("rcikl,oikl->rco", windows(x, kernel.shape[-1], stride), kernel)
        x = (x - w[f"{norm}.running_mean"]) / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
        return x * w[f"{norm}.weight"] + w[f"{norm}.bias"]

    x = windows(conv(pixels, "conv1", "bn1", 2).clip(0), 3, 2).max((3, 4))
    for block, stride in (("layer1.0", 1), ("layer2.0", 2), ("layer3.0", 2)):
        y = conv(x, f"{block}.conv1", f"{block}.bn1", stride).clip(0)
        if stride > 1:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + conv(y, f"{block}.conv2", f"{block}.bn2", 1)).clip(0)
    return x


# The tensors, their reference implementation, its depth, and the side of a cell in pixels.
FAMILIES = {
    "dinov2": (dinov2_tensors(), dinov2_by_hand, 3, 14),
    "resnet": (resnet_tensors(), resnet_by_hand, 3, 16),
}
RESNET = FAMILIES["resnet"][0]


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("GEO_CACHE", str(folder))
        yield folder


def folder_of(tensors, folder, name="model.safetensors"):
    save_file(tensors, folder / name)
    return str(folder)


def assert_matches_formulas(backbone, family, tolerance):
    tensors, by_hand, _, side = FAMILIES[family]
    random = np.random.default_rng(1)
    grids = [(3, 4), (4, 3), (3, 4), (2, 6)]
    images = [random.integers(0, 256, (r * side, c * side, 3), np.uint8) for r, c in grids]
    for image, found in zip(images, backbone.patches(images), strict=True):
        expected = by_hand(tensors, (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        assert (found.shape, found.dtype) == (expected.shape, np.float32)
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)
    assert (backbone.family, backbone.channels) == (family, expected.shape[2])


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def backbone(family, tmp_path_factory):
    tensors, _, depth, _ = FAMILIES[family]
    folder = folder_of(tensors, tmp_path_factory.mktemp(family))
    return load_backbone(folder, depth=depth, cells=CELLS)


def test_export_matches_the_formulas(backbone, family):
    assert_matches_formulas(backbone, family, 0.05)


def test_gpu_path_matches_the_formulas(family, tmp_path, monkeypatch):
    import keras

    monkeypatch.setattr(backbone_module, "has_gpu", lambda: True)
    tensors, _, depth, _ = FAMILIES[family]
    backbone = load_backbone(folder_of(tensors, tmp_path), depth=depth, cells=CELLS, gpu=True)
    assert backbone.batch_size > 1
    assert_matches_formulas(backbone, family, 0.01)
    assert keras.config.dtype_policy().name == "float32"


def test_any_image_gives_the_same_features_from_any_thread(backbone):
    random = np.random.default_rng(2)
    sizes = [(1, 1), (3, 900), (640, 360), (300, 400)] * 3
    images = [random.integers(0, 256, (*size, 3), np.uint8)[..., ::-1] for size in sizes]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda image: backbone.patches([image])[0], images)
    for found, alone in zip(together, backbone.patches(images), strict=True):
        np.testing.assert_array_equal(found, alone)
    assert backbone.patches([]) == []


@pytest.mark.parametrize("image", [np.zeros((9, 9, 3)), np.zeros((9, 9), np.uint8)])
def test_other_than_rgb_bytes_is_refused(backbone, image):
    with pytest.raises(UsageError, match="uint8 RGB"):
        backbone.patches([image])


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(100, 2048))
def test_grid_keeps_within_its_budget_and_follows_the_image(height, width, cells):
    rows, cols = grid_shape(height, width, cells)
    assert 1 <= rows * cols <= cells
    assert grid_shape(width, height, cells) == (cols, rows)
    if 1 / 3 <= height / width <= 3:
        assert rows * cols > 0.75 * cells
        assert rows / cols == pytest.approx(height / width, rel=0.2)


def test_fingerprint_follows_the_content(tmp_path):
    file = tmp_path / "model.safetensors"
    for bias in (0, 1):
        folder_of(RESNET | {"fc.bias": np.full(10, bias, np.float32)}, tmp_path)
        os.utime(file, (0, 0))  # As an archive or `cp -p` would leave it.
        expected = hashlib.sha256(file.read_bytes()).hexdigest()
        assert [find_weights(str(tmp_path)).fingerprint() for _ in range(2)] == [expected] * 2
        time.sleep(0.02)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_weights_under_another_name_are_read(tmp_path, dtype):
    import ml_dtypes  # noqa: F401

    folder = folder_of({"x": np.array([1.5, -2]).astype(dtype)}, tmp_path, "mine.safetensors")
    assert find_weights(folder)["x"].tolist() == [1.5, -2]


@pytest.mark.parametrize(
    "tensors",
    [
        {"x": np.zeros(1)},
        RESNET | {"layer1.0.se.fc1.weight": np.zeros(1)},
        RESNET | {"layer2.0.conv2.weight": np.zeros((16, 4, 3, 3))},
        {name: tensor for name, tensor in RESNET.items() if name != "bn1.bias"},
        FAMILIES["dinov2"][0] | {"embeddings.register_tokens": np.zeros((1, 4, 128))},
    ],
)
def test_other_architectures_are_refused(tmp_path, tensors):
    with pytest.raises(GeoError, match="holds neither"):
        load_backbone(folder_of(tensors, tmp_path))


def test_bad_sources_and_settings_get_a_message(tmp_path, monkeypatch):
    with pytest.raises(GeoError, match="neither a folder"):
        load_backbone(str(tmp_path / "absent"))
    with pytest.raises(GeoError, match="should hold model"):
        load_backbone(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(save(RESNET)[:-10])
    with pytest.raises(GeoError, match="not a whole safetensors file"):
        load_backbone(str(tmp_path))
    folder = folder_of(RESNET, tmp_path)
    for setting in ({"depth": 0}, {"depth": 5}, {"cells": 0}):
        with pytest.raises(UsageError):
            load_backbone(folder, **setting)
    monkeypatch.setenv("GEO_CACHE", str(tmp_path / "model.safetensors"))
    with pytest.raises(GeoError, match="Set GEO_CACHE"):
        load_backbone(folder)


LOAD = """
import sys, numpy
from geo.cnn.backbones import load_backbone
backbone = load_backbone(sys.argv[1], progress=lambda stage, *_: print(stage.split()[0]))
backbone.patches([numpy.zeros((30, 40, 3), "uint8")])
print(*sorted({"tensorflow", "keras", "huggingface_hub"} & set(sys.modules)))
"""


@pytest.fixture
def hub(tmp_path):
    """A local stand-in for Hugging Face, and a way to load its one model in a new process."""
    content = save(RESNET)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "GEO_CACHE": str(tmp_path / "cache"),
        "no_proxy": "127.0.0.1",
    }

    def load():
        command = [sys.executable, "-c", LOAD, "tiny/resnet"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def stop():
        server.shutdown()
        server.server_close()

    yield load, stop
    stop()


def test_first_use_downloads_and_later_ones_are_light_and_offline(hub, tmp_path):
    load, stop = hub
    exports = tmp_path / "cache" / "exports"
    (exports / "scratch").mkdir(parents=True)
    (exports / "scratch" / "left by a killed converter").touch()
    with ThreadPoolExecutor(2) as pool:
        firsts = list(pool.map(lambda _: load(), range(2)))
    assert [(first.returncode, first.stderr) for first in firsts] == [(0, "")] * 2
    printed = {word for first in firsts for word in first.stdout.split()}
    assert printed == {"Downloading", "Preparing", "huggingface_hub"}
    [export] = (path for path in exports.iterdir() if path.name != "lock")
    stop()
    warm = load()
    assert (warm.stdout, warm.stderr) == ("\n", "")

    whole_bytes = export.stat().st_size
    export.write_bytes(export.read_bytes()[:1000])
    assert load().stdout.split() == ["Preparing"] * 2
    assert export.stat().st_size == whole_bytes


def test_no_network_and_no_cache_says_what_to_do(hub):
    load, stop = hub
    stop()
    message = load().stderr.splitlines()[-1]
    assert "GeoError: The weights tiny/resnet are not on this machine" in message
    assert "tiny/resnet/resolve/main/model.safetensors in a folder" in message
