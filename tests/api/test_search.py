"""Search on the synthetic world, on textures, and on real photos."""

import shutil

import numpy as np
import pytest
from PIL import Image

from geo import api
from geo.imagery.errors import GeoError


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("demo"), places=20)


def search(demo, query, **options):
    return api.search(query, workspace=demo.info.workspace, **options).results


def test_the_demo_locates_its_panorama(demo):
    (result,) = demo.search.results
    assert (demo.info.places, demo.info.views, demo.info.synthetic) == (20, 80, True)
    assert result.located
    assert result.matches[0].error_m < 10
    assert len(result.matches[0].images) == 4


def test_revisits_are_found_with_and_without_headings(demo, tmp_path):
    named = search(demo, demo.folder / "revisits", each=True)
    for number, result in enumerate(named):
        (tmp_path / f"q{number:02}").mkdir()
        for path, name in zip(result.query, np.roll(list("wxyz"), number), strict=True):
            shutil.copy(path, tmp_path / f"q{number:02}/view-{name}.jpg")
    truth = [result.query[0].parent.name for result in named]
    for results in (named, search(demo, tmp_path, each=True)):
        assert [result.matches[0].place for result in results] == truth


def test_the_demo_takes_no_real_photos_and_replaces_none(demo, street, tmp_path):
    with pytest.raises(GeoError, match="real photo"):
        api.index(street(tmp_path / "real", [0]), workspace=demo.info.workspace)
    api.index(tmp_path / "real", workspace=tmp_path / ".geo")
    with pytest.raises(GeoError, match="real photos"):
        api.demo(tmp_path, places=2)
    assert api.info(tmp_path / ".geo").places == 1


def test_a_smaller_demo_replaces_a_larger_one(tmp_path):
    api.demo(tmp_path, places=3)
    assert api.demo(tmp_path, places=2, seed=1).info.views == 8


@pytest.mark.parametrize("count", [1, 3, 30])
def test_located_means_the_same_place_in_a_workspace_of_any_size(street, revisit, tmp_path, count):
    api.index(street(tmp_path / "photos", range(count)), workspace=tmp_path / "w")
    known, *strangers = (
        api.search(revisit(seed), workspace=tmp_path / "w").results[0] for seed in (0, 70, 71, 72)
    )
    assert (known.located, known.matches[0].place) == (True, "p0.jpg")
    assert [stranger.located for stranger in strangers] == [False] * 3
    scores = [match.score for match in known.matches]
    assert len(scores) == min(count, 10)
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("method", ["hsv", "hog", "surf", "classical"])
def test_every_method_finds_an_indexed_view_and_lists_all_places(demo, method):
    (result,) = search(
        demo, sorted((demo.folder / "photos").glob("*.jpg"))[30], method=method, top=99
    )
    assert result.matches[0].error_m == 0
    assert len({match.place for match in result.matches}) == 20


def test_the_querys_position_only_adds_the_error(street, tmp_path):
    api.index(street(tmp_path / "photos", range(4)), workspace=tmp_path / "w")
    query = street(tmp_path / "query", [1])
    (query / "photos.csv").write_text("image,lat,lon\np1.jpg,40.03,-3.5\n")
    placed = api.search(query, workspace=tmp_path / "w").results[0].matches
    (query / "photos.csv").unlink()
    unplaced = api.search(query, workspace=tmp_path / "w").results[0].matches
    assert [(m.place, m.score) for m in placed] == [(m.place, m.score) for m in unplaced]
    assert (placed[0].error_m, unplaced[0].error_m) == (pytest.approx(2221, abs=1), None)


def test_a_broken_query_is_named_and_the_others_answered(demo, tmp_path):
    shutil.copytree(demo.folder / "panorama", tmp_path / "views")
    (tmp_path / "views/north.jpg").write_bytes(b"")
    found = api.search(tmp_path / "views", workspace=demo.info.workspace)
    assert [file.path.name for file in found.skipped] == ["north.jpg"]
    assert (len(found.results[0].query), found.results[0].located) == (3, True)
    with pytest.raises(GeoError, match="empty"):
        search(demo, tmp_path / "views/north.jpg")


@pytest.fixture(scope="module")
def real_workspace(real_data, tmp_path_factory):
    """Two panoramas of each town, every other photo of a street in Lund, and some of London."""
    folder, photos = tmp_path_factory.mktemp("real"), real_data / "photos"
    sources = [*photos.glob("panoramas/*_[13].jpg"), *sorted(photos.glob("lund/*.jpg"))[::2]]
    api.index([*sources, *sorted(real_data.glob("london/reference/*.jpg"))[:60]], workspace=folder)
    return folder


@pytest.mark.parametrize("town", ["lyon", "stra"])
@pytest.mark.parametrize("turn_deg", [0, 22, 135])
def test_a_turned_panorama_finds_its_neighbours(
    real_data, real_workspace, tmp_path, town, turn_deg
):
    sphere = np.asarray(Image.open(real_data / f"photos/panoramas/{town}_1_2.jpg"))
    Image.fromarray(np.roll(sphere, sphere.shape[1] * turn_deg // 360, 1)).save(tmp_path / "q.jpg")
    (result,) = api.search(tmp_path / "q.jpg", workspace=real_workspace).results
    assert result.located
    assert [match.place[:4] for match in result.matches[:2]] == [town, town]


def test_phone_photos_are_located_and_strangers_are_not(real_data, real_workspace):
    lund = api.search(real_data / "photos/lund", each=True, workspace=real_workspace).results
    assert all(result.located and result.matches[0].error_m < 40 for result in lund)
    phones = api.search(real_data / "photos/phones", each=True, workspace=real_workspace).results
    assert [result.located for result in phones] == [False] * 3
