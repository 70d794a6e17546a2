"""Whole commands beside plain scripts, each in a process of its own."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from geo.bench.feature_speed import OPENCV_PEER
from geo.bench.timing import Command, Comparison, compare, run, time_commands

_GEO = (sys.executable, "-m", "geo.cli")

_LEAST_SCRIPT = """
import cv2, faiss, numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1)
"""


def compare_index(photos: Path, workspace: Path, python: Path | None) -> Comparison:
    """Index a folder into a new workspace. `python` is an interpreter whose OpenCV has SURF."""
    ours = run([*_GEO, "index", photos, "--workspace", workspace, "--json"])
    held = json.loads(ours.output)["info"]
    check = f"{held['views']:,} views, {held['bytes'] / held['views'] / 1000:.1f} kB each"
    check += f", peak memory {ours.peak_mb:,.0f} MB" if ours.peak_mb else ""
    if not python:
        return compare("geo index", ours.ms, check=check)
    theirs = run([python, OPENCV_PEER, "index", photos, workspace / "plain.npz"])
    return compare("geo index", ours.ms, "plain script", theirs.ms, check)


def compare_search(
    query: Path, workspace: Path, methods: Sequence[str], scratch: Path
) -> Iterator[Comparison]:
    """One search from the shell by each method, beside the least that such a program can do."""
    script = scratch / "least.py"
    script.write_text(_LEAST_SCRIPT)
    searches: list[Command] = [
        [*_GEO, "search", query, "--workspace", workspace, "--method", m] for m in methods
    ]
    least_ms, *times_ms = time_commands([[sys.executable, script], *searches])
    for method, ms in zip(methods, times_ms, strict=True):
        peer, check = "importing OpenCV, FAISS and Numba", f"{ms / least_ms:.2f}× that script"
        if method != methods[0]:
            check = f"{ms / times_ms[0]:.2f}× {methods[0]}"
        yield compare(f"geo search, {method}", ms, peer, least_ms, check)
