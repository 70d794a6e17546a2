import contextlib
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geo.imagery import delimited
from geo.imagery.angles import parse_degrees
from geo.imagery.errors import GeoError
from geo.imagery.photo import Photo, Position
from geo.imagery.table import read_table

CLEAN = "image,lat,lon,heading\nä/a.jpg,51.5,-0.125,90\nb.jpg,-33.25,151.2,270\n"
PHOTOS = [
    Photo(Path("ä/a.jpg"), Position(51.5, -0.125), 90),
    Photo(Path("b.jpg"), Position(-33.25, 151.2), 270),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "photos.csv"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [entry.photo for entry in read_table(path)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "  "),
        CLEAN.replace("/", "\\"),
        'Photo, place and "time\n\n' + CLEAN.replace("\n", "\n,,,\n\n"),
        "sep=;\nimage;lat;lon;heading\nä/a.jpg;51,5;-0,125;90\nb.jpg;-33,25;151,200;270\n",
        "Azimuth,LNG,Latitude (°),File Name,x\nE,-0.125,51.5,ä/a.jpg,\nwest,151.2,-33.25,b.jpg,1",
        "path|lat|long|heading\nä/a.jpg|51°30'N|0.125 W|90°\nb.jpg|S 33 15 0|151.2|-90\n",
    ],
)
def test_tables_as_people_save_them(read, content):
    assert read(content) == PHOTOS


def test_text_stays_text(read):
    (photo,) = read(
        "image,lat,lon,place,sequence,region,author,license\n"
        "007.jpg,1,2,007,1234567890123456,NA,=cmd(),<script>\n"
    )
    assert (photo.place, photo.sequence, photo.region) == ("007", "1234567890123456", "NA")
    assert (photo.author, photo.license) == ("=cmd()", "<script>")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\nimage,lat,lon\n\na.jpg,151.2,-33\n", "line 4, column lat: '151.2'.*swapped"),
        ("image,lat,lon\na.jpg,1,200\n", "line 2, column lon"),
        ("image,lat,lon\na.jpg,1,\n", "line 2, column lon"),
        ("image,lat,lon\na.jpg,3 W,40 N\n", "not a latitude"),
        ("image,lat,lon\na.jpg,inf,1\n", "not a latitude"),
        ("image,lat,lon\na.jpg,51,5,0,1\n", "line 2: 5 cells under 3"),
        ("image,lat,lon\n,1,2\n", "names no file"),
        ('image,lat,lon\n"a.jpg,1,2\nb.jpg,1,2\n', "line 2: a quote"),
        ("image,lat,x\na.jpg,1,2\n", "lat and lon"),
        ("image,lat,lon,lat\na.jpg,1,2,3\n", "second column"),
        ("a.jpg,1,2\n", "no header"),
        ("", "no header"),
        ("image,frame\na.jpg,1.5\n", "whole number"),
        ("image,lat,lon,heading\na.jpg,1,2,up\n", "not a heading"),
        ("image;lat;lon;elevation\na.jpg;1;2;1,609\n", "decimals or for thousands"),
        ("image,frame,time\na.jpg,1,01/02/2024\n", "day or the month"),
        ("image,frame,time\na.jpg,1,45413.5\n", "days or seconds"),
        ("image,easting,northing,zone\na.jpg,500000,4000000,33\n", "UTM zone"),
    ],
)
def test_faults_name_their_cause(read, content, message):
    with pytest.raises(GeoError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "metres"),
    [
        ('image,lat,lon,elevation\na,1.5,2,"1,609"', 1609),
        ("image;lat;lon;elevation\na;1,5;2;1.609", 1609),
        ("image;lat;lon;elevation\na;1,5;2;1,609", 1.609),
        ("image;easting;northing;elevation\na;545.981,19;4.184.971,7;1.609", 1609),
        ("image;lat;lon;elevation\na;1;2;1 609,5", 1609.5),
        ("image,lat,lon,Altitude (ft)\na,1,2,5280", 1609.344),
    ],
)
def test_elevations(read, content, metres):
    assert read(content)[0].elevation_m == pytest.approx(metres)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-05-13T10:00:00+02:00", "2024:05:13 08:00:00", "13.05.2024 08:00", "13/05/24 8:00"),
        *("5/13/2024 8:00 AM", "13 May 2024 08:00", "1715587200", "1715587200000"),
        *("20240513_080000", "20240513080000", "2024/05/13 08:00"),
    ],
)
def test_times(read, text):
    (photo,) = read(f"image,frame,time\na.jpg,1,{text}\n")
    assert photo.time == datetime(2024, 5, 13, 8, tzinfo=UTC).timestamp()


def test_one_date_settles_the_order_of_the_others(read):
    photos = read("image,frame,date,time\na,1,01/02/2024,08:00\nb,2,13/02/2024,09:00\n")
    assert photos[0].time == datetime(2024, 2, 1, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "lat", "lon"),
    [
        ("545981.19,4184971.70,10S", 37.81098, -122.47762),
        ("334900.6,6252288.8,56H", -33.8568, 151.2153),
        ("334900.6,6252288.8,56S", -33.8568, 151.2153),
    ],
)
def test_utm(read, cells, lat, lon):
    position = read(f"image,easting,northing,zone\na.jpg,{cells}\n")[0].position
    assert (position.lat, position.lon) == pytest.approx((lat, lon), abs=2e-5)


def test_an_oversized_table_is_refused(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_TABLE_BYTES", 10)
    with pytest.raises(GeoError, match="limit"):
        read(CLEAN)


@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 599), st.sampled_from("EW"))
def test_sexagesimal_degrees(degrees, minutes, tenths, side):
    expected = (degrees + minutes / 60 + tenths / 36000) * (1 if side == "E" else -1)
    text = f"{degrees}° {minutes}' {tenths / 10}\" {side}"
    assert parse_degrees(text, "ew") == pytest.approx(expected)


@given(
    st.sampled_from(["lat,lon", "frame,time", "easting,northing,zone", "heading,elevation"]),
    st.lists(st.text('0123456789.,-:/ "eNS°\n', max_size=12), max_size=4) | st.binary(),
)
def test_no_input_ends_in_a_traceback(read, header, cells):
    content = cells if isinstance(cells, bytes) else f"image,{header}\na,{','.join(cells)}"
    with contextlib.suppress(GeoError):
        assert all(p.heading_deg is None or 0 <= p.heading_deg <= 360 for p in read(content))
