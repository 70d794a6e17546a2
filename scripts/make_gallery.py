"""Photograph the demo's pages for docs/reports.md. Needs Chromium on the PATH.

    python scripts/make_gallery.py [DEMO]

DEMO is a folder that `geo demo` made, whose cached training and bench are then reused.
"""

import argparse
import io
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

from geo import api
from geo.bench.settings import BenchSettings
from geo.cnn.county.settings import CountySettings
from geo.report.page import Page

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH_PX = 1040


def excerpt(page: Page, *titles: str) -> Page:
    return replace(page, sections=[part for part in page.sections if part.title in titles])


def demo_pages(demo: Path) -> dict[str, Page]:
    """Each picture's page, by the name of its file."""
    workspace, query = demo / ".geo", demo / "panorama"
    if not api.info(workspace=workspace).synthetic:
        raise SystemExit(f"{demo} holds real photos.")
    model = api.train_county(CountySettings("small"), workspace=workspace).folder
    bench = api.show_bench(api.bench(None, BenchSettings(robustness=40), workspace=workspace))
    counties = api.predict_county(query, model, workspace=workspace)
    training = api.show_training("county", model, workspace=workspace)
    north, west = query / "north.jpg", query / "west.jpg"
    return {
        "search-report.jpg": excerpt(api.show_search(query, workspace=workspace), ""),
        "county-report.jpg": api.show_county(query, counties),
        "bench-chart.png": excerpt(bench, ""),
        "bench-curves.png": excerpt(bench, "Recall and error", "Accuracy against cost"),
        "bench-robustness.png": excerpt(bench, "Robustness"),
        "training-report.jpg": excerpt(training, "Learning curves", "Worst mistakes"),
        "net.png": excerpt(training, "The net"),
        "places.png": api.show_places(workspace=workspace),
        "hsv.jpg": api.show_hsv([north, west]),
        "hog.jpg": api.show_hog(north),
        "surf.jpg": api.show_surf(north),
        "activations.jpg": api.show_activations("county", north, model),
    }


def photograph(pages: dict[str, Page], scratch: Path) -> None:
    IMAGES.mkdir(exist_ok=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        for name, page in pages.items():
            tab = browser.new_page(
                viewport={"width": WIDTH_PX, "height": 900}, reduced_motion="reduce", offline=True
            )
            tab.goto(page.save(scratch / "page.html").as_uri())
            tab.add_style_tag(content="main { padding-bottom: 12px }")
            tab.evaluate("typeof drawing === 'undefined' || drawing")
            image = Image.open(io.BytesIO(tab.locator("#overview").screenshot())).convert("RGB")
            tab.close()
            if name.endswith(".png"):
                image = image.quantize(method=Image.Quantize.FASTOCTREE)
            image.save(IMAGES / name, quality=76, optimize=True)
            print(IMAGES / name)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the pictures of docs/reports.md.")
    parser.add_argument("demo", nargs="?", type=Path, help="default: a new demo")
    demo = parser.parse_args().demo
    with TemporaryDirectory() as scratch:
        photograph(demo_pages(demo or api.demo(Path(scratch) / "demo").folder), Path(scratch))


if __name__ == "__main__":
    main()
