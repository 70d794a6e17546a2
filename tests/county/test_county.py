import gc
import json
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import shapely
from PIL import Image

from geo import api
from geo.bench.settings import BenchSettings
from geo.cnn.county.lesson import Examples, Lesson, Views, by_heading
from geo.cnn.county.settings import CountySettings
from geo.cnn.training import Schedule
from geo.county import study
from geo.features.arrays import unit_rows
from geo.imagery.errors import GeoError, UsageError
from geo.retrieval import references

SMALL = CountySettings("small", epochs=5)


@pytest.fixture(scope="module")
def home(tmp_path_factory, towns):
    folder = tmp_path_factory.mktemp("county")
    api.index(towns(folder / "photos", range(72), views=2), workspace=folder / ".geo")
    towns(folder / "green", [9], views=4, later=True)
    return folder


@pytest.fixture(scope="module")
def trained(home):
    return api.train_county(SMALL, workspace=home / ".geo")


@pytest.fixture
def at_home(home, trained, monkeypatch):
    monkeypatch.chdir(home)


def chances(query, **options):
    (result,) = api.predict_county(query, **options).results
    return {guess.name: guess.probability for guess in result.top}


def test_the_net_beats_the_largest_region_and_is_refitted_on_all(trained):
    scores = {score.method: score for score in trained.held_out}
    assert scores["small"].accuracy > 0.9 > 0.7 > scores["largest region"].accuracy
    assert (trained.places, trained.regions, trained.split) == (72, 3, "spatial")


def test_prediction_needs_no_tensorflow(at_home):
    command = [sys.executable, "-X", "importtime", "-m", "geo.cli", "predict", "county", "green"]
    run = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    top = json.loads(run.stdout)["results"][0]["top"]
    assert (top[0]["id"], len(top)) == ("Green", 3)
    assert sum(guess["probability"] for guess in top) == pytest.approx(1)
    assert not any(f" {name}\n" in run.stderr for name in ("tensorflow", "keras", "sklearn"))


def test_order_headings_and_position_do_not_matter(at_home, tmp_path):
    for name, view in zip("abcd", (2, 0, 3, 1), strict=True):
        shutil.copy(f"green/p9-{view}.jpg", tmp_path / f"{name}.jpg")
    assert chances(tmp_path, vote=False) == pytest.approx(chances("green", vote=False), abs=1e-5)
    assert next(iter(chances(tmp_path / "a.jpg", vote=False))) == "Green"


def test_blank_and_broken_photos_give_no_confident_answer(at_home, tmp_path):
    Image.new("RGB", (160, 100), "red").save(tmp_path / "blank.jpg")
    (tmp_path / "broken.jpg").write_bytes((tmp_path / "blank.jpg").read_bytes()[:200])
    assert list(chances(tmp_path / "blank.jpg").values()) == pytest.approx([1 / 3] * 3)
    found = api.predict_county(tmp_path, each=True)
    assert (len(found.results), found.skipped[0].path.name) == (1, "broken.jpg")


def test_geojson_puts_the_likeliest_region_round_the_query(at_home):
    best = api.predict_county("green").geojson()["features"][0]
    assert shapely.geometry.shape(best["geometry"]).contains(shapely.Point(-3.5, 40.09))


def test_the_bench_scores_the_held_out_net_and_trains_nothing_again(at_home, trained, monkeypatch):
    monkeypatch.setattr(study, "train", None)
    result = api.bench("county", BenchSettings(("spatial",), epochs=5), methods="small")
    row, recorded = result.county[-1], trained.held_out[1]
    assert (row.method, row.queries, row.split) == (
        "small",
        recorded.places,
        trained.split_fingerprint,
    )
    assert row.calibration_error == pytest.approx(recorded.calibration_error)
    assert api.train_county(SMALL) == trained


def test_the_pretrained_net_sees_each_view_once_and_names_the_net_without_weights(
    stand_in, towns, tmp_path
):
    api.index(towns(tmp_path / "photos", range(48)), methods="hsv")
    with pytest.raises(GeoError, match="--net small"):
        api.train_county()
    with pytest.raises(GeoError, match="geo train-cnn"):
        api.predict_county("photos/p1-0.jpg")
    api.train_county(CountySettings(weights="a"))
    assert len({image.tobytes() for image in stand_in}) == len(stand_in) >= 48
    shutil.rmtree(".geo/cache")
    later = towns(tmp_path / "later", range(0, 48, 2), later=True)
    results = api.predict_county(later, each=True, vote=False).results
    assert np.mean([result.top[0].id == result.truth for result in results]) > 0.8
    found = api.predict_county("photos/p17-0.jpg", "pretrained")
    assert found.results[0].top[0].name == "Blue" and "no test" in found.notes[0]


