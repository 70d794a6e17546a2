"""Whole commands beside plain scripts, each in a process of its own."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from geo.bench.feature_speed import OPENCV_PEER
from geo.bench.timing import Command, Comparison, compare, run, time_commands
from geo.retrieval.methods import METHODS

_GEO = (sys.executable, "-m", "geo.cli")

_LEAST_SCRIPT = """
import cv2, faiss, numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1)
"""

_EMPTY_APP = """
import typer

app = typer.Typer(add_completion=False)
app.command("a")(lambda: None)
app.command("b")(lambda: None)
app()
"""

_SHORTLIST = METHODS["classical"].terms[0].shortlist
_PEER_QUERIES = 4


def compare_help() -> Comparison:
    least_ms, ms = time_commands([[sys.executable, "-c", _EMPTY_APP, "--help"], [*_GEO, "--help"]])
    return compare("geo --help", ms, "an empty Typer app", least_ms, f"{ms / least_ms:.2f}× that")


def compare_each(queries: Path, workspace: Path, python: Path | None, scratch: Path) -> Comparison:
    """Milliseconds per query on all cores. Ours is the whole command.

    The peer is given a few queries' shortlists, and its references' features are not timed.
    """
    search: Command = [*_GEO, "search", "--workspace", workspace, "--json"]
    ours = run([*search, queries, "--each"])
    asked = [result["query"][0] for result in json.loads(ours.output)["results"]]
    step, ms, check = "geo search --each", ours.ms / len(asked), f"per query, of {len(asked):,}"
    if not python:
        return compare(step, ms, check=check)
    shortlists = {}
    for query in asked[:: math.ceil(len(asked) / _PEER_QUERIES)]:
        found = run([*search, query, "--method", "surf", "--top", str(_SHORTLIST)])
        (result,) = json.loads(found.output)["results"]
        shortlists[query] = [match["images"][0] for match in result["matches"]]
    (scratch / "shortlists.json").write_text(json.dumps(shortlists))
    peer_ms = float(run([python, OPENCV_PEER, "verify", scratch / "shortlists.json"]).output)
    check += f"; the peer verified {len(shortlists)} shortlists"
    return compare(step, ms, "SURF, BFMatcher, findHomography", peer_ms, check)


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
