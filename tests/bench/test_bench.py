"""The bench from end to end, on small workspaces and without training a net."""

import csv
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from geo import api
from geo.bench import cost
from geo.bench.settings import BenchSettings
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.image import load_image
from geo.report.tables import bench_json
from geo.retrieval.histograms import Hog, Hsv
from geo.retrieval.keypoints import Keypoints

QUICK = BenchSettings(robustness=0)
REVISIT = BenchSettings(("revisit",), robustness=0)


@pytest.fixture
def world(tmp_path, monkeypatch, towns):
    monkeypatch.chdir(tmp_path)
    api.index(towns(tmp_path / "photos", range(48)), methods=["hsv", "hog"])
    towns(tmp_path / "later", range(0, 50, 2), later=True)


def rows(table):
    return {(row.protocol, row.method): row for row in table}


class Colours:
    name = "=my_colours"

    def describe(self, image):
        small = cv2.resize(image, (6, 4), interpolation=cv2.INTER_AREA).astype(float)
        return small - small.mean(axis=(0, 1))


def test_recall_is_that_of_search_and_a_repeat_only_reads(world, monkeypatch):
    api.index(methods="classical")
    settings = BenchSettings(robustness=4)
    result = api.bench("location", settings, queries="later")
    table = rows(result.location)
    for method in ("hsv", "hog", "surf", "classical"):
        answers = api.search("later", each=True, method=method).results
        errors = np.array([[match.error_m for match in answer.matches] for answer in answers])
        row = table["revisit", method]
        for rank in (1, 5, 10):
            assert row.recall[str(rank)] == (errors[:, :rank] <= 25).any(axis=1).mean()
        assert row.located_coverage == np.mean([answer.located for answer in answers])
        assert row.median_error == pytest.approx(np.median(errors[:, 0]), abs=0.01)
        assert min(row.cost.query_ms, row.cost.bytes_per_place) > 0 < row.cost.peak_bytes - 2e7
    assert (row.queries, row.out_of_range, row.recall["1"]) == (25, 1, 24 / 25)
    assert table["revisit", "chance"].recall["1"] < 0.2
    assert table["spatial", "classical"].recall["20"] == 0
    assert len({row.split for row in result.location}) == 3
    (verdict,) = result.verdicts
    assert (verdict.protocol, verdict.value) == ("revisit", 24 / 25)
    shifted = {row.method: row.recall for row in result.robustness if row.label == "shifted 30%"}
    assert shifted["classical"] > shifted["hog"]

    for feature in (Hsv, Hog, Keypoints):
        monkeypatch.setattr(feature, "extract", None)
    monkeypatch.setattr(cost.subprocess, "run", None)
    assert bench_json(api.bench("location", settings, queries="later")) == bench_json(result)


def test_without_revisits_the_verdict_is_by_distance_and_never_by_random(world):
    result = api.bench("location", BenchSettings(robustness=3), methods="hsv")
    assert "--queries" in result.skipped[0]
    assert [(v.protocol, v.metric) for v in result.verdicts] == [("spatial", "median error")]
    assert (result.robustness[0].protocol, result.robustness[0].recall) == ("self", 1)
    alone = api.bench("location", BenchSettings(("random",), robustness=0), methods="hsv")
    assert not alone.verdicts and "never rests" in alone.skipped[-1]


def test_planted_leaks_are_caught(world, tmp_path):
    shutil.copy("photos/p2-0.jpg", "later/p2-0.jpg")
    Image.open("photos/p4-0.jpg").resize((320, 200)).save("later/p4-0.jpg", quality=80)
    result = api.bench("location", REVISIT, queries="later", methods="hog")
    assert result.splits[0].duplicates == [str(tmp_path / f"later/p{n}-0.jpg") for n in (2, 4)]
    assert result.location[-1].queries == 23
    with pytest.raises(GeoError, match="leak"):
        api.bench("location", REVISIT, queries="photos")


def test_vocabularies_see_training_places_only(world, monkeypatch):
    fitted, fit = [], Hog.fit
    monkeypatch.setattr(Hog, "fit", lambda self, s: fitted.append(s) or fit(self, s))
    result = api.bench("location", QUICK, methods="hog")
    for sample, detail in zip(fitted, result.details, strict=True):
        training = [
            p for p, role in zip(detail.places, detail.roles, strict=True) if role == "train"
        ]
        expected = Hog().extract([load_image(place.photos[0].path, 512) for place in training])
        assert sorted(map(bytes, sample.raws)) == sorted(map(bytes, expected))


def test_later_photos_and_a_move_leave_the_stored_split_alone(world, tmp_path, towns):
    def roles(workspace):
        (detail,) = api.bench("location", spatial, methods="hsv", workspace=workspace).details
        return dict(zip((place.name for place in detail.places), detail.roles, strict=True))

    spatial = BenchSettings(("spatial",), robustness=0)
    before = roles(".geo")
    shutil.move(".geo", tmp_path / "deep" / "moved")
    api.index(towns(tmp_path / "more", range(48, 96)), methods="hsv", workspace="deep/moved")
    after = roles("deep/moved")
    assert all(after[name] == role for name, role in before.items() if role != "test")
    assert list(after.values()).count("test") > list(before.values()).count("test")
    api.remove("more", workspace="deep/moved")
    assert not (tmp_path / "deep/moved/cache").exists()


