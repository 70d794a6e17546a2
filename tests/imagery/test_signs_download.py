import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from geo.imagery.errors import GeoError
from geo.imagery.signs.download import download_archives

BODY = bytes(range(256)) * 40
ARCHIVES = {"a.zip": hashlib.md5(BODY).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append(asked)
        start = asked if self.server.ranges else 0
        if self.path != "/a.zip" or start >= len(BODY):
            self.send_error(416 if start else 404)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(BODY) - start))
        self.end_headers()
        self.wfile.write(BODY[start : start + self.server.breaks_after])

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.ranges, server.breaks_after = [], True, len(BODY)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_resumes_within_a_run_and_across_runs(server, tmp_path):
    server.breaks_after = 2000
    with pytest.raises(GeoError, match="again to resume"):
        download_archives(tmp_path, server.url, ARCHIVES)
    assert not (tmp_path / "a.zip").exists()
    for _ in range(2):
        assert download_archives(tmp_path, server.url, ARCHIVES)[0].read_bytes() == BODY
    assert server.asked == [0, 2000, 4000, 6000, 8000, 10000]


@pytest.mark.parametrize(("ranges", "held"), [(False, 500), (True, len(BODY))])
def test_a_server_without_ranges_and_a_part_that_is_whole(server, tmp_path, ranges, held):
    server.ranges = ranges
    (tmp_path / "a.zip.part").write_bytes(BODY[:held])
    assert download_archives(tmp_path, server.url, ARCHIVES)[0].read_bytes() == BODY


def test_a_wrong_checksum_leaves_nothing(server, tmp_path):
    with pytest.raises(GeoError, match="checksum"):
        download_archives(tmp_path, server.url, {"a.zip": "0" * 32})
    assert not list(tmp_path.iterdir())


def test_another_file_of_that_name_is_kept(server, tmp_path):
    (tmp_path / "a.zip").write_text("mine")
    with pytest.raises(GeoError, match="Move it away"):
        download_archives(tmp_path, server.url, ARCHIVES)
    assert (tmp_path / "a.zip").read_text() == "mine"


def test_the_servers_refusal_is_shown(server, tmp_path):
    with pytest.raises(GeoError, match="404"):
        download_archives(tmp_path, server.url, {"b.zip": ""})
