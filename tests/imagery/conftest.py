"""Stand-ins for Panoramax and Mapillary on loopback, with a second server for their photos."""

import io
import json
import math
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest
from PIL import Image

from geo.imagery.collect import mapillary, panoramax, web

TOKEN = "MLY|123|0123456789abcdef0123456789abcdef"


@dataclass
class Shot:
    id: str
    lon: float
    lat: float
    pano: bool = False
    year: int = 2024
    author: str = "contributor"
    edit: object = None  # Changes the item before it is sent.

    @property
    def moment(self):
        return datetime(self.year, 12, 31, 20, tzinfo=UTC)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        stand_in, role, url = self.server.stand_in, self.server.role, urlsplit(self.path)
        request = SimpleNamespace(
            path=unquote(url.path),
            query=dict(parse_qsl(url.query)),
            token=self.headers.get("Authorization"),
            raw=self.path + str(self.headers),
            at=time.monotonic(),
        )
        stand_in.log[role].append(request)
        try:
            answer = stand_in.script[role].popleft()
        except IndexError:
            answer = getattr(stand_in, role)
        status, body, *rest = answer(request) if callable(answer) else answer
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Length": len(body)} | dict(*rest)
        self.close_connection = headers["Content-Length"] != len(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class StandIn:
    """`script[role]` holds answers that come before the usual ones; `log[role]` the requests."""

    token = TOKEN

    def __init__(self, kind):
        self.kind, self.service = kind, "mapillary" if kind == "mapillary" else "panoramax"
        self.shots, self.files, self.urls = [], {}, {}
        self.script, self.log = defaultdict(deque), defaultdict(list)
        self.too_dense, self.expired = math.inf, False

    def add(self, lon, lat, id=None, **details):
        self.shots.append(Shot(id or str(1000 + len(self.shots)), lon, lat, **details))
        return self.shots[-1]

    def api(self, request):
        return (self.mapillary if self.kind == "mapillary" else self.panoramax)(request)

    def photos(self, request):
        if request.query.get("expired"):
            return 403, b"URL signature expired"
        id_ = request.path.removeprefix("/sd/")
        if id_ in self.files:
            return self.files[id_]
        shot = next(shot for shot in self.shots if shot.id == id_)
        file = io.BytesIO()
        Image.new("RGB", (64, 32 if shot.pano else 48), "teal").save(file, "JPEG")
        return 200, file.getvalue()

    def inside(self, request):
        west, south, east, north = map(float, request.query["bbox"].split(","))
        shots = [s for s in self.shots if west <= s.lon <= east and south <= s.lat <= north]
        centre = (west + east) / 2, (south + north) / 2
        shots.sort(key=lambda shot: math.dist(centre, (shot.lon, shot.lat)))
        return shots, (east - west) * (north - south)

    def link(self, shot, expired):
        return f"{self.urls['photos']}/sd/{quote(shot.id, safe='')}{'?expired=1' * expired}"

    def panoramax(self, request):
        """The catalogue filters by field of view, and here ignores dates; an instance refuses."""
        assert request.path == "/api/search"
        if "filter" in request.query and self.kind == "instance":
            return 400, {"message": "Unsupported filter", "status_code": 400}
        ids = request.query.get("ids")
        shots = [s for s in self.shots if s.id == ids] if ids else self.inside(request)[0]
        shots = [shot for shot in shots if shot.pano or "filter" not in request.query]
        items = []
        for shot in shots[: int(request.query.get("limit", 10))]:
            item = {
                "id": shot.id,
                "collection": "drive",
                "geometry": {"type": "Point", "coordinates": [shot.lon, shot.lat]},
                "providers": [{"name": shot.author, "roles": ["producer"]}],
                "properties": {
                    "datetime": shot.moment.isoformat(),
                    "license": "CC-BY-SA-4.0",
                    "view:azimuth": 90,
                    "pers:interior_orientation": {"field_of_view": 360} if shot.pano else {},
                },
                "assets": {
                    "sd": {"href": self.link(shot, self.expired and not ids)},
                    "thumb": {"href": f"{self.urls['photos']}/thumb"},
                },
            }
            items.append(edited(shot, item))
        return 200, {"features": items}

    def mapillary(self, request):
        def error(message, code=1):
            return 500, {"error": {"message": message, "type": "MLYApiException", "code": code}}

        def item(shot, expired):
            fields = {
                "sequence": "drive",
                "captured_at": int(shot.moment.timestamp() * 1000),
                "geometry": {"type": "Point", "coordinates": [shot.lon + 1e-5, shot.lat]},
                "computed_geometry": {"type": "Point", "coordinates": [shot.lon, shot.lat]},
                "compass_angle": 80,
                "computed_compass_angle": 90,
                "is_pano": shot.pano,
                "creator": {"username": shot.author},
                "thumb_2048_url": self.link(shot, expired),
            }
            asked = request.query["fields"].split(",")
            return edited(shot, {"id": shot.id} | {k: v for k, v in fields.items() if k in asked})

        if request.token != f"OAuth {TOKEN}":
            return error(f"Invalid OAuth 2.0 Access Token: {request.token}", 190)
        if request.path != "/images":
            return 200, item(next(s for s in self.shots if s.id == request.path[1:]), False)
        shots, area = self.inside(request)
        if area > 0.01:
            return error("Bounding box area is too large. Maximum allowed area is 0.010")
        if len(shots) > self.too_dense:
            return error("Please reduce the amount of data you're asking for")
        start = datetime.fromisoformat(request.query.get("start_captured_at", "1970-01-01T00:00Z"))
        end = datetime.fromisoformat(request.query.get("end_captured_at", "2100-01-01T00:00Z"))
        shots = [s for s in shots if start <= s.moment <= end]
        shots = [shot for shot in shots if shot.pano or "is_pano" not in request.query]
        return 200, {"data": [item(s, self.expired) for s in shots[: int(request.query["limit"])]]}


def edited(shot, item):
    if shot.edit:
        shot.edit(item)
    return item


@pytest.fixture
def stand_in(request, monkeypatch):
    """A service of the kind `catalogue`, `instance` or, by default, `mapillary`."""
    stand_in = StandIn(getattr(request, "param", "mapillary"))
    servers = []
    for role in ("api", "photos"):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket.listen(64)
        server.stand_in, server.role = stand_in, role
        server.handle_error = lambda *_: None  # Clients hang up on answers that are too large.
        stand_in.urls[role] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.append(server)
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(web, "FIRST_WAIT_S", 0.001)
    for module in (panoramax, mapillary):
        monkeypatch.setattr(module, "URL", stand_in.urls["api"])
        monkeypatch.setattr(module, "PAGE_SIZE", 20)
        monkeypatch.setattr(module, "REQUESTS_PER_S", 1e6)
    yield stand_in
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def capped():
    """Runs a script with 400 MB more than its imports took and 10 s of processor time."""
    if sys.platform != "linux":
        pytest.skip("measures memory through /proc")
    cap = (
        "import resource, cv2; cv2.setNumThreads(1)\n"
        "size = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (size + 400 * 2**20,) * 2)\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (10, 10))\n"
    )

    def run(imports, script, folder):
        command = [sys.executable, "-c", f"{imports}\n{cap}{script}"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return run