def test_regions_are_learnt_and_shuffled_ones_are_not(tmp_path, monkeypatch, towns):
    monkeypatch.chdir(tmp_path)
    random = BenchSettings(("random",), robustness=0)
    accuracy = {}
    for name, regions in {
        "true": None,
        "shuffled": np.random.default_rng(0).choice(list("abc"), 240),
    }.items():
        photos = towns(
            tmp_path / name, range(240), regions=None if regions is None else list(regions)
        )
        api.index(photos, methods="hsv", workspace=f"{name}-geo")
        result = api.bench("county", random, methods=["hsv", "logistic"], workspace=f"{name}-geo")
        accuracy[name] = {row.method: row.accuracy for row in result.county}
        assert all((row.distance_km == 0) == (row.accuracy == 1) for row in result.county)
    assert min(accuracy["true"]["hsv vote"], accuracy["true"]["logistic"]) > 0.9
    assert max(accuracy["shuffled"].values()) < 0.55  # Three deviations above a third.


def test_own_methods_agree_as_object_and_file_and_stay_text(world, tmp_path):
    files = sorted(tmp_path.glob("*/p*.jpg"))
    vectors = [Colours().describe(load_image(file, 512)).ravel() for file in files]
    np.savez("mine.npz", images=[str(f.relative_to(tmp_path)) for f in files], vectors=vectors)
    result = api.bench(
        "location", REVISIT, queries="later", methods=["hsv", Colours(), "mine.npz"], out="out"
    )
    table = rows(result.location)
    assert table["revisit", "mine"].recall == table["revisit", Colours.name].recall
    assert table["revisit", "mine"].recall["5"] > 0.7
    with (tmp_path / "out/location.csv").open() as file:
        sheet = {row["method"]: row for row in csv.DictReader(file)}
    assert float(sheet["'=my_colours"]["recall_1"]) == table["revisit", "mine"].recall["1"]
    assert r"=my\_colours" in (tmp_path / "out/bench.tex").read_text("utf-8")
    assert result.splits[0].fingerprint in (tmp_path / "out/bench.md").read_text("utf-8")
    assert json.loads((tmp_path / "out/bench.json").read_bytes())["environment"]["cores"] >= 1

    np.savez("vague.npz", images=[file.name for file in files], vectors=vectors)
    with pytest.raises(GeoError, match="Give its folder too"):
        api.bench("location", REVISIT, queries="later", methods=["hsv", "vague.npz"])


def test_frames_are_judged_by_a_tolerance(tmp_path, monkeypatch, towns):
    monkeypatch.chdir(tmp_path)
    for name, offset in {"first": 0, "second": 2}.items():
        lines = [f"p{number}-0.jpg,{number + offset}" for number in range(12)]
        folder = towns(tmp_path / name, range(12), later=bool(offset))
        (folder / "photos.csv").write_text("\n".join(["image,frame", *lines]))
    api.index("first")
    for frames, recall in {2: 1, 1: 0}.items():
        settings = BenchSettings(("revisit",), frames=frames, robustness=0)
        result = api.bench(None, settings, queries="second", methods="classical")
        row = result.location[-1]
        assert (row.recall["1"], row.unit, row.median_error) == (recall, "frames", 2)
    assert result.skipped[0].startswith("County")


def test_signs_in_class_folders_are_scored_on_held_out_ones(tmp_path, texture):
    for number in range(90):
        picture = texture(number, 48, 48) // 2
        cv2.putText(picture, "AX7"[number % 3], (8, 40), 0, 1.4, (255, 255, 255), 4)
        (folder := tmp_path / "signs" / str(number % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"s{number}.png")
    options = {"data": tmp_path / "signs", "workspace": tmp_path / "geo"}
    result = api.bench("signs", methods=["hog", "surf", "shipped"], **options)
    accuracy = {row.method: row.accuracy for row in result.signs}
    # The classes are of one size, so the largest in training is the one least held out.
    held = [scores.support for scores in result.signs[0].classes]
    assert accuracy == {"largest class": min(held) / sum(held), "hog + LDA": 1, "surf + LDA": 1}
    assert "other data" in result.skipped[0]
    with pytest.raises(UsageError, match="no method"):
        api.bench("signs", methods="hybrid", **options)


def test_the_command_prints_the_contracted_json_and_refuses_wrong_calls(world):
    def geo(*arguments):
        command = [sys.executable, "-m", "geo.cli", "bench", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    run = geo("location", "--method", "hsv", "--robustness", "0", "--json")
    assert "This should take" in run.stderr
    row = json.loads(run.stdout)["location"][-1]
    assert (row["protocol"], row["method"], list(row["recall"])) == (
        "random",
        "hsv",
        ["1", "5", "10", "20"],
    )
    assert [geo(*call).returncode for call in (["signs"], ["--radius", "0"])] == [2, 2]
    assert "geo demo" in geo("--workspace", "nowhere").stderr
