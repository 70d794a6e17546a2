"""Data sets, names, tracks and GeoJSON, as their makers lay them out."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyproj import Geod, Proj

from geo.imagery import delimited
from geo.imagery.angles import from_utm
from geo.imagery.distance import distance_m
from geo.imagery.errors import GeoError, NoPositionError, UsageError
from geo.imagery.names import read_name
from geo.imagery.photo import Position
from geo.imagery.places import group_places
from geo.imagery.queries import read_queries
from geo.imagery.sources import scan
from geo.imagery.table import read_table
from geo.imagery.tracks import parse_clock_offset, read_gpx

OSV5M = (
    "id,latitude,longitude,thumb_original_url,country,sequence,captured_at,cell,region,sub-region,"
    "unique_region,creator_username\n"
)


def picture(path, clock=None, zone=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if clock:
        exif[0x8769] = {36867: f"2024:05:01 {clock}"} | ({36881: zone} if zone else {})
    Image.new("RGB", (16, 12)).save(path, exif=exif)
    return path


def lats(found):
    return [photo.position.lat for photo in found.photos]


@pytest.fixture
def osv5m(tmp_path):
    rows = {
        "train": {"1234567890123457": -22.5, "0012": -23.5, "999": -24.5},
        "test": {"77": -25.5},
    }
    for part, ids in rows.items():
        lines = [
            f'{id_},{lat},17.1,https://x,NA,s1,1715587200000,"(1, 2)",Erongo,,Erongo_NA,maker\n'
            for id_, lat in ids.items()
        ]
        (tmp_path / f"{part}.csv").write_text(OSV5M + "".join(lines))
        for id_ in ids.keys() - {"999"}:
            picture(tmp_path / "images" / part / "00" / f"{id_}.jpg")
    return tmp_path


@pytest.mark.parametrize("source", [".", "train.csv", "images/train", "images/train/00"])
def test_osv5m_gives_the_rows_whose_photos_are_unpacked(osv5m, source):
    found = scan([osv5m / source])
    assert [(p.path.stem, p.position.lat) for p in found.photos] == [
        ("0012", -23.5),
        ("1234567890123457", -22.5),
    ]
    photo = found.photos[0]
    assert (photo.time, photo.sequence, photo.author) == (1715587200, "s1", "maker")
    assert photo.region == "Erongo_NA"
    assert [file.path for file in found.skipped] == [osv5m / "images/test"] * (source == ".")


def test_osv5ms_test_set_and_its_huge_table(osv5m, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_TABLE_BYTES", 10)
    assert lats(scan([osv5m / "test.csv"])) == [-25.5]
    (query,), _ = read_queries(osv5m / "images/test", each=True)
    assert query.position == Position(-25.5, 17.1)


def test_a_sets_queries_are_indexed_only_when_named(tmp_path):
    part = tmp_path / "images/test"
    for folder, north in (("database", 1), ("queries", 2), ("queries", 3), ("Queries_night", 4)):
        picture(part / folder / f"@0@{north}@.jpg")
    (part / "photos.csv").write_text("image,easting,northing\nqueries/@0@2@.jpg,0,2\n")
    found = scan([tmp_path])
    assert [photo.position.north_m for photo in found.photos] == [1]
    assert [file.path.name for file in found.skipped] == ["Queries_night", "queries"]
    both = scan([tmp_path, part / "queries"])
    assert (len(both.photos), len(both.skipped)) == (3, 1)
    assert len(read_queries(part / "queries", each=True)[0]) == 2


def test_a_folder_called_queries_with_no_database_is_indexed(tmp_path):
    picture(tmp_path / "queries/@0@2@.jpg")
    assert len(scan([tmp_path]).photos) == 1


@pytest.mark.parametrize("pattern", ["{},{}_{}.png", "lat_{},long_{}_{}.png"])
@pytest.mark.parametrize("sides", ["NESW", ("0", "90", "180", "270")])
def test_coordinates_in_names_form_places(tmp_path, pattern, sides):
    for lat in (39.47983, 40.3553):
        for side in sides:
            picture(tmp_path / pattern.format(lat, -104.558, side))
    places = group_places(scan([tmp_path]).photos)
    assert [p.position for p in places] == [Position(lat, -104.558) for lat in (39.47983, 40.3553)]
    headings = {p.path.stem.rpartition("_")[2]: p.heading_deg for p in places[1].photos}
    assert headings == dict(zip(sides, (0, 90, 180, 270), strict=True))


def test_counters_in_names_are_no_headings_and_swapped_names_are_explained(tmp_path):
    for name in ("39.5,-104.5_0", "39.5,-104.5_1", "-104.5,39.5_N", "1,2"):
        picture(tmp_path / f"{name}.png")
    found = scan([tmp_path])
    assert [photo.heading_deg for photo in found.photos] == [None, None]
    assert ["swapped" in file.reason for file in found.skipped] == [True, False]


@given(st.floats(-90, 90), st.floats(-180, 180), st.sampled_from(["", "_N", "_3", " copy"]))
def test_names_give_back_their_coordinates(lat, lon, tail):
    position = read_name(Path(f"{lat:.6f},{lon:.6f}{tail}.png")).position
    assert (position.lat, position.lon) == pytest.approx((lat, lon), abs=1e-6)


@given(st.floats(-999, 999) | st.floats(), st.floats(-999, 999), st.text("_N9., @", max_size=4))
def test_any_name_gives_a_valid_position_or_none(first, second, tail):
    with contextlib.suppress(NoPositionError):
        position = read_name(Path(f"{first},{second}{tail}.png")).position or Position()
        assert abs(position.lat or 0) <= 90 and abs(position.lon or 0) <= 180


@given(st.floats(-79.9, 71.9), st.floats(-179.9, 179.9))
def test_utm_with_its_latitude_band_gives_back_the_position(lat, lon):
    zone, band = int(lon // 6) + 31, "CDEFGHJKLMNPQRSTUVWX"[int(lat // 8) + 10]
    east_m, north_m = Proj(proj="utm", zone=zone, south=lat < 0, ellps="WGS84")(lon, lat)
    position = from_utm(round(east_m, 2), round(north_m, 2), f"{zone}{band}")
    assert (position.lat, position.lon) == pytest.approx((lat, lon), abs=1e-6)


def test_neighbours_either_side_of_a_utm_zone_edge(tmp_path):
    for zone, lon in ((12, -108.0002), (13, -107.9998)):
        east_m, north_m = Proj(proj="utm", zone=zone, ellps="WGS84")(lon, 39)
        picture(tmp_path / f"@{east_m:.2f}@{north_m:.2f}@{zone}@S@.jpg")
    true_m = Geod(ellps="WGS84").inv(-108.0002, 39, -107.9998, 39)[2]
    west, east = (photo.position for photo in scan([tmp_path]).photos)
    assert distance_m(west, east) == pytest.approx(true_m, abs=0.02)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@given(
    st.lists(st.tuples(st.floats(-90, 90), st.floats(-180, 180)), min_size=1, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
    st.permutations(range(3)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "Survey of 2024\n\n"]),
)
def test_any_way_of_saving_a_table_gives_its_numbers(scratch, points, marks, order, codec, title):
    rows = [("File", "LATITUDE", "lng")]
    rows += [("a.jpg", *(repr(x).replace(".", marks[1]) for x in point)) for point in points]
    lines = (marks[0].join(row[column] for column in order) for row in rows)
    (scratch / "t.csv").write_text(title + "\n".join(lines), encoding=codec)
    read = [entry.photo.position for entry in read_table(scratch / "t.csv")]
    assert read == [Position(*point) for point in points]


def gpx(path, *points):
    body = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><ele>{lat * 10}</ele>'
        f"<time>2024-05-01T{clock}Z</time></trkpt>"
        for clock, lat, lon in points
    )
    path.write_text(
        '<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">'
        f"<trk><trkseg>{body}</trkseg></trk></gpx>"
    )
    return path


@pytest.fixture
def track(tmp_path):
    walk = [("08:00:00", 50, 10), ("08:01:40", 50.001, 10), ("09:00:00", 50.1, 10)]
    return gpx(tmp_path / "walk.gpx", *walk, ("10:00:00", 50.1, 10))


@pytest.mark.parametrize(
    ("clock", "zone", "offset", "expected"),
    [
        ("10:00:25", None, "+02:00", 50.00025),
        ("02:00:55", None, "-5h59m30s", 50.00025),
        ("08:00:25", None, "0", 50.00025),
        ("10:00:25", "+02:00", None, 50.00025),
        ("10:00:25", "+02:00", "2h", 50.00025),
        ("10:00:55", "+02:00", "30s", 50.00025),
        ("09:00:25", "+02:00", "+01:00", 50.00025),
        ("07:59:55", None, "0", 50),
        ("09:30:00", None, "0", 50.1),
        ("08:00:25", None, None, "--clock-offset"),
        ("08:30:00", None, "0", "gap"),
        ("10:00:25", None, "0", "outside the GPX track, 2024-05-01 08:00 to 2024-05-01 10:00"),
        (None, None, "0", "no EXIF time"),
    ],
)
def test_photos_are_placed_on_a_track_by_time(tmp_path, track, clock, zone, offset, expected):
    found = scan(
        [picture(tmp_path / "a.jpg", clock, zone)], [track], offset and parse_clock_offset(offset)
    )
    if isinstance(expected, str):
        assert expected in found.skipped[0].reason
    else:
        assert lats(found) == pytest.approx([expected], abs=1e-9)
        assert found.photos[0].elevation_m == pytest.approx(expected * 10)


def test_a_track_in_the_folder_waits_for_a_clock_offset(tmp_path, track):
    picture(tmp_path / "a.jpg", "08:00:00")
    picture(tmp_path / "1.5,2.5.jpg", "08:00:00")
    assert "walk.gpx, add --clock-offset" in scan([tmp_path]).skipped[0].reason
    assert lats(scan([tmp_path], clock_offset_s=0)) == [1.5, 50]
    assert lats(scan([tmp_path / "a.jpg", track], clock_offset_s=0)) == [50]
    with pytest.raises(UsageError, match="--gpx"):
        scan([tmp_path / "a.jpg"], clock_offset_s=0)
    gpx(tmp_path / "other.GPX", ("08:00:00", 51, 10))
    assert "two GPX tracks" in scan([tmp_path], clock_offset_s=0).skipped[0].reason


def test_a_track_across_longitude_180(tmp_path):
    track = gpx(tmp_path / "t.gpx", ("08:00:00", 1, 179.999), ("08:00:40", 1, -179.999))
    (photo,) = scan([picture(tmp_path / "a.jpg", "08:00:30")], [track], 0).photos
    assert photo.position.lon == pytest.approx(-179.9995, abs=1e-9)


@pytest.mark.parametrize("text", ["2", "", "-", "1:75", "1.2.3h", "noon"])
def test_an_offset_needs_a_unit(text):
    with pytest.raises(UsageError, match="no clock offset"):
        parse_clock_offset(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<gpx><trk>", "not a readable GPX"),
        ('<?xml version="1.0" encoding="none"?><gpx/>', "not a readable GPX"),
        ('<gpx><trkpt lat="1" lon="2"/></gpx>', "no track points with times"),
        ('<gpx><trkpt lat="120" lon="2"/></gpx>', "point 1.*swapped"),
        ('<gpx><trkpt lat="1" lon="2"><time>noon</time></trkpt></gpx>', "point 1: 'noon'"),
    ],
)
def test_bad_tracks_name_their_fault(tmp_path, content, message):
    (tmp_path / "t.gpx").write_text(content)
    with pytest.raises(GeoError, match=message):
        read_gpx(tmp_path / "t.gpx")


def points(path, coordinates, properties, kind="Point", **members):
    feature = {"geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}
    path.write_text(json.dumps({"features": [feature], **members}), encoding="utf-8-sig")
    return path


def test_geojson_points(tmp_path):
    picture(tmp_path / "img/1234567890123457.jpg")
    details = {"ID": 1234567890123457, "Azimuth": "NE", "lat": 0, "author": None}
    other = points(tmp_path / "survey.geojson", [-3.5, 40.25, 1.609], details)
    assert "survey.geojson has the positions" in scan([tmp_path]).skipped[0].reason
    (photo,) = scan([other]).photos
    assert (photo.position, photo.heading_deg) == (Position(40.25, -3.5), 45)
    assert (photo.elevation_m, photo.author) == (1.609, None)
    other.rename(tmp_path / "photos.geojson")
    assert scan([tmp_path]).photos == [photo]


def test_geojson_in_another_coordinate_system(tmp_path):
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32610"}}
    path = points(tmp_path / "p.json", [545981.19, 4184971.70], {"photo": "a.jpg"}, crs=crs)
    position = read_table(path)[0].photo.position
    assert (position.lat, position.lon) == pytest.approx((37.81098, -122.47762), abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([40, -105], {"image": "a.jpg"}), "feature 1, column latitude: '-105'.*swapped"),
        (([[1, 2], [3, 4]], {"image": "a.jpg"}, "LineString"), "feature 1.*not a point"),
        (([1, 2], {"colour": "red"}), "property called image"),
    ],
)
def test_bad_geojson_names_its_fault(tmp_path, arguments, message):
    with pytest.raises(GeoError, match=message):
        read_table(points(tmp_path / "p.geojson", *arguments))


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["image", "time", "heading", "frame"]), inner)
    ),
    max_leaves=5,
)


@given(JSON | st.tuples(st.floats(), st.floats()), JSON)
def test_no_geojson_ends_in_a_traceback(scratch, coordinates, properties):
    with contextlib.suppress(GeoError):
        entries = read_table(points(scratch / "p.geojson", coordinates, properties))
        assert all(abs((e.photo.position or Position()).lat or 0) <= 90 for e in entries)
