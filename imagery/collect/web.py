"""HTTP as a polite guest: paced, retried, limited in size, and with the token kept to its host."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import tenacity

from geo.imagery.errors import GeoError, UsageError

MAX_ANSWER_BYTES = 64 * 2**20
MAX_PHOTO_BYTES = 128 * 2**20
MAX_TRANSFER_S = 600.0
MAX_WAIT_S = 900.0
FIRST_WAIT_S = 1.0
ATTEMPTS = 5
THROTTLED_ATTEMPTS = 8
"""Their waits add up to over a minute, the window of Mapillary's quota."""

_MAX_REDIRECTS = 8


class Refused(GeoError):
    """The server said no, and would say it again."""


class TooMuch(Refused):
    """The box is too large or too dense for the service."""


class Passing(GeoError):
    """A failure that may pass. If `throttled`, every request to the host waits."""

    def __init__(self, message: str, wait_s: float | None = None, throttled: bool = False) -> None:
        super().__init__(message)
        self.wait_s, self.throttled = wait_s, throttled


@dataclass(frozen=True)
class Reply:
    """A whole answer. `wait_s` is its Retry-After."""

    host: str
    status: int
    body: bytes
    wait_s: float | None

    def json(self) -> Any:
        """The parsed body, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except ValueError, RecursionError:
            return None

    def failure(self, message: object = None) -> GeoError:
        """The error that the status calls for, with the server's own words."""
        text = self.describe(message)
        if self.status == httpx.codes.TOO_MANY_REQUESTS:
            return Passing(text, self.wait_s, throttled=True)
        # A success that gets here is not what was asked for, such as a proxy's page.
        if self.status >= 500 or self.status in (httpx.codes.OK, httpx.codes.REQUEST_TIMEOUT):
            return Passing(text, self.wait_s, throttled=self.wait_s is not None)
        return Refused(text)

    def describe(self, message: object = None) -> str:
        words = message if isinstance(message, str) else self.body[:300].decode(errors="replace")
        return f"{self.host} answered {self.status}: {' '.join(words[:300].split()) or 'no reason'}"


