"""What a photo's EXIF and XMP say about where and when it was taken."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from geo.imagery.image import open_image, read_tags
from geo.imagery.photo import Photo, Position
from geo.imagery.times import parse_timestamp

# XMP writes a property as an element or as an attribute, under a prefix of the writer's choice.
_GPANO_PREFIX = re.compile(
    rb"xmlns:([\w.-]{1,40})\s*=\s*[\"']http://ns\.google\.com/photos/1\.0/panorama/"
)
_PROPERTY = rb":(\w{1,40})\s*(?:>|=\s*[\"'])\s*([\w.+-]{1,40})"


def read_metadata(path: Path) -> Photo:
    """The position, heading, elevation and time in a photo's header. No pixel is decoded.

    A damaged value is left out, and does not cost the others.

    Raises:
        PhotoError: the file is not a usable image.
    """
    with open_image(path) as image:
        gps = read_tags(image, IFD.GPSInfo)
        elevation_m = _number(gps.get(GPS.GPSAltitude))
        if elevation_m and gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"):
            elevation_m = -abs(elevation_m)
        reading, zone_s = _clock(image)
        time = None if reading is None else reading - (zone_s or 0)
        return Photo(path, _position(gps), read_heading(image), elevation_m, time)


def read_clock(path: Path) -> tuple[float | None, float | None]:
    """What the camera's clock showed, as if it were UTC, and its zone's lead on UTC; in seconds."""
    with open_image(path) as image:
        return _clock(image)


def read_heading(image: Image.Image) -> float | None:
    """The bearing of the picture's centre. A magnetic one is taken as it is."""
    heading = gpano_number(read_gpano(image), "PoseHeadingDegrees")
    if heading is None:
        heading = _number(read_tags(image, IFD.GPSInfo).get(GPS.GPSImgDirection))
    return heading % 360 if heading is not None and abs(heading) <= 360 else None


def read_gpano(image: Image.Image) -> dict[str, str]:
    """The properties of the Photo Sphere (GPano) XMP schema."""
    xmp = image.info.get("xmp")
    if not isinstance(xmp, bytes):
        return {}
    declared = _GPANO_PREFIX.search(xmp)
    prefix = re.escape(declared[1]) if declared else b"GPano"
    return {k.decode(): v.decode() for k, v in re.findall(rb"[<\s]" + prefix + _PROPERTY, xmp)}


def gpano_number(gpano: Mapping[str, str], name: str) -> float | None:
    """One property as a finite number, if it is one."""
    return _number(gpano.get(name))


def _position(gps: Mapping[int, object]) -> Position | None:
    lat = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "N", "S")
    lon = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "E", "W")
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180 or lat == lon == 0:
        return None
    return Position(lat, lon)


def _degrees(value: object, reference: object, positive: str, negative: str) -> float | None:
    parts = [_number(part) for part in (value if isinstance(value, tuple) else (value,))[:3]]
    hemisphere = _text(reference)[:1].upper()
    if not parts or parts[0] is None or hemisphere not in (positive, negative):
        return None
    # Writers that put the fraction in the minutes may leave the seconds as 0/0.
    if parts[1:2] == [None] and parts[0].is_integer():
        return None
    degrees = sum(abs(part or 0) / 60**index for index, part in enumerate(parts))
    return float(-degrees if hemisphere == negative or parts[0] < 0 else degrees)


def _clock(image: Image.Image) -> tuple[float | None, float | None]:
    # The main directory's DateTime is when the file was last edited, so it is no stand-in.
    tags = read_tags(image, IFD.Exif)
    text = _text(tags.get(Base.DateTimeOriginal))
    fraction = _text(tags.get(Base.SubsecTimeOriginal))
    if fraction.isdecimal() and len(text) == 19:
        text += f".{fraction}"
    reading, zone = parse_timestamp(text), _text(tags.get(Base.OffsetTimeOriginal))
    zoned = parse_timestamp(text + zone) if zone else None
    return reading, None if reading is None or zoned is None else round(reading - zoned)


def _number(value: object) -> float | None:
    try:
        number = float(value) if isinstance(value, Real | str) else math.nan
    except ValueError, ZeroDivisionError:
        return None
    return number if math.isfinite(number) else None


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return text.strip("\0 ") if isinstance(text, str) else ""
