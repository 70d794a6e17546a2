"""Maps that need no network: places and outlines on axes in degrees, metres or frames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.imagery.counties import read_counties
from geo.imagery.photo import Position
from geo.report.page import Chart
from geo.report.style import GREY, INK, RED, Spec, axis, plain

Points = NDArray[np.float64]
Positions = Sequence[Position | None]

_SVG_POINTS = 2000
"""With more places than this, a map is drawn through WebGL."""

_BACKDROP_PLACES = 30_000
_OUTLINE_POINTS = 20_000
_DEGREE_M = 111_000


class Ground:
    """The axes that suit some positions. Those of another kind, as in a mixed set, stay off it."""

    def __init__(self, positions: Positions) -> None:
        known = [position for position in positions if position]
        self.on_globe = any(position.lat is not None for position in known)
        self._on_walk = not self.on_globe and all(position.east_m is None for position in known)
        self._trace = "scattergl" if len(known) > _SVG_POINTS else "scatter"
        self._middle_deg = 0.0
        self.everything = self.points(known)
        if self.on_globe:  # So that places on both sides of longitude 180 lie together.
            turns = np.exp(1j * np.radians(self.everything[:, 0]))
            self._middle_deg = math.degrees(np.angle(np.nansum(turns)))
            self.everything = self.unwrapped(self.everything)

    def points(self, positions: Positions) -> Points:
        """Shape (n, 2), with NaN for a position that is not on this ground."""
        known = [position or Position() for position in positions]
        if self.on_globe:
            return self.unwrapped(np.array([(p.lon, p.lat) for p in known], float).reshape(-1, 2))
        pairs = [(p.frame, 0) if self._on_walk else (p.east_m, p.north_m) for p in known]
        return np.array(pairs, float).reshape(-1, 2)

    def unwrapped(self, degrees: Points) -> Points:
        turns = np.round((degrees[:, :1] - self._middle_deg) / 360)
        return np.asarray(degrees - turns * (360, 0))

    def marks(
        self, name: str, positions: Positions, marker: Spec, labels: Sequence[str] = (), **more: Any
    ) -> Spec:
        """A trace of points, whose `labels` show under the pointer."""
        x, y = self.points(positions).T
        hover = {"hovertext": list(map(plain, labels)), "hoverinfo": "text" if labels else "skip"}
        trace = {"type": self._trace, "name": name, "mode": "markers", "showlegend": True}
        return {**trace, "x": x, "y": y, "marker": marker, **hover, **more}

    def truth_mark(self, position: Position) -> Spec:
        """A ring, which leaves in sight an answer at the same spot."""
        ring = {"symbol": "circle-open", "size": 28, "color": RED, "line": {"width": 3}}
        return self.marks("True position", [position], ring, ["True position"])

    def indexed(self, positions: Positions) -> list[Spec]:
        """A backdrop: the counties, and the indexed places or an even sample of them."""
        step = math.ceil(len(positions) / _BACKDROP_PLACES)
        name = "Indexed places" if step == 1 else f"Indexed places (1 in {step})"
        dots = {"color": GREY, "size": 5 if len(positions) < _SVG_POINTS else 3, "opacity": 0.6}
        return [*self.counties(), self.marks(name, positions[::step], dots, legendrank=2000)]

    def counties(self) -> list[Spec]:
        """A trace of the borders of the US counties round about, if there are any."""
        lon, lat = self.everything.T
        # Reading the outlines takes a while, so first see whether any could be near.
        american = self.on_globe & ((lon + 64) % 360 > 200) & (lat > -15)
        if not american.any():
            return []
        import shapely

        lon, lat = (lon[american] + 180) % 360 - 180, lat[american]
        box = shapely.box(lon.min() - 0.1, lat.min() - 0.1, lon.max() + 0.1, lat.max() + 0.1)
        outlines = np.array([county.outline for county in read_counties()])
        if not (rings := self.rings(outlines[shapely.intersects(box, outlines)])):
            return []
        x, y = np.concatenate(rings).T
        style = {"line": {"color": "#b6bec6", "width": 1}, "hoverinfo": "skip", "showlegend": False}
        return [{"type": "scatter", "mode": "lines", "x": x, "y": y, **style}]

    def rings(self, outlines: Any) -> list[Points]:
        """Each outline's outer rings with NaN after each, simplified until a page can hold all."""
        import shapely

        polygons, owners = shapely.get_parts(outlines, return_index=True)
        rings = shapely.get_exterior_ring(polygons)
        allowed = max(_OUTLINE_POINTS, 6 * len(rings))
        simple, tolerance_deg = rings, 1e-4
        while shapely.get_num_coordinates(simple).sum() > allowed:
            simple = shapely.simplify(simple, tolerance_deg, preserve_topology=False)
            tolerance_deg *= 3
        parts: list[list[Points]] = [[np.empty((0, 2))] for _ in outlines]
        for owner, ring in zip(owners.tolist(), simple, strict=True):
            points = shapely.get_coordinates(ring)
            parts[owner] += [
                points + self.unwrapped(points[:1]) - points[:1],
                np.full((1, 2), np.nan),
            ]
        return list(map(np.concatenate, parts))

    def window(self, points: Points, least_m: float = 150) -> tuple[list[float], list[float]]:
        """The ranges of the axes that show these points, or if there are none, everything."""
        points = points[np.isfinite(points[:, 0])]
        points = points if len(points) else self.everything
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        least = least_m / _DEGREE_M if self.on_globe else 5 if self._on_walk else least_m
        reach = np.maximum(0.57 * (high - low), least)
        x, y = np.stack([(low + high) / 2 - reach, (low + high) / 2 + reach], axis=1).tolist()
        return x, y

    def zoom(self, points: Points) -> Spec:
        return dict(zip(("xaxis.range", "yaxis.range"), self.window(points), strict=True))

    def chart(self, title: str, traces: Sequence[Spec], focus: Points, **more: Any) -> Chart:
        """A map that opens on the points in `focus`."""
        x, y = self.window(focus)
        frame = {"showline": True, "mirror": True, "linecolor": "#b6bec6", "showgrid": False}
        frame |= {"exponentformat": "none", "tickfont": {"size": 11}, "nticks": 6}
        if self._on_walk:
            across, up = axis("Position along the walk (frames)"), axis("", visible=False)
        else:
            across = axis("Longitude (°)" if self.on_globe else "East (m)")
            up = axis("Latitude (°)" if self.on_globe else "North (m)", scaleanchor="x")
            if self.on_globe:
                up["scaleratio"] = 1 / max(math.cos(math.radians(sum(y) / 2)), 0.1)
        layout = {
            "xaxis": {"range": x, **frame, **across},
            "yaxis": {"range": y, **frame, **up},
            "dragmode": "pan",
            "legend": {"traceorder": "normal"},
            "modebar": {"orientation": "v", "color": GREY, "activecolor": INK, "bgcolor": "white"},
            "margin": {"r": 30},
        }
        more = {"height_px": 200 if self._on_walk else 560, **more}
        return Chart(title, traces, layout, kind="globe" if self.on_globe else "map", **more)
