"""From a page to one HTML file, which may run its own two scripts and load nothing but tiles."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from geo.report.destination import tile_server
from geo.report.style import THEME

if TYPE_CHECKING:
    from geo.report.page import Page

_DATA = Path(__file__).with_name("data")


def render(page: Page) -> str:
    charts = [chart for part in (page, *page.details) for chart in part.charts]
    backdrops = {id(chart.backdrop): chart.backdrop for chart in charts}
    numbers = {key: number for number, key in enumerate(backdrops)}
    scripts = _scripts() if charts or page.details else {}
    tiles, server = tile_server()
    policy = [
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'",
        f"img-src data: blob: {server if any(c.kind == 'globe' for c in charts) else ''}",
        # Plotly's WebGL traces compile their drawing code as they run.
        f"script-src 'unsafe-eval' {' '.join(scripts)}",
    ]
    text = _template().render(
        page=page,
        scripts=scripts.values(),
        policy="; ".join(policy),
        shared={"theme": THEME, "backdrops": list(backdrops.values()), "tiles": tiles},
        backdrop_number=lambda chart: numbers[id(chart.backdrop)],
        tile_host=server.partition("://")[2],
    )
    # A file's name need not be valid text.
    return text.encode(errors="backslashreplace").decode()


@cache
def _scripts() -> dict[str, str]:
    """Plotly's script and ours, by the digests that let them run."""
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    files = Path(plotly.origin).with_name("package_data") / "plotly.min.js", _DATA / "page.js"
    texts = (file.read_text("utf-8") for file in files)
    return {f"'sha256-{b64encode(hashlib.sha256(t.encode()).digest()).decode()}'": t for t in texts}


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_DATA),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"default": _packed, "separators": (",", ":")}
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html")


def _packed(array: Any) -> dict[str, str]:
    """A vector in Plotly's binary form, which takes half the room of digits and allows NaN."""
    return {"dtype": "f4", "bdata": b64encode(np.asarray(array, "<f4").tobytes()).decode()}
