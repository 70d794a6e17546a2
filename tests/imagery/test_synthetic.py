from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image

from geo.imagery.counties import counties_at, read_counties
from geo.imagery.distance import distance_m
from geo.imagery.errors import GeoError
from geo.imagery.image import load_image
from geo.imagery.photo import Position
from geo.imagery.places import group_places
from geo.imagery.queries import read_queries
from geo.imagery.sources import scan
from geo.imagery.synthetic import is_synthetic, write_world
from geo.imagery.synthetic_land import find_site


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"), places=9, revisits=3)


def test_counties():
    assert Counter(county.state for county in read_counties())["Colorado"] == 64
    spots = [Position(39.739, -104.985), Position(32.31, -106.78), Position(52.9, 172.9)]
    found = counties_at([*spots, Position(51.5, 0), Position(frame=1)])
    assert [c and c.id for c in found] == ["08031", "35013", "02016", None, None]
    assert found[1].name == "Doña Ana"


def test_sites_cover_colorado_and_rise_to_the_west():
    sites = [find_site(0, number) for number in range(3, 4000, 4)]
    counties = counties_at([site.position for site in sites])
    assert {county.state for county in counties} == {"Colorado"}
    assert len({county.id for county in counties}) > 55
    assert all(s.elevation_m < 1600 for s in sites if s.position.lon > -104)
    assert all(s.elevation_m > 2400 for s in sites if -107 < s.position.lon < -106)


def test_the_world_reads_back(world):
    found = scan([world.photos])
    places = {place.name: place for place in group_places(found.photos)}
    assert not found.skipped and [len(p.photos) for p in places.values()] == [4] * 9
    assert all(is_synthetic(p.path) and p.region and p.time for p in found.photos)
    revisits, _ = read_queries(world.revisits, each=True)
    assert len(revisits) == 3
    assert all(1 < distance_m(q.position, places[q.name].position) < 6 for q in revisits)
    (query,), _ = read_queries(world.panorama, each=False)
    assert sorted(photo.heading_deg for photo in query.photos) == [0, 90, 180, 270]


def test_neighbouring_views_join(world):
    north, east = (load_image(world.panorama / f"{side}.jpg") for side in ("north", "east"))
    assert north.shape == (400, 640, 3)
    assert np.abs(north[:, -1].astype(int) - east[:, 0]).mean() < 6


def test_a_revisit_matches_its_own_place_best(world):
    def describe(paths):
        return cv2.SIFT_create(600).detectAndCompute(np.hstack(list(map(load_image, paths))), None)

    references = [
        describe(p.path for p in place.photos)[1]
        for place in group_places(scan([world.photos]).photos)
    ]
    for query in read_queries(world.revisits, each=True)[0]:
        seen = describe(photo.path for photo in query.photos)[1]
        votes = [
            sum(a.distance < 0.7 * b.distance for a, b in cv2.BFMatcher().knnMatch(seen, known, 2))
            for known in references
        ]
        assert f"place-{np.argmax(votes):05d}" == query.name


def test_pictures_depend_only_on_seed_and_place_and_a_new_world_replaces_the_old(world, tmp_path):
    name = "place-00001_east.jpg"
    other = write_world(tmp_path, places=3, revisits=3, seed=1)
    assert (other.photos / name).read_bytes() != (world.photos / name).read_bytes()
    write_world(tmp_path, places=2, revisits=1)
    assert (other.photos / name).read_bytes() == (world.photos / name).read_bytes()
    assert len(list(other.photos.glob("*.jpg"))) == 8
    assert [path.name for path in other.revisits.iterdir()] == ["place-00000"]


@pytest.mark.parametrize("name", ["panorama/north.jpg", "photos/photos.csv"])
def test_the_users_files_are_never_overwritten(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir()
    Image.new("RGB", (8, 8)).save(path, "JPEG")
    before = path.read_bytes()
    with pytest.raises(GeoError, match="another folder"):
        write_world(tmp_path, places=1, revisits=0)
    assert path.read_bytes() == before and not is_synthetic(path)
