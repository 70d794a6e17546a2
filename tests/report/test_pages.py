"""What the county, bench, training and `geo show` pages hold. `figures` has Plotly check them."""

import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from geo import api
from geo.cli.main import app
from geo.cnn.signs.model import SHIPPED, read_manifest
from geo.cnn.training import Epoch
from geo.imagery.errors import GeoError
from geo.report.features import hog_glyphs
from geo.report.nets import read_activations
from geo.report.page import Page
from geo.report.pictures import picture
from geo.report.training import Exam, exam_sections, learning_curves


def saved(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture(scope="module")
def signs(tmp_path_factory, texture):
    folder = tmp_path_factory.mktemp("signs")
    for seed in range(11):
        saved(folder / ("round" if seed < 7 else "square") / f"{seed}.png", texture(seed, 48, 48))
    return folder


def test_the_likelier_region_is_darker_and_the_true_one_marked(county_report):
    west, east, _, truth, _ = county_report.figures["Regions by probability"].data
    assert sum(bytes.fromhex(west.fillcolor[1:])) < sum(bytes.fromhex(east.fillcolor[1:])) / 2
    assert (east.text, truth.name) == ("East: 20.0%", "True region")
    assert (np.nanmin(truth.x), np.nanmax(truth.x)) == (1, 2)


def test_the_bench_charts_show_its_rows(bench_result, hostile):
    page = api.show_bench(bench_result)
    figures = {title.removesuffix(" (synthetic data)"): f for title, f in page.figures.items()}
    assert [(bar.name, *bar.x) for bar in figures["Location, revisit"].data] == [
        ("classical", 0.5),
        ("neural", 0.75),
    ]
    errors = figures["Error distribution, revisit"].data[0]
    assert (errors.x.tolist(), errors.y.tolist()) == ([1, 1, 2224, 3336], [0.25, 0.5, 0.75, 1])
    zoomed = figures["Zoomed"].data[0]
    assert (zoomed.x.tolist(), zoomed.y.tolist()) == ([1, 2], [1, 0.5])
    assert np.array_equal(figures["County, revisit: dinov2"].data[0].z, [[0.25, 0.75], [0, 1]])
    captions = [picture.caption for picture in page.pictures]
    assert captions[::3] == ["Query: place 0", "Query: place 3", "Query: place 2"]
    assert captions[1:3] == [f"{hostile}: 0 m off", "dinov2: 3.3 km off"]


def test_an_exam_gives_scores_by_class_and_the_surest_mistake_first():
    chances = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]])
    blank = picture(np.zeros((4, 4), np.uint8))
    exam = Exam("signs", ["a", "b"], chances, np.array([0, 0, 0, 1]), lambda _: blank)
    page = Page("", [], exam_sections(exam))
    scores = {t.name: t.x.tolist() for t in page.figures["Precision, recall and F1"].data}
    assert scores == {"Precision": [1, 1 / 3], "Recall": [1 / 3, 1], "F1": [0.5, 0.5]}
    assert [p.caption for p in page.pictures] == [
        "a, taken for b (80.0%)",
        "a, taken for b (60.0%)",
    ]


def test_curves_follow_the_history():
    epochs = [Epoch(n, {"loss": 1 / n, "val_loss": 2 / n, "accuracy": 0}, 0, 0) for n in (1, 2)]
    loss = next(learning_curves({"run": epochs})).figure()
    assert {t.name: t.y.tolist() for t in loss.data} == {"training": [1, 0.5], "validation": [2, 1]}


def test_places_stand_at_their_elevations(town):
    cloud = api.show_places(workspace=town.workspace).figures["Elevation"].data[0]
    assert (cloud.z.tolist(), cloud.y[3]) == ([1600, 1601, 1602, 1603, 1604], 39.73)
    for name in ("=2+1", str(town.photos / "p2.jpg")):
        assert api.show_place(name, workspace=town.workspace).pictures[0].caption == "p2.jpg"


def test_a_colour_lies_at_its_hue_saturation_and_value(tmp_path):
    green = saved(tmp_path / "green.png", np.full((20, 30, 3), (51, 102, 51), np.uint8))
    dots = api.show_hsv(green).figures["1. green.png"].data[0]
    assert (dots.x[0], dots.y[0], dots.z[0]) == pytest.approx((-0.25, 0.433, 0.4), abs=1e-3)


