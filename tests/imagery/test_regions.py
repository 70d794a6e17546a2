import json
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geo.imagery.errors import GeoError
from geo.imagery.labels import label_places
from geo.imagery.photo import Photo, Place, Position
from geo.imagery.regions import read_regions, regions_at

WEST, EAST = shapely.box(-0.3, 51.4, -0.2, 51.6), shapely.box(-0.2, 51.4, -0.1, 51.6)


def places(degrees, regions=None):
    found = []
    for row, (lat, lon) in enumerate(degrees):
        photo = Photo(Path(f"/{row}.jpg"), Position(lat, lon), region=regions and regions[row])
        found.append(Place(f"p{row}", photo.position, (photo,)))
    return found


def write(path, crs="EPSG:4326", shapes=(WEST, EAST), layer=None, **fields):
    convert = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    shapes = shapely.transform(np.array(shapes), lambda xy: np.column_stack(convert(*xy.T)))
    fields = fields or {"NAME": ["Wést", "East"]}
    columns = [np.array(values, object) for values in fields.values()]
    kind = shapes[0].geom_type
    options = {"crs": crs, "geometry_type": kind, "layer": layer, "encoding": "UTF-8"}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.geojson", "EPSG:4326"),
        ("a.geojson", "EPSG:27700"),
        ("a.shp", "EPSG:27700"),
        ("a.gpkg", "EPSG:3857"),
    ],
)
def test_every_format_and_coordinate_system_gives_the_same_regions(tmp_path, name, crs):
    regions = read_regions(write(tmp_path / name, crs))
    assert [region.name for region in regions] == ["Wést", "East"]
    at = [Position(51.5, -0.25), Position(51.5, -0.15), Position(51.5, 0.2), Position(frame=1)]
    assert regions_at(regions, at) == [0, 1, None, None]


def test_ids_keep_namesakes_apart_and_join_parts(tmp_path):
    apart = write(tmp_path / "a.gpkg", NAME=["Lake", "Lake"], GEOID=["08065", "06033"])
    assert [(r.id, r.name) for r in read_regions(apart)] == [("08065", "Lake"), ("06033", "Lake")]
    (joined,) = read_regions(write(tmp_path / "b.gpkg", name=["Lake", "Lake"]))
    assert joined.outline.area == pytest.approx(0.04)


def test_unusable_files_name_their_cause(tmp_path):
    write(tmp_path / "bare.shp", "EPSG:27700").with_suffix(".prj").unlink()
    write(tmp_path / "points.geojson", shapes=[shapely.Point(0, 1), shapely.Point(1, 1)])
    write(write(tmp_path / "two.gpkg", layer="wards"), layer="boroughs")
    (tmp_path / "cut.geojson").write_text('{"type": "FeatureCollection", "features": [{')
    for name, cause in {
        "bare.shp": r"\.prj",
        "points.geojson": "no polygons",
        "two.gpkg": "several layers",
        "cut.geojson": "Cannot read",
        "absent.shp": "no such file",
    }.items():
        with pytest.raises(GeoError, match=cause):
            read_regions(tmp_path / name)


def test_a_bare_geometry_is_a_region(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(shapely.geometry.mapping(WEST)))
    assert [region.name for region in read_regions(tmp_path / "a.json")] == ["region 1"]


def test_us_places_get_counties_by_fips_and_strays_are_reported():
    # Washington County in Colorado and in Utah, then the open Atlantic.
    given_places = places([(40.16, -103.21), (37.10, -113.58), (40.1, -103.2), (35, -50)])
    labels = label_places(given_places)
    assert [(r.id, r.name) for r in labels.regions] == [
        ("08121", "Washington"),
        ("49053", "Washington"),
    ]
    assert labels.of_place.tolist() == [0, 1, 0, -1]
    assert "1 place (p3)" in labels.notes(given_places)[1]
    assert "Too thin" in labels.notes(given_places)[2]


def test_a_file_comes_before_the_column_and_the_column_before_counties(tmp_path):
    london = places([(51.5, -0.25), (51.5, -0.15), (51.51, -0.14)], ["Hill", "Vale", " VALE"])
    assert label_places(london, write(tmp_path / "a.shp")).regions[0].name == "Wést"
    labels = label_places(london)
    assert [region.name for region in labels.regions] == ["Hill", "Vale"]
    assert labels.of_place.tolist() == [0, 1, 1]
    assert labels.find(places([(51.5, -0.24), (10, 10)])).tolist() == [0, -1]


@given(st.sampled_from([(39.74, -104.99), (51.5, -0.1), (-16.8, 180.0)]), st.integers(2, 400))
def test_cells_are_balanced_and_hold_their_places(centre, count):
    degrees = centre + np.random.default_rng(count).uniform(-0.004, 0.004, (count, 2))
    given_places = places([(lat, (lon + 180) % 360 - 180) for lat, lon in degrees.tolist()])
    labels = label_places(given_places)
    sizes = np.bincount(labels.of_place)
    assert "balanced geographic cells" in labels.source
    assert len(sizes) >= 2 and np.ptp(sizes) <= 2
    assert labels.find(given_places).tolist() == labels.of_place.tolist()
    assert max(region.outline.area for region in labels.regions) < 1e-3
