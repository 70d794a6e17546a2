import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from geo.imagery.errors import PhotoError
from geo.imagery.image import load_image
from geo.imagery.photo import Photo
from geo.imagery.signs.reader import read_signs
from geo.imagery.views import load_views

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), dtype=np.uint8), (96, 64))


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    image = Image.fromarray(PICTURE)
    exif = image.getexif()
    exif[274] = orientation
    data = encoded(image, kind, exif=exif, quality=95) if kind != "TIFF" else None
    data = data or encoded(image, kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(image))
    pixels = load_image(data)
    assert difference(pixels, expected) < 3
    assert pixels.flags.c_contiguous and pixels.flags.writeable
    half = cv2.resize(expected, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert difference(load_image(data, 32), half) < 4


@pytest.mark.parametrize(
    ("mode", "kind"), [("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("RGB", "PPM")]
)
def test_colour_modes_give_the_same_picture(mode, kind):
    image = Image.fromarray(PICTURE)
    image = image.quantize() if mode == "P" else image.convert(mode)
    assert difference(load_image(encoded(image, kind)), PICTURE) < 5


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("channels", [[0], [0, 1, 2]])
def test_sixteen_bits_are_scaled(suffix, channels):
    deep = PICTURE[..., channels[::-1]].astype(np.uint16) * 257
    pixels = load_image(cv2.imencode(suffix, deep)[1].tobytes())
    assert difference(pixels, np.broadcast_to(PICTURE[..., channels], PICTURE.shape)) < 1


def test_training_and_search_see_the_same_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for name, mode in (("0/a.jpg", "CMYK"), ("1/b.png", "RGBA")):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(np.rot90(PICTURE)).convert(mode).save(tmp_path / name, exif=exif)
        assert difference(load_views(Photo(tmp_path / name), 64)[0].pixels, PICTURE) < 5
    for sign in read_signs(tmp_path).train:
        assert difference(sign.image, cv2.resize(PICTURE, sign.image.shape[1::-1])) < 5


def test_heif_under_a_foreign_name(tmp_path):
    path = tmp_path / "Straße 東京.HEIC"
    pillow_heif.from_pillow(Image.fromarray(PICTURE)).save(path, quality=95)
    assert difference(load_image(path), PICTURE) < 4
    assert load_image(path.read_bytes(), 32).shape == (32, 48, 3)


@given(st.integers(20, 300), st.integers(20, 300), st.integers(1, 200), st.booleans())
def test_short_side_shrinks_and_never_enlarges(width, height, short_side, jpeg):
    pixels = load_image(
        encoded(Image.new("L", (width, height)), "JPEG" if jpeg else "PNG"), short_side
    )
    scale = min(1, short_side / min(width, height))
    assert pixels.shape == (round(height * scale), round(width * scale), 3)


def test_shrinking_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8), (700, 350))
    assert load_image(encoded(Image.fromarray(stripes), "PNG"), 33).std() < 8


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "PPM"]), st.floats(0, 0.9))
def test_truncated_files_are_refused(kind, part):
    data = encoded(Image.fromarray(PICTURE), kind)
    with pytest.raises(PhotoError):
        load_image(data[: int(len(data) * part)])


def test_missing_and_empty_files_say_so(tmp_path):
    with pytest.raises(PhotoError, match="no such file"):
        load_image(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").touch()
    with pytest.raises(PhotoError, match="empty"):
        load_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("size", "reason"),
    [
        ((20_000, 20_000), "megapixels"),
        ((90_000, 90_000), "megapixels"),
        ((9000, 10), "16:1"),
        ((16_320, 12_240), "damaged"),  # 200 megapixels pass the header check.
    ],
)
def test_limits_are_checked_in_the_header(size, reason):
    data = bytearray(encoded(Image.new("1", (8, 8)), "PNG"))
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(PhotoError, match=reason):
        load_image(bytes(data[:45]))


def test_a_jpeg_query_imports_nothing_heavy(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg")
    (tmp_path / "photos.csv").write_text("image,lat,lon,time\na.jpg,1,2,2024-05-01T08:00:00Z\n")
    script = (
        "import sys, pathlib; from geo.imagery import queries, views;"
        "views.load_views(queries.read_queries(pathlib.Path('.'), False)[0][0].photos[0], 32);"
        "print({'pillow_heif', 'pyproj', 'shapely', 'dateutil', 'scipy'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.stdout.strip() == b"set()"
