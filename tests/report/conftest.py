import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from shapely import box

from geo import api
from geo.bench import results
from geo.imagery.photo import Photo, Place, Position
from geo.imagery.regions import Region
from geo.report.county import Naming, county_page

HOSTILE = (
    '</script></noscript><img src=x onerror="window.ran=1"><a href="x">$a$</a> <b>%{x}</b> {{7*7}}'
)


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def town(tmp_path_factory, texture):
    """Five indexed photos in Denver. The first has hostile text, and the query is a crop of it."""
    folder = tmp_path_factory.mktemp("town")
    (folder / "photos").mkdir()
    exif = Image.Exif()
    exif[0x010F] = "secret camera"
    rows = ["image,lat,lon,place,elevation,author,license"]
    for seed in range(5):
        Image.fromarray(texture(seed)).save(folder / f"photos/p{seed}.jpg", quality=92, exif=exif)
        name = HOSTILE.replace('"', '""') if seed == 0 else f"={seed}+1"
        rows.append(f'p{seed}.jpg,39.7{seed},-104.9{seed},"{name}",160{seed},"by {name}",CC BY 4.0')
    (folder / "photos/photos.csv").write_text("\n".join(rows))
    (folder / "queries").mkdir()
    query = folder / "queries/crop.jpg"
    Image.fromarray(texture(0)[8:188, 25:313]).save(query, quality=92, exif=exif)
    (folder / "queries/photos.csv").write_text("image,lat,lon\ncrop.jpg,39.7001,-104.9\n")
    api.index(folder / "photos", workspace=folder / "ws")
    return SimpleNamespace(photos=folder / "photos", query=query, workspace=folder / "ws")


@pytest.fixture(scope="session")
def search_report(town):
    return api.show_search(town.query, workspace=town.workspace)


@pytest.fixture(scope="session")
def place(town):
    """Makes a place that is in no workspace."""

    def make(name, position):
        return Place(name, position, (Photo(town.photos / "p1.jpg", position),))

    return make


@pytest.fixture(scope="session")
def county_report(place):
    regions = [Region("w", HOSTILE, box(0, 0, 1, 1)), Region("e", "East", box(1, 0, 2, 1))]
    naming = Naming(place("query", Position(0.5, 1.5)), {"w": 0.8, "e": 0.2}, "e")
    return county_page([naming], regions, "a model")


@pytest.fixture(scope="session")
def bench_result(place):
    """Of four queries, the classical method finds 0 and 1, and the neural one 1, 2 and 3."""
    places = [place(f"place {n}", Position(48 + n / 100, 2)) for n in range(4)]
    best = {HOSTILE: np.array([0, 1, 0, 0]), "dinov2": np.array([3, 1, 2, 3])}
    errors = {name: 1112.0 * abs(rows - np.arange(4)) for name, rows in best.items()}
    split = results.SplitInfo("places", "revisit", "f00d", "given queries", 4, 4, 4, [], 0)
    result = results.BenchResult(splits=[split], notes=[HOSTILE], synthetic=True)
    result.details.append(
        results.LocationDetail("revisit", places, ["train"] * 4, places, best, errors)
    )
    classes = [results.ClassScore(n, HOSTILE, 2, 1, 1, 1) for n in range(2)]
    for name, kind, share in ((HOSTILE, "classical", 0.5), ("dinov2", "neural", 0.75)):
        head, cost, around = (
            ("revisit", name, kind, "f00d", 4),
            results.Cost(query_ms=9),
            (0.2, 0.9),
        )
        recall = {"1": share, "5": 1, "10": 1, "20": 1}
        result.location.append(
            results.LocationRow(*head, 0, "m", 25, recall, around, *[None] * 5, cost)
        )
        result.county.append(
            results.ClassRow(
                *head, share, around, share, 1, 0, None, classes, [[1, 3], [0, 2]], cost
            )
        )
    for change, strength, share in (("none", 0, 1), ("zoom", 2, 0.5)):
        result.robustness += [
            results.RobustnessRow("revisit", name, change, strength, change, 4, share, (0, 1))
            for name in best
        ]
    return result


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        options = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
        yield driver.chromium.launch(executable_path=program, args=options)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. No request leaves the browser, and an error or a request fails the test."""
    problems, requests = [], []
    tile = tmp_path / "tile.png"
    Image.new("RGB", (8, 8), "green").save(tile)

    def intercept(route):
        requests.append(route.request.url)
        route.fulfill(path=tile)

    with ExitStack() as stack:

        def open_page(html, width=1100, **options):
            options = {"viewport": {"width": width, "height": 900}, "offline": True, **options}
            tab = stack.enter_context(browser.new_context(**options)).new_page()
            tab.route(lambda url: url.startswith("http"), intercept)
            tab.on("console", lambda line: line.type == "error" and problems.append(line.text))
            tab.on("pageerror", problems.append)
            (tmp_path / "page.html").write_text(html, "utf-8")
            tab.goto((tmp_path / "page.html").as_uri())
            tab.evaluate("typeof drawing === 'undefined' || drawing")
            return tab

        open_page.requests = requests
        yield open_page
    assert problems == []
    assert requests == []
