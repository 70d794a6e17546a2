"""Make a backbone's LiteRT export once, and open it.

The converter runs in a child process, which takes TensorFlow and its memory away when it ends.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import cast

from geo.cnn.backbones.families import recognise
from geo.cnn.backbones.net import Net
from geo.cnn.backbones.weights import Weights
from geo.cnn.cache import cache_folder
from geo.cnn.converter import run_converter
from geo.cnn.lite import LiteModel, Precision, export_lite
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress

_FORMAT = 2  # Raise this when a net's graph changes, so that old exports are not used.
_MEMORY_BYTES = 1_000_000_000
_SCRATCH_BYTES = 60_000_000  # What one interpreter needs beside its copy of the weights.


def open_export(net: Net, precision: Precision, threads: int, progress: Progress) -> LiteModel:
    """The cached export of `net`, made first if it is missing or damaged."""
    name = f"{net.weights.fingerprint()[:32]}-{net.depth}-{precision}-v{_FORMAT}.tflite"
    path = cache_folder("exports") / name
    if path.exists():
        try:
            return _open(path, threads)
        except GeoError:
            path.unlink(missing_ok=True)
    stage = f"Preparing {net.family} for this machine (once)"
    progress(stage, 0, 1)
    arguments = (net.weights.path, net.depth, precision, path)
    run_converter(__name__, arguments, f"prepare {net.weights.path} in {path.parent}")
    progress(stage, 1, 1)
    return _open(path, threads)


def _open(path: Path, threads: int) -> LiteModel:
    # On a machine with more cores than memory allows copies, each copy takes several.
    copies = max(1, _MEMORY_BYTES // (path.stat().st_size + _SCRATCH_BYTES))
    return LiteModel(path, max(threads, (os.process_cpu_count() or 1) // copies), copies)


def _export(weights: Path, depth: int, precision: Precision, path: Path) -> None:
    from filelock import FileLock

    # One converter at a time bounds the memory, and lets it clear what a killed one left behind.
    with FileLock(path.parent / "lock"):
        if path.exists():
            return
        scratch = path.parent / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        tempfile.tempdir = str(scratch)
        try:
            model = recognise(Weights.open(weights), depth).build(batch=1)
            export_lite(model, scratch / path.name, precision)
            (scratch / path.name).replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _export(Path(sys.argv[1]), int(sys.argv[2]), cast(Precision, sys.argv[3]), Path(sys.argv[4]))
    os._exit(0)  # TensorFlow's exit handlers would look for files in the scratch folder.
