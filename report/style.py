"""The look that all charts share. The colours are Okabe and Ito's, made for colour-blind eyes."""

import html
from typing import Any

import numpy as np

Spec = dict[str, Any]
"""A trace or layout in Plotly's JSON schema. Importing Plotly itself takes longer than a search."""

BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, YELLOW = "#56b4e9", "#cc79a7", "#f0e442"
INK, GREY, PALE = "#1d2731", "#7d8791", "#e6eaee"

SHADES = [(0.0, "#f7fafd"), (0.35, "#8fc3e6"), (1.0, "#08417a")]
"""For amounts: lightness alone carries the value."""

_COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, INK)
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "x", "star")
_AXIS = {"gridcolor": PALE, "zeroline": False, "automargin": True, "title": {"standoff": 8}}

THEME: Spec = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "dragmode": False,  # So that a finger on a chart scrolls the page.
    }
}


def plain(text: str) -> str:
    """Text that Plotly shows as it is. It would read tags as markup, and dollars as mathematics."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def shortened(text: str, length: int = 24) -> str:
    """`plain` text that leaves room for the chart on a phone."""
    return plain(text if len(text) <= length else f"{text[: length - 1]}…")


def series_marker(number: int) -> Spec:
    """Series differ in shape as well as in colour."""
    colour, symbol = _COLOURS[number % len(_COLOURS)], _SYMBOLS[number % len(_SYMBOLS)]
    return {"color": colour, "symbol": symbol, "size": 8}


def shade(share: float) -> str:
    """The colour in `SHADES` of a value from 0 to 1."""
    stops = [stop for stop, _ in SHADES]
    channels = zip(*(bytes.fromhex(colour[1:]) for _, colour in SHADES), strict=True)
    return "#" + bytes(round(np.interp(share, stops, levels)) for levels in channels).hex()


def axis(title: str, **settings: Any) -> Spec:
    return {"title": {"text": title}, **settings}


def share_axis(title: str) -> Spec:
    """From 0 to 100%, for values from 0 to 1."""
    return axis(title, range=[-0.02, 1.03], tickformat=".0%", hoverformat=".1%")


def colour_bar(title: str, **settings: Any) -> Spec:
    """A scale above the chart, where it takes none of a phone's width."""
    place = {"orientation": "h", "y": 1.01, "yanchor": "bottom", "thickness": 10, "ypad": 2}
    return {"title": {"text": title, "side": "top"}, "outlinewidth": 0, **place, **settings}