@pytest.mark.parametrize("degrees", [10, 55, 100, 145])
def test_a_hog_glyph_lies_along_the_edge(degrees):
    y, x = np.mgrid[:24, :24]
    ramp = 128 + 4 * (
        (x - 12) * np.cos(np.radians(degrees)) + (y - 12) * np.sin(np.radians(degrees))
    )
    glyph = cv2.moments((hog_glyphs(ramp.round().astype(np.uint8))[16:32, 16:32] > 128) * 1.0)
    stroke_deg = np.degrees(np.arctan2(2 * glyph["mu11"], glyph["mu20"] - glyph["mu02"]) / 2)
    assert (stroke_deg - degrees) % 180 == pytest.approx(90, abs=12)


def test_a_surf_circle_surrounds_a_blob(tmp_path):
    pixels = cv2.circle(np.full((200, 300), 255, np.uint8), (190, 80), 12, 0, -1)
    (figure,) = api.show_surf(saved(tmp_path / "blob.png", pixels), 5000).figures.values()
    x, y = figure.data[0].x, figure.data[0].y
    assert (x[0], y[0]) == pytest.approx((190.5, 80.5), abs=1)
    assert 6 < np.hypot(x[1] - x[0], y[1] - y[0]) < 18


def test_sign_counts_add_up_and_the_darkest_comes_first(signs):
    page = api.show_signs(signs, samples=1)
    assert np.sum([bar.x for bar in page.figures["Class counts"].data], axis=0).tolist() == [7, 4]
    darkest = min(np.mean(Image.open(file)) for file in signs.glob("*/*.png"))
    assert np.mean(Image.open(io.BytesIO(page.pictures[2].data))) == pytest.approx(darkest, abs=1)


def test_every_augmentation_changes_the_sign(signs):
    before, *nets = api.show_augmentation(signs / "round/0.png").sections
    rows = [row for section in nets for row in section.blocks]
    assert {"rotated", "corners moved", "salt-pepper", "night"} <= {row.title for row in rows}
    assert all({p.data for p in row.pictures} - {before.blocks[0].pictures[0].data} for row in rows)


def test_the_top_five_are_those_of_predict(signs):
    top = api.predict_signs(signs / "round/0.png").results[0].top
    five, everything = api.show_predictions(signs / "round/0.png").figures.values()
    assert five.data[0].x == pytest.approx([guess.probability for guess in top])
    assert (len(everything.data[0].y), np.argmax(everything.data[0].y)) == (43, top[0].class_id)


def test_the_diagram_has_the_layers_of_the_recipe():
    boxes = [box.text for box in api.show_net("signs").charts[-1].figure().layout.annotations]
    assert boxes[:2] == ["<b>Input</b><br>40×40×4", "<b>Conv 4×4</b><br>20×20×32"]
    assert boxes[-1] == "<b>Dense</b><br>44"
    assert [sum(kind in box for box in boxes) for kind in ("Conv", "Max pool")] == [6, 2]


def test_a_pixel_changes_the_first_activations_only_where_it_is_seen():
    locator = SHIPPED / read_manifest(SHIPPED).members[0].locator
    inputs = np.zeros((2, 32, 32, 4), np.float32)
    inputs[1, 10, 20] = 5
    before, after = (read_activations(locator, one)[0][1] for one in inputs)
    assert np.argwhere((before != after).any(axis=2)).tolist() == [[4, 9], [4, 10], [5, 9], [5, 10]]


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("places", "5 indexed places"),
        ("hsv {photo} {photo}", "2. 0.png"),
        ("hog {photo}", "Its HOG glyphs"),
        ("preprocessing {photo}", "clahe, for ciresan"),
        ("signs {signs}", "2 classes of signs"),
        ("activations signs {photo}", "160 channels of 3×3"),
        ("training signs --data {signs}", "may have learnt its validation signs"),
    ],
)
def test_show_writes_a_page_and_names_it(command, text, signs, town, tmp_path):
    words = [word.format(photo=signs / "round/0.png", signs=signs) for word in command.split()]
    options = [f"--out={tmp_path / 'page.html'}", f"--workspace={town.workspace}", "--json"]
    result = CliRunner().invoke(app, ["show", *words, *options], catch_exceptions=False)
    assert json.loads(result.stdout) == {"report": str(tmp_path / "page.html")}
    assert text in (tmp_path / "page.html").read_text("utf-8")


def test_bad_input_gets_a_message(town, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("no photo")
    for call, message in (
        (lambda: api.show_hog(broken), "not an image"),
        (lambda: api.show_augmentation(broken), "not an image"),
        (lambda: api.show_hsv([town.query] * 3), "one photo, or two"),
        (lambda: api.show_surf(town.query, float("nan")), "zero or more"),
        (lambda: api.show_place("nowhere", workspace=town.workspace), "No indexed place"),
        (lambda: api.show_net(workspace=town.workspace), "no county model"),
    ):
        with pytest.raises(GeoError, match=message):
            call()
