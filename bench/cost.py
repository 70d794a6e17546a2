"""Timing a method and reading its peak memory, in a process that holds nothing else."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from geo.bench.results import Cost
from geo.imagery.errors import GeoError
from geo.workspace.files import cached_arrays

PROBED_QUERIES = 5


class Probe(NamedTuple):
    """A loaded method: the images of a query, the features of an image, and a whole answer."""

    load: Callable[[Any], Sequence[Any]]
    extract: Callable[[Any], object]
    answer: Callable[[Any], object]


def measure(path: Path, opener: Callable[[], Callable[[], Probe]], queries: Sequence[Any]) -> Cost:
    """The cost kept in `path`, or else measured there. `opener` gives a picklable loader."""

    def compute() -> dict[str, Any]:
        asked = queries[:: max(len(queries) // PROBED_QUERIES, 1)][:PROBED_QUERIES]
        child = subprocess.run(
            [sys.executable, "-P", "-c", f"import {__name__} as cost; cost._serve()"],
            input=pickle.dumps((opener(), asked)),
            capture_output=True,
            check=False,
        )
        if child.returncode:
            reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise GeoError(f"Could not measure a method's cost: {reason}")
        return {"figures": [float(word) for word in child.stdout.split()[-3:]]}

    extraction_ms, query_ms, peak = cached_arrays(path, compute)["figures"].tolist()
    return Cost(extraction_ms=extraction_ms, query_ms=query_ms, peak_bytes=int(peak) or None)


def _serve() -> None:
    import cv2
    from threadpoolctl import threadpool_limits

    loader, queries = pickle.load(sys.stdin.buffer)
    probe: Probe = loader()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        probe.answer(queries[0])
        images = [image for query in queries for image in probe.load(query)[:1]]
        print(_median_ms(probe.extract, images), _median_ms(probe.answer, queries), _peak_bytes())


def _median_ms(function: Callable[[Any], object], items: Sequence[Any]) -> float:
    """Processor time, which other programs disturb less than they do the clock."""
    times_s = []
    for item in items:
        started = time.process_time()
        function(item)
        times_s.append(time.process_time() - started)
    return 1e3 * median(times_s or [0])


def _peak_bytes() -> int:
    if sys.platform == "linux":  # There, getrusage would count the parent's memory too.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    elif sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    else:
        return 0
