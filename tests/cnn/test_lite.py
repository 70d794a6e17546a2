import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from geo.cnn.lite import LiteModel, export_lite
from geo.imagery.errors import GeoError

IMAGES = np.random.default_rng(0).normal(size=(6, 16, 16, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def net():
    import keras

    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.Dropout(0.5),
            keras.layers.Flatten(),
            keras.layers.Dense(32),
        ]
    )


@pytest.fixture(scope="module")
def exported(net, tmp_path_factory):
    path = tmp_path_factory.mktemp("lite") / "net.tflite"
    export_lite(net, path)
    return path


def test_another_backend_exports_through_a_child(net, tmp_path, monkeypatch):
    import keras

    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    monkeypatch.setattr(net, "export", None)
    export_lite(net, tmp_path / "net.tflite")
    assert LiteModel(tmp_path / "net.tflite")(IMAGES) == pytest.approx(net(IMAGES), abs=1e-5)
    assert [file.name for file in tmp_path.iterdir()] == ["net.tflite"]


@pytest.mark.parametrize(
    ("precision", "bytes_per_weight", "tolerance"),
    [("float32", 4, 1e-5), ("float16", 2, 2e-3), ("int8", 1, 5e-2)],
)
def test_export_matches_keras_quietly(net, tmp_path, capfd, precision, bytes_per_weight, tolerance):
    path = tmp_path / "new" / "net.tflite"
    capfd.readouterr()
    export_lite(net, path, precision)
    assert tuple(capfd.readouterr()) == ("", "")
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_size == pytest.approx(net.count_params() * bytes_per_weight, rel=0.1)
    np.testing.assert_allclose(LiteModel(path)(IMAGES), net(IMAGES), atol=tolerance)


@pytest.mark.parametrize("options", [{}, {"copies": 1}, {"threads": 2}])
def test_concurrent_calls_of_any_batch_size_get_their_own_answer(net, exported, options):
    model, expected = LiteModel(exported, **options), np.asarray(net(IMAGES))
    starts = list(range(len(IMAGES))) * 10
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda start: model(IMAGES[start:]), starts)
    for start, answer in zip(starts, answers, strict=True):
        np.testing.assert_allclose(answer, expected[start:], atol=1e-5)


def test_running_is_silent_and_needs_no_tensorflow(exported):
    script = (
        "import sys, pathlib, numpy; from geo.cnn.lite import LiteModel;"
        "LiteModel(pathlib.Path(sys.argv[1]))(numpy.zeros((2, 16, 16, 3)));"
        "print(sorted({'tensorflow', 'keras'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script, exported], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_failed_export_keeps_the_old_file(tmp_path):
    class Failing:
        def export(self, path, **options):
            path.write_bytes(b"half")
            raise OSError("disk full")

    path = tmp_path / "net.tflite"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"):
        export_lite(Failing(), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("kept", [0, 100, 50_000])
def test_truncated_file_is_refused(exported, tmp_path, kept):
    path = tmp_path / "cut.tflite"
    path.write_bytes(exported.read_bytes()[:kept])
    with pytest.raises(GeoError, match="not a whole LiteRT model"):
        LiteModel(path)
