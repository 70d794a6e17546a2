"""The sign commands from end to end, on drawn signs and with the shipped model."""

import json
import shutil
import subprocess
import sys
from random import Random

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from geo.api.signs import load_sign_model, predict_signs
from geo.cli.main import app
from geo.cnn.signs.augment import weathered
from geo.cnn.signs.model import SHIPPED, read_manifest
from geo.cnn.signs.scoring import calibrated, score
from geo.imagery.errors import GeoError
from geo.imagery.signs.reader import read_signs
from geo.imagery.signs.records import Sign

RED, BLUE, WHITE, YELLOW = (200, 25, 35), (20, 70, 170), (240, 240, 240), (245, 190, 20)
NO_ENTRY, PRIORITY_ROAD, AHEAD_ONLY = 17, 12, 35


def drawn(class_id, seed=0, margins=(25, 25, 25, 25)):
    """A synthetic sign of 200 pixels on a mottled wall, with margins left, top, right, bottom."""
    left, top, right, bottom = margins
    wall = np.random.default_rng(seed).integers(20, 180, (5, 5, 3), np.uint8)
    image = cv2.resize(wall, (left + 200 + right, top + 200 + bottom))
    sign = image[top : top + 200, left : left + 200]
    if class_id == PRIORITY_ROAD:
        for reach, colour in ((100, WHITE), (60, YELLOW)):
            corners = 100 + reach * np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
            cv2.fillConvexPoly(sign, corners, colour)
    elif class_id == NO_ENTRY:
        cv2.circle(sign, (100, 100), 98, RED, -1)
        cv2.rectangle(sign, (20, 83), (180, 117), WHITE, -1)
    else:
        cv2.circle(sign, (100, 100), 98, BLUE, -1)
        cv2.rectangle(sign, (87, 70), (113, 180), WHITE, -1)
        cv2.fillConvexPoly(sign, np.array([[100, 15], [62, 80], [138, 80]]), WHITE)
    return image


