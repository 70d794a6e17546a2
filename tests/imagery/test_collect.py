"""The collectors, over real HTTP against the stand-ins of conftest.py."""

import csv
import io
import itertools
import json
import subprocess
import sys
import threading
import time
from datetime import date

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyproj import Geod
from typer.testing import CliRunner

from geo import api
from geo.cli.main import app
from geo.imagery.collect import collector, mapillary, survey
from geo.imagery.collect.area import cover, find_area
from geo.imagery.collect.folder import open_collection
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.sources import scan
from geo.imagery.views import load_views

BOX = (10.0, 50.0, 10.08, 50.05)
EVERY_KIND = pytest.mark.parametrize(
    "stand_in", ["catalogue", "instance", "mapillary"], indirect=True
)
BOTH_SERVICES = pytest.mark.parametrize("stand_in", ["catalogue", "mapillary"], indirect=True)
PANORAMAX = pytest.mark.parametrize("stand_in", ["catalogue"], indirect=True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def collect(stand_in, out):
    def run(**options):
        area = {} if options.keys() & {"state", "county", "regions"} else {"bbox": BOX}
        return api.collect(stand_in.service, out, url=stand_in.urls["api"], **area | options)

    return run


def street(stand_in, count, **details):
    """Photos 72 m apart."""
    start = len(stand_in.shots)
    return [stand_in.add(10.01 + (start + n) / 1000, 50.01, **details) for n in range(count)]


def rows(folder):
    with (folder / "photos.csv").open(encoding="utf-8", newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: float(row["lon"]))


def assert_whole(folder, count):
    found = scan([folder])
    assert (len(found.photos), len(rows(folder)), found.skipped) == (count, count, [])
    assert all(load_views(photo, 16) for photo in found.photos)
    assert not list(folder.rglob("*part"))
    return found.photos


def error(status, message, code=1, **headers):
    return status, {"error": {"message": message, "code": code}, "message": message}, headers


@EVERY_KIND
def test_the_folder_has_credits_and_its_spheres_are_cut(stand_in, collect, out):
    street(stand_in, 1, pano=True, author="Zoë")
    street(stand_in, 1)
    stand_in.add(10.2, 50.01)
    result = collect(places=5)
    assert (result.places, result.downloaded, result.panoramas) == (2, 2, 1)
    assert "Only 2 of the 5" in result.notes[0]
    sphere, flat = sorted(assert_whole(out, 2), key=lambda photo: photo.position.lon)
    assert (sphere.position.lat, sphere.position.lon, sphere.heading_deg) == (50.01, 10.01, 90)
    assert (sphere.author, sphere.license, sphere.sequence) == ("Zoë", "CC-BY-SA-4.0", "drive")
    assert (sphere.link[-5:], sphere.time) == ("=1000", 1735675200)
    assert [len(load_views(photo, 16)) for photo in (sphere, flat)] == [4, 1]


def test_collect_then_index_as_typed(stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in.add(-105.01, 40.01, pano=True)
    stand_in.add(-105.02, 40.01, year=2020)
    line = f"collect mapillary --url {stand_in.urls['api']} --bbox -105.05,40,-105,40.05 out"
    geo = CliRunner().invoke
    assert json.loads(geo(app, f"{line} --since 2024-01-01 --json").stdout)["panoramas"] == 1
    assert "out holds 2 places" in geo(app, line).stdout
    assert "2 places in 5 views" in geo(app, "index out --method hsv").stdout
    assert isinstance(geo(app, f"{line} --bbox here").exception, UsageError)


@EVERY_KIND
def test_answers_that_are_cut_short_lose_nothing(stand_in, collect, out):
    shots = street(stand_in, 45)
    assert collect().places == 45
    assert [float(row["lon"]) for row in rows(out)] == pytest.approx([s.lon for s in shots])


@BOTH_SERVICES
def test_a_crowded_centre_is_sampled_like_the_rest_and_not_listed(stand_in, collect, out):
    for lon, lat in np.random.default_rng(0).uniform(-0.001, 0.001, (2000, 2)).tolist():
        stand_in.add(10.041 + lon, 50.026 + lat)
    for x, y in itertools.product(range(16), repeat=2):
        stand_in.add(10.0025 + 0.005 * x, 50.0015 + 0.0031 * y)
    collect(places=24)
    points = [(float(row["lon"]), float(row["lat"])) for row in rows(out)]
    nearest_m = min(
        Geod(ellps="WGS84").inv(*a, *b)[2] for a, b in itertools.combinations(points, 2)
    )
    quarters = np.histogram2d(*np.array(points).T, bins=2, range=(BOX[::2], BOX[1::2]))[0]
    assert len(points) == 24
    assert nearest_m > 700  # A perfect grid would have 1,150 m.
    assert quarters.min() >= 4
    assert len(stand_in.log["api"]) < 70  # Listing everything would take over 200.


@BOTH_SERVICES
def test_spheres_are_preferred_even_when_a_full_answer_hides_them(stand_in, collect):
    for n in range(6):
        stand_in.add(10.005 + n * 0.014, 50.0249, pano=True)
        for _ in range(25):
            stand_in.add(10.005 + n * 0.014, 50.025)
    stand_in.add(10.04, 50.049)
    result = collect(places=7)
    assert (result.downloaded, result.panoramas) == (7, 6)


@EVERY_KIND
def test_dates_are_inclusive_and_flat_photos_can_be_refused(stand_in, collect, out):
    for year in range(2019, 2024):
        street(stand_in, 1, year=year, pano=True)
    street(stand_in, 1, year=2021)
    collect(since=date(2020, 12, 31), until=date(2022, 12, 31), only_360=True)
    assert [row["time"][:4] for row in rows(out)] == ["2020", "2021", "2022"]


def test_boxes_too_large_or_too_dense_are_split_and_not_retried(stand_in, collect, monkeypatch):
    monkeypatch.setattr(mapillary.Mapillary, "max_side_deg", 1.0)
    street(stand_in, 12)
    stand_in.too_dense = 5
    assert collect(bbox=(10, 50, 10.2, 50.2)).places == 12
    boxes = [request.query["bbox"] for request in stand_in.log["api"]]
    assert len(boxes) == len(set(boxes))


def test_a_service_that_refuses_every_box_is_given_up(stand_in, collect, monkeypatch):
    monkeypatch.setattr(survey, "MAX_REFUSALS_IN_A_ROW", 10)
    stand_in.too_dense = -1
    with pytest.raises(GeoError, match="reduce the amount"):
        collect()


@pytest.mark.parametrize(
    ("answer", "pause_s"),
    [
        (error(403, "Application request limit reached", 4, **{"Retry-After": "0.1"}), 0.1),
        (error(403, "Application request limit reached", 4), 0),
        ((429, b"slow down", {"Retry-After": "0.1"}), 0.1),
        ((503, b"", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), 0),
        (error(500, "temporarily unavailable", 2), 0),
        ((200, b"<html>a proxy's page</html>"), 0),
        ((200, b'{"data": [', {"Content-Length": 500}), 0),
    ],
)
def test_passing_failures_are_retried_after_the_pause_asked_for(stand_in, collect, answer, pause_s):
    street(stand_in, 1)
    stand_in.script["api"].append(answer)
    assert collect().places == 1
    first, second = stand_in.log["api"]
    assert second.at - first.at >= pause_s


def test_requests_keep_to_the_services_rate(stand_in, collect, monkeypatch):
    monkeypatch.setattr(mapillary, "REQUESTS_PER_S", 40)
    street(stand_in, 1)
    started = time.monotonic()
    collect(bbox=(10, 50, 10.28, 50.28))
    assert len(stand_in.log["api"]) == 9
    assert stand_in.log["api"][-1].at - started >= 8 / 40


@pytest.mark.parametrize(
    ("stand_in", "answer", "message", "attempts"),
    [
        ("mapillary", error(200, "Invalid OAuth 2.0 Access Token", 190), "MAPILLARY_TOKEN", 1),
        ("mapillary", error(400, "Error verifying the token"), "MAPILLARY_TOKEN", 1),
        ("mapillary", error(500, "temporarily unavailable", 2), "unavailable.*resume", 5),
        ("mapillary", (429, b"", {"Retry-After": "86400"}), "1,440 minutes", 1),
        ("instance", error(400, "Invalid date"), "400: Invalid date", 1),
        ("catalogue", (400, b"not JSON"), "400: not JSON", 1),
        ("catalogue", (302, b"", {"Location": "/api/search"}), "redirects without end", 8),
        ("catalogue", (200, {"features": []}), "no openly licensed photos", 1),
    ],
    indirect=["stand_in"],
)
def test_lasting_failures_show_the_servers_words(stand_in, collect, answer, message, attempts):
    stand_in.script["api"] += [answer] * 20
    with pytest.raises(GeoError, match=message):
        collect()
    assert len(stand_in.log["api"]) == attempts


def test_a_rejected_token_is_not_shown(stand_in, collect, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", "MLY|9|feedfacefeedface")
    with pytest.raises(GeoError, match=r"Invalid OAuth 2\.0 Access Token") as raised:
        collect()
    assert "feedface" not in str(raised.value)


def test_the_token_reaches_no_file_output_or_other_host(stand_in, collect, out):
    elsewhere, secret = stand_in.urls["photos"], stand_in.token.rpartition("|")[2]
    street(stand_in, 1, author=stand_in.token)
    street(stand_in, 1, edit=lambda i: i.update(thumb_2048_url=f"{elsewhere}/sd/1001?t={secret}"))
    stand_in.script["api"].append(lambda r: (302, b"", {"Location": elsewhere + r.raw.split()[0]}))
    stand_in.script["photos"].append((503, b""))
    result = collect()
    assert (result.places, stand_in.log["photos"][0].path) == (2, "/images")
    stand_in.script["api"].append((302, b"", {"Location": f"{elsewhere}/?t={secret}"}))
    with pytest.raises(GeoError, match="holds the token") as raised:
        collect()
    seen = [request.raw for request in stand_in.log["photos"]] + [str(result), str(raised.value)]
    seen += [file.read_text("latin-1") for file in out.rglob("*") if file.is_file()]
    assert not any(secret in text for text in seen)


def test_the_token_is_needed_and_goes_to_no_other_address(stand_in, monkeypatch):
    with pytest.raises(UsageError, match="only to Mapillary"):
        mapillary.Mapillary("https://example.invalid")
    monkeypatch.delenv("MAPILLARY_TOKEN")
    with pytest.raises(UsageError, match="MAPILLARY_TOKEN"):
        mapillary.Mapillary(stand_in.urls["api"])


@BOTH_SERVICES
def test_expired_links_redirects_and_dropped_connections(stand_in, collect, out):
    street(stand_in, 1)
    stand_in.expired = True
    stand_in.script["photos"] += [
        stand_in.photos,
        (200, b"\xff\xd8 half", {"Content-Length": 999}),
        (307, b"", {"Location": f"{stand_in.urls['photos']}/sd/1000?moved=1"}),
    ]
    assert collect().failed == []
    assert stand_in.log["photos"][-1].query == {"moved": "1"}
    assert_whole(out, 1)


@BOTH_SERVICES
def test_photos_that_cannot_be_had_are_replaced(stand_in, collect, out):
    bad = [(404, b"gone"), (200, b"<html>"), (200, b""), (500, b"")]
    for shot, answer in zip(street(stand_in, 4, pano=True), bad, strict=True):
        stand_in.files[shot.id] = answer
    street(stand_in, 2)
    result = collect(places=2)
    assert result.failed and all(failure.link[-4:] < "1004" for failure in result.failed)
    assert_whole(out, 2)


def test_downloads_stop_when_all_of_them_fail(stand_in, collect, monkeypatch):
    monkeypatch.setattr(collector, "MAX_FAILURES_IN_A_ROW", 3)
    stand_in.files = {shot.id: (404, b"gone") for shot in street(stand_in, 5)}
    with pytest.raises(GeoError, match=r"3 downloads in a row.*gone"):
        collect()


def test_mapillarys_missing_fields(stand_in, collect, out):
    def without(*names):
        return lambda item: [item.pop(name) for name in names]

    street(stand_in, 1, edit=without("computed_geometry", "computed_compass_angle"))
    street(stand_in, 1, edit=without("creator", "sequence", "captured_at", "is_pano"))
    street(stand_in, 1, edit=without("geometry", "computed_geometry"))
    street(stand_in, 1, edit=without("thumb_2048_url"))
    assert [failure.reason for failure in collect().failed] == ["the service has no file for it"]
    raw, bare = rows(out)
    assert (float(raw["lon"]), float(raw["heading"])) == (10.01001, 80)
    assert (bare["author"], bare["time"], bare["sequence"]) == ("unknown", "", "")


@PANORAMAX
def test_panoramaxs_licences_yaw_and_cropped_spheres(stand_in, collect, out):
    def setting(values):
        return lambda item: item["properties"].update(values)

    camera = {"field_of_view": 360, "sensor_array_dimensions": [8000, 4000]}
    cropped = {"pers:interior_orientation": camera | {"visible_area": [1500, 1000, 1500, 1000]}}
    shot, *_ = street(stand_in, 1, edit=setting(cropped | {"pers:yaw": 90}))
    Image.new("RGB", (250, 100)).save(file := io.BytesIO(), "JPEG")
    stand_in.files[shot.id] = 200, file.getvalue()
    street(stand_in, 1, edit=setting({"license": "proprietary"}))
    street(stand_in, 1, edit=lambda item: item.update(properties=None, assets=[]))
    collect()
    (photo,) = assert_whole(out, 1)
    assert [view.heading_deg for view in load_views(photo, 16)] == [90, 180, 270]


@PANORAMAX
def test_a_servers_text_stays_text(stand_in, collect, out, tmp_path):
    authors = ["=cmd()", "<script>alert(1)</script>", '@a,"b"\r\n=c', "'+1"]
    for index, author in enumerate(authors):
        street(stand_in, 1, id=f"../../escape{index}", author=author)
    collect()
    assert [row["author"][0] for row in rows(out)] == ["'", "<", "'", "'"]
    read = {photo.author for photo in assert_whole(out, 4)}
    assert read == {author.replace("\r\n", "  ") for author in authors}
    assert not list(tmp_path.parent.rglob("*escape*"))


@PANORAMAX
def test_a_killed_run_leaves_whole_photos_and_resumes(stand_in, collect, out):
    street(stand_in, 12)
    stalled, release = threading.Semaphore(0), threading.Event()

    def stall(request):
        stalled.release()
        release.wait(60)
        return 500, b""

    stand_in.script["photos"] += [stand_in.photos] * 5 + [stall] * 4
    box, url = ",".join(map(str, BOX)), stand_in.urls["api"]
    arguments = ["collect", "panoramax", "--bbox", box, "--places", "10", "--url", url, str(out)]
    with subprocess.Popen([sys.executable, "-m", "geo.cli", *arguments]) as process:
        in_parallel = all(stalled.acquire(timeout=60) for _ in range(4))
        process.kill()
    release.set()
    assert in_parallel
    assert_whole(out, 5)
    # What a kill at the two other moments leaves: a staged file, and a row ahead of its file.
    (out / ".x.jpg.geo-part").write_bytes(b"half")
    with (out / "photos.csv").open("a") as table:
        table.write("images/x.jpg,50.0")
    assert collect(places=10).downloaded == 5
    assert_whole(out, 10)
    stand_in.log.clear()
    assert (collect(places=10).downloaded, stand_in.log) == (0, {})


def test_a_users_table_and_a_second_collector_are_refused(stand_in, collect, out):
    with open_collection(out), pytest.raises(GeoError, match="Another geo"):
        collect()
    (out / "photos.csv").write_text("image,lat,lon\nmine.jpg,1,2\n")
    with pytest.raises(GeoError, match="left alone"):
        collect()
    assert (out / "photos.csv").read_text() == "image,lat,lon\nmine.jpg,1,2\n"


@PANORAMAX
def test_states_counties_region_files_and_longitude_180_share_a_folder(
    stand_in, collect, out, tmp_path
):
    boulder, denver, cheyenne = (-105.27, 40.01), (-104.99, 39.74), (-104.82, 41.14)
    for point in (boulder, denver, cheyenne, (179.99, -16.8), (-179.99, -16.8), (-104.1, 41.9)):
        stand_in.add(*point)
    triangle = {
        "type": "Polygon",
        "coordinates": [[[-105, 41], [-104, 41], [-105, 42], [-105, 41]]],
    }
    (tmp_path / "area.geojson").write_text(json.dumps(triangle))
    assert collect(county="boulder county, CO").places == 1
    assert collect(state="colorado").downloaded == 1
    assert collect(regions=tmp_path / "area.geojson").downloaded == 1
    assert collect(bbox=(179.9, -17, -179.9, -16)).downloaded == 2
    assert [float(row["lon"]) for row in rows(out)] == [-179.99, -105.27, -104.99, -104.82, 179.99]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "Colorada"}, "Did you mean Colorado"),
        ({"county": "Washington"}, "31 counties.*Colorado 08121"),
        ({"county": "Dona Ana", "state": "UT"}, "No county of Utah"),
        ({"state": "Utah", "bbox": BOX}, "one area"),
        ({"bbox": (40, -105, 41, -104)}, "Longitude comes first"),
        ({"bbox": (11, 50, 10, 51)}, "empty"),
        ({"bbox": (1, 2, 3)}, "four numbers"),
        ({"bbox": (-180, -90, 180, 90)}, "limit"),
        ({"since": date(2024, 1, 2), "until": date(2024, 1, 1)}, "No date"),
    ],
)
def test_wrong_calls_touch_nothing(stand_in, collect, out, options, message):
    with pytest.raises(UsageError, match=message):
        collect(**options)
    assert not out.exists() and not stand_in.log


@given(st.floats(-180, 170), st.floats(-90, 80), st.floats(0.001, 0.9), st.floats(0.001, 0.9))
def test_boxes_cover_the_area_within_mapillarys_cap(west, south, width, height):
    outline = find_area((west, south, west + width, south + height), None, None, None)
    boxes = [shapely.box(*box) for box in cover(outline, mapillary.Mapillary.max_side_deg)]
    assert max(box.area for box in boxes) < 0.01
    assert shapely.union_all(boxes).area == pytest.approx(width * height)
