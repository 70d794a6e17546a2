"""Encoding on a Dask cluster whose workers see the photos under the same paths."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from geo.imagery.errors import GeoError, UsageError
from geo.retrieval.encoding import Batch, Encoded, Encoders, Spread, encode
from geo.retrieval.extraction import Extracted
from geo.retrieval.feature import AnyFeature
from geo.retrieval.threads import results_in_order

WAIT_S = 15
"""For the scheduler to answer, and then for a first worker."""

_MANY_VIEWS = 1_000_000
_preparing = threading.Lock()


@contextmanager
def on_cluster(address: str) -> Iterator[Spread]:
    """Connect to a scheduler. Dask gives the work of a worker that dies to another."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise GeoError(
            'A cluster needs Dask: `uv sync --extra cluster`, or `pip install ".[cluster]"`.'
        ) from None
    try:
        client = Client(address, timeout=WAIT_S, set_as_default=False)
    except ValueError:
        raise UsageError(f"{address!r} is not an address like tcp://10.0.0.1:8786.") from None
    except OSError:
        raise GeoError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT_S)
        except TimeoutError:
            raise GeoError(f"{address} has no worker. Run `dask worker {address}`.") from None
        try:
            yield partial(_spread, client)
        except (KilledWorker, CancelledError, CommClosedError, ConnectionError) as error:
            lost = "workers keep dying" if isinstance(error, KilledWorker) else "scheduler is gone"
            raise GeoError(
                f"The cluster's {lost}. What was saved is intact, and the same command resumes."
            ) from error


def _spread(client: Any, encoders: Encoders, batches: Iterator[Batch]) -> Iterator[Encoded]:
    # A feature travels without its net. As a task's result, unlike scattered data, the
    # vocabularies outlive the worker that holds them.
    bare = {name: (replace(feature), words) for name, (feature, words) in encoders.items()}
    shared = client.submit(partial(dict, bare), pure=False)

    def submit(batch: Batch) -> Any:
        light = [replace(job, item=Extracted(job.item.photo)) for job in batch]
        return client.submit(partial(_work, version("geo"), light), shared, pure=False)

    ahead = 2 * max(sum(client.nthreads().values()), 2)
    for encoded, unseen in results_in_order(map(submit, batches), ahead):
        if hidden := [path for path in unseen if path.exists()]:
            raise GeoError(
                f"A worker cannot see {hidden[0]}. Every worker needs the photos under that path."
            )
        yield encoded


def _work(release: str, batch: Batch, encoders: Encoders) -> tuple[Encoded, list[Path]]:
    """Runs on a worker. Also returns the photos that are not there."""
    if release != version("geo"):
        raise GeoError(f"A worker has geo {version('geo')}. Install {release} on all of them.")
    with _preparing:
        ready = {name: (_prepared(feature), words) for name, (feature, words) in encoders.items()}
    encoded = encode(ready, batch)
    failed = [job.item.photo.path for job in batch if job.item.failure]
    return encoded, [path for path in failed if not path.exists()]


@cache
def _prepared(feature: AnyFeature) -> AnyFeature:
    return feature.prepare(views=_MANY_VIEWS)
