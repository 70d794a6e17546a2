"""From users' layouts to a searchable workspace, as typed."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from geo.cli.main import app
from geo.imagery.errors import GeoError


@pytest.fixture
def geo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False)


def best(geo, query):
    results = json.loads(geo(f"search {query} --json").stdout)["results"]
    return [result["matches"][0] for result in results]


def test_a_dry_run_writes_nothing_and_foretells_the_summary(geo, street, tmp_path):
    folder = street(tmp_path / "photos", range(3))
    (folder / "p1.jpg").write_bytes((folder / "p1.jpg").read_bytes()[:3000])
    for name in ("nowhere.jpg", "39.5,-104.5_N.jpg", "39.5,-104.5_E.jpg"):
        shutil.copy(folder / "p0.jpg", folder / name)
    before = set(tmp_path.rglob("*"))
    dry = geo("index photos --dry-run")
    preview = json.loads(geo("index photos --dry-run --json").stdout)
    assert set(tmp_path.rglob("*")) == before
    assert dry.stdout.splitlines()[:2] == [
        "Found 4 photos at 3 places, 2 with a heading. Positions from: names (2), photos.csv (2).",
        "Would skip: no position (1), damaged image (1).",
    ]
    assert (dry.stdout + dry.stderr).count("nowhere.jpg") == 1
    real = geo("index photos --method hsv")
    assert (
        real.stdout.replace("Skipped", "Would skip").splitlines()[:2] == dry.stdout.splitlines()[:2]
    )
    again = json.loads(geo("index photos --method hsv --json").stdout)
    assert (again["found"], again["unchanged"]) == (preview["found"], 4)


def test_a_dry_run_that_finds_nothing_fails(geo, tmp_path):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(GeoError, match=r"no photo.*the file is empty \(1\)"):
        geo("index . --dry-run")


def test_a_set_with_database_and_queries(geo, texture, tmp_path):
    for folder, east in (("database", 0), ("queries", 3)):
        (tmp_path / "set" / folder).mkdir(parents=True)
        for seed in range(3):
            Image.fromarray(texture(seed)).save(f"set/{folder}/@{east}@{100 * seed}@.jpg")
    assert "3 photos added" in geo("index set --method hsv").stdout
    assert [match["error_m"] for match in best(geo, "set/queries --each")] == [3, 3, 3]


def test_photos_on_a_track(geo, texture, tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {36867: "2024:05:01 02:00:30"}
    Image.fromarray(texture(0)).save("a.jpg", exif=exif)
    points = (
        f'<trkpt lat="4{n}" lon="5"><time>2024-05-01T08:0{n}:00Z</time></trkpt>' for n in (0, 1)
    )
    (tmp_path / "t.gpx").write_text(f"<gpx><trk>{''.join(points)}</trk></gpx>")
    assert "GPX (1)" in geo("index a.jpg --gpx t.gpx --clock-offset -06:00 --method hsv").stdout
    assert best(geo, "a.jpg")[0]["lat"] == 40.5


def test_one_view_finds_its_strip(geo, texture):
    for lat in (1, 2):
        strip = np.hstack([texture(4 * lat + side) for side in range(4)])
        Image.fromarray(strip).save(f"{lat}.0,5.0.png")
    assert "2 places in 8 views" in geo("index . --method hsv").stdout
    Image.fromarray(texture(10)).save("view.jpg")
    assert best(geo, "view.jpg")[0]["lat"] == 2


def test_a_nested_camera_roll_of_every_format_and_orientation(geo, texture, tmp_path):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    for seed, suffix in enumerate((".JPG", ".heic", ".png", ".webp", ".tiff")):
        (folder := tmp_path / "DCIM" / f"10{seed} Köln").mkdir(parents=True)
        exif = Image.Exif()
        exif[0x8825] = {1: "S", 2: (seed + 1.0, 0.0, 0.0), 3: "W", 4: (70.0, 30.0, 0.0)}
        picture = Image.fromarray(texture(seed, 160, 100))
        picture.save(folder / f"IMG{suffix}", exif=exif.tobytes())
        turned = Image.Exif()
        turned[274] = 3
        ImageOps.flip(ImageOps.mirror(picture)).convert("CMYK").save(f"q{seed}.jpg", exif=turned)
    assert "EXIF (5)" in geo("index DCIM --method hog").stdout
    for seed in range(5):
        (match,) = best(geo, f"q{seed}.jpg")
        assert (match["lat"], match["lon"]) == (-1 - seed, -70.5)
