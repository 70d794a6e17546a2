"""Stopwatches, and the record of one side-by-side comparison."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from geo.imagery.errors import GeoError

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Comparison:
    """`ratio` is the peer's time over ours, and `check` what shows that both did the same job."""

    step: str
    geo_ms: float
    peer: str | None
    peer_ms: float | None
    ratio: float | None
    check: str


def compare(
    step: str, geo_ms: float, peer: str | None = None, peer_ms: float | None = None, check: str = ""
) -> Comparison:
    return Comparison(step, geo_ms, peer, peer_ms, peer_ms and peer_ms / geo_ms, check)


def time_calls[Item](
    function: Callable[[Item], object], items: Sequence[Item], rounds: int = 5
) -> float:
    """Milliseconds per call: the mean over the items of each one's fastest round."""
    best = [float("inf")] * len(items)
    for _ in range(rounds):
        for number, item in enumerate(items):
            start = time.perf_counter()
            function(item)
            best[number] = min(best[number], time.perf_counter() - start)
    return 1000 * sum(best) / len(best)


@dataclass(frozen=True)
class Run:
    """A finished program. Its peak memory is unknown on Windows, or if it is below the caller's."""

    ms: float
    peak_mb: float | None
    output: str


def run(
    command: Command, folder: Path | None = None, environment: Mapping[str, str] | None = None
) -> Run:
    """Run a program to its end, and measure it."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak_mb = time.perf_counter(), None
        with subprocess.Popen(
            command, stdout=output, stderr=errors, cwd=folder, env=environment
        ) as process:
            if hasattr(os, "wait4"):
                _, process.returncode, usage = os.wait4(process.pid, 0)
                peak_mb = _own_peak_mb(usage.ru_maxrss)
        ms = 1000 * (time.perf_counter() - start)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            reason = "".join(errors.readlines()[-1:]).strip()
            raise GeoError(f"`{' '.join(map(str, command))}` failed: {reason}")
        return Run(ms, peak_mb, output.read())


def _own_peak_mb(peak: int) -> float | None:
    """A child starts with its parent's peak, so only a clearly higher one is its own."""
    import resource

    if peak <= 1.02 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        return None
    return peak / (1e6 if os.uname().sysname == "Darwin" else 1e6 / 1024)


def time_commands(commands: Sequence[Command], rounds: int = 7) -> list[float]:
    """Each command's median milliseconds. They take turns, after a round that warms the caches."""
    times = [[run(command).ms for command in commands] for _ in range(rounds + 1)][1:]
    return [sorted(column)[rounds // 2] for column in zip(*times, strict=True)]
