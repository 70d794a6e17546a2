"""Our feature extractors beside their peers, on one thread, with checks that the results agree."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.bench.timing import Comparison, compare, run, time_calls
from geo.features.arrays import Bytes, to_grey
from geo.features.hog import hog
from geo.features.hsv import hsv_counts, region_map
from geo.features.surf import LocalFeatures, SurfSettings, surf
from geo.retrieval.threads import core_count

SIZE_PX = (640, 400)
OPENCV_PEER = Path(__file__).with_name("opencv_peer.py")
_TORCH_PEER = Path(__file__).with_name("torch_peer.py")

_SURF_THRESHOLD = 400
_MATCH_RATIO = 0.8
_MATCH_PX = 3.0

# Each change is a turn in degrees, a zoom and a blur in pixels.
_CHANGES = {
    "rotation": ((10, 1.0, 0.0), (45, 1.0, 0.0)),
    "scale": ((0, 0.7, 0.0), (0, 1.4, 0.0)),
    "blur": ((0, 1.0, 1.5), (0, 1.0, 3.0)),
}


def compare_hsv(images: Sequence[Bytes]) -> Iterator[Comparison]:
    masks = [(region_map(*SIZE_PX[::-1]) == region).astype(np.uint8) for region in range(5)]

    def peer(image: Bytes) -> list[cv2.typing.MatLike]:
        hsv, bounds = cv2.cvtColor(image, cv2.COLOR_RGB2HSV), [0, 180, 0, 256, 0, 256]
        return [cv2.calcHist([hsv], [0, 1, 2], mask, [8, 8, 3], bounds) for mask in masks]

    equal = all(np.array_equal(np.ravel(peer(i)), hsv_counts(i).ravel()) for i in images)
    check = "counts are equal" if equal else "COUNTS DIFFER"
    ours, theirs = time_calls(hsv_counts, images), time_calls(peer, images)
    yield compare("HSV", ours, "cvtColor and five calcHist", theirs, check)


def compare_hog(images: Sequence[Bytes]) -> Iterator[Comparison]:
    import skimage.feature

    greys = [to_grey(image) for image in images]
    reference = partial(skimage.feature.hog, pixels_per_cell=(16, 16), cells_per_block=(2, 2))
    gap = max(np.abs(hog(grey) - reference(grey)).max() for grey in greys)
    ours, check = time_calls(hog, greys), f"values differ by at most {gap:.0e}"
    yield compare("HOG", ours, "scikit-image", time_calls(reference, greys, 2), check)
    opencv = cv2.HOGDescriptor(SIZE_PX, (32, 32), (16, 16), (16, 16), 9)
    yield compare("HOG", ours, "cv2.HOGDescriptor", time_calls(opencv.compute, greys))


def compare_surf(
    images: Sequence[Bytes], python: Path | None, scratch: Path
) -> Iterator[Comparison]:
    """`python` is an interpreter whose OpenCV has SURF; without one, ours is timed alone."""
    greys = [to_grey(image) for image in images]
    changed = [
        (kind, source, *_change(grey, *change))
        for kind, changes in _CHANGES.items()
        for change in changes
        for source, grey in enumerate(greys)
    ]
    pictures = [*greys, *(picture for _, _, picture, _ in changed)]
    if python:
        np.save(scratch / "pictures.npy", pictures)
        arguments = (scratch / "pictures.npy", str(len(greys)), str(_SURF_THRESHOLD))
        run([python, OPENCV_PEER, "surf", *arguments, scratch / "surf.npz"])
    for variant in ("oriented", "upright"):
        extract = partial(
            surf, settings=SurfSettings(_SURF_THRESHOLD, upright=variant == "upright")
        )
        step, geo_ms = f"SURF, {variant}", time_calls(extract, greys)
        if not python:
            yield compare(step, geo_ms)
            continue
        with np.load(scratch / "surf.npz") as saved:
            peer, peer_ms = f"OpenCV {saved['version']}", float(saved[f"{variant} ms"])
            theirs = [
                LocalFeatures(*(saved[f"{variant} {a} {n}"] for a in ("keypoints", "descriptors")))
                for n in range(len(pictures))
            ]
        ours = [extract(picture) for picture in pictures]
        again = np.concatenate(list(map(_found_again, theirs, ours[: len(greys)], strict=False)))
        correct = {kind: np.zeros(2) for kind in _CHANGES}
        for number, (kind, source, _, warp) in enumerate(changed, len(greys)):
            correct[kind] += [_correct_matches(f[source], f[number], warp) for f in (ours, theirs)]
        shares = ", ".join(f"{kind} {n[0] / max(n[1], 1):.0%}" for kind, n in correct.items())
        check = (
            f"{again.sum() / max(len(again), 1):.1%} of its keypoints; correct matches: {shares}"
        )
        yield compare(step, geo_ms, peer, peer_ms, check)


def compare_backbone(images: Sequence[Bytes], weights: str, python: Path) -> Comparison:
    """`python` is an interpreter with PyTorch. Both sides use all cores for one image."""
    from geo.cnn.backbones import load_backbone
    from geo.cnn.backbones.weights import find_weights

    backbone = load_backbone(weights, threads=core_count())
    geo_ms = time_calls(lambda image: backbone.patches([image]), images[:4], 3)
    height, width = backbone.input_size(*images[0].shape[:2])
    sizes = map(str, (height, width, core_count(), backbone.depth))
    peer = json.loads(run([python, _TORCH_PEER, find_weights(weights).path, *sizes]).output)
    check = f"{weights} at {width}×{height}, {core_count()} threads"
    return compare(backbone.family, geo_ms, f"PyTorch {peer['version']}", peer["ms"], check)


def _change(
    grey: Bytes, turn_deg: float, zoom: float, blur_px: float
) -> tuple[Bytes, NDArray[np.float64]]:
    warp = cv2.getRotationMatrix2D((SIZE_PX[0] / 2, SIZE_PX[1] / 2), turn_deg, zoom)
    picture = cv2.warpAffine(grey, warp, SIZE_PX)
    if blur_px:
        picture = cv2.GaussianBlur(picture, (0, 0), blur_px)
    return np.asarray(picture), np.asarray(warp)


def _found_again(theirs: LocalFeatures, ours: LocalFeatures) -> NDArray[np.bool_]:
    """Whether each of their keypoints has one of ours within a pixel and a tenth of its scale."""
    a, b = theirs.keypoints[:, None], ours.keypoints
    near = np.linalg.norm(a[..., :2] - b[:, :2], axis=2) <= 1
    return np.asarray((near & (np.abs(a[..., 2] / b[:, 2] - 1) <= 0.1)).any(axis=1))


def _correct_matches(before: LocalFeatures, after: LocalFeatures, warp: NDArray[np.float64]) -> int:
    """The matches that pass Lowe's ratio test and land where the warp says."""
    if len(after.keypoints) < 2:
        return 0
    squares = np.maximum(2 - 2 * before.descriptors @ after.descriptors.T, 0)
    first, second = np.partition(squares, 1, axis=1)[:, :2].T
    expected = before.keypoints[:, :2] @ warp[:, :2].T + warp[:, 2]
    errors = np.linalg.norm(after.keypoints[squares.argmin(axis=1), :2] - expected, axis=1)
    return int(np.sum((first < _MATCH_RATIO**2 * second) & (errors <= _MATCH_PX)))
