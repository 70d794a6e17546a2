"""The one image loader: any supported file to upright 8-bit RGB."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from geo.imagery.errors import PhotoError

MAX_PIXELS = 300_000_000
MAX_ASPECT_RATIO = 16

_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF")

# Pillow's own limit would refuse a 200-megapixel phone photo. What it warns of (size, damaged
# metadata) is either harmless here or raised as a PhotoError.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")


def load_image(source: Path | bytes, short_side: int | None = None) -> NDArray[np.uint8]:
    """Decode a file, or its bytes, to an upright C-contiguous RGB array of shape (H, W, 3).

    With `short_side`, a larger picture is shrunk until its short side has that many pixels;
    a smaller one is left as it is. Transparency is ignored. Safe to call from many threads.

    Raises:
        PhotoError: the file is unreadable, damaged, or past `MAX_PIXELS` or `MAX_ASPECT_RATIO`.
    """
    with open_image(source) as image:
        return decode(image, short_side)


@contextmanager
def open_image(source: Path | bytes) -> Iterator[Image.Image]:
    """Read an image's header and check the limits, without decoding its pixels."""
    with _explained():
        image = _identify(source)
    with image:
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise PhotoError(_TOO_LARGE)
        if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
            raise PhotoError(
                f"{width}×{height} pixels is past the limit of {MAX_ASPECT_RATIO}:1; crop it"
            )
        yield image


def decode(image: Image.Image, short_side: int | None = None) -> NDArray[np.uint8]:
    """Decode an image from `open_image`, once, as `load_image` does."""
    scale = 1.0 if short_side is None else min(1.0, short_side / min(image.size))
    size = (round(image.width * scale), round(image.height * scale))
    with _explained():
        if scale < 1 and image.format in ("JPEG", "MPO"):
            image.draft(None, size)
        image.load()
        pixels = _to_rgb(image, size)
    if scale < 1:
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    # Read after loading: the TIFF and HEIF decoders turn the picture and clear the tag.
    return _upright(pixels, _orientation(image))


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The width and height that `decode` gives at full size."""
    # The TIFF plug-in reports the upright size from the start.
    turned = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def read_tags(image: Image.Image, directory: int | None = None) -> Mapping[int, object]:
    """The EXIF tags of the main directory or of a sub-directory; none if they are damaged."""
    try:
        # The PNG plug-in's own method decodes all pixels in search of late metadata.
        exif = Image.Image.getexif(image)
        return dict(exif if directory is None else exif.get_ifd(directory))
    except Exception:
        return {}


_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; shrink it"


@contextmanager
def _explained() -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into a reason."""
    try:
        yield
    except PhotoError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise PhotoError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise PhotoError("not an image, or its header is damaged") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise PhotoError(f"cannot be read: {error.strerror.lower()}") from None
        raise PhotoError(f"damaged image: {' '.join(str(error).split())}") from None


def _identify(source: Path | bytes) -> Image.Image:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if (len(source) if isinstance(source, bytes) else source.stat().st_size) == 0:
            raise PhotoError("the file is empty") from None
    import pillow_heif

    pillow_heif.register_heif_opener()
    return Image.open(file, formats=("HEIF",))


def _to_rgb(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:
    if image.mode == "F":
        raise PhotoError("floating-point pixels are not supported; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's conversion clips 16-bit grey at 255 and does not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.mode != "RGB":
        image = image.convert("RGB")
    # Formats with no reduced decoding: shrink most of the way before the pixels are copied.
    factor = min(image.size) // (4 * min(size))
    return np.array(image.reduce(factor) if factor > 1 else image)


def _orientation(image: Image.Image) -> object:
    return read_tags(image).get(ExifTags.Base.Orientation)


def _upright(pixels: NDArray[np.uint8], orientation: object) -> NDArray[np.uint8]:
    if orientation in (5, 6, 7, 8):
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    for orientations, axes in (((2, 6), 1), ((3, 7), -1), ((4, 8), 0)):
        if orientation in orientations:
            return np.asarray(cv2.flip(pixels, axes), np.uint8)
    return pixels
