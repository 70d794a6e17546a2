"""OpenCV's SURF, as a peer for `geo bench speed`.

    python opencv_peer.py surf PICTURES.npy TIMED THRESHOLD OUT.npz
    python opencv_peer.py index FOLDER OUT.npz
    python opencv_peer.py verify SHORTLISTS.json

The last wheels with a working SURF (opencv-contrib-python-headless 3.4.2.17) need Python 3.7, so
this script runs under that interpreter and does not import `geo`. `index` also needs scikit-image.
"""

from __future__ import annotations

import json
import multiprocessing
import sys
import time
from functools import partial
from importlib import import_module
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import numpy as np

cv2: Any = import_module("cv2")  # Not the version that `geo` is type-checked against.
cv2.setNumThreads(1)


def surf(pictures_file: str, timed: str, threshold: str, out: str) -> None:
    """Save the features of all pictures, and the best time per picture over the first `timed`."""
    pictures = np.load(pictures_file)
    saved: dict[str, Any] = {}
    for variant in ("oriented", "upright"):
        detector = cv2.xfeatures2d.SURF_create(float(threshold), upright=variant == "upright")
        seconds = []
        for number, picture in [*enumerate(pictures[: int(timed)]), *enumerate(pictures)]:
            start = time.perf_counter()
            points, descriptors = detector.detectAndCompute(picture, None)
            seconds.append(time.perf_counter() - start)
            frames = [(*point.pt, point.size * 1.2 / 9, 0) for point in points]
            saved[f"{variant} keypoints {number}"] = np.array(frames, "f").reshape(-1, 4)
            saved[f"{variant} descriptors {number}"] = descriptors if points else np.empty((0, 64))
        saved[f"{variant} ms"] = np.reshape(seconds[: 2 * int(timed)], (2, -1)).min(0).mean() * 1e3
    np.savez(out, version=cv2.__version__, **saved)


def _features(path: Path) -> tuple[Any, Any, Any]:
    image = cv2.imread(str(path))
    grey, hsv = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    height, width = grey.shape
    x, y = width // 2, height // 2
    regions = np.zeros_like(grey)
    regions[:y, x:], regions[y:, x:], regions[y:, :x] = 1, 2, 3
    cv2.ellipse(regions, (x, y), (x * 3 // 4, y * 3 // 4), 0, 0, 360, 4, -1)
    masks = [(regions == region).view(np.uint8) for region in range(5)]
    colour = [cv2.calcHist([hsv], [0, 1, 2], m, [8, 8, 3], [0, 180, 0, 256, 0, 256]) for m in masks]
    small = cv2.resize(grey, (256, 160), interpolation=cv2.INTER_AREA)
    gradients = import_module("skimage.feature").hog(small, 9, (16, 16), (2, 2))
    return np.ravel(colour), gradients, _strongest(grey)[1]


def _strongest(grey: Any) -> tuple[Any, Any]:
    """The positions and descriptors of up to 1,000 upright points."""
    detector = cv2.xfeatures2d.SURF_create(100, upright=True)
    points = sorted(detector.detect(grey), key=lambda point: -point.response)[:1000]
    points, descriptors = detector.compute(grey, points) if points else ([], np.empty((0, 64), "f"))
    return np.array([point.pt for point in points], "f"), descriptors


def index(folder: str, out: str) -> None:
    """The plain script: HSV, HOG and upright SURF on all cores, then VLAD with 64 words."""
    with multiprocessing.Pool() as pool:
        found = pool.map(_features, sorted(Path(folder).glob("*.jpg")), chunksize=4)
    local = [descriptors for _, _, descriptors in found]
    sample = np.concatenate([each[:: max(1, len(local) // 30)] for each in local])
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
    words = cv2.kmeans(sample, 64, None, stop, 1, cv2.KMEANS_RANDOM_CENTERS)[2]
    vlads = []
    for descriptors in local:
        nearest = (descriptors @ words.T - (words**2).sum(1) / 2).argmax(1)
        members = (nearest == np.arange(64)[:, None]).astype("f")
        vlads.append(members @ descriptors - members.sum(1, keepdims=True) * words)
    np.savez(out, hsv=[row[0] for row in found], hog=[row[1] for row in found], vlad=vlads)


def _inliers(query: tuple[Any, Any], stored: tuple[Any, Any]) -> int:
    if min(len(query[0]), len(stored[0])) < 4:
        return 0
    pairs = cv2.BFMatcher().knnMatch(query[1], stored[1], 2)
    good = [(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < 0.8 * b.distance]
    if len(good) < 4:
        return 0
    here, there = np.transpose(good)
    return int(np.sum(cv2.findHomography(query[0][here], stored[0][there], cv2.RANSAC, 5.0)[1]))


def verify(shortlists_file: str) -> None:
    """Print the milliseconds per query to verify its shortlist on all cores."""

    def read(path: str) -> tuple[Any, Any]:
        return _strongest(cv2.imread(path, cv2.IMREAD_GRAYSCALE))

    shortlists = json.loads(Path(shortlists_file).read_text())
    paths = sorted({path for shortlist in shortlists.values() for path in shortlist})
    with ThreadPool() as pool:  # OpenCV releases the GIL.
        found = pool.map(read, paths)
        stored = {path: found[number] for number, path in enumerate(paths)}
        start = time.perf_counter()
        for number, query in enumerate(pool.map(read, shortlists)):
            shortlist = list(shortlists.values())[number]
            pool.map(partial(_inliers, query), [stored[path] for path in shortlist])
    print(1000 * (time.perf_counter() - start) / len(shortlists))


if __name__ == "__main__":
    commands: dict[str, Any] = {"surf": surf, "index": index, "verify": verify}
    commands[sys.argv[1]](*sys.argv[2:])
