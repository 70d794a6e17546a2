import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from geo.imagery.distance import coordinates, distance_m, map_link
from geo.imagery.photo import Photo, Position
from geo.imagery.places import group_places

GEOD = Geod(ellps="WGS84")


def at(name, north_m=0.0, **details):
    return Photo(Path(f"/data/{name}.jpg"), Position(40 + north_m / 111_000, -105.0), **details)


def groups(photos):
    return ["".join(p.path.stem for p in place.photos) for place in group_places(photos)]


def test_a_shared_position_needs_45_degrees_between_views():
    headings = {"a": 350, "b": 20, "c": 35, "d": 180, "e": None}
    photos = [at(name, heading_deg=h) for name, h in headings.items()]
    assert groups([*photos, at("f", 3, heading_deg=90)]) == ["acd", "b", "e", "f"]


def test_one_id_far_apart_is_two_places():
    spots = {"a": 0, "b": 5000, "c": 8, "d": 5004, "e": 4}
    photos = [at(name, north_m, place="1") for name, north_m in spots.items()]
    assert groups(photos) == ["ace", "bd"]
    assert group_places(photos)[0].position == photos[-1].position


@pytest.mark.parametrize(
    ("north_m", "heading", "expected"), [(20, 0, ["a", "b"]), (0, 0, ["ab"]), (5, 90, ["ab"])]
)
def test_one_id_in_two_folders(north_m, heading, expected):
    photos = [
        at("x/a", place="1", heading_deg=0),
        at("y/b", north_m, place="1", heading_deg=heading),
    ]
    assert groups(photos) == expected


@pytest.mark.parametrize("place", [None, "7"])
def test_frames_of_two_walks_stay_apart(place):
    photos = [
        Photo(Path(f"/data/{walk}/7.jpg"), Position(frame=7), heading, place=place)
        for walk, heading in (("day", 0), ("night", 90))
    ]
    assert [p.name.split("/")[0] for p in group_places(photos)] == ["day", "night"]


def test_sequences_follow_time_and_position():
    stops = [(0, 0), (9000, 1), (10, 2), (9010, 3), (20, 4000)]
    photos = [at(i, north_m, time=time) for i, (north_m, time) in enumerate(stops)]
    found = [p.sequence for p in group_places([*photos, at("x"), at("y", time=2, sequence="s")])]
    assert found[0] == found[2] and found[1] == found[3] and len(set(found[:5])) == 3
    assert found[5:] == [None, "s"]


@given(
    st.lists(
        st.builds(
            at,
            st.sampled_from(["x/a", "y/a", "z/x/a", "b"]),
            st.sampled_from([0, 30, 60, 500]),
            heading_deg=st.none() | st.floats(0, 359),
            place=st.sampled_from([None, "x", "a.jpg", "x/a.jpg", "x/a.jpg (2)"]),
            time=st.none() | st.floats(0, 1000),
        )
    )
)
def test_places_partition_the_photos_under_unique_names_that_survive_a_move(photos):
    places = group_places(photos)
    assert sorted(id(p) for place in places for p in place.photos) == sorted(map(id, photos))
    assert len({place.name for place in places}) == len(places)
    moved = [replace(p, path=Path("/mnt/disk", *p.path.parts[1:])) for p in photos]
    assert [p.name for p in group_places(moved)] == [p.name for p in places]


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(0, 360), st.floats(0, 7.3))
def test_distances_match_the_geodesic(lat, lon, bearing, exponent):
    far_lon, far_lat, _ = GEOD.fwd(lon, lat, bearing, 10**exponent)
    a, b = Position(lat, lon), Position(far_lat, far_lon)
    assert distance_m(a, b) == pytest.approx(10**exponent, rel=2e-3)
    if exponent <= 4:
        assert distance_m(a, b) == pytest.approx(10**exponent, abs=1e-3)
        assert math.dist(*coordinates([a, b])) == pytest.approx(10**exponent, abs=2e-3)


def test_across_longitude_180():
    assert distance_m(Position(0, 179.9999), Position(0, -179.9999)) == pytest.approx(22.26, 1e-3)


def test_grids_and_frames_are_not_on_the_globe():
    globe, walk = Position(51.5, -0.1), Position(frame=1)
    origin, corner = Position(east_m=0, north_m=0), Position(east_m=3, north_m=4)
    assert distance_m(origin, corner) == 5
    assert distance_m(origin, globe) is None and distance_m(walk, walk) is None
    points = coordinates([origin, corner, globe, walk])
    assert math.dist(*points[:2]) == 5 and math.dist(*points[1:3]) > 2e7
    assert np.isnan(points[3]).all() and coordinates([]).shape == (0, 3)
    assert map_link(origin) is None and "mlat=51.500000&mlon=-0.100000" in map_link(globe)
