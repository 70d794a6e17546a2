"""Asking a sign model about many files, on all cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from geo.cnn.signs.model import Answers, SignModel
from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.image import load_image
from geo.imagery.signs.records import SHORT_SIDE_PX

_MAX_BATCH = 128
_SMALL_FILE_BYTES = 64_000
_FORK_FROM = 500
"""The number of files from which processes repay their start."""

_inherited: list[SignModel] = []


@dataclass(frozen=True, slots=True)
class Batch:
    """Why some files of a batch are unreadable, by their number in it, and the others' answers."""

    unreadable: dict[int, str]
    answers: Answers | None


def answer_files(
    model: SignModel, paths: list[Path], fork: bool
) -> Iterator[tuple[list[Path], Batch]]:
    """Batches of `paths` with their answers, in order.

    A small picture is half Python's work, so threads hold each other up. With `fork`, Linux uses
    processes. That is safe only before the program has used OpenCV's threads.
    """
    workers = min(os.process_cpu_count() or 1, 8)
    batches = list(_batches(paths, workers))
    pool: Executor
    if fork and sys.platform == "linux" and workers > 1 and len(paths) >= _FORK_FROM:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherit, (model,))
        answer = partial(_answer, None)
    else:
        pool, answer = ThreadPoolExecutor(workers), partial(_answer, model)
    try:
        yield from zip(batches, pool.map(answer, batches), strict=True)
    except BrokenExecutor:
        raise GeoError("A worker process was killed, perhaps for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(paths: list[Path], workers: int) -> Iterator[list[Path]]:
    """Large ones, which cost least, then ever smaller, so that the workers end together."""
    start = 0
    while start < len(paths):
        size = min((len(paths) - start) // (2 * workers) + 1, _MAX_BATCH)
        yield paths[start : start + size]
        start += size


def _inherit(model: SignModel) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent deals with Ctrl+C.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _inherited.append(model)


def _end_with_parent() -> None:
    """A pool's processes would wait for ever for a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _answer(model: SignModel | None, paths: list[Path]) -> Batch:
    images, unreadable = [], {}
    for number, path in enumerate(paths):
        try:
            images.append(load_image(_source(path), SHORT_SIDE_PX))
        except PhotoError as error:
            unreadable[number] = str(error)
    return Batch(unreadable, (model or _inherited[0])(images) if images else None)


def _source(path: Path) -> Path | bytes:
    """A small file decodes sooner from memory. `load_image` says why one cannot be read."""
    with suppress(OSError):
        if 0 < path.stat().st_size < _SMALL_FILE_BYTES:
            return path.read_bytes()
    return path
