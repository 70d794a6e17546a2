"""Fetching one photo, checking it, and marking it as 360° if the service says that it is."""

import struct
from collections.abc import Sequence

from geo.imagery.collect.service import Offer, Service
from geo.imagery.collect.web import Refused
from geo.imagery.image import decode, open_image
from geo.imagery.metadata import read_gpano

_XMP_MARK = b"http://ns.adobe.com/xap/1.0/\0"
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" {}/>'
    "</rdf:RDF></x:xmpmeta>"
)


def fetch_photo(service: Service, offer: Offer) -> tuple[bytes, str]:
    """A photo's whole file, and the suffix for its format. An expired link is renewed.

    Raises:
        Refused, Passing, PhotoError: this photo cannot be had.
    """
    data = _download(service, offer)
    with open_image(data) as image:
        size, kind, tagged = image.size, image.format or "", "ProjectionType" in read_gpano(image)
        decode(image, short_side=32)
    if kind not in ("JPEG", "MPO"):
        return data, f".{kind.lower()}"
    return _with_gpano(data, size, offer.sphere) if offer.sphere and not tagged else data, ".jpg"


def _download(service: Service, offer: Offer) -> bytes:
    failure = Refused("the service has no file for it")
    if offer.url:
        try:
            return service.web.download(offer.url)
        except Refused as refusal:
            failure = refusal
    fresh = service.renew(offer)
    if fresh is None or fresh.url is None or fresh.url == offer.url:
        raise failure
    return service.web.download(fresh.url)


def _with_gpano(jpeg: bytes, size: tuple[int, int], missing: Sequence[float]) -> bytes:
    """The services' smaller copies lose their Photo Sphere tags. Put them back, losslessly."""
    left, top, right, bottom = missing
    tags: dict[str, object] = {"ProjectionType": "equirectangular"}
    if any(missing) and min(missing) >= 0 and max(left + right, top + bottom) < 1:
        whole_width, whole_height = size[0] / (1 - left - right), size[1] / (1 - top - bottom)
        tags |= {
            "FullPanoWidthPixels": round(whole_width),
            "FullPanoHeightPixels": round(whole_height),
            "CroppedAreaImageWidthPixels": size[0],
            "CroppedAreaImageHeightPixels": size[1],
            "CroppedAreaLeftPixels": round(left * whole_width),
            "CroppedAreaTopPixels": round(top * whole_height),
        }
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in tags.items())
    packet = _XMP_MARK + _XMP.format(attributes).encode()
    at = 2  # It goes after the other application segments, of which JFIF and EXIF must lead.
    while b"\xff\xe0" <= jpeg[at : at + 2] <= b"\xff\xef":
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return jpeg[:at] + struct.pack(">HH", 0xFFE1, len(packet) + 2) + packet + jpeg[at:]
