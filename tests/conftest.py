from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from geo.cnn import backbones
from geo.imagery.errors import GeoError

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


@pytest.fixture(scope="session")
def towns(texture):
    """Writes places 1.1 km apart, in a red, a green and a blue town by turns of eight.

    Each has `views` textures of its own. A `later` visit is shifted and darker.
    """

    def write(folder, numbers, views=1, later=False, regions=None):
        folder.mkdir(parents=True, exist_ok=True)
        rows = ["image,lat,lon,heading,region"]
        for number in numbers:
            town = number // 8 % 3
            for view in range(views):
                pixels = texture(4 * number + view, 160, 100) * 0.6 + 100 * np.eye(3)[town]
                pixels = pixels[4:, 9:] * 0.85 if later else pixels
                name = f"p{number}-{view}.jpg"
                Image.fromarray(pixels.astype(np.uint8)).save(folder / name, quality=90)
                region = regions[number] if regions else ("Red", "Green", "Blue")[town]
                rows.append(f"{name},{40 + number / 100:.2f},-3.5,{90 * view},{region}")
        (folder / "photos.csv").write_text("\n".join(rows))
        return folder

    return write


@dataclass
class ColourNet:
    """Describes each cell by its pixels. A weights file says which family and version it is."""

    family: str
    fingerprint: str
    seen: list = field(repr=False)
    depth: int = 1
    cells: int = 60

    def patches(self, images):
        self.seen += images
        small = [cv2.resize(i, (60, 36), interpolation=cv2.INTER_AREA) / 255 for i in images]
        return [
            np.float32(s.reshape(6, 6, 10, 18).swapaxes(1, 2).reshape(6, 10, -1)) for s in small
        ]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes the files a, b and r weights of a `ColourNet`. Gives the images that it is shown."""
    images = []

    def load(weights, **options):
        if not Path(weights).exists():
            raise GeoError(f"{weights} cannot be had")
        return ColourNet(*Path(weights).read_text().split(), images)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backbones, "load_backbone", load)
    for name, text in {"a": "dinov2 one", "b": "dinov2 two", "r": "resnet one"}.items():
        Path(name).write_text(text)
    return images
