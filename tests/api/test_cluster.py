"""Indexing with a real Dask scheduler and workers, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from geo import api
from geo.imagery.errors import GeoError, UsageError
from geo.retrieval import builder, cluster

pytest.importorskip("distributed", reason="needs the cluster extra")


@pytest.fixture
def dask(tmp_path):
    """Starts one of Dask's commands, which is killed when the test ends."""
    with ExitStack() as stack:

        def start(*arguments):
            options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def scheduler(dask, tmp_path):
    file = tmp_path / "scheduler.json"
    process = dask("scheduler", "--port", "0", "--scheduler-file", file)
    while not (file.exists() and file.read_text().strip().endswith("}")):
        assert process.poll() is None
        time.sleep(0.05)
    return json.loads(file.read_text())["address"]


def test_a_killed_worker_changes_nothing(dask, scheduler, street, revisit, tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "_BATCH_PHOTOS", 2)
    photos = street(tmp_path / "photos", range(40))
    (photos / "p7.jpg").write_bytes(b"junk")
    worker = ("worker", scheduler, "--nthreads", "1", "--no-nanny")
    first = dask(*worker)

    def kill_midway(stage, done, total):
        if stage == "Indexing photos" and done >= 10 and first.poll() is None:
            first.kill()
            first.wait()
            dask(*worker)

    spread = api.index(photos, cluster=scheduler, workspace=tmp_path / "a", progress=kill_midway)
    local = api.index(photos, workspace=tmp_path / "b")
    assert first.returncode
    assert (spread.added, spread.skipped) == (39, local.skipped)
    for query in map(revisit, (0, 12, 39)):
        a, b = (api.search(query, workspace=tmp_path / name) for name in "ab")
        assert a == b


def test_a_cluster_that_cannot_work_is_explained(scheduler, street, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_S", 2)
    photos = street(tmp_path / "photos", range(2))
    with pytest.raises(GeoError, match="has no worker"):
        api.index(photos, cluster=scheduler, workspace=tmp_path / "a")
    with pytest.raises(UsageError, match="not an address"):
        api.index(photos, cluster="pigeon://127.0.0.1", workspace=tmp_path / "a")
