from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("geo", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("geo")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photos that may lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real photos in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def no_users_workspace(monkeypatch):
    monkeypatch.delenv("GEO_WORKSPACE", raising=False)


@pytest.fixture(scope="session")
def texture():
    """Makes a seeded RGB picture of overlapping discs and boxes, unlike that of any other seed."""

    def make(seed, width=320, height=200):
        random = np.random.default_rng(seed)
        picture = np.full((height, width, 3), 128, np.uint8)
        palette = random.integers(0, 256, (12, 3))
        for size in np.geomspace(height / 3, 3, 20 + width * height // 200).astype(int).tolist():
            x, y = random.integers(0, (width, height)).tolist()
            colour = palette[random.integers(12)].tolist()
            if random.random() < 0.5:
                cv2.circle(picture, (x, y), size // 2, colour, -1, cv2.LINE_AA)
            else:
                cv2.rectangle(picture, (x, y), (x + size, y + size // 2), colour, -1)
        return cv2.GaussianBlur(picture, (0, 0), 0.7)

    return make


@pytest.fixture(scope="session")
def street(texture):
    """Writes the textures with these seeds as photos 1.1 km apart, and their photos.csv."""

    def write(folder, seeds):
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            if not (folder / f"p{seed}.jpg").exists():
                Image.fromarray(texture(seed)).save(folder / f"p{seed}.jpg", quality=90)
        rows = [f"p{seed}.jpg,{40 + seed / 100:.2f},-3.5\n" for seed in seeds]
        (folder / "photos.csv").write_text("image,lat,lon\n" + "".join(rows))
        return folder

    return write


@pytest.fixture
def revisit(texture, tmp_path):
    """Writes a texture as seen again: shifted, nearer and darker."""

    def write(seed):
        path = tmp_path / f"revisit-{seed}.jpg"
        Image.fromarray((texture(seed)[8:188, 25:313] * 0.8).astype(np.uint8)).save(path)
        return path

    return write
