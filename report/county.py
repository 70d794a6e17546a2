"""The county report: a query's views, and the regions coloured by their probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geo.imagery.photo import Place, Position
from geo.imagery.regions import Region
from geo.report.charts import likeliest
from geo.report.maps import Ground
from geo.report.page import Block, Cells, Chart, Page, Section, Strip
from geo.report.pictures import load_shots
from geo.report.style import GREY, RED, SHADES, Spec, colour_bar, plain, shade
from geo.report.words import probability_text
from geo.retrieval.threads import map_on_cores

_BARS = 10
_FULL_SIZE_QUERIES = 100


@dataclass(frozen=True)
class Naming:
    """`probabilities` are by region id, the likeliest first. `truth` is an id too."""

    query: Place
    probabilities: dict[str, float]
    truth: str | None


def county_page(
    namings: Sequence[Naming],
    regions: Sequence[Region],
    basis: str,
    *,
    each: bool = False,
    synthetic: bool = False,
    notes: Sequence[str] = (),
) -> Page:
    """The page of one query or, with `each`, an overview of all. `basis` names the model."""
    names = {region.id: region.name for region in regions}
    atlas = _Atlas(regions) if any(region.outline for region in regions) else None
    small = len(namings) > _FULL_SIZE_QUERIES

    def row(naming: Naming) -> tuple[str, str, str, str]:
        best, probability = next(iter(naming.probabilities.items()))
        truth = names[naming.truth] if naming.truth else ""
        return naming.query.name, names[best], probability_text(probability), truth

    def answer(naming: Naming) -> Page:
        query, best, probability, truth = row(naming)
        shots = load_shots(naming.query.photos, 100 if small else 270)[: 1 if small else 12]
        ids = list(naming.probabilities)[:_BARS]
        labels = [f"✓ {names[key]}" if key == naming.truth else names[key] for key in ids]
        blocks: list[Block] = [
            Strip(f"Query: {query}", [shot.picture(160 if small else 430) for shot in shots]),
            *([atlas.chart(naming)] if atlas else []),
            likeliest("Likeliest regions", labels, [naming.probabilities[key] for key in ids]),
        ]
        summary = f"From {basis}." + (f" The true region (✓) is {truth}." if truth else "")
        sections = [Section("", blocks), Section("Notes", () if each else notes)]
        return Page(f"{best}, with probability {probability}", [summary], sections, synthetic)

    if not each:
        return answer(namings[0])
    hits = [next(iter(n.probabilities)) == n.truth for n in namings if n.truth]
    summary = f"From {basis}."
    if hits:
        summary += f" It is right for {sum(hits):,} of the {len(hits):,} whose region is known."
    header = "Query", "Region", "Probability", "True region"
    table = Cells("", header, list(map(row, namings)), linked=True)
    sections = [Section("", [table]), Section("Notes", notes)]
    details = list(map_on_cores(answer, namings))
    return Page("The region of each query", [summary], sections, synthetic, details)


class _Atlas:
    def __init__(self, regions: Sequence[Region]) -> None:
        # The largest first, so that an enclave lies on top of what surrounds it.
        self._regions = sorted((r for r in regions if r.outline), key=lambda r: -r.outline.area)
        middles = (region.outline.representative_point() for region in self._regions)
        self._ground = Ground([Position(middle.y, middle.x) for middle in middles])
        rings = self._ground.rings([region.outline for region in self._regions])
        self._rings = {region.id: ring for region, ring in zip(self._regions, rings, strict=True)}
        self._corners = np.concatenate(rings)
        style = {"fill": "toself", "hoveron": "fills", "hoverinfo": "text", "showlegend": False}
        self._backdrop = [
            self._border(key, line={"color": GREY, "width": 0.6}, **style) for key in self._rings
        ]

    def chart(self, naming: Naming) -> Chart:
        most, tints = max(naming.probabilities.values()), []
        for region in self._regions:
            share = naming.probabilities[region.id]
            label = plain(f"{region.name}: {probability_text(share)}")
            tints.append({"fillcolor": shade(share / most), "text": label})
        scale = {"color": [0], "cmin": 0, "cmax": most, "colorscale": SHADES, "showscale": True}
        bar = colour_bar("Probability", tickformat="~%", len=0.6, x=1, xanchor="right", nticks=4)
        traces = [self._ground.marks("", [None], {**scale, "colorbar": bar}, showlegend=False)]
        if naming.truth in self._rings:
            line = {"color": RED, "width": 3}
            traces.append(
                self._border(naming.truth, line=line, name="True region", showlegend=True)
            )
        if naming.query.position:
            dot = {"color": "white", "size": 8, "line": {"color": RED, "width": 3}}
            traces.append(self._ground.marks("True position", [naming.query.position], dot))
        chart = self._ground.chart(
            "Regions by probability", traces, self._corners, backdrop=self._backdrop, tints=tints
        )
        chart.layout["legend"] = {"y": 0, "yref": "container"}
        return chart

    def _border(self, key: str, **style: object) -> Spec:
        x, y = self._rings[key].T
        return {"type": "scatter", "mode": "lines", "x": x, "y": y, "hoverinfo": "skip", **style}
