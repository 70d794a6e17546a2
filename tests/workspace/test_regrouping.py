"""Grouping only what a change touches gives what grouping everything gives."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geo.imagery.photo import Photo, Position
from geo.imagery.places import group_places
from geo.imagery.spacing import to_points
from geo.workspace.outline import read_outline
from geo.workspace.writer import open_writer

PATHS = st.builds(Path, st.just("/photos"), st.sampled_from("ab"), st.sampled_from("uvwxyz"))
PHOTOS = st.builds(
    Photo,
    PATHS,
    st.sampled_from([Position(40, 0), Position(40.0, -0.0), Position(41, 3), Position(frame=2)]),
    heading_deg=st.sampled_from([None, 0.0, 90.0]),
    time=st.sampled_from([None, 0.0, 290.0, 580.0, 870.0, 5000.0]),
    place=st.sampled_from([None, None, None, "u", "a/u", "a/u (2)", "square"]),
    sequence=st.sampled_from([None, None, "drive"]),
)


@given(st.lists(st.lists(PHOTOS | PHOTOS | PATHS, min_size=1, max_size=5), min_size=2, max_size=6))
def test_places_and_outline_follow_any_changes(commits):
    held = {}
    with tempfile.TemporaryDirectory() as folder, open_writer(Path(folder), create=True) as writer:
        for changes in commits:
            for change in changes:
                if isinstance(change, Path):
                    writer.forget_photos([change] if held.pop(change, None) else [])
                    continue
                if change.path in held:
                    writer.describe(change)
                else:
                    writer.add_photo(change, "stamp", dict.fromkeys(writer.reserve_views(2), 7.0))
                held[change.path] = change
            writer.commit()
            outline = read_outline(writer)
            places = [writer.place(place) for place in outline.places.tolist()]
            expected = group_places([held[path] for path in sorted(held)])
            assert summary(places) == summary(expected)
            assert writer.count("places") == len(places)
            assert np.array_equal(outline.points_m, to_points([p.position for p in places]))
            owners = {
                view: id_
                for id_, place in zip(outline.places, places, strict=True)
                for photo in place.photos
                for view in writer.entries[photo.path].views
            }
            assert list(zip(outline.views, outline.view_places, strict=True)) == sorted(
                owners.items()
            )


def summary(places):
    return {(p.name, p.position, p.sequence, frozenset(p.photos)) for p in places}
