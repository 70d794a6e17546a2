"""Rebuild imagery/data/counties.npz from the npm package us-atlas. Needs `npm`.

    python scripts/make_counties.py

The outlines are the US Census Bureau's 2017 cartographic boundaries (public domain), as
simplified by Mike Bostock for us-atlas (ISC licence, copied beside the data).
"""

import json
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

PACKAGE = "us-atlas@3.0.1"
DATA = Path(__file__).resolve().parents[1] / "imagery" / "data"


def fetch(*names: str) -> list[bytes]:
    """Files of the package."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", PACKAGE], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
            files = [archive.extractfile(f"package/{name}") for name in names]
            return [file.read() for file in files if file]


def flatten(topology: dict[str, Any]) -> dict[str, Any]:
    """TopoJSON's shared arcs to Shapely's ragged arrays, with points as steps on its grid."""
    arcs = [np.cumsum(arc, axis=0) for arc in topology["arcs"]]
    counties = sorted(topology["objects"]["counties"]["geometries"], key=lambda c: c["id"])
    shapes = [[c["arcs"]] if c["type"] == "Polygon" else c["arcs"] for c in counties]
    polygons = [polygon for shape in shapes for polygon in shape]
    rings = []
    for ring in (ring for polygon in polygons for ring in polygon):
        pieces = [arcs[index] if index >= 0 else arcs[~index][::-1] for index in ring]
        points = np.concatenate([pieces[0][:1], *(piece[1:] for piece in pieces)])
        # Simplifying shrank a few rings to a line, and Shapely wants four points.
        rings.append(np.pad(points, ((0, max(4 - len(points), 0)), (0, 0)), "edge"))
    states = {s["id"]: s["properties"]["name"] for s in topology["objects"]["states"]["geometries"]}
    return {
        "ids": [county["id"] for county in counties],
        "names": [county["properties"]["name"] for county in counties],
        "states": [states[county["id"][:2]] for county in counties],
        "steps": np.diff(np.concatenate(rings), axis=0, prepend=0).T.astype(np.int32, order="C"),
        "ring_sizes": [len(ring) for ring in rings],
        "polygon_sizes": [len(polygon) for polygon in polygons],
        "county_sizes": [len(shape) for shape in shapes],
        **topology["transform"],
    }


if __name__ == "__main__":
    outlines, licence = fetch("counties-10m.json", "LICENSE")
    np.savez_compressed(DATA / "counties.npz", **flatten(json.loads(outlines)))
    credit = f"counties.npz: US Census Bureau outlines (public domain), from {PACKAGE}.\n\n"
    (DATA / "counties-licence.txt").write_bytes(credit.encode() + licence)
