from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from geo.imagery.errors import GeoError
from geo.imagery.names import named_headings, read_at_name
from geo.imagery.photo import Position
from geo.imagery.places import group_places
from geo.imagery.queries import read_queries
from geo.imagery.sources import scan

NAN = IFDRational(0, 0)
SIDES = ("north", "east", "south", "west")


def gps(lat=10.0, lon=20.0):
    return {1: "NS"[lat < 0], 2: (abs(lat), 0.0, 0.0), 3: "EW"[lon < 0], 4: (abs(lon), 0.0, 0.0)}


def photo(path, tags=None, time=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if tags:
        exif[0x8825] = tags
    if time:
        exif[0x8769] = {36867: time}
    Image.new("RGB", (16, 12)).save(path, exif=exif)
    return path


def names(items):
    return [item.path.name for item in items]


def test_a_messy_folder(tmp_path):
    for name in ("b.JPG", "é/c.jpeg", "d.png", ".geo/x.jpg", "__MACOSX/x.jpg", "._b.JPG"):
        photo(tmp_path / name, gps())
    photo(tmp_path / "lost.jpg")
    for name in ("empty.jpg", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "é/loop").symlink_to(tmp_path)
    (tmp_path / "a.jpg").symlink_to(tmp_path / "b.JPG")
    found = scan([tmp_path, tmp_path / "é", tmp_path / "lost.jpg", tmp_path / "é/../d.png"])
    assert names(found.photos) == ["b.JPG", "d.png", "c.jpeg"]
    assert names(found.skipped) == ["empty.jpg", "lost.jpg"]
    assert all(way in found.skipped[1].reason for way in ("photos.csv", "EXIF", "@"))


@pytest.mark.parametrize(
    ("tags", "position"),
    [
        (gps(-33.5, -70.25), Position(-33.5, -70.25)),
        (gps() | {6: NAN, 17: NAN}, Position(10, 20)),
        (gps() | {2: (10.0, 30.0, NAN)}, Position(10.5, 20)),
        (gps() | {2: (NAN, NAN, NAN)}, None),
        (gps(0.0, 0.0), None),
        (gps(95.0, 0.0), None),
        ({2: (1.0, 0.0, 0.0), 4: (1.0, 0.0, 0.0)}, None),
    ],
)
def test_exif_positions(tmp_path, tags, position):
    found = scan([photo(tmp_path / "a.jpg", tags)])
    assert [p.position for p in found.photos] == ([position] if position else [])
    assert all(p.heading_deg is None and p.elevation_m is None for p in found.photos)


def test_real_positions(real_data):
    found = {p.path.name: p for p in scan([real_data / "photos"]).photos}
    for name, expected in {
        "lyon_1_1.jpg": (45.7482, 4.84372, 127.6),
        "IMG_5195.HEIC": (39.051344, -94.288772, 348.055329),
    }.items():
        got = found[name]
        assert (got.position.lat, got.position.lon, got.heading_deg) == pytest.approx(expected)


def test_tables_outrank_exif_and_their_photos_are_not_opened(tmp_path):
    photo(tmp_path / "a.jpg", gps())
    photo(tmp_path / "unlisted.jpg", gps())
    photo(tmp_path / "sub/b.jpg").write_bytes(b"not read")
    (tmp_path / "PHOTOS.CSV").write_text("image,lat,lon\na.jpg,1,1\nsub/b.jpg,2,2\ngone.jpg,3,3")
    (tmp_path / "sub/Photos.csv").write_text("image,lat,lon\nb.jpg,4,4")
    found = scan([tmp_path])
    assert [p.position.lat for p in found.photos] == [1, 10, 4]
    assert [s.reason for s in found.skipped] == ["no such file (PHOTOS.CSV, line 4)"]
    assert [p.position.lat for p in scan([tmp_path / "a.jpg"]).photos] == [1]
    assert [p.position.lat for p in scan([tmp_path / "PHOTOS.CSV"]).photos] == [1, 2]


@pytest.mark.parametrize(
    "written",
    ["img\\007.jpg", "IMG/007.JPG", "007", "C:\\old\\img\\007.jpg", "./img/../img/007.jpg"],
)
def test_rows_find_their_files(tmp_path, written):
    path = photo(tmp_path / "img/007.jpg")
    (tmp_path / "photos.csv").write_text(f"image,frame\n{written},3")
    found = scan([tmp_path])
    assert [(p.path, p.position.frame) for p in found.photos] == [(path, 3)]
    assert not found.skipped


@pytest.mark.parametrize("written", ["1.jpg", "c/1.jpg"])
def test_a_row_is_not_given_to_a_file_it_may_not_mean(tmp_path, written):
    photo(tmp_path / "a/1.jpg"), photo(tmp_path / "b/1.jpg")
    (tmp_path / "photos.csv").write_text(f"image,frame\n{written},3")
    assert scan([tmp_path]).photos == []


def test_conflicting_rows_and_missing_sources(tmp_path):
    photo(tmp_path / "a.jpg")
    (tmp_path / "t.csv").write_text("image,frame\na.jpg,1\na.jpg,1\na.jpg,2")
    with pytest.raises(GeoError, match=r"line 4.*also on line 2"):
        scan([tmp_path / "t.csv"])
    with pytest.raises(GeoError, match="no such file"):
        scan([tmp_path / "nowhere"])


@pytest.mark.parametrize("degrees", ["037.81098@-122.47762", "@"])
def test_at_names(tmp_path, degrees):
    photo(tmp_path / f"@0545981.19@4184971.70@10@S@{degrees}@id@@174@@@@201409@@.jpg")
    photo(tmp_path / "@0@2.3@.jpg")
    first, second = scan([tmp_path]).photos
    assert (first.position.lat, first.position.lon) == pytest.approx((37.81098, -122.47762))
    assert (first.heading_deg, first.time) == (174, 1409529600)
    assert second.position == Position(east_m=0, north_m=2.3)


@given(st.lists(st.text("0123456789.-eSn", max_size=9), max_size=16))
def test_any_at_name_gives_a_valid_position_or_none(fields):
    position = read_at_name(Path("@" + "@".join(fields) + "@.jpg")).position
    assert position is None or position.east_m is not None or abs(position.lat) <= 90


@pytest.mark.parametrize(
    ("stems", "headings"),
    [
        (["N", "south-west", "East"], [0, 225, 90]),
        (["north_east", "north_west"], [45, 315]),
        (["000", "180", "270", "90"], [0, 180, 270, 90]),
        (["view_30", "view_150", "view_270"], [30, 150, 270]),
        (["1", "2", "3", "4"], None),
        ([str(n) for n in range(360)], None),
        (["d", "e"], None),
        (["0"], None),
    ],
)
def test_headings_in_names(stems, headings):
    assert named_headings(stems) == headings


def test_subfolders_of_views_form_places(tmp_path):
    for source, lat in (("one", 10.0), ("two", 11.0)):
        for side in SIDES:
            photo(tmp_path / source / f"corner/{side}.jpg", gps(lat) if side == "west" else None)
    places = group_places(scan([tmp_path]).photos)
    assert [(p.name, p.position.lat) for p in places] == [("one/corner", 10), ("two/corner", 11)]
    assert [p.heading_deg for p in places[0].photos] == [90, 0, 180, 270]


def test_a_folder_is_one_query(tmp_path):
    for name in "abcde":
        photo(tmp_path / f"{name}.jpg", gps() if name == "c" else None)
    (tmp_path / "f.jpg").touch()
    (query,), skipped = read_queries(tmp_path, each=False)
    assert (len(query.photos), query.position, names(skipped)) == (5, Position(10, 20), ["f.jpg"])
    assert read_queries(tmp_path / "a.jpg", each=False)[0][0].position is None
    with pytest.raises(GeoError, match="empty"):
        read_queries(tmp_path / "f.jpg", each=False)


@pytest.mark.parametrize(
    ("files", "evidence"),
    [
        ([("a", gps(10.0)), ("b", gps(10.001))], "111 m apart"),
        ([("a", None, "2024:05:01 08:00:00"), ("b", None, "2024:05:01 09:00:00")], "60 minutes"),
        ([(str(n),) for n in range(13)], "13 photos"),
        ([("x/a",), ("y/a",)], "different folders"),
    ],
)
def test_several_places_point_to_each(tmp_path, files, evidence):
    for name, *details in files:
        photo(tmp_path / f"{name}.jpg", *details)
    with pytest.raises(GeoError, match=f"{evidence}.*--each"):
        read_queries(tmp_path, each=False)
    assert len(read_queries(tmp_path, each=True)[0]) == len(files)


def test_each_keeps_subfolders_that_are_places(tmp_path):
    for name in ("a", "b", "few/a", "few/b", *(f"many/{n}" for n in range(5))):
        photo(tmp_path / f"{name}.jpg")
    for heading in range(0, 360, 60):
        photo(tmp_path / f"round/{heading}.jpg")
    photo(tmp_path / "walk/a.jpg", gps(10.0)), photo(tmp_path / "walk/b.jpg", gps(10.0001))
    sizes = {query.name: len(query.photos) for query in read_queries(tmp_path, each=True)[0]}
    singles = ["a", "b", "walk/a", "walk/b", *(f"many/{n}" for n in range(5))]
    assert sizes == {"few": 2, "round": 6} | {f"{name}.jpg": 1 for name in singles}


def test_a_table_is_a_query_and_an_empty_folder_is_not(tmp_path):
    with pytest.raises(GeoError, match="no photos"):
        read_queries(tmp_path, each=True)
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg"), photo(tmp_path / "c.jpg")
    (tmp_path / "q.csv").write_text("image,heading\na.jpg,N\nb.jpg,120")
    (query,), _ = read_queries(tmp_path / "q.csv", each=False)
    assert [p.heading_deg for p in query.photos] == [0, 120]
