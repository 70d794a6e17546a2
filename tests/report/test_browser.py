"""The pages in headless Chromium. `visit` fails a test on any console error or request."""

import math

import numpy as np
import pytest

from geo import api
from geo.imagery.photo import Position
from geo.report.pairing import Pairing
from geo.report.search import Candidate, Finding, search_page

RANGE = "plot => [...plot.layout.xaxis.range]"


def assert_text_stayed_text(tab, hostile):
    assert tab.evaluate("window.ran") is None
    assert tab.locator("[onerror], a[href='x'], svg a, main b").count() == 0
    assert hostile[:20] in tab.locator("main:visible").inner_text()


def middle(plot):
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def pan_and_zoom(tab, plot):
    (x, y), (west, east) = middle(plot), plot.evaluate(RANGE)
    tab.mouse.move(x, y)
    tab.mouse.down()
    tab.mouse.move(x + 80, y, steps=2)
    tab.mouse.up()
    handle = plot.element_handle()
    tab.wait_for_function(f"plot => plot.layout.xaxis.range[0] < {west}", arg=handle)
    tab.mouse.wheel(0, -300)
    narrower = f"p => p.layout.xaxis.range[1] - p.layout.xaxis.range[0] < {0.97 * (east - west)}"
    tab.wait_for_function(narrower, arg=handle)


def test_the_map_responds_and_asks_for_tiles_only_when_told(visit, search_report, hostile):
    tab = visit(search_report.html())
    assert tab.locator("h1").inner_text() == f"Located at {hostile}"
    plot = tab.locator(".globe")
    tab.get_by_role("button", name="Best guess").click()
    assert sum(plot.evaluate(RANGE)) / 2 == pytest.approx(-104.9)
    plot.evaluate("p => Plotly.Fx.hover(p, [{curveNumber: p.data.length - 2, pointNumber: 0}])")
    assert plot.locator(".hovertext").text_content() == f"1. {hostile}"
    assert_text_stayed_text(tab, hostile)
    pan_and_zoom(tab, plot)
    assert visit.requests == []

    tab.get_by_role("button", name="Best guess").click()
    with tab.expect_request("**/*.png") as first:
        tab.get_by_label("Street tiles").check()
    # The formula of the OpenStreetMap wiki, for the tile that holds the best guess.
    zoom, lat = int(first.value.url.split("/")[-3]), math.radians(39.7)
    x = (180 - 104.9) / 360 * 2**zoom
    y = (1 - math.log(math.tan(lat) + 1 / math.cos(lat)) / math.pi) / 2 * 2**zoom
    tiles = plot.evaluate("plot => plot.layout.images")
    (tile,) = (t for t in tiles if t["source"].endswith(f"/{zoom}/{int(x)}/{int(y)}.png"))
    assert (-104.9 - tile["x"]) / tile["sizex"] == pytest.approx(x % 1, abs=0.01)
    assert (tile["y"] - 39.7) / tile["sizey"] == pytest.approx(y % 1, abs=0.01)
    tab.get_by_label("Street tiles").uncheck()
    assert plot.locator("image").count() == 0
    tab.close()
    visit.requests.clear()


def test_the_county_report_fits_a_phone(visit, county_report, hostile):
    tab = visit(county_report.html(), width=360)
    assert_text_stayed_text(tab, hostile)
    assert tab.locator(".globe .js-fill").count() == 2
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_bench_report_draws_every_chart(visit, bench_result, hostile):
    page = api.show_bench(bench_result)
    tab = visit(page.html(), width=360)
    tab.get_by_text("Confusion matrices: County").click()
    tab.locator(".js-plotly-plot").nth(len(page.charts) - 1).wait_for()
    assert_text_stayed_text(tab, hostile)
    assert tab.locator(".ytick").first.text_content() == f"{hostile[:23]}…"
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_places_rotate(visit, town):
    tab = visit(api.show_places(workspace=town.workspace).html())
    plot = tab.locator(".space")
    start = plot.evaluate("plot => plot.layout.scene.camera.eye.x")
    tab.wait_for_function(f"p => p.layout.scene.camera.eye.x != {start}", arg=plot.element_handle())
    tab.mouse.click(*middle(plot))
    assert not tab.get_by_label("Rotate").is_checked()


def test_many_queries_among_many_places(visit, place, hostile):
    spots = np.random.default_rng(0).uniform((37, -109), (41, -102), (20_000, 2)).tolist()
    indexed = [Position(*spot) for spot in spots]
    findings = [
        Finding(
            place(f"query {n} {hostile}", indexed[n]),
            n % 2 == 0,
            0.9,
            [Candidate(place(f"place {n}", indexed[n]), 1, "", Pairing())],
        )
        for n in range(250)
    ]
    assert len(search_page(findings[:1], indexed, "a search").html().encode()) < 6e6
    tab = visit(search_page(findings, indexed, "a search", each=True).html())
    assert tab.locator("img").count() == 0
    pan_and_zoom(tab, tab.locator(".globe"))
    tab.locator("tbody a").nth(248).click()
    tab.locator("#detail .globe .main-svg").first.wait_for()
    assert tab.locator("h1:visible").inner_text() == "Located at place 248"
    assert_text_stayed_text(tab, hostile)
    tab.go_back()
    tab.get_by_role("heading", name="Located 125 of 250 queries").wait_for()


def test_a_page_works_in_a_notebook_cell(visit, town, hostile):
    page = api.show_search(town.query.parent, each=True, workspace=town.workspace)
    cell = visit(page._repr_html_()).frame_locator("iframe")
    link = cell.get_by_role("link", name="crop.jpg")
    # So it stays in the frame even if it is clicked while the scripts still load.
    assert link.evaluate("link => link.href").startswith("about:srcdoc#")
    link.click()
    cell.locator("#detail .globe .main-svg").first.wait_for()
    assert cell.locator("h1:visible").inner_text() == f"Located at {hostile}"
