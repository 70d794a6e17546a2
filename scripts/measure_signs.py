"""Measure a sign model: test accuracy, other crops, pictures with no sign, and speed.

python scripts/measure_signs.py accuracy GTSRB STREET_PHOTOS [--model NAME]
python scripts/measure_signs.py speed FOLDER_OF_SIGNS [--model NAME]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from geo.api.signs import load_sign_model
from geo.cnn.lite import load_net
from geo.cnn.signs.model import SignModel
from geo.cnn.signs.pixels import PREPROCESSING, Image, cut, whole
from geo.cnn.signs.scoring import score
from geo.imagery.files import list_folder
from geo.imagery.image import load_image
from geo.imagery.signs.reader import read_signs
from geo.imagery.signs.records import Sign

app = typer.Typer(add_completion=False)
NO_CLASS = -1


@app.command()
def accuracy(gtsrb: Path, street_photos: Path, model: str | None = None) -> None:
    """Score the test set as it is and cropped otherwise, and random crops of street photos."""
    report(load_sign_model(model), read_signs(gtsrb, with_test=True).test, street_photos)


def report(net: SignModel, signs: Sequence[Sign], street_photos: Path) -> None:
    rng = np.random.default_rng(0)
    streets = [
        random_crop(photo, rng)
        for photo in map(load_image, list_folder(street_photos).photos)
        for _ in range(5)
    ]
    plain = score(net, [*signs, *(Sign(crop, NO_CLASS) for crop in streets)])
    print(f"Accuracy: {plain.accuracy}\nKnown: {plain.known}")
    print(f"Expected calibration error: {plain.calibration_error:.4f}")
    for class_id, recall in sorted(plain.recalls.items(), key=lambda item: item[1].value)[:4]:
        print(f"Recall of class {class_id}: {recall}")
    print(f"Street crops not known: {plain.others_not_known}")
    for change, margins in (
        ("Edges moved by up to 15%", rng.uniform(-0.15, 0.15, (len(signs), 4))),
        ("A 30% margin on every side", np.full((len(signs), 4), 0.3)),
    ):
        for fill in ("the edge repeated", "a street photo"):
            backdrops = [
                streets[i] if fill == "a street photo" else None
                for i in rng.integers(len(streets), size=len(signs))
            ]
            result = score(
                net, list(map(recropped, signs, margins.tolist(), backdrops, strict=True))
            )
            print(
                f"{change}, filled with {fill}: {result.accuracy}; {result.known.value:.2%} known"
            )


def random_crop(photo: Image, rng: np.random.Generator) -> Image:
    """Anything from an eighth of the photo's height to all of it, roughly square."""
    side = min(photo.shape[:2]) * 2 ** rng.uniform(-3, 0)
    height, width = np.minimum(side * rng.uniform(0.8, 1.25, 2), photo.shape[:2]).astype(int)
    top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
    return photo[top : top + height, left : left + width].copy()


def recropped(sign: Sign, margins: Sequence[float], backdrop: Image | None) -> Sign:
    """Move the top, bottom, left and right edges outwards by these shares of the picture's size."""
    height, width = sign.image.shape[:2]
    moves = np.round(np.multiply(margins, (height, height, width, width))).astype(int)
    top, bottom, left, right = np.maximum(-moves, 0).tolist()
    inner = sign.image[top : height - bottom, left : width - right]
    top, bottom, left, right = np.maximum(moves, 0).tolist()
    image = np.pad(inner, ((top, bottom), (left, right), (0, 0)), "edge")
    if backdrop is not None:
        image[:] = cv2.resize(backdrop, image.shape[1::-1], interpolation=cv2.INTER_AREA)
        image[top : top + inner.shape[0], left : left + inner.shape[1]] = inner
    return replace(sign, image=image)


@app.command()
def speed(folder: Path, model: str | None = None, rounds: int = 5) -> None:
    """Time both as whole commands, from start-up to the printed answers.

    They take turns, so that a machine whose speed drifts treats them alike.
    """
    geo = [str(Path(sys.executable).with_name("geo")), "predict", "signs", str(folder), "--json"]
    geo += ["--model", model] if model else []
    with tempfile.TemporaryDirectory() as nets:
        _seconds([sys.executable, __file__, "save-peer", nets])
        peer = [sys.executable, __file__, "run-peer", nets, str(folder)]
        ours, theirs = np.transpose([(_seconds(geo), _seconds(peer)) for _ in range(rounds)])
    print(f"{len(list_folder(folder).photos):,} pictures; median (least to most) of {rounds}")
    for name, values in (
        ("geo, seconds", ours),
        ("Ten ciresan nets in Keras, seconds", theirs),
        ("Times as fast", theirs / ours),
    ):
        print(f"{name}: {np.median(values):.1f} ({values.min():.1f} to {values.max():.1f})")


@app.command(hidden=True)
def save_peer(nets: Path) -> None:
    """Untrained nets take as long as trained ones."""
    from geo.cnn.signs.published import ciresan_net

    for member in range(10):
        ciresan_net(43).save(nets / f"{member}.keras")


@app.command(hidden=True)
def run_peer(nets: Path, folder: Path) -> None:
    """The published ensemble as a Keras user would run it, with Keras's defaults."""
    import keras

    images = np.stack([cut(i, whole(i), 32) for i in map(load_image, list_folder(folder).photos)])
    inputs = [PREPROCESSING[name](images) for name in ("fine-lcn", "clahe")]
    logits = [
        load_net(file).predict(inputs[i % 2], batch_size=64, verbose=0)
        for i, file in enumerate(sorted(nets.iterdir()))
    ]
    print(np.argsort(-np.mean(keras.ops.softmax(np.array(logits)), axis=0))[:, :5].tolist())


def _seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    app()
