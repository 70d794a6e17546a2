"""Time training and extraction on the device that geo chooses, in pictures a second.

    python scripts/measure_gpu.py [NET or WEIGHTS]... [--pictures N]

Run it with a GPU and without. Each net trains on synthetic noise, with its own augmentation and
checkpoints. The last epoch is timed, so that compiling is not.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from geo.cnn.backbones import load_backbone
from geo.cnn.county import settings as county
from geo.cnn.county.lesson import THUMBNAIL_PX, Examples, Lesson, Views
from geo.cnn.signs import settings as signs
from geo.cnn.signs.run import Run
from geo.cnn.training import train
from geo.cnn.training_device import Device, choose_device
from geo.imagery.progress import Progress
from geo.imagery.signs.records import Sign
from geo.imagery.signs.split import Split

EPOCHS = 3
NOISE = np.random.default_rng(0)


class Unexported(Run):
    def exported(self, step: str) -> Path:
        return self.folder / step


def train_signs(net: str, pictures: int, folder: Path, device: Device, progress: Progress) -> None:
    images = NOISE.integers(0, 256, (pictures // (4 if net == "ciresan" else 1), 50, 50, 3), "u1")
    found = [Sign(image, i % 43) for i, image in enumerate(images)]
    split = Split(found, found[::8], "")
    settings = signs.SignSettings(net, EPOCHS)
    preprocessing = settings.preprocessing_of(0)
    run = Unexported(settings, 0, preprocessing, split, range(43), {}, folder, device, progress)
    resolve_name(signs.NETS[net].trainer)(run)


def train_county(net: str, pictures: int, folder: Path, device: Device, progress: Progress) -> None:
    images = NOISE.integers(0, 256, (pictures // 4, 4, *THUMBNAIL_PX[::-1], 3), "u1")
    views = [Views(place, np.arange(4) * 90.0) for place in images]
    places = Examples(views, np.arange(len(views)) % 64, NOISE.random((len(views), 3)) * 1e5)
    plan = resolve_name(county.NETS[net].plan)(
        Lesson(county.CountySettings(net, EPOCHS), places, 64)
    )
    samples = plan.samples(places, True)
    train(plan.recipe, samples, None, plan.schedule, folder, device, stage="net", progress=progress)


def epoch_s(net: str, pictures: int, device: Device) -> float:
    """From the end of one epoch's batches to the end of the next's, with all that lies between."""
    reached: dict[int, float] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if stage.endswith("net"):
            reached.setdefault(done * EPOCHS // total, time.monotonic())

    with tempfile.TemporaryDirectory() as folder:
        trainer = train_signs if net in signs.NETS else train_county
        trainer(net, pictures, Path(folder), device, progress)
    return reached[EPOCHS] - reached[EPOCHS - 1]


def extraction_rate(weights: str, pictures: int) -> float:
    backbone = load_backbone(weights, gpu=True)
    batch = list(NOISE.integers(0, 256, (backbone.batch_size, 400, 640, 3), "u1"))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for batches in (4, max(pictures // len(batch), 4)):
            started = time.monotonic()
            done = sum(map(len, pool.map(backbone.patches, [batch] * batches)))
    return done / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*signs.NETS, "small", "towers", "facebook/dinov2-base", "timm/resnet50.a1_in1k"]
    parser.add_argument("names", nargs="*", default=every)
    parser.add_argument("--pictures", type=int, default=32768, help="in an epoch")
    options = parser.parse_args()
    device = choose_device()
    print(device)
    for name in options.names:
        if name in signs.NETS or name in county.NETS:
            rate = options.pictures / epoch_s(name, options.pictures, device)
        else:
            rate = extraction_rate(name, options.pictures // 32)
        print(f"{name}: {rate:,.1f} pictures a second", flush=True)


if __name__ == "__main__":
    main()
