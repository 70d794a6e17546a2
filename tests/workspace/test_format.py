"""A workspace of each released format keeps opening. Never regenerate these archives.

format-1.zip holds the textures 0 and 1, indexed from `photos/` beside the workspace.
"""

import shutil
from pathlib import Path

from geo import api


def test_format_1_is_searched_and_extended(tmp_path, monkeypatch, street, revisit):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), ".geo")
    street(tmp_path / "photos", range(2))
    for method in ("hsv", "hog", "surf", "classical"):
        best = api.search("photos/p1.jpg", method=method).results[0].matches[0]
        assert (best.lat, best.images) == (40.01, [tmp_path / "photos/p1.jpg"])
    assert api.index(street(tmp_path / "more", [2])).info.places == 3
    for seed in range(3):
        (result,) = api.search(revisit(seed)).results
        assert (result.located, result.matches[0].place) == (True, f"p{seed}.jpg")
