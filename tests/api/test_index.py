"""The workspace through its life: growing, changing, moving and failing."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from geo import api
from geo.imagery.errors import GeoError, UsageError
from geo.retrieval.histograms import Hsv
from geo.retrieval.keypoints import Keypoints
from geo.retrieval.methods import METHODS
from geo.retrieval.searcher import Searcher
from geo.retrieval.storing import remove_photos
from geo.workspace.snapshot import Snapshot
from geo.workspace.writer import open_writer


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photos(street, tmp_path):
    folder = street(tmp_path / "photos", range(6))
    api.index(folder)
    return folder


def best(query, **options):
    return api.search(query, **options).results[0].matches[0]


def counts(result):
    return result.added, result.refreshed, result.unchanged, len(result.skipped)


def assert_whole(views):
    held = api.info()
    assert [held.views, *(feature.views for feature in held.features)] == [views] * 4


def test_indexing_again_adds_refreshes_and_skips(photos, street, texture, revisit):
    assert counts(api.index(photos)) == (0, 0, 6, 0)
    Image.fromarray(texture(50)).save(photos / "p1.jpg")
    street(photos, range(8))
    table = photos / "photos.csv"
    table.write_text(table.read_text().replace("40.02", "12.34"))
    assert counts(api.index(photos)) == (2, 2, 4, 0)
    assert_whole(8)
    assert (best(revisit(50)).place, best(revisit(7)).place) == ("p1.jpg", "p7.jpg")
    assert best(revisit(2)).lat == 12.34
    assert not api.search(revisit(1)).results[0].located


def test_a_photo_that_breaks_or_vanishes_keeps_its_vectors(photos, revisit):
    (photos / "p1.jpg").write_bytes(b"")
    (photos / "p2.jpg").unlink()
    result = api.index(photos)
    assert sorted(file.path.name for file in result.skipped) == ["p1.jpg", "p2.jpg"]
    assert "geo remove" in result.notes[0]
    assert (best(revisit(1)).place, best(revisit(2)).place) == ("p1.jpg", "p2.jpg")


def test_remove_takes_out_photos_and_leaves_files(photos, revisit, tmp_path):
    with pytest.raises(GeoError, match="nothing was removed"):
        api.remove([photos / "p1.jpg", "stranger.jpg"])
    assert api.remove("photos/p1.jpg") == [photos / "p1.jpg"]
    assert_whole(5)
    assert (photos / "p1.jpg").exists()
    assert b"p1.jpg" not in (tmp_path / ".geo/catalogue.sqlite").read_bytes()
    assert "p1.jpg" not in [match.place for match in api.search(revisit(1)).results[0].matches]
    assert best(revisit(2)).place == "p2.jpg"
    assert len(api.remove(photos / "photos.csv")) == 5
    with pytest.raises(GeoError, match="geo index"):
        api.search(revisit(2))
    assert counts(api.index(photos)) == (6, 0, 0, 0)
    assert len(api.remove(photos)) == 6


def test_an_outgrown_vocabulary_becomes_that_of_a_fresh_workspace(street, tmp_path, revisit):
    api.index(street(tmp_path / "photos", range(2)))
    assert "Refitted" in api.index(street(tmp_path / "photos", range(9))).notes[0]
    assert_whole(9)
    api.index("photos", workspace="fresh")
    grown, fresh = best(revisit(1)), best(revisit(1), workspace="fresh")
    assert (grown.place, grown.score) == (fresh.place, pytest.approx(fresh.score, rel=0.01))


@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(b"junk")])
def test_a_refit_never_loses_a_photo_that_is_out_of_reach(street, tmp_path, revisit, damage):
    api.index(street(tmp_path / "first", range(2)))
    damage(tmp_path / "first/p1.jpg")
    api.index(street(tmp_path / "second", range(2, 9)))
    assert_whole(9)
    assert (best(revisit(1)).place, best(revisit(8)).place) == ("p1.jpg", "p8.jpg")


def test_settings_are_kept_until_others_are_given(photos, street, revisit):
    api.index(features=[Keypoints(kind="sift"), Hsv(regions=4)])
    api.index(street(photos, range(7)))
    assert_whole(7)
    settings = {feature.name: feature.settings for feature in api.info().features}
    assert (settings["surf"]["kind"], settings["hsv"]["regions"]) == ("sift", 4)
    found = api.search(revisit(6))
    assert (found.local_feature, found.results[0].matches[0].place) == ("sift", "p6.jpg")


def test_adding_a_method_computes_only_what_is_new(street, tmp_path, monkeypatch):
    api.index(street(tmp_path / "photos", range(3)), methods="hsv")
    with pytest.raises(GeoError, match="geo index --method surf"):
        api.search("photos/p0.jpg", method="surf")
    monkeypatch.setattr(Hsv, "extract", None)
    assert api.index(methods="classical").info.methods == ["hsv", "hog", "surf", "classical"]


def test_a_half_added_method_is_not_the_default(street, tmp_path):
    api.index(street(tmp_path / "photos", range(3)), methods="hsv")
    (tmp_path / "photos/p1.jpg").rename(tmp_path / "away.jpg")
    assert api.index(methods="surf").info.default_method == "hsv"
    assert "lacks 1 view" in api.search("away.jpg", method="surf").notes[0]
    (tmp_path / "away.jpg").rename(tmp_path / "photos/p1.jpg")
    assert api.index(methods="surf").info.default_method == "surf"


def test_moving_the_workspace_with_or_without_its_photos(photos, tmp_path, revisit):
    home = tmp_path / "Zürich"
    home.mkdir()
    shutil.move(".geo", home)
    assert best(revisit(3), workspace=home / ".geo").images == [photos / "p3.jpg"]
    shutil.move(photos, home)
    assert best(revisit(3), workspace=home / ".geo").images == [home / "photos/p3.jpg"]
    assert counts(api.index(home / "photos", workspace=home / ".geo")) == (0, 0, 6, 0)


def test_bad_files_are_named_and_the_rest_stay_aligned(street, tmp_path, revisit):
    folder = street(tmp_path / "photos", range(6))
    (folder / "p1.jpg").write_bytes((folder / "p1.jpg").read_bytes()[:3000])
    Image.new("RGB", (320, 200)).save(folder / "p2.jpg")
    Image.new("RGB", (1, 1)).save(folder / "p3.jpg")
    shutil.copy(folder / "p0.jpg", folder / "nowhere.jpg")
    (folder / "._p0.jpg").write_bytes(b"litter")
    result = api.index(folder)
    assert sorted(file.path.name for file in result.skipped) == ["nowhere.jpg", "p1.jpg"]
    assert_whole(5)
    assert best(revisit(4)).lat == 40.04
    for method in result.info.methods:
        black = api.search(folder / "p2.jpg", method=method).results[0]
        assert (black.located, black.confidence, len(black.matches)) == (False, 0, 5)
        assert np.isfinite([match.score for match in black.matches]).all()


def test_a_lone_photo_without_keypoints(street, tmp_path, revisit):
    folder = street(tmp_path / "photos", [0])
    Image.new("RGB", (320, 200)).save(folder / "p0.jpg")
    api.index(folder)
    result = api.search(revisit(0)).results[0]
    assert (result.located, len(result.matches)) == (False, 1)


def test_a_run_that_indexes_nothing_fails(street, tmp_path):
    (street(tmp_path / "photos", [0]) / "p0.jpg").write_bytes(b"junk")
    with pytest.raises(GeoError, match=r"(?s)no photo.*p0\.jpg"):
        api.index("photos")
    with pytest.raises(UsageError, match="Choose from"):
        api.index("photos", methods="orb")


def test_a_second_writer_is_refused_while_readers_go_on(photos, revisit, tmp_path):
    with open_writer(tmp_path / ".geo") as writer:
        remove_photos(writer, writer.read_features(), [photos / "p1.jpg"])
        with pytest.raises(GeoError, match="Another geo"):
            api.index(photos)
        assert best(revisit(1)).place == "p1.jpg"
    assert_whole(6)


def test_a_snapshot_outlives_the_files_it_was_read_from(photos, texture, tmp_path):
    snapshot = Snapshot(tmp_path / ".geo")
    api.remove(photos)
    searcher = Searcher(snapshot, [METHODS["classical"]])
    ranking = searcher.rank(METHODS["classical"], [searcher.observe(texture(4))], 1)
    assert snapshot.place(int(ranking.places[0])).name == "p4.jpg"


INDEX_IN_SMALL_STEPS = """
from geo import api
from geo.retrieval import builder
builder.CHECKPOINT_S, builder._BATCH_PHOTOS, builder.CHECKPOINT_SHARE = 0, 2, 1e9
api.index("photos", progress=lambda *step: print(*step, flush=True))
"""


def test_kills_lose_nothing_and_the_run_resumes(photos, street, revisit, tmp_path):
    street(photos, range(40))
    random, held = np.random.default_rng(0), 6
    for stage in ("Sampling", "Adding", "Indexing", "Indexing"):
        command = [sys.executable, "-c", INDEX_IN_SMALL_STEPS]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            next((x for x in process.stdout if x.startswith(stage) and x.split()[-2] != "0"), None)
            time.sleep(random.uniform(0, 0.03))
            process.kill()
        assert api.info().views >= held
        assert_whole(held := api.info().views)
        assert best(revisit(1)).place == "p1.jpg"
    assert held > 6
    assert counts(api.index(photos)) == (40 - held, 0, held, 0)
    assert best(revisit(39)).place == "p39.jpg"
    features = Snapshot(tmp_path / ".geo").features.values()
    assert len(os.listdir(".geo/arrays")) == 1 + sum(1 + len(f.segments) for f in features)  # noqa: PTH208


@pytest.mark.parametrize("loose", [256, 2])
def test_many_checkpoints_do_not_use_up_the_open_files(street, tmp_path, loose):
    street(tmp_path / "photos", range(40))
    script = INDEX_IN_SMALL_STEPS.replace("api.i", f"builder._MAX_LOOSE_SEGMENTS = {loose}\napi.i")
    subprocess.run(
        [sys.executable, "-c", script],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        check=True,
    )
    assert_whole(40)


@pytest.mark.parametrize("limit", [2_000, 60_000])
def test_a_full_disk_leaves_the_last_state(photos, street, revisit, limit):
    street(photos, range(12))
    run = subprocess.run(
        [sys.executable, "-B", "-m", "geo.cli", "index", "photos"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "Error: Cannot" in run.stderr
    assert "Traceback" not in run.stderr
    assert_whole(6)
    assert best(revisit(1)).place == "p1.jpg"
    assert counts(api.index(photos)) == (6, 0, 6, 0)


def test_a_newer_or_damaged_workspace_is_explained(photos, tmp_path):
    for file in (tmp_path / ".geo/arrays").glob("*/index.npy"):
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(GeoError, match="damaged"):
        api.search(photos / "p0.jpg")
    with closing(sqlite3.connect(".geo/catalogue.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(GeoError, match="Upgrade"):
        api.index(photos)
    (tmp_path / ".geo/catalogue.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(GeoError, match="not a database"):
        api.info()