def worn_signs():
    """From plain to unreadable, so that each round of asking gets some."""
    rng, classes = Random(0), (NO_ENTRY, PRIORITY_ROAD, AHEAD_ONLY)
    pictures = [cv2.resize(drawn(classes[seed % 3], seed), (48, 48)) for seed in range(90)]
    for times, picture in enumerate(pictures):
        for _ in range(times // 15):
            picture[:] = weathered(picture, rng)
    return pictures


def geo(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signs")
    for part, seeds in (("train", range(12)), ("test", range(50, 54))):
        for class_id in (NO_ENTRY, PRIORITY_ROAD, AHEAD_ONLY):
            (folder / part / str(class_id)).mkdir(parents=True)
            for seed in seeds:
                picture = Image.fromarray(drawn(class_id, seed + class_id * 100)).resize((48, 48))
                picture.save(folder / part / str(class_id) / f"{seed}.png")
    return folder


def train(data, workspace, *options):
    result = geo("train-cnn", "signs", "--data", data, "--workspace", workspace, "--json", *options)
    return json.loads(result.stdout), result.stderr


def test_train_the_default_net_then_predict(data, tmp_path):
    report, notes = train(data, tmp_path, "--epochs", 3, "--test", "--leave-out", AHEAD_ONLY)
    assert "near-duplicates" in notes and "Device: " in notes
    assert (report["test"]["accuracy"]["value"], report["test"]["accuracy"]["images"]) == (1, 8)
    assert report["test"]["others_not_known"]["images"] == 4
    (member,) = read_manifest(tmp_path / "models/signs-compact").members
    assert member.glance and member.peek
    shutil.rmtree(tmp_path / "models/signs-compact/runs")
    options = "--model", "signs-compact", "--workspace", tmp_path, "--json"
    results = json.loads(geo("predict", "signs", data / "test/17", *options).stdout)["results"]
    assert [[guess["class"] for guess in result["top"]] for result in results] == [[17, 12]] * 4


def test_an_ensemble_reuses_the_members_there_are(data, tmp_path):
    train(data, tmp_path, "--net", "ciresan", "--epochs", 2)
    folder = tmp_path / "models/signs-ciresan"
    (history,) = folder.glob("runs/*/net/history.json")
    first = history.read_text()
    report, _ = train(data, tmp_path, "--net", "ciresan", "--epochs", 2, "--members", 2, "--test")
    assert history.read_text() == first
    assert [member["seed"] for member in report["members"]] == [0, 1]
    members = read_manifest(folder).members
    assert [member.preprocessing for member in members] == ["fine-lcn", "clahe"]

    import keras

    from geo.cnn.signs.pixels import PREPROCESSING

    picture = cv2.resize(drawn(NO_ENTRY), (32, 32))
    nets = map(keras.saving.load_model, sorted(folder.glob("runs/*/net/net.keras")))
    logits = [
        net(PREPROCESSING[m.preprocessing](picture[None]))
        for net, m in zip(nets, members, strict=True)
    ]
    mean = np.mean(keras.ops.softmax(np.array(logits)), axis=0)
    np.testing.assert_allclose(
        np.exp(load_sign_model(folder).log_scores([picture])), mean, atol=5e-3
    )


def test_inception_with_its_options(data, tmp_path):
    options = "--augment", "zoom,replicate", "--l2", 1.0, "--batch-norm", "--epochs", 1
    train(data, tmp_path, "--net", "inception", *options)
    folder = tmp_path / "models/signs-inception"
    assert read_manifest(folder).training["settings"]["augment"] == ["zoom", "replicate"]
    (history,) = folder.glob("runs/*/net/history.json")
    assert json.loads(history.read_text())[0]["metrics"]["loss"] > 100  # The penalty is in it.


@pytest.mark.parametrize(
    "margins", [(0, 0, 0, 0), (25, 25, 25, 25), (110, 110, 110, 110), (160, 10, 60, 30)]
)
@pytest.mark.parametrize("scale", [0.15, 6])
def test_the_shipped_model_reads_any_crop(tmp_path, margins, scale):
    classes = PRIORITY_ROAD, NO_ENTRY, AHEAD_ONLY
    for class_id in classes:
        image = Image.fromarray(drawn(class_id, margins=margins))
        size = round(image.width * scale), round(image.height * scale)
        image.resize(size).save(tmp_path / f"{class_id}.jpg", quality=95)
    results = predict_signs(tmp_path).results
    assert [(r.known, r.top[0].class_id) for r in results] == [(True, c) for c in classes]


def test_pictures_of_no_sign_are_not_known():
    noise = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    pictures = [noise, noise[:1, :1], np.zeros_like(noise), np.full_like(noise, 255)]
    answers = load_sign_model()(pictures)
    assert not answers.known.any() and answers.probabilities.max() < 0.5


def test_the_shipped_model_on_real_signs(real_data):
    result = score(load_sign_model(), read_signs(real_data / "gtsrb-sample", with_test=True).test)
    assert result.accuracy.value > 0.99 and result.known.value > 0.95


def test_the_shortcuts_take_only_known_signs_and_change_no_class():
    pictures, model = [*worn_signs(), np.zeros((40, 40, 3), np.uint8)], load_sign_model()
    quick, slow = model.log_scores(pictures), model.log_scores(pictures, shortcuts=False)
    glanced = np.abs(quick - slow).max(axis=1) > 0.01
    assert 10 < glanced.sum() < 80 and model(pictures).known[glanced].all()
    assert quick.argmax(axis=1).tolist() == slow.argmax(axis=1).tolist()


def test_the_threshold_lets_the_chosen_share_through():
    worn = [Sign(picture, NO_ENTRY) for picture in worn_signs()]
    for share in (0.3, 0.6):
        scores = load_sign_model().log_scores([sign.image for sign in worn], shortcuts=False)
        threshold = calibrated(load_sign_model(), worn, share).known_from
        known = np.exp(scores[:, :-1].max(axis=1)) >= threshold
        assert known.mean() == pytest.approx(share, abs=0.02)


def test_an_answer_does_not_depend_on_the_other_pictures():
    pictures, model = worn_signs(), load_sign_model()
    alone = np.concatenate([model([picture]).probabilities for picture in pictures])
    np.testing.assert_allclose(model(pictures).probabilities, alone, atol=1e-3)


def test_a_model_saved_without_shortcuts_opens(tmp_path):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    fields = json.loads((tmp_path / "signs.json").read_text())
    for member in fields["members"]:
        for file in filter(None, (member.pop("glance"), member.pop("peek"))):
            (tmp_path / file).unlink()
    (tmp_path / "signs.json").write_text(json.dumps(fields))
    answers = load_sign_model(tmp_path)([drawn(NO_ENTRY), drawn(AHEAD_ONLY)])
    assert answers.probabilities.argmax(axis=1).tolist() == [NO_ENTRY, AHEAD_ONLY]
    assert answers.known.all()


def test_the_shipped_model_is_small():
    assert sum(file.stat().st_size for file in SHIPPED.glob("signs*")) <= 4_000_000


def test_prediction_needs_no_tensorflow_and_skips_broken_files(tmp_path):
    Image.fromarray(drawn(NO_ENTRY)).save(tmp_path / "b.png")
    (tmp_path / "a.jpg").write_bytes(b"not a picture")
    script = (
        "import sys, geo.api.signs, geo.cli.main; assert 'numpy' not in sys.modules;"
        "sys.modules.update(tensorflow=None, keras=None);"
        "geo.cli.main.main()"
    )
    command = [sys.executable, "-c", script, "predict", "signs", tmp_path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    (result,) = json.loads(done.stdout)["results"]
    assert (result["image"], result["known"], len(result["top"])) == (
        str(tmp_path / "b.png"),
        True,
        5,
    )
    assert result["top"][0] == {
        "class": 17,
        "name": "No entry",
        "probability": pytest.approx(1, abs=0.05),
    }
    assert "a.jpg" in done.stderr


def test_a_large_folder_is_read_alike_by_threads_and_by_the_commands_processes(tmp_path):
    classes = np.random.default_rng(0).choice((NO_ENTRY, PRIORITY_ROAD, AHEAD_ONLY), 520).tolist()
    for number, class_id in enumerate(classes):
        side = 200 if number % 50 == 7 else 40
        Image.fromarray(drawn(class_id)).resize((side, side)).save(tmp_path / f"{number:03}.bmp")
    (tmp_path / "005a.png").touch()
    (tmp_path / "305a.png").write_bytes(b"not a picture")
    found = predict_signs(tmp_path)
    assert [(int(r.image.stem), r.top[0].class_id) for r in found.results] == [*enumerate(classes)]
    assert [(file.path.name, file.reason[:12]) for file in found.skipped] == [
        ("005a.png", "the file is "),
        ("305a.png", "not an image"),
    ]
    command = [sys.executable, "-m", "geo.cli", "predict", "signs", tmp_path, "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [(r["image"], r["top"][0]["probability"]) for r in printed["results"]] == [
        (str(r.image), r.top[0].probability) for r in found.results
    ]
    assert [file["image"] for file in printed["skipped"]] == [str(f.path) for f in found.skipped]


def test_bad_calls_give_messages(data, tmp_path):
    with pytest.raises(GeoError, match="no such file"):
        predict_signs(tmp_path / "gone.jpg")
    with pytest.raises(GeoError, match="No picture was found"):
        predict_signs(tmp_path)
    with pytest.raises(GeoError, match="No sign model is called mine"):
        predict_signs(data, "mine", workspace=tmp_path)
    with pytest.raises(GeoError, match="model's name"):
        train(data, tmp_path, "--name", "../elsewhere")
    with pytest.raises(GeoError, match="no class 3"):
        train(data, tmp_path, "--leave-out", 3)
    with pytest.raises(GeoError, match="share of known signs"):
        train(data, tmp_path, "--known-share", 97)
    (tmp_path / "signs.json").write_text("[]")
    with pytest.raises(GeoError, match="damaged"):
        predict_signs(data, tmp_path)
