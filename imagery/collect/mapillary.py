"""Mapillary's Graph API, version 4."""

import os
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
from geo.imagery.collect.web import Passing, Refused, Reply, TooMuch, Web
from geo.imagery.errors import GeoError, UsageError

URL = "https://graph.mapillary.com"
TOKEN_VARIABLE = "MAPILLARY_TOKEN"
PAGE_SIZE = 200
REQUESTS_PER_S = 100.0
"""The quota is 10,000 searches a minute."""

_FIELDS = (
    *("id", "sequence", "captured_at", "creator", "is_pano"),
    *("geometry", "computed_geometry", "compass_angle", "computed_compass_angle"),
)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_INVALID_TOKEN, _QUOTA, _UNAVAILABLE = 190, 4, 2


class Mapillary(Service):
    """Takes its token from the environment. `url` is only for a stand-in on this machine."""

    name = "mapillary"
    max_side_deg = 0.095  # The cap is 0.01 square degrees.
    workers = 8

    def __init__(self, url: str | None = None, full_size: bool = False) -> None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip().strip("'\"")
        if not (token and token.isascii() and token.isprintable()):
            raise UsageError(
                f"Set {TOKEN_VARIABLE} to a client token, which looks like MLY|123|abc. "
                "Register an application at mapillary.com/developer to get one."
            )
        self.web = Web(url or URL, REQUESTS_PER_S, token)
        if url and url.rstrip("/") != URL and self.web.url.host not in _LOOPBACK:
            raise UsageError("The token goes only to Mapillary, or to a stand-in on localhost.")
        sizes = ("original", "2048") if full_size else ("2048", "original")
        self._url_fields = [f"thumb_{size}_url" for size in (*sizes, "1024")]

    def search(self, box: Box, wanted: Wanted) -> Page:
        fields = ",".join((*_FIELDS, self._url_fields[0]))
        params = {"bbox": str(box), "limit": str(PAGE_SIZE), "fields": fields}
        for name, end in zip(("start_captured_at", "end_captured_at"), wanted.span(), strict=True):
            if end:
                params[name] = as_stamp(end)
        if wanted.only_360:
            params["is_pano"] = "true"
        items = self.web.ask("images", params, _data)
        return Page(list(filter(None, map(self._offer, items))), len(items) >= PAGE_SIZE)

    def renew(self, offer: Offer) -> Offer | None:
        fields = ",".join((*_FIELDS, *self._url_fields))
        return self._offer(self.web.ask(offer.id, {"fields": fields}, _body))

    def _offer(self, item: Any) -> Offer | None:
        id_ = as_text(dig(item, "id")) or ""
        # The computed values are corrected by structure from motion, and may be missing.
        position = as_position(dig(item, "computed_geometry")) or as_position(dig(item, "geometry"))
        if not (position and id_.isascii() and id_.isalnum()):
            return None
        headings = (as_number(dig(item, f"{kind}compass_angle")) for kind in ("computed_", ""))
        urls = (dig(item, field) for field in self._url_fields)
        milliseconds = as_number(dig(item, "captured_at"))
        return Offer(
            id_,
            position,
            url=next((url for url in urls if isinstance(url, str)), None),
            heading_deg=next((angle % 360 for angle in headings if angle is not None), None),
            time=milliseconds / 1000 if milliseconds else None,
            sequence=as_text(dig(item, "sequence")),
            author=as_text(dig(item, "creator", "username")) or UNKNOWN_AUTHOR,
            license="CC-BY-SA-4.0",
            link=f"https://www.mapillary.com/app/?pKey={quote(id_)}",
            sphere=(0, 0, 0, 0) if dig(item, "is_pano") is True else None,
        )


def _data(reply: Reply) -> list[Any]:
    items = _body(reply).get("data")
    if not isinstance(items, list):
        raise reply.failure()
    return items


def _body(reply: Reply) -> dict[str, Any]:
    """The status misleads (500 for a bad token, 403 for throttling), so the body decides."""
    body = reply.json()
    if reply.status == 200 and isinstance(body, dict) and "error" not in body:
        return body
    message, code = dig(body, "error", "message"), dig(body, "error", "code")
    text = reply.describe(message)
    if code == _INVALID_TOKEN or "verifying the token" in text or reply.status == 401:
        raise GeoError(f"{text}. Check {TOKEN_VARIABLE}")
    if "area is too large" in text or "reduce the amount of data" in text:
        raise TooMuch(text)
    if code == _QUOTA:
        raise Passing(text, reply.wait_s, throttled=True)
    if code == _UNAVAILABLE:
        raise Passing(text, reply.wait_s)
    raise Refused(text) if message and reply.status == 200 else reply.failure(message)
