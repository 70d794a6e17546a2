"""What the classical methods see in a view: its colours, its gradients and its blobs."""

import cv2
import numpy as np

from geo.features.arrays import Bytes, Floats
from geo.features.hog import PUBLISHED_HOG, hog_cells
from geo.features.surf import SurfSettings, surf
from geo.report.charts import in_space, over_photos, strokes
from geo.report.page import Chart
from geo.report.pictures import Shot, stretched
from geo.report.style import INK, YELLOW, axis

_CYLINDER_PIXELS = 4000
_GLYPH_PX = 16
_CIRCLES = 150
_RADIUS_SIGMAS = 2


def hsv_cylinder(title: str, pixels: Bytes) -> Chart:
    """A sample of the pixels, each in its own colour."""
    flat = pixels.reshape(-1, 3)
    sample = flat[np.random.default_rng(0).permutation(len(flat))[:_CYLINDER_PIXELS]]
    hsv = cv2.cvtColor(sample[None].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hue_deg, saturation, value = hsv[0].T
    colours = [f"#{bytes(colour).hex()}" for colour in sample.tolist()]
    points = _polar(hue_deg, saturation, value)
    dots = {"mode": "markers", "marker": {"size": 2.5, "color": colours}, **points}
    round_deg = np.linspace(0, 360, 61, dtype=np.float32)
    wheel = [f"hsl({hue:.0f},100%,50%)" for hue in round_deg]
    rims = [
        {"mode": "lines", "line": {"color": wheel, "width": 4}, **_polar(round_deg, 1, level)}
        for level in (0, 1)
    ]
    marks_deg = round_deg[:-1:10]
    marks = {"mode": "text", "text": [f"{hue:.0f}°" for hue in marks_deg]}
    across = axis("Saturation", range=[-1.2, 1.2], tickvals=[-1, 0, 1], ticktext=["1", "0", "1"])
    scene = {"xaxis": across, "yaxis": across, "zaxis": axis("Value"), "aspectmode": "cube"}
    traces = [dots, *rims, marks | _polar(marks_deg, 1.1, 1)]
    note = f"{len(sample):,} pixels. Hue is the angle, saturation the radius and value the height."
    return in_space(title, traces, scene, note, wide=False)


def _polar(hue_deg: Floats, radius: Floats | float, height: Floats | float) -> dict[str, object]:
    x, y = radius * np.cos(np.radians(hue_deg)), radius * np.sin(np.radians(hue_deg))
    return {"type": "scatter3d", "hoverinfo": "skip", "x": x, "y": y, "z": height + 0 * x}


def hog_glyphs(pixels: Bytes) -> Bytes:
    """A star for each cell, whose strokes lie along its edges and are as bright as those are."""
    cells = hog_cells(pixels, PUBLISHED_HOG)
    rows, columns, bins = cells.shape
    glyphs, middle = np.zeros((bins, _GLYPH_PX, _GLYPH_PX), np.uint8), (_GLYPH_PX - 1) / 2
    for glyph, angle in zip(glyphs, np.pi * (np.arange(bins) + 0.5) / bins, strict=True):
        reach = (middle - 1) * np.array([-np.sin(angle), np.cos(angle)])
        start, end = np.rint(16 * (middle + np.array([reach, -reach]))).astype(int).tolist()
        cv2.line(glyph, start, end, 255, 2, cv2.LINE_AA, 4)
    # Without a ceiling, a few hard edges would leave all others black.
    strengths = np.minimum(cells, np.quantile(cells, 0.99) or np.inf) ** 0.8
    stars = (strengths[..., None, None] * glyphs).max(axis=2)
    return stretched(stars.swapaxes(1, 2).reshape(rows * _GLYPH_PX, columns * _GLYPH_PX))


def surf_circles(title: str, shot: Shot, pixels: Bytes, threshold: float) -> Chart:
    keypoints = surf(pixels, SurfSettings(threshold)).keypoints
    x, y, sigma, angle = keypoints[:_CIRCLES].T[..., None]
    # Each stroke runs from the centre along the orientation, and then once round.
    turns = angle + np.r_[0, np.linspace(0, 2 * np.pi, 25)]
    radii = _RADIUS_SIGMAS * sigma * np.r_[0, np.ones(25)]
    points = np.stack([x + 0.5 + radii * np.cos(turns), y + 0.5 + radii * np.sin(turns)], axis=2)
    note = f"{len(keypoints):,} keypoints pass the Hessian threshold of {threshold:g}"
    note += f"; the strongest {_CIRCLES} are drawn." if len(keypoints) > _CIRCLES else "."
    lines = [strokes(points, line={"color": c, "width": w}) for c, w in ((INK, 2), (YELLOW, 1.2))]
    photo = shot.picture(1280), (0, 0, pixels.shape[1], pixels.shape[0])
    return over_photos(title, [photo], lines, note)