class Web:
    """The connections of one run: to a service's API at `url`, and to the hosts of its photos."""

    def __init__(self, url: str, requests_per_s: float, token: str | None = None) -> None:
        try:
            self.url = httpx.URL(url.rstrip("/") + "/")
        except httpx.InvalidURL:
            self.url = httpx.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise UsageError(f"{url!r} is not an address that starts with https://")
        self._credentials = {"Authorization": f"OAuth {token}"} if token else {}
        # The longest part of `MLY|123|secret` survives any escaping of the bars.
        self._secret = max((token or "").split("|"), key=len)
        self._interval_s = 1 / requests_per_s
        self._client = httpx.Client(
            timeout=60, headers={"User-Agent": "geo-collect", "Accept-Encoding": "gzip"}
        )
        self._free_at: dict[bytes, float] = defaultdict(float)
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def close(self) -> None:
        self._client.close()

    def stop(self) -> None:
        """End the waits and transfers of all threads."""
        self._stopped.set()

    def ask[Result](
        self, path: str, params: Mapping[str, str], read: Callable[[Reply], Result]
    ) -> Result:
        """Call the API until `read` accepts the answer or raises anything but `Passing`."""

        def attempt() -> Result:
            url = self.url.join(path).copy_with(params=params)
            reply = self._get(url, self._credentials, MAX_ANSWER_BYTES, self._interval_s)
            return read(self._scrubbed(reply))

        return self._retry(attempt, self.url)

    def download(self, url: str) -> bytes:
        """Fetch a photo's file, sending no credentials."""
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL, UnicodeError:
            raise Refused("its address is malformed") from None

        def attempt() -> bytes:
            reply = self._get(address, {}, MAX_PHOTO_BYTES, interval_s=0)
            if reply.status != httpx.codes.OK:
                raise self._scrubbed(reply).failure()
            return reply.body

        return self._retry(attempt, address)

    def _retry[Result](self, attempt: Callable[[], Result], url: httpx.URL) -> Result:
        backoff = tenacity.wait_exponential(multiplier=FIRST_WAIT_S)

        def wait_s(state: tenacity.RetryCallState) -> float:
            error = _passing(state)
            seconds = max(error.wait_s or 0, backoff(state))
            if seconds > MAX_WAIT_S:
                raise GeoError(f"{error}. It asks for a pause of {seconds / 60:,.0f} minutes")
            if error.throttled:
                with self._lock:
                    free_at = max(self._free_at[url.netloc], time.monotonic() + seconds)
                    self._free_at[url.netloc] = free_at
            return seconds

        def spent(state: tenacity.RetryCallState) -> bool:
            most = THROTTLED_ATTEMPTS if _passing(state).throttled else ATTEMPTS
            return state.attempt_number >= most

        retry = tenacity.retry_if_exception_type(Passing)
        return tenacity.Retrying(self._sleep, spent, wait_s, retry, reraise=True)(attempt)

    def _get(
        self, url: httpx.URL, headers: Mapping[str, str], limit: int, interval_s: float
    ) -> Reply:
        """Redirects are followed here, since httpx would read their bodies with no limit."""
        try:
            request = self._client.build_request("GET", url, headers=headers)
            for _ in range(_MAX_REDIRECTS):
                if self._scrub(str(request.url)) != str(request.url):
                    raise Refused(f"{url.host} gave an address that holds the token")
                self._take_turn(request.url.netloc, interval_s)
                with closing(self._client.send(request, stream=True)) as response:
                    if response.next_request is None:
                        body = self._read(response, limit)
                        return Reply(request.url.host, response.status_code, body, _wait(response))
                    request = response.next_request  # With no Authorization, if the host changes.
            raise Refused(f"{url.host} redirects without end")
        except httpx.UnsupportedProtocol, httpx.InvalidURL, ValueError:
            raise Refused("its address is malformed") from None
        except httpx.HTTPError as error:
            cause = self._scrub(str(error) or type(error).__name__)
            raise Passing(f"no whole answer from {url.host}: {cause}") from None

    def _read(self, response: httpx.Response, limit: int) -> bytes:
        host, deadline = response.url.host, time.monotonic() + MAX_TRANSFER_S
        too_large = Refused(f"{host} sent more than the limit of {limit >> 20} MB")
        # One layer of gzip swells a chunk a thousandfold at most; stacked layers have no bound.
        if response.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
            raise Refused(f"{host} used a compression that was not asked for")
        if int(response.headers.get("Content-Length", 0)) > limit:
            raise too_large
        body = bytearray()
        for chunk in response.iter_bytes():
            if len(body) + len(chunk) > limit:
                raise too_large
            if time.monotonic() > deadline:
                raise Refused(f"{host} took over {MAX_TRANSFER_S / 60:.0f} minutes to answer")
            self._sleep(0)
            body += chunk
        return bytes(body)

    def _take_turn(self, host: bytes, interval_s: float) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                wait_s = self._free_at[host] - now
                if wait_s <= 0:
                    self._free_at[host] = now + interval_s
            self._sleep(wait_s)
            if wait_s <= 0:
                return

    def _sleep(self, seconds: float) -> None:
        if self._stopped.wait(max(seconds, 0)):
            raise GeoError("stopped")

    def _scrub(self, text: str) -> str:
        # A stub of a token is no secret, and would turn up in any text by chance.
        return text.replace(self._secret, "[token]") if len(self._secret) >= 8 else text

    def _scrubbed(self, reply: Reply) -> Reply:
        """Servers quote a token that they reject. Nothing made from their words may hold it."""
        body = self._scrub(reply.body.decode("latin-1")).encode("latin-1")
        return Reply(reply.host, reply.status, body, reply.wait_s)


def _passing(state: tenacity.RetryCallState) -> Passing:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, Passing)
    return error


def _wait(response: httpx.Response) -> float | None:
    """Retry-After, which is seconds or a date."""
    text = response.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        if text.replace(".", "", 1).isdecimal():
            return float(text)
        return parsedate_to_datetime(text).timestamp() - time.time()
    return None
