"""Measure geo at size. Give it a quiet machine.

    python scripts/measure_scale.py places DEMO...   # folders of `geo demo DEMO --places N`
    python scripts/measure_scale.py million PHOTOS   # simulated from these real photos' HOG
    python scripts/measure_scale.py kills

`places` indexes each demo anew into DEMO/timed, searches it, and adds 100 photos to it.
"""

import argparse
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from geo import api
from geo.bench.timing import Run, run, time_calls, time_commands
from geo.imagery.image import load_image
from geo.imagery.sources import scan
from geo.imagery.synthetic import write_world
from geo.retrieval.feature import GROWTH, Sample
from geo.retrieval.histograms import Hog
from geo.retrieval.threads import map_on_cores
from geo.workspace.bundles import read_bundle, write_bundle
from geo.workspace.catalogue import NoWorkspaceError

GEO = (sys.executable, "-m", "geo.cli")
MILLION, SEGMENT, TOP = 1_000_000, 15_625, 20
SEGMENT_KEYS = ("index", "sketches", "views")


def memory(finished: Run) -> str:
    return f"{finished.peak_mb:,.0f} MB" if finished.peak_mb else "less memory than this script"


def places(demos: list[Path], scratch: Path) -> None:
    for demo in demos:
        shutil.rmtree(demo / "timed", ignore_errors=True)
        indexed = run([*GEO, "index", demo / "photos", "--workspace", demo / "timed", "--json"])
        held = json.loads(indexed.output)["info"]
        print(
            f"{held['views']:,} views: {indexed.ms / held['views']:.2f} ms and "
            f"{held['bytes'] / held['views'] / 1000:.1f} kB each, {memory(indexed)}",
            flush=True,
        )
    searches = [[*GEO, "search", d / "panorama", "--workspace", d / "timed"] for d in demos]
    more = [write_world(scratch / str(seed), 25, 0, seed).photos for seed in (101, 102, 103)]
    for demo, search, search_ms in zip(demos, searches, time_commands(searches), strict=True):
        adding_ms = [run([*GEO, "index", new, "--workspace", demo / "timed"]).ms for new in more]
        print(
            f"{demo}: search {search_ms:,.0f} ms, {memory(run(search))}; "
            f"adding 100 photos {np.median(adding_ms):,.0f} ms"
        )
        api.remove(more, workspace=demo / "timed")


def simulate(photos: Path, scratch: Path) -> None:
    """Each stored view is the left of one real view and the right of another, plus noise.

    The queries are real views that take no part in that.
    """
    feature, rng = Hog(), np.random.default_rng(0)
    paths = [photo.path for photo in scan([photos]).photos]
    raws = np.array(list(map_on_cores(lambda p: feature.extract([load_image(p)])[0], paths)))
    raws = rng.permutation(raws)
    queries, raws = raws[:40], raws[40:]
    vocabulary = dict(feature.fit(Sample(list(raws), np.zeros((len(raws), 3)), len(raws))))
    block = feature.orientations * feature.block_cells**2
    columns = np.arange(raws.shape[1]) // block % (feature.width_px // feature.cell_px - 1)
    noise = rng.standard_normal(raws.shape, np.float32) * np.float32(0.3 * raws.std())

    def encode(views: np.ndarray):
        own = np.random.default_rng(views[0])
        left, right, grain = own.integers(len(raws), size=(3, len(views)))
        cut = own.integers(3, columns.max() - 1, size=(len(views), 1))
        mixed = np.where(columns < cut, raws[left], raws[right]) + noise[grain]
        return feature.encode(vocabulary, mixed, views)

    def store(start: int) -> str:
        parts = [encode(views) for views in np.split(np.arange(start, start + SEGMENT), 25)]
        return write_bundle(scratch, feature.grow(vocabulary, parts))

    vocabulary[GROWTH] = feature.fit_growth([encode(np.arange(2000))])
    names = list(map_on_cores(store, range(0, MILLION, SEGMENT)))
    vectors = feature.vectors(vocabulary, queries)
    np.savez(scratch / "set.npz", names=names, queries=vectors, **vocabulary)


def shortlist(scratch: Path) -> None:
    """In a process of its own, so that its memory is that of searching."""
    saved = dict(np.load(scratch / "set.npz"))
    store = Hog().open(saved, [read_bundle(scratch, n, SEGMENT_KEYS) for n in saved["names"]])
    queries = list(saved["queries"])
    with threadpool_limits(1):
        store.nearest(queries[0], TOP)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        quick = [set(store.nearest(query, TOP)) for query in queries]
        quick_ms = time_calls(lambda query: store.nearest(query, TOP), queries, 2)
        exact = [set(store.nearest(query, TOP, exact=True)) for query in queries]
        exact_ms = time_calls(lambda query: store.nearest(query, TOP, exact=True), queries[:4], 2)
    kept = np.mean([len(a & b) / TOP for a, b in zip(quick, exact, strict=True)])
    print(
        f"{MILLION:,} simulated views: {quick_ms:.1f} ms against {exact_ms:,.0f} ms, "
        f"{exact_ms / quick_ms:.0f}×, keeping {kept:.1%} of the top {TOP}; "
        f"{peak_mb:,.0f} MB for a query"
    )


def kills(scratch: Path, count: int = 25) -> None:
    """Kill each command `count` times, at any moment of the time that an unbroken run takes.

    A run that gets to its end must equal the unbroken one, and the next starts afresh.
    """
    world, rng = write_world(scratch, 120, 0), random.Random(0)
    whole, broken = scratch / "whole", scratch / "broken"

    def stored() -> int:
        """Indexed views and finished epochs, once it is known that a search still works."""
        try:
            api.search(world.panorama, workspace=broken)
        except NoWorkspaceError:
            return 0
        histories = broken.glob("cache/runs/*/history.json")
        return api.info(broken).views + sum(len(json.loads(h.read_bytes())) for h in histories)

    def afresh(training: bool) -> None:
        shutil.rmtree(broken, ignore_errors=True)
        if training:
            shutil.copytree(whole, broken, ignore=shutil.ignore_patterns("models", "runs"))

    for arguments, answer in (
        (["index", world.photos], api.search),
        (["train-cnn", "--net", "small", "--epochs", "6"], api.predict_county),
    ):
        unbroken_s = run([*GEO, *arguments, "--workspace", whole]).ms / 1000
        expected = answer(world.panorama, workspace=whole).results
        afresh(training := answer is not api.search)
        killed, finished, broken_off = 0, 0, False
        while killed < count or broken_off:
            before, command = stored(), [*GEO, *arguments, "--workspace", broken]
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as job:
                end = time.monotonic() + (rng.uniform(0, unbroken_s) if killed < count else 1e9)
                while job.poll() is None and time.monotonic() < end:
                    time.sleep(0.01)
                job.kill()
            assert job.returncode <= 0, "the run failed to resume"
            assert stored() >= before, "something stored was lost"
            killed += (broken_off := job.returncode < 0)
            if not broken_off:
                assert answer(world.panorama, workspace=broken).results == expected
                finished += 1
                afresh(training)
        print(f"geo {arguments[0]}: {killed} kills, {finished} runs finished as an unbroken one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("places", "million", "shortlist", "kills"))
    parser.add_argument("folders", nargs="*", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "places":
            places(options.folders, Path(scratch))
        elif options.what == "million":
            simulate(options.folders[0], Path(scratch))
            subprocess.run([sys.executable, __file__, "shortlist", scratch], check=True)
        elif options.what == "shortlist":
            shortlist(options.folders[0])
        else:
            kills(Path(scratch))


if __name__ == "__main__":
    main()