def test_a_copy_of_the_photos_trains_the_same_net(stand_in, towns, tmp_path):
    answers = []
    for copy in (tmp_path / "first", tmp_path / "second"):
        api.index(towns(copy, range(48)), methods="hsv", workspace=copy / "geo")
        api.train_county(CountySettings(epochs=2, weights="a"), workspace=copy / "geo")
        found = api.predict_county("first/p7-0.jpg", vote=False, workspace=copy / "geo")
        answers.append(found.results[0].top)
    assert answers[0] == answers[1]


def test_no_index_is_held_while_a_net_trains(towns, tmp_path, monkeypatch):
    searchers, trainings, train = [], [], study.train

    class Watched(references.Searcher):
        def __init__(self, *arguments):
            assert not trainings
            super().__init__(*arguments)
            searchers.append(weakref.ref(self))

    def watched(*arguments, **options):
        gc.collect()
        trainings.append([searcher() for searcher in searchers])
        return train(*arguments, **options)

    monkeypatch.setattr(references, "Searcher", Watched)
    monkeypatch.setattr(study, "train", watched)
    api.index(towns(tmp_path / "photos", range(48)), methods="hsv", workspace=tmp_path / "geo")
    api.train_county(CountySettings("small", epochs=1), workspace=tmp_path / "geo")
    assert searchers and trainings == [[None] * len(searchers)] * 2


def test_regions_that_were_held_out_whole_are_reported(towns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    regions = [f"Hamlet {number}" if number % 2 else "Plain" for number in range(48)]
    api.index(towns(tmp_path / "photos", range(48), regions=regions), methods="hsv")
    said = []
    plain = api.train_county(CountySettings("small", 1), notify=said.append).held_out[0]
    lost = round(plain.places * (1 - plain.accuracy))
    note = (
        f"{lost} of {plain.places} test places lie in regions with no training place, "
        f"so accuracy cannot pass {plain.accuracy:.1%}."
    )
    assert 0 < lost < plain.places and note in said
    result = api.bench("county", BenchSettings(("spatial",), epochs=1), methods="small")
    assert f"County, spatial: {note}" in result.notes
    row = next(row for row in result.county if row.method == plain.method)
    assert plain.accuracy_interval == pytest.approx(row.accuracy_interval)


def test_the_pretrained_head_starts_as_the_nearest_mean():
    from geo.cnn.county.shared import plan_pretrained

    rng = np.random.default_rng(0)
    vectors = unit_rows(rng.normal(size=(600, 2, 16)))
    regions = np.arange(600) // 2 % 5
    points_m = np.outer(np.arange(600) // 2, [1000.0, 0, 0])
    views = [Views(place.astype(np.float16), np.zeros(2)) for place in vectors]
    plan = plan_pretrained(Lesson(CountySettings(), Examples(views, regions, points_m), 5))
    means = unit_rows(vectors.reshape(300, 4, 16).sum(axis=1))
    logits = np.asarray(plan.recipe.net()(means))
    assert plan.output_regions[logits.argmax(axis=1)].tolist() == regions[::2].tolist()
    assert np.linalg.norm(plan.recipe.net().get_weights()[0], axis=0) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("towers", "millions"), [(2, 27.7), (1, 14.2)])
def test_towers_has_the_published_size(towers, millions):
    from geo.cnn.county.shared import small_net
    from geo.cnn.county.towers import towers_net

    assert round(towers_net(64, towers).count_params() / 1e6, 1) == millions
    assert small_net(1024).count_params() < millions * 1e5


def test_towers_trains_and_predicts(towns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("geo.cnn.county.towers.Schedule", lambda *_: Schedule(1, batch_size=3))
    api.index(towns(tmp_path / "photos", range(5, 11)), methods="hsv")
    settings = CountySettings("towers", 1, split="random", activation="prelu", towers=1)
    assert api.train_county(settings).places == 6
    assert sum(chances("photos/p5-0.jpg").values()) == pytest.approx(1)


def test_views_go_to_the_towers_of_their_headings():
    views = Views(np.array([[1], [2], [3]]), np.array([np.nan, 350, 200]))
    assert by_heading(views).ravel().tolist() == [2, 1, 3, 0]


def test_options_of_another_net_are_refused():
    for wrong in ({"towers": 1}, {"net": "small", "weights": "a"}, {"split": "none"}):
        with pytest.raises(UsageError):
            CountySettings(**wrong)
