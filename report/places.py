"""Pictures of the indexed places."""

import math
from collections.abc import Sequence

import numpy as np

from geo.imagery.photo import Place, Position
from geo.report.charts import in_space
from geo.report.maps import Ground
from geo.report.page import Block, Page, Section, Strip
from geo.report.pictures import load_shots
from geo.report.style import BLUE, axis, colour_bar
from geo.report.words import position_text


def places_page(places: Sequence[Place], synthetic: bool) -> Page:
    """On a map, and in 3-D by their elevations."""
    positions, names = [place.position for place in places], [place.name for place in places]
    ground, size = Ground(positions), 6 if len(places) < 2000 else 3
    dots = ground.marks("Places", positions, {"color": BLUE, "size": size}, names, showlegend=False)
    flat = ground.chart("Map", [*ground.counties(), dots], ground.everything)
    heights_m = np.array(list(map(_elevation_m, places)), float)
    known = np.isfinite(heights_m) & np.isfinite(dots["x"])
    relief: Block = "No place has an elevation, so there is no 3-D picture."
    if known.any():
        x, y, z = dots["x"][known], dots["y"][known], heights_m[known]
        bar = colour_bar("Elevation (m)", y=0, yanchor="top")
        marker = {"color": z, "colorscale": "Cividis", "size": size / 2, "colorbar": bar}
        cloud = {"type": "scatter3d", "mode": "markers", "hoverinfo": "x+y+z", "marker": marker}
        across, up = flat.layout["xaxis"], flat.layout["yaxis"]
        depth = np.ptp(up["range"]) * up.get("scaleratio", 1) / np.ptp(across["range"])
        depth = math.sqrt(min(max(depth, 0.3), 3))
        scene = {
            "xaxis": {"title": across["title"], "nticks": 5},
            "yaxis": {"title": up.get("title", {}), "nticks": 5},
            "zaxis": axis("Elevation (m)", nticks=4),
            "aspectratio": {"x": 1 / depth, "y": depth, "z": 0.45},
        }
        note = f"{known.sum():,} places have an elevation. Heights are not to scale."
        relief = in_space("Elevation", [{**cloud, "x": x, "y": y, "z": z}], scene, note, wide=False)
    title = f"{len(places):,} indexed place{'s' * (len(places) > 1)}"
    return Page(title, [], [Section("", [flat, relief])], synthetic)


def place_page(place: Place, indexed: Sequence[Position], synthetic: bool) -> Page:
    """One place's views, and where it lies."""
    ground = Ground(indexed)
    star = ground.marks(
        "This place", [place.position], {"symbol": "star", "size": 17, "color": BLUE}
    )
    zooms = {"This place": ground.zoom(ground.points([place.position]))}
    blocks: list[Block] = [
        Strip("Views", [shot.picture(720) for shot in load_shots(place.photos, 400)], 2, 1),
        ground.chart(
            "Map", [*ground.indexed(indexed), star], ground.everything, zooms=zooms, wide=True
        ),
    ]
    summary = f"At {position_text(place.position or Position())}"
    if (height_m := _elevation_m(place)) is not None:
        summary += f", at an elevation of {height_m:,.0f} m"
    return Page(place.name, [f"{summary}."], [Section("", blocks)], synthetic)


def _elevation_m(place: Place) -> float | None:
    return next((p.elevation_m for p in place.photos if p.elevation_m is not None), None)
