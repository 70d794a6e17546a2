import base64
import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from geo import api
from geo.cli.main import app
from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo, Position
from geo.imagery.views import load_views
from geo.report.maps import Ground
from geo.retrieval.verification import layout_agreement, layout_support


def test_the_lines_join_the_same_points_of_the_scene(search_report):
    figure = search_report.figures["Closest views"]
    ends = np.stack([figure.data[0].x, figure.data[0].y], axis=1).reshape(-1, 3, 2)
    above, below = figure.layout.images
    in_query = (ends[:, 0] - (above.x, above.y)) / above.sizex * 288
    in_place = (ends[:, 1] - (below.x, below.y)) / below.sizex * 320
    assert len(ends) == 40
    assert np.abs(in_query + np.array([25, 8]) - in_place).max() < 5  # The corner of the crop.


def test_support_adds_up_to_the_score_and_rejects_a_stray_match():
    query = np.c_[np.random.default_rng(0).random((30, 2)), np.full(30, 0.01)].astype(np.float32)
    reference, weights = query + np.float32([0.1, 0, 0]), np.ones(30, np.float32)
    reference[7, :2] = 9
    support = layout_support(query, reference, weights)
    score = layout_agreement(query, reference, weights, np.array([[0, 30]]))[0][0]
    assert np.flatnonzero(support == 0).tolist() == [7]
    assert support.sum() == pytest.approx(score**3, rel=1e-4)


def test_the_map_marks_the_guess_the_truth_and_all_places(search_report):
    traces = {trace.name: trace for trace in search_report.figures["Map"].data}
    assert (*traces["Best guess"].x, *traces["Best guess"].y) == (-104.9, 39.7)
    assert (*traces["True position"].x, *traces["True position"].y) == (-104.9, 39.7001)
    assert traces["Indexed places"].y.tolist() == [39.7, 39.71, 39.72, 39.73, 39.74]


def test_photos_have_credits_and_no_exif_and_the_page_no_paths(search_report, town, hostile):
    html = search_report.html()
    assert f"by {hostile} · CC BY 4.0" in search_report.charts[0].note
    assert {p.credit for p in search_report.pictures} == {
        f"by ={n}+1 · CC BY 4.0" for n in range(1, 5)
    }
    files = list(map(base64.b64decode, re.findall(r"data:image/jpeg;base64,([\w+/=]{99,})", html)))
    assert len(files) == 6
    assert not any(Image.open(io.BytesIO(file)).getexif() or b"secret" in file for file in files)
    assert str(town.photos.parent) not in html
    assert len(html.encode()) < 6e6


def test_a_method_that_verifies_nothing_draws_no_lines(town):
    page = api.show_search(town.query, method="hog", workspace=town.workspace)
    assert page.figures["Closest views"].data == ()


def test_a_panorama_shows_the_cut_that_matched_until_its_file_changes(tmp_path, street, texture):
    photos = street(tmp_path / "photos", [1, 2])
    sphere = texture(9, 1024, 512)
    sphere[:, 512:] = sphere[:, 511::-1]
    sphere[:, 560:960] = texture(10, 400, 512)
    Image.fromarray(sphere).save(photos / "p2.jpg", quality=95)
    views = load_views(Photo(photos / "p2.jpg"), 200)
    Image.fromarray(views[1].pixels).save(tmp_path / "query.png")
    api.index(photos, workspace=tmp_path / "ws")
    page = api.show_search(tmp_path / "query.png", workspace=tmp_path / "ws")
    shown = [Image.open(io.BytesIO(p.data)).resize((32, 20)) for p in page.pictures[:3]]
    assert np.abs(np.subtract(shown[0], shown[1], dtype=int)).mean() < 8
    assert np.abs(np.subtract(shown[0], shown[2], dtype=int)).mean() > 20
    for change in (
        lambda: shutil.copy(photos / "p1.jpg", photos / "p2.jpg"),
        (photos / "p2.jpg").unlink,
    ):
        change()
        chart = api.show_search(tmp_path / "query.png", workspace=tmp_path / "ws").charts[0]
        assert "moved or changed" in chart.note
        assert not chart.traces


def test_the_command_writes_all_files_and_prints_the_same_json(town, tmp_path, hostile):
    search = ["search", str(town.query), "--workspace", str(town.workspace), "--json"]
    files = {"--report": "r.html", "--geojson": "r.geojson", "--csv": "r.csv"}
    options = [f"{option}={tmp_path / 'new' / name}" for option, name in files.items()]
    plain, *reported = (
        CliRunner().invoke(app, search + more).stdout for more in ([], options, options)
    )
    assert list(map(json.loads, reported)) == [json.loads(plain)] * 2
    assert (tmp_path / "new/r.html").read_text("utf-8").startswith("<!doctype html>")
    first, *others = json.loads((tmp_path / "new/r.geojson").read_text())["features"]
    assert first["geometry"] == {"type": "Point", "coordinates": [-104.9, 39.7]}
    assert first["properties"]["error_m"] == pytest.approx(11.1, abs=0.1)
    assert [feature["properties"]["located"] for feature in (first, *others)] == [True] + [
        False
    ] * 4
    rows = list(csv.DictReader((tmp_path / "new/r.csv").read_text().splitlines()))
    assert {row["place"] for row in rows} == {hostile, *(f"'={n}+1" for n in range(1, 5))}


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("report", "photo.jpg", "must end in .html"),
        ("report", "photo.jpg/page.html", "not a folder"),
        ("report", "folder.html", "not a file"),
        ("csv", "photos.csv", "list of photos"),
        ("csv", "positions.csv", "no earlier export"),
        ("geojson", "regions.geojson", "no earlier export"),
    ],
)
def test_a_bad_output_is_refused_before_the_search(tmp_path, option, name, message):
    (tmp_path / "folder.html").mkdir()
    for file in ("photo.jpg", "positions.csv", "regions.geojson"):
        (tmp_path / file).write_text("the user's")
    with pytest.raises(GeoError, match=message):
        api.search("absent.jpg", workspace=tmp_path / "absent", **{option: tmp_path / name})


def test_the_tile_server_can_be_chosen(search_report, monkeypatch):
    monkeypatch.setenv("GEO_TILES", "http://127.0.0.1:8000/{z}/{x}/{y}.png")
    assert "img-src data: blob: http://127.0.0.1:8000;" in search_report.html()
    monkeypatch.setenv("GEO_TILES", "http://127.0.0.1; script-src */{z}/{x}/{y}")
    with pytest.raises(GeoError, match="GEO_TILES"):
        search_report.html()


@pytest.mark.parametrize(
    ("positions", "label", "span"),
    [
        ([Position(-17, 179.9), Position(-17, -179.9)], "Longitude (°)", 0.2),
        ([Position(east_m=0, north_m=0), Position(east_m=900, north_m=5)], "East (m)", 900),
        ([Position(frame=3), Position(frame=40)], "Position along the walk (frames)", 37),
    ],
)
def test_a_map_suits_its_positions(positions, label, span):
    ground = Ground(positions)
    figure = ground.chart("", ground.indexed(positions), ground.everything).figure()
    assert figure.layout.xaxis.title.text == label
    assert np.ptp(figure.data[-1].x) == pytest.approx(span)


def test_the_demo_writes_a_report_that_says_synthetic(tmp_path):
    html = api.demo(tmp_path, places=2).report.read_text("utf-8")
    assert "<h1>Located at place-00000</h1>" in html
    assert "Synthetic data:" in html
