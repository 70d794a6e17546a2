"""The learned methods in a workspace: with a stand-in for the net, then with real weights."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from geo import api
from geo.cnn.backbones.weights import find_weights
from geo.imagery.errors import GeoError
from geo.retrieval.keypoints import Keypoints


@pytest.fixture
def seen(stand_in, street, tmp_path):
    street(tmp_path / "photos", range(24))
    return stand_in


def best(query, **options):
    return api.search(query, **options).results[0].matches[0].place


def test_hybrid_adds_only_the_net_and_sees_each_photo_once(seen, street, revisit, monkeypatch):
    api.index("photos")
    with monkeypatch.context() as patched:
        patched.setattr(Keypoints, "extract", None)
        assert api.index(methods="hybrid", weights="a").info.default_method == "hybrid"
    assert len(seen) == 24
    api.index(street(Path("photos"), range(26)))
    assert len(seen) == 26
    api.remove("photos/p3.jpg")
    assert [best(revisit(seed)) for seed in (4, 25)] == ["p4.jpg", "p25.jpg"]
    assert best("photos/p9.jpg", method="dinov2") == "p9.jpg"
    assert best("photos/p3.jpg", method="dinov2") != "p3.jpg"


@pytest.mark.parametrize(("method", "weights"), [("resnet", "r"), ("dinov2", "a"), ("hybrid", "a")])
def test_one_photo_is_enough(seen, method, weights):
    api.index("photos/p1.jpg", methods=method, weights=weights)
    (match,) = api.search("photos/p1.jpg", method=method).results[0].matches
    assert np.isfinite(match.score)


def test_two_weights_are_never_mixed(seen, street):
    api.index("photos", methods="dinov2", weights="a")
    Path("a").write_text("dinov2 other")
    with pytest.raises(GeoError, match="no longer holds"):
        api.search("photos/p1.jpg")
    with pytest.raises(GeoError, match="no longer holds"):
        api.index(street(Path("photos"), range(25)), methods="dinov2")
    seen.clear()
    (feature,) = api.index("photos", methods="dinov2", weights="b").info.features
    assert (len(seen), feature.views, feature.settings["fingerprint"]) == (25, 25, "two")


def test_weights_that_moved_are_not_run_again(seen):
    api.index("photos", methods="hybrid", weights="a")
    Path("a").rename("moved")
    with pytest.raises(GeoError, match=r"another --method: .*surf"):
        api.search("photos/p1.jpg")
    seen.clear()
    api.index(methods="hybrid", weights="moved")
    assert not seen
    assert best("photos/p1.jpg") == "p1.jpg"


def test_missing_or_wrong_weights_change_nothing(seen):
    api.index("photos", methods="hsv")
    for weights, message in (("nowhere", "cannot be had"), ("r", "holds a resnet")):
        with pytest.raises(GeoError, match=message):
            api.index("photos", methods="hybrid", weights=weights)
    assert api.info().methods == ["hsv"]


def test_hybrid_on_real_weights_never_imports_tensorflow(street, revisit, tmp_path):
    try:
        find_weights("facebook/dinov2-small")
    except GeoError:
        pytest.skip("needs facebook/dinov2-small from Hugging Face")
    photos, workspace = street(tmp_path / "photos", range(5)), tmp_path / "w"
    api.index(photos, methods="hybrid", weights="facebook/dinov2-small", workspace=workspace)
    search = ["search", revisit(3), "--workspace", workspace, "--json"]
    command = [sys.executable, "-X", "importtime", "-m", "geo.cli", *search]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    found = json.loads(run.stdout)
    assert (found["method"], found["results"][0]["matches"][0]["place"]) == ("hybrid", "p3.jpg")
    assert "tensorflow" not in run.stderr
