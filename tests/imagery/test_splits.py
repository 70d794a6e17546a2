from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geo.imagery.photo import Photo, Place, Position
from geo.imagery.spacing import ground_m, to_points
from geo.imagery.splits import (
    LEARNT_FROM,
    NoSplitError,
    Role,
    Split,
    blank_roles,
    extend_random,
    extend_revisit,
    extend_spatial,
)

GEOD = pyproj.Geod(ellps="WGS84")


def drives(seed, count, span_deg):
    """Straight drives of five stops."""
    random = np.random.default_rng(seed)
    starts = np.repeat(random.uniform(0, span_deg, (count, 2)) + np.array([48, 11]), 5, axis=0)
    steps = np.repeat(random.normal(0, span_deg / 200, (count, 2)), 5, axis=0)
    degrees = starts + steps * np.tile(np.arange(5), count)[:, None]
    return degrees, [f"drive {row // 5}" for row in range(len(degrees))]


def extended(split, degrees, sequences):
    points = to_points([Position(*pair) for pair in degrees.tolist()])
    split = replace(split, roles=np.r_[split.roles, blank_roles(len(degrees) - len(split.roles))])
    if split.protocol == "random":
        return extend_random(split, points)
    return extend_spatial(split, points, sequences)


@given(st.integers(0, 99), st.sampled_from([0.05, 0.5, 5]), st.sampled_from(["spatial", "random"]))
def test_growth_never_tests_on_what_was_learnt_and_keeps_the_gap(seed, span_deg, protocol):
    degrees, sequences = drives(seed, 60, span_deg)
    split = Split(protocol, blank_roles(0))
    for count in (40, 150, 300):
        learnt = split.rows(*LEARNT_FROM)
        with suppress(NoSplitError):
            split = extended(split, degrees[:count], sequences[:count])
        assert not set(learnt) & set(split.rows(Role.TEST))
    tested, learnt = split.rows(Role.TEST), split.rows(*LEARNT_FROM)
    assert len(split.roles) == 300
    assert 15 <= len(tested) <= 90 < len(split.rows(Role.TRAIN))
    if protocol == "spatial":
        pairs = np.array([(*degrees[a][::-1], *degrees[b][::-1]) for a in tested for b in learnt])
        assert GEOD.inv(*pairs.T)[2].min() >= split.gap_m >= 100
        assert not {sequences[row] for row in tested} & {sequences[row] for row in learnt}


@pytest.mark.parametrize("protocol", ["spatial", "random"])
def test_a_split_is_the_same_in_any_order_and_when_asked_again(protocol):
    degrees, sequences = drives(0, 60, 0.2)
    split = extended(Split(protocol, blank_roles(0)), degrees, sequences)
    backwards = extended(Split(protocol, blank_roles(0)), degrees[::-1], sequences[::-1])
    assert backwards.roles[::-1].tolist() == split.roles.tolist()
    assert extended(split, degrees, sequences).roles.tolist() == split.roles.tolist()


def test_the_gap_suits_the_extent():
    empty = Split("spatial", blank_roles(0))
    town, state = (extended(empty, *drives(0, 200, span)).gap_m for span in (0.05, 5))
    assert town == 100 and 5_000 <= state <= 20_000


def test_one_drive_allows_no_spatial_split():
    degrees, sequences = drives(0, 20, 1)
    with pytest.raises(NoSplitError, match="sequence"):
        extended(Split("spatial", blank_roles(0)), degrees, ["one"] * len(sequences))


def test_revisits_are_another_days_photos_of_known_places():
    def street(day, stops):
        spots = [Position(48 + stop / 1000, 11) for stop in stops]
        return [Place("", s, (Photo(Path("/a"), s, time=day * 86_400 + 40_000),)) for s in spots]

    def revisit(places):
        points = to_points([place.position for place in places])
        return extend_revisit(Split("revisit", blank_roles(len(places))), points, places, 25)

    places = street(0, range(10)) + street(9, range(7, 17))
    split = revisit(places)
    assert split.held_out_by == "day"
    assert split.rows(Role.TEST).tolist() in ([7, 8, 9], [10, 11, 12])
    assert len({places[row].photos[0].time for row in split.rows(Role.TRAIN)}) == 1
    with pytest.raises(NoSplitError, match="--queries"):
        revisit(street(0, range(10)) + street(9, range(20, 30)))


@given(*[st.floats(-80, 80), st.floats(-180, 180)] * 2)
def test_ground_distances_are_near_the_geodesic(lat, lon, other_lat, other_lon):
    true_m = GEOD.inv(lon, lat, other_lon, other_lat)[2]
    found_m = ground_m(*to_points([Position(lat, lon), Position(other_lat, other_lon)]))
    assert found_m == pytest.approx(true_m, rel=1e-4 if true_m < 1e6 else 0.06, abs=1e-3)
