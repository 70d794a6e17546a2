"""Time the reading of positions, and the indexing of large JPEGs, against plain decoding.

    python scripts/measure_reading.py positions|large PHOTO.jpg

PHOTO.jpg needs EXIF GPS; `large` wants one of about 12 megapixels. Run it on an idle machine.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
from PIL import Image

from geo import api
from geo.features.local import WORKING_SIDE_PX
from geo.imagery.sources import scan


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def copies(photo: Path, folder: Path, count: int) -> list[Path]:
    """Hard links to one copy, so that the disk has no say."""
    folder.mkdir()
    paths = [folder / f"{number}.jpg" for number in range(count)]
    shutil.copy(photo, paths[0])
    for path in paths[1:]:
        path.hardlink_to(paths[0])
    return paths


def positions(photo: Path, scratch: Path) -> None:
    paths = copies(photo, scratch / "photos", 10_000)
    found: list[int] = []
    reading_s = seconds(lambda: found.append(len(scan([scratch / "photos"]).photos)))
    decoding_s = 20 * seconds(lambda: [cv2.imread(str(path)).shape for path in paths[:50]])
    print(f"{found[0]:,} positions {reading_s:.2f} s; 1,000 decodes, from 50, {decoding_s:.2f} s")


def large(photo: Path, scratch: Path, count: int = 16) -> None:
    with Image.open(photo) as image:
        size = [round(side * WORKING_SIDE_PX / min(image.size)) for side in image.size]
        small = image.resize((size[0], size[1]), Image.Resampling.BOX)
        small.save(scratch / "small.jpg", quality=90, exif=image.getexif())
    paths = copies(photo, scratch / "large", count)
    copies(scratch / "small.jpg", scratch / "small", count)

    def index(name: str) -> None:
        api.index(scratch / name, workspace=scratch / "workspace")
        shutil.rmtree(scratch / "workspace")

    jobs: list[Callable[[], object]] = [
        lambda: index("small"),
        lambda: index("large"),
        lambda: [cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_4).shape for path in paths],
    ]
    rounds = [[seconds(job) for job in jobs] for _ in range(3)]
    small_ms, large_ms, decode_ms = (1000 * min(t) / count for t in zip(*rounds, strict=True))
    print(
        f"per photo: large {large_ms:.0f} ms, small {small_ms:.0f} ms, reduced decode "
        f"{decode_ms:.0f} ms; ratio {large_ms / (small_ms + decode_ms):.2f}"
    )


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    with TemporaryDirectory() as folder:
        {"positions": positions, "large": large}[sys.argv[1]](Path(sys.argv[2]), Path(folder))
