"""The commands as a user types them: exit statuses, streams and JSON keys."""

import json
import subprocess
import sys

import pytest

from geo.cli.main import main


@pytest.fixture
def geo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["geo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


def test_index_search_info_remove(geo, street, revisit, tmp_path):
    status, out, err = geo("index", street(tmp_path / "photos", range(3)))
    assert (status, "3 photos added" in out, "--method hybrid" in err) == (0, True, True)

    status, out, _ = geo("search", revisit(1))
    assert (status, out.splitlines()[0]) == (0, "Located at p1.jpg: 40.010000, -3.500000")
    assert "openstreetmap.org/?mlat=40.010000&mlon=-3.500000" in out
    status, out, _ = geo("search", revisit(99))
    assert (status, out.startswith("Not located")) == (0, True)

    found = json.loads(geo("search", "photos", "--each", "--json", "--top", 2)[1])
    assert (found["method"], len(found["results"])) == ("classical", 3)
    result = found["results"][2]
    assert (result["query"], result["located"]) == ([str(tmp_path / "photos/p2.jpg")], True)
    expected = {"place": "p2.jpg", "images": result["query"], "lat": 40.02, "lon": -3.5}
    assert (expected | {"frame": None, "error_m": 0}).items() <= result["matches"][0].items()
    assert "Located 3 of 3 queries" in geo("search", "photos", "--each")[1]

    assert geo("remove", "photos/p0.jpg")[0] == 0
    held = json.loads(geo("info", "--json")[1])
    assert (held["places"], held["views"], held["methods"][-1]) == (2, 2, "classical")
    assert "kind=surf" in geo("info")[1]


def test_walks_and_plain_grids_get_no_latitude(geo, street, revisit, tmp_path):
    walk, grid = street(tmp_path / "walk", [0]), street(tmp_path / "grid", [1])
    (walk / "photos.csv").write_text("image,frame\np0.jpg,7\n")
    (grid / "photos.csv").unlink()
    (grid / "p1.jpg").rename(grid / "@0@2.3@.jpg")
    geo("index", walk, grid)
    assert geo("search", revisit(0))[1].startswith("Located at p0.jpg: frame 7")
    assert "0.0 m east, 2.3 m north" in geo("search", revisit(1))[1].splitlines()[0]


def test_the_workspace_can_be_named_in_the_environment(geo, street, tmp_path, monkeypatch):
    geo("index", street(tmp_path / "photos", [0]), "--workspace", "other", "--method", "HSV")
    monkeypatch.setenv("GEO_WORKSPACE", "other")
    assert json.loads(geo("info", "--json")[1])["methods"] == ["hsv"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("search", "photos/p0.jpg", "--workspace", "none"), 1, "geo demo"),
        (("remove", "photos", "--workspace", "none"), 1, "geo index"),
        (("search", "photos"), 1, "--each"),
        (("search", "missing.jpg"), 1, "no such file"),
        (("search", "photos/p0.jpg", "--method", "orb"), 2, "Choose from"),
        (("search", "photos/p0.jpg", "--top", "0"), 2, "--top"),
        (("index",), 2, "Name a folder"),
        (("index", "photos", "--weights", "x"), 2, "one net"),
        (("index", "photos", "--workspace", "photos/p0.jpg"), 1, "Cannot write"),
        (("demo", "--places", "20001"), 2, "20,000"),
    ],
)
def test_failures_give_one_message(geo, street, tmp_path, arguments, status, message):
    geo("index", street(tmp_path / "photos", range(2)), "--method", "hsv")
    code, out, err = geo(*arguments)
    assert (code, out) == (status, "")
    assert message in err
    assert not (tmp_path / "none").exists()


def test_a_name_cannot_steer_the_terminal(geo, street, tmp_path):
    folder = street(tmp_path / "photos", [0])
    (folder / "photos.csv").write_text("image,lat,lon,place\np0.jpg,1,2,[red]a\x1b[2Jb\n")
    geo("index", folder)
    assert r"[red]a\x1b[2Jb" in geo("search", folder)[1]


def test_the_demo_says_that_it_is_synthetic_and_what_to_try(geo):
    status, out, _ = geo("demo", "--places", 3)
    assert status == 0
    assert "3 synthetic places" in out
    assert "geo search panorama/" in out


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["search", "photos"], {"tensorflow", "keras", "sklearn", "skimage"}),
    ],
)
def test_heavy_libraries_are_not_imported(geo, street, tmp_path, arguments, unwanted):
    geo("index", street(tmp_path / "photos", [0]))
    command = [sys.executable, "-X", "importtime", "-m", "geo.cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_bench_speed_checks_its_peers_results(geo, street, tmp_path):
    status, out, err = geo("bench", "speed", "--data", street(tmp_path / "p", [0, 1]), "--json")
    rows = {(row["step"], row["peer"]): row for row in json.loads(out)["speed"]}
    assert status == 0
    assert rows["HSV", "cvtColor and five calcHist"]["check"] == "counts are equal"
    hog = rows["HOG", "scikit-image"]
    assert hog["ratio"] == pytest.approx(hog["peer_ms"] / hog["geo_ms"])
    assert rows["SURF, oriented", None]["ratio"] is None
    assert "--surf-python" in err
