"""The kinds of chart that several pages use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geo.report.page import Chart
from geo.report.pictures import Picture
from geo.report.style import (
    BLUE,
    GREY,
    INK,
    SHADES,
    Spec,
    axis,
    colour_bar,
    plain,
    series_marker,
    shade,
    share_axis,
    shortened,
)
from geo.report.words import probability_text

_MAX_TICKS = 80


def curve(name: str, x: ArrayLike, y: ArrayLike, series: int | None, **more: Any) -> Spec:
    """A line in the style of that number. None is for a baseline."""
    marker = {"color": GREY, "size": 4} if series is None else series_marker(series)
    line = {"color": marker["color"], "dash": "dot" if series is None else "solid", "width": 2}
    points = {"x": np.asarray(x, float), "y": np.asarray(y, float), "name": shortened(name, 36)}
    style = {"mode": "lines+markers", "marker": marker, "line": line, "showlegend": True}
    return {"type": "scatter", **points, **style, **more}


def whiskers(values: Sequence[float], intervals: Sequence[tuple[float, float]]) -> Spec:
    low, high = np.abs(np.transpose(intervals) - values)
    return {"array": high, "arrayminus": low, "color": INK, "thickness": 1, "width": 3}


def name_axis(names: Sequence[str], **settings: Any) -> Spec:
    """Names at 0, 1, 2 and so on. Plotly's own categories would merge two that are alike."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": list(map(shortened, names))}
    return {**ticks, "ticklabelstandoff": 4, "showgrid": False, **settings}


def by_row(
    title: str, names: Sequence[str], traces: Sequence[Spec], x: Spec, row_px: int, **more: Any
) -> Chart:
    """A chart with a named row for each y from 0, downwards."""
    rows = name_axis(names, range=[len(names) - 0.5, -0.5])
    layout = {"xaxis": x, "yaxis": rows, "barmode": "stack", "legend": {"traceorder": "normal"}}
    return Chart(title, traces, layout, height_px=90 + row_px * len(names), **more)


def likeliest(title: str, names: Sequence[str], shares: Sequence[float], note: str = "") -> Chart:
    """Bars for the few most probable answers."""
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(shares),
        "text": list(map(probability_text, shares)),
        "textangle": 0,
        "hovertext": list(map(plain, names)),
        "hoverinfo": "text",
        "marker": {"color": BLUE},
    }
    return by_row(title, names, [bars], share_axis("Probability"), 26, note=note)


def confusion_matrix(title: str, names: Sequence[str], counts: ArrayLike) -> Chart:
    """`counts[true][predicted]`, shaded by the share of each true class."""
    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    true, named = np.nonzero(counts)
    grid = {"type": "heatmap", "z": (np.ceil(1000 * shares) / 1000).tolist(), "zmin": 0, "zmax": 1}
    bar = colour_bar("Share of the true class", tickformat=".0%")
    hovers = {
        "type": "scatter",
        "x": named,
        "y": true,
        "mode": "markers",
        "marker": {"opacity": 0},
        "hovertext": [
            plain(f"{names[t]} taken for {names[n]}: {counts[t, n]:,}")
            for t, n in zip(true.tolist(), named.tolist(), strict=True)
        ],
        "hoverinfo": "text",
    }
    ticks = name_axis(names, tickfont={"size": 11}) if len(names) <= _MAX_TICKS else {}
    ends, ticks = [-0.5, len(names) - 0.5], {"showline": True, "mirror": True, **ticks}
    layout = {
        "xaxis": axis("Predicted", tickangle=-90, range=ends, **ticks),
        "yaxis": axis("True", range=ends[::-1], **ticks),
    }
    side_px = 220 + 13 * min(len(names), _MAX_TICKS)
    # A step at zero, so that a single mistake among hundreds shows.
    shades = [(0, "white"), (0.001, shade(0.1)), *SHADES[1:]]
    traces = [grid | {"colorscale": shades, "colorbar": bar, "hoverinfo": "skip"}, hovers]
    return Chart(
        title,
        traces,
        layout,
        wide=side_px > 540,
        height_px=side_px + 110,
        min_width_px=side_px - 40,
    )


def over_photos(
    title: str,
    photos: Sequence[tuple[Picture, tuple[float, float, float, float]]],
    traces: Sequence[Spec],
    note: str,
) -> Chart:
    """Traces drawn over pictures, each with its left, top, width and height. y runs down."""
    right = max(left + width for _, (left, _, width, _) in photos)
    bottom = max(top + height for _, (_, top, _, height) in photos)
    layout = {
        "images": [photo.underlay(*box) for photo, box in photos],
        "xaxis": {"visible": False, "range": [0, right]},
        "yaxis": {"visible": False, "range": [bottom, 0], "scaleanchor": "x"},
        "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
        "showlegend": False,
        "hovermode": False,
    }
    credits = (f" {photo.caption}: {photo.credit}." for photo, _ in photos if photo.credit)
    note += "".join(credits)
    return Chart(title, traces, layout, note, "photo", height_px=500, aspect=right / bottom)


def strokes(points: ArrayLike, **style: Any) -> Spec:
    """Separate lines, from an array of shape (lines, points, 2)."""
    gapped = np.pad(np.asarray(points, float), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    x, y = gapped.reshape(-1, 2).T
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, **style}


def in_space(title: str, traces: Sequence[Spec], scene: Spec, note: str, wide: bool) -> Chart:
    """A 3-D chart that rotates."""
    camera = {"eye": {"x": 1.25, "y": -1.8, "z": 0.9}, "center": {"z": -0.15}}
    layout = {
        "margin": {"l": 0, "r": 0},
        "scene": {"camera": camera, "dragmode": "turntable", **scene},
        "showlegend": False,
    }
    return Chart(title, traces, layout, note, "space", wide, height_px=520)
