"""Panoramax's STAC search: the federated catalogue, or one instance."""

from typing import Any
from urllib.parse import quote

from geo.imagery.collect.area import Box
from geo.imagery.collect.service import (
    UNKNOWN_AUTHOR,
    Offer,
    Page,
    Service,
    Wanted,
    as_number,
    as_position,
    as_stamp,
    as_text,
    dig,
)
from geo.imagery.collect.web import Refused, Reply, Web
from geo.imagery.times import parse_timestamp

URL = "https://api.panoramax.xyz/api"
PAGE_SIZE = 100
"""Each item carries its whole EXIF, so a small page and more splitting move less data."""
REQUESTS_PER_S = 20.0


class Panoramax(Service):
    """Needs no token. Photos with no open licence are passed over."""

    name = "panoramax"
    max_side_deg = 2.0  # There is no cap, but a search times out after 30 s.
    workers = 4

    def __init__(self, url: str | None = None, full_size: bool = False) -> None:
        self._site = (url or URL).rstrip("/").removesuffix("/api")
        self.web = Web(f"{self._site}/api", REQUESTS_PER_S)
        # Never `thumb`: that of a panorama is a cut from its middle.
        self._assets = ("hd", "sd") if full_size else ("sd", "hd")

    def search(self, box: Box, wanted: Wanted) -> Page:
        params = {"bbox": str(box), "limit": str(PAGE_SIZE)}
        if wanted.since or wanted.until:
            params["datetime"] = "/".join(as_stamp(end) if end else ".." for end in wanted.span())
        if wanted.only_360 and self.filters_360:
            try:
                return self._page(params | {"filter": "field_of_view=360"})
            except Refused:
                self.filters_360 = False  # Only the catalogue takes this filter.
        return self._page(params)

    def renew(self, offer: Offer) -> Offer | None:
        offers = self._page({"ids": offer.id}).offers
        return next((fresh for fresh in offers if fresh.id == offer.id), None)

    def _page(self, params: dict[str, str]) -> Page:
        items = self.web.ask("search", params, _features)
        return Page(list(filter(None, map(self._offer, items))), len(items) >= PAGE_SIZE)

    def _offer(self, item: Any) -> Offer | None:
        details = dig(item, "properties")
        id_, position = as_text(dig(item, "id")), as_position(dig(item, "geometry"))
        licence = as_text(dig(details, "license"))
        if not (id_ and position and licence) or licence.lower() == "proprietary":
            return None
        urls = (dig(item, "assets", asset, "href") for asset in self._assets)
        heading = as_number(dig(details, "view:azimuth"))
        yaw = as_number(dig(details, "pers:yaw")) or 0
        return Offer(
            id_,
            position,
            url=next((url for url in urls if isinstance(url, str)), None),
            heading_deg=None if heading is None else (heading + yaw) % 360,
            time=parse_timestamp(as_text(dig(details, "datetime")) or ""),
            sequence=as_text(dig(item, "collection")),
            author=_author(item),
            license=licence,
            link=f"{self._site}/#focus=pic&pic={quote(id_, safe='')}",
            sphere=_sphere(dig(details, "pers:interior_orientation")),
        )


def _features(reply: Reply) -> list[Any]:
    match reply.status, reply.json():
        case 200, {"features": list(items)}:
            return items
        case _, body:
            raise reply.failure(dig(body, "message"))


def _author(item: Any) -> str:
    """The account that published the photo, and the artist that its EXIF names."""
    names = [as_text(dig(item, "providers", index, "name")) for index in (0, 1)]
    names[0] = names[0] or as_text(dig(item, "properties", "geovisio:producer"))
    return ", ".join(dict.fromkeys(filter(None, names))) or UNKNOWN_AUTHOR


def _sphere(camera: Any) -> tuple[float, ...] | None:
    if dig(camera, "field_of_view") != 360:
        return None
    missing = [as_number(dig(camera, "visible_area", side)) or 0 for side in range(4)]
    whole = [as_number(dig(camera, "sensor_array_dimensions", axis)) or 0 for axis in (0, 1)]
    if min(whole) < 1:
        return (0, 0, 0, 0)
    return tuple(pixels / side for pixels, side in zip(missing, whole * 2, strict=True))
