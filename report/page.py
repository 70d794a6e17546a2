"""What a page is made of. All text is plain, but for that inside a chart's traces and layout."""

import html
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from geo.report.destination import checked_page
from geo.report.pictures import Picture
from geo.report.rendering import render
from geo.report.style import THEME, Spec, plain
from geo.workspace.files import write_whole


@dataclass(frozen=True)
class Chart:
    """A Plotly figure. One with an `aspect`, its width over its height, ignores `height_px`.

    A `backdrop` holds traces that many charts share, and is stored once in a page; `tints` change
    them for this chart. A chart that needs `min_width_px` scrolls sideways on a narrower screen.
    A `globe` map offers street tiles, and `zooms` are buttons that change the layout. A click on a
    point whose `customdata` is n opens the page's nth detail.
    """

    title: str
    traces: Sequence[Spec]
    layout: Spec
    note: str = ""
    kind: Literal["chart", "photo", "map", "globe", "space"] = "chart"
    wide: bool = False
    height_px: int = 340
    aspect: float | None = None
    min_width_px: int = 0
    backdrop: Sequence[Spec] = ()
    tints: Sequence[Spec] = ()
    zooms: dict[str, Spec] = field(default_factory=dict)

    def figure(self) -> Any:
        """The chart as a `plotly.graph_objects.Figure`."""
        from plotly.graph_objects import Figure

        tinted = zip_longest(self.backdrop, self.tints, fillvalue=Spec())
        traces = [*(trace | tint for trace, tint in tinted), *self.traces]
        title = {"text": plain(self.title), "y": 1, "yanchor": "top", "pad": {"t": 8}}
        frame = {"title": title, "height": self.height_px + 90, "margin": {"t": 90}}
        return Figure(traces, {"template": THEME, **self.layout, **frame})


@dataclass(frozen=True)
class Strip:
    """Pictures in rows of `columns`, or of `phone_columns` on a narrow screen."""

    title: str
    pictures: Sequence[Picture]
    columns: int = 4
    phone_columns: int = 2
    note: str = ""
    wide: bool = True


@dataclass(frozen=True)
class Cells:
    """A table. If `linked`, each row leads to the page's detail of the same number."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    linked: bool = False
    wide: bool = True

    @property
    def filled_columns(self) -> list[int]:
        return [n for n in range(len(self.header)) if any(row[n] for row in self.rows)]


Block = str | Chart | Strip | Cells


@dataclass(frozen=True)
class Section:
    """A `folded` one opens on a click."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True, repr=False)
class Page:
    """Shows itself in a notebook. `details` are pages within it, which its overview leads to."""

    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    synthetic: bool = False
    details: Sequence[Page] = ()

    @property
    def charts(self) -> list[Chart]:
        return [block for block in self._blocks() if isinstance(block, Chart)]

    @property
    def figures(self) -> dict[str, Any]:
        """Each chart by its title, as a `plotly.graph_objects.Figure`."""
        figures: dict[str, Any] = {}
        for number, chart in enumerate(self.charts, 1):
            figures[chart.title + f" ({number})" * (chart.title in figures)] = chart.figure()
        return figures

    @property
    def pictures(self) -> list[Picture]:
        """The photos and other pictures. Each shows itself in a notebook."""
        strips = (block for block in self._blocks() if isinstance(block, Strip))
        return [picture for strip in strips for picture in strip.pictures]

    def html(self) -> str:
        """The whole page, which needs no other file and no network."""
        return render(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to an `.html` file."""
        target, text = checked_page(path), self.html()
        write_whole(target, lambda draft: draft.write_bytes(text.encode()))
        return target

    def __repr__(self) -> str:
        return f"<Page {self.title!r}>"

    def _repr_html_(self) -> str:
        # Without a base, a link within the page would lead to the notebook's own address.
        framed = self.html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe sandbox="allow-scripts allow-popups allow-downloads" '
            f'style="width:100%;height:760px;border:0" srcdoc="{html.escape(framed)}">'
            "</iframe>"
        )

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)
