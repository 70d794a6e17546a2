"""Input past a limit is refused, and large ordinary input is read, with memory and time capped."""

import gzip
import pickle
import struct
import zipfile

import pytest
from PIL import Image

from geo.imagery.errors import GeoError
from geo.imagery.signs.archives import unpack

IMPORTS = """
from pathlib import Path
import charset_normalizer
from geo.imagery.collect.web import Web
from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo
from geo.imagery.signs.reader import read_signs
from geo.imagery.table import read_table
from geo.imagery.tracks import read_gpx
from geo.imagery.views import load_views

def attempt(function, *arguments):
    try:
        print("read", len(function(*arguments)))
    except GeoError as error:
        print(error)
"""


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def test_files_past_the_limits(capped, tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 20000 20000 255 ")
    for name in ("huge.csv", "huge.geojson", "huge.gpx"):
        sparse(tmp_path / name, 257 * 2**20)
    (tmp_path / "wide.csv").write_text("image" + ",lat,lon" * 5000 + "\na" * 100_000)
    (tmp_path / "deep.geojson").write_text("[" * 100_000)
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))
    (tmp_path / "swell.gpx").write_text(f'<!DOCTYPE g [<!ENTITY e0 "x">{entities}]><g>&e11;</g>')
    with zipfile.ZipFile(tmp_path / "swell.zip", "w") as zipped:
        zipped.writestr("a.png", b"")
        zipped.infolist()[0].file_size = 9 * 2**30
    nested = [0]
    for _ in range(40):
        nested = [nested, nested]
    (tmp_path / "train.p").write_bytes(pickle.dumps({"features": nested, "labels": [0]}))
    expected = {
        "load_views, Photo(Path('huge.ppm')), 512": "300 megapixels",
        "read_table, Path('huge.csv')": "256 MB",
        "read_table, Path('huge.geojson')": "256 MB",
        "read_gpx, Path('huge.gpx')": "256 MB",
        "read_table, Path('wide.csv')": "1,000 columns",
        "read_table, Path('deep.geojson')": "not valid JSON",
        "read_gpx, Path('swell.gpx')": "not a readable GPX",
        "read_signs, Path('swell.zip')": "8 GB",
        "read_signs, Path('train.p')": "repeat their contents",
    }
    lines = capped(IMPORTS, "\n".join(f"attempt({call})" for call in expected), tmp_path)
    for line, words in zip(lines, expected.values(), strict=True):
        assert words in line


def test_a_large_panorama_and_200_megapixels_are_ordinary(capped, tmp_path):
    xmp = b'<x GPano:ProjectionType="equirectangular"/>'
    Image.new("L", (11_000, 5500), 90).save(tmp_path / "sphere.jpg", xmp=xmp)
    Image.new("L", (16_320, 12_240), 90).save(tmp_path / "phone.jpg")
    script = "for n in 'sphere', 'phone': attempt(load_views, Photo(Path(n + '.jpg')), 512)"
    assert capped(IMPORTS, script, tmp_path) == ["read 4", "read 1"]


def test_answers_past_the_limits(capped, stand_in, tmp_path):
    swelling = gzip.compress(bytes(70 * 2**20), compresslevel=1)
    stand_in.script["api"] += [
        (200, b"", {"Content-Length": 65 * 2**20}),
        (200, swelling, {"Content-Encoding": "gzip"}),
        (200, gzip.compress(swelling), {"Content-Encoding": "gzip, gzip"}),
        (302, b"", {"Location": "/", "Content-Length": 2**40}),
        (200, b"", {"Content-Length": 129 * 2**20}),
    ]
    script = (
        f"web = Web({stand_in.urls['api']!r}, 1000)\n"
        "for _ in range(3): attempt(web.ask, '', {}, lambda reply: reply.body)\n"
        "attempt(web.download, str(web.url))"
    )
    lines = capped(IMPORTS, script, tmp_path)
    for line, words in zip(lines, ("64 MB", "64 MB", "compression", "128 MB"), strict=True):
        assert words in line


def test_an_archive_writes_only_into_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        zipped.writestr(link, str(tmp_path))
        for name in ("../../up.png", str(tmp_path / "rooted.png")):
            zipped.writestr(name, b"x")
    (scratch := tmp_path / "scratch").mkdir()
    (folder,) = unpack([tmp_path / "a.zip"], scratch, lambda *_: None)
    files = {path for path in tmp_path.rglob("*") if path.is_file()} - {tmp_path / "a.zip"}
    assert len(files) == 3
    assert all(path.is_relative_to(folder) and not path.is_symlink() for path in files)


def test_an_archive_that_understates_its_size_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a.png", bytes(100_000))
    data = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(data.replace(struct.pack("<I", 100_000), struct.pack("<I", 9)))
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(GeoError, match="not a whole"):
        unpack([tmp_path / "a.zip"], scratch, lambda *_: None)
    assert (scratch / "a.zip/a.png").stat().st_size <= 9
