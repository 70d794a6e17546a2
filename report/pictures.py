"""Pictures for a page. They are encoded from bare pixels, so they carry no EXIF."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geo.features.arrays import Bytes, resized
from geo.imagery.errors import PhotoError
from geo.imagery.photo import Photo
from geo.imagery.views import load_views
from geo.report.style import Spec
from geo.retrieval.extraction import STORED_CUTS

_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1)


@dataclass(frozen=True, repr=False)
class Picture:
    """A JPEG or, if every pixel is `exact`, a PNG."""

    data: bytes
    width: int
    height: int
    exact: bool
    caption: str = ""
    credit: str = ""
    link: str | None = None

    @property
    def uri(self) -> str:
        return (
            f"data:image/{'png' if self.exact else 'jpeg'};base64,{b64encode(self.data).decode()}"
        )

    def underlay(self, left: float, top: float, width: float, height: float) -> Spec:
        """The picture as an image beneath a chart's traces."""
        box = {"xref": "x", "yref": "y", "x": left, "y": top, "sizex": width, "sizey": height}
        return {"source": self.uri, "sizing": "stretch", "layer": "below", **box}

    def _repr_png_(self) -> bytes | None:
        return self.data if self.exact else None

    def _repr_jpeg_(self) -> bytes | None:
        return None if self.exact else self.data


def picture(pixels: NDArray[Any], caption: str = "", exact: bool = False) -> Picture:
    """Encode a uint8 picture, grey or RGB."""
    colours = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    _, data = cv2.imencode(".png", colours) if exact else cv2.imencode(".jpg", colours, _JPEG)
    return Picture(data.tobytes(), pixels.shape[1], pixels.shape[0], exact, caption)


@dataclass(frozen=True)
class Shot:
    """One view of a photo. If that cannot be read, it has a `failure` and no pixels."""

    photo: Photo
    pixels: Bytes | None
    heading_deg: float | None = None
    failure: str = ""

    def picture(self, long_side_px: int, caption: str | None = None) -> Picture:
        """The view with its credit. The caption defaults to the file's name and the heading."""
        photo, pixels = self.photo, self.pixels
        if caption is None:
            caption = photo.path.name
            if self.heading_deg is not None:
                caption += f", facing {_COMPASS[round(self.heading_deg / 45) % 8]}"
        if pixels is None:
            pixels, caption = np.full((50, 80, 3), 230, np.uint8), f"{caption} (cannot be read)"
        if (scale := long_side_px / max(pixels.shape)) < 1:
            pixels = resized(pixels, *(max(round(side * scale), 1) for side in pixels.shape[1::-1]))
        link = photo.link if (photo.link or "").startswith(("https://", "http://")) else None
        credit = " · ".join(filter(None, (photo.author, photo.license))) or (link and "Source")
        return replace(picture(pixels, caption), credit=credit or "", link=link)


def load_shots(photos: Sequence[Photo], short_side_px: int, cuts: int = STORED_CUTS) -> list[Shot]:
    """The views of some photos, in the order in which a search takes them."""
    shots = []
    for photo in photos:
        try:
            views = load_views(photo, short_side_px, cuts)
            shots += [Shot(photo, view.pixels, view.heading_deg) for view in views]
        except PhotoError as error:
            shots.append(Shot(photo, None, failure=str(error)))
    return shots


def stretched(values: NDArray[Any]) -> Bytes:
    """Any numbers as grey levels, the least black and the greatest white."""
    span = float(np.ptp(values)) or 1
    return np.asarray(np.rint(255 * (values - values.min()) / span), np.uint8)
