import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from geo.imagery.errors import GeoError
from geo.imagery.signs import gtsrb
from geo.imagery.signs.pickles import read_pickled_signs
from geo.imagery.signs.reader import read_signs
from geo.imagery.signs.records import USUAL_BOX, Sign, SignData, fingerprint
from geo.imagery.signs.split import split_signs

CLASSES = (0, 2, 10)
FRAMES = [(c, track, frame) for c in CLASSES for track in range(3) for frame in range(2)]
TESTS = (10, 0, 2, 2)
BOX = (5 / 30, 4 / 20, 25 / 30, 16 / 20)


def picture(*seed):
    return np.random.default_rng(seed).integers(0, 256, (20, 30, 3), np.uint8)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        Image.fromarray(content).save(path)


def kaggle(root):
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n"
    train = test = header
    for c, track, frame in FRAMES:
        name = f"Train/{c}/{c:05}_{track:05}_{frame:05}.png"
        save(root / name, picture(c, track, frame))
        train += f"30,20,5,4,24,15,{c},/code/{name}\n"
    for i, c in enumerate(TESTS):
        save(root / f"Test/{i:05}.png", picture(99, i))
        test += f"30,20,5,4,24,15,{c},Test\\{i:05}.png\n"
    save(root / "Train.csv", train)
    save(root / "Test.csv", test)
    save(root / "Meta/0.png", picture(0))
    return root


def official(root, training="Final_Training/Images"):
    header = "Filename;Width;Height;Roi.x1;Roi.y1;Roi.x2;Roi.y2;ClassId\n"
    for c in CLASSES:
        folder, table = root / f"GTSRB/{training}/{c:05}", header
        for _, track, frame in (f for f in FRAMES if f[0] == c):
            save(folder / f"{track:05}_{frame:05}.ppm", picture(c, track, frame))
            table += f"{track:05}_{frame:05}.ppm;30;20;5;4;24;15;{c}\n"
        save(folder / f"GT-{c:05}.csv", table)
    for i in range(len(TESTS)):
        save(root / f"GTSRB/Final_Test/Images/{i:05}.ppm", picture(99, i))
    save(root / "GTSRB/Final_Test/Images/GT-final_test.test.csv", header.replace(";ClassId", ""))
    rows = "".join(f"{i:05}.ppm;30;20;5;4;24;15;{c}\n" for i, c in enumerate(TESTS))
    save(root / "GT-final_test.csv", header + rows)
    return root


def official_zips(root):
    unpacked = official(root / "unpacked")
    for name, pattern in (
        ("Training_Images", "GTSRB/Final_Training/**/*"),
        ("Test_Images", "GTSRB/Final_Test/**/*"),
        ("Test_GT", "*.csv"),
    ):
        with zipfile.ZipFile(root / f"GTSRB_Final_{name}.zip", "w") as archive:
            for file in unpacked.glob(pattern):
                archive.write(file, file.relative_to(unpacked))
    shutil.rmtree(unpacked)
    return root


def kaggle_zip(root):
    kaggle(root / "all")
    shutil.copytree(root / "all/Train", root / "all/train", dirs_exist_ok=True)
    shutil.make_archive(root / "archive", "zip", root / "all")
    return root / "archive.zip"


def older_edition(root):
    return official(root, "Training")


@pytest.mark.parametrize("layout", [kaggle, kaggle_zip, official, official_zips, older_edition])
def test_every_layout_gives_the_same_signs(tmp_path, layout):
    data = read_signs(layout(tmp_path), with_test=True)
    expected = [Sign(picture(*frame), frame[0], BOX) for frame in FRAMES]
    assert fingerprint(data.train) == fingerprint(expected)
    assert [sign.track for sign in data.train] == [track for _, track, _ in FRAMES]
    assert fingerprint(data.test) == fingerprint(
        [Sign(picture(99, i), c, BOX) for i, c in enumerate(TESTS)]
    )
    assert data.class_names == {c: gtsrb.CLASS_NAMES[c] for c in CLASSES}
    assert data.is_gtsrb and not data.skipped


def test_the_training_folder_alone_keeps_its_boxes(tmp_path):
    for folder in (
        kaggle(tmp_path / "k") / "Train",
        official(tmp_path / "o") / "GTSRB/Final_Training",
    ):
        assert [sign.box for sign in read_signs(folder).train] == [BOX] * len(FRAMES)


def test_the_edition_is_told_by_its_size(tmp_path, monkeypatch):
    monkeypatch.setitem(gtsrb.EDITIONS, len(FRAMES), gtsrb.EDITIONS[26_640])
    assert "older edition" in read_signs(older_edition(tmp_path)).layout


def test_the_test_set_is_needed_only_when_asked_for(tmp_path):
    (official(tmp_path) / "GT-final_test.csv").unlink()
    assert not read_signs(tmp_path).test
    with pytest.raises(GeoError, match="GTSRB_Final_Test_GT"):
        read_signs(tmp_path, with_test=True)


def test_a_test_set_is_never_taken_for_a_class(tmp_path):
    shutil.rmtree(kaggle(tmp_path) / "Train")
    with pytest.raises(GeoError, match="no training pictures"):
        read_signs(tmp_path)


def test_broken_and_missing_files_are_named(tmp_path):
    (kaggle(tmp_path) / "Train/2/00002_00000_00000.png").write_bytes(b"")
    (tmp_path / "Train/2/._00002_00000_00001.png").write_bytes(b"litter")
    (tmp_path / "Test/00001.png").unlink()
    data = read_signs(tmp_path, with_test=True)
    assert {file.path.name for file in data.skipped} == {"00002_00000_00000.png", "00001.png"}
    assert [sign.class_id for sign in data.test] == [10, 2, 2]


def test_a_cut_zip_is_refused(tmp_path):
    archive = kaggle_zip(tmp_path)
    archive.write_bytes(archive.read_bytes()[:999])
    with pytest.raises(GeoError, match=r"archive\.zip: not a whole"):
        read_signs(archive)


def test_folders_named_in_words(tmp_path):
    for part in ("train", "Val", "test"):
        for i, name in enumerate(("stop", "höhe")):
            save(tmp_path / part / name / "a.JPG", picture(i))
    data = read_signs(tmp_path, with_test=True)
    assert data.class_names == {0: "höhe", 1: "stop"} and not data.is_gtsrb
    assert [sign.class_id for sign in (*data.validation, *data.test)] == [0, 1, 0, 1]
    assert data.train[0].box == USUAL_BOX


def test_a_sample_of_the_real_thing(real_data):
    data = read_signs(real_data / "gtsrb-sample", with_test=True)
    assert (len(data.train), len(data.test), len(data.class_names)) == (1290, 1053, 43)
    assert data.class_names[14] == "Stop"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_udacity_pickles(tmp_path, protocol):
    images = np.random.default_rng(0).integers(0, 256, (43, 32, 32, 3), np.uint8)
    for stem, part in (
        ("train", images),
        ("valid", images[:5]),
        ("test", np.asfortranarray(images)),
    ):
        content = {"features": part, "labels": np.arange(len(part), dtype=">i2"), "n": np.int64(3)}
        (tmp_path / f"{stem}.p").write_bytes(pickle.dumps(content, protocol))
    save(tmp_path / "signnames.csv", "My signs\n\nclassid;SignName\n14;Halt, bitte\n")
    data = read_signs(tmp_path / "train.p", with_test=True)
    assert np.array_equal([sign.image for sign in data.test], images)
    assert [sign.class_id for sign in data.train] == list(range(43))
    assert (data.class_names[13], data.class_names[14]) == ("Yield", "Halt, bitte")
    split = split_signs(data)
    assert (len(split.train), len(split.validation), split.how) == (43, 5, "as given")


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for features in (Trap(), np.array([Trap()]), np.array([None])):
        (tmp_path / "train.p").write_bytes(pickle.dumps({"features": features, "labels": [0]}))
        with pytest.raises(GeoError, match="refused"):
            read_signs(tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"text",
        pickle.dumps([1]),
        pickle.dumps({"features": np.zeros((1, 2, 2, 3)), "labels": [0]}),
    ],
)
def test_a_wrong_pickle_gives_a_message(tmp_path, content):
    (tmp_path / "train.p").write_bytes(content)
    with pytest.raises(GeoError, match=r"train\.p"):
        read_pickled_signs(tmp_path / "train.p")


@given(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=20), min_size=1, max_size=4))
def test_no_track_is_on_both_sides(track_lengths):
    image = picture(0)
    signs = [
        Sign(image, c, track=track)
        for c, lengths in enumerate(track_lengths)
        for track, length in enumerate(lengths)
        for _ in range(length)
    ]
    split = split_signs(SignData("", {}, False, signs))
    train, held = (
        {(s.class_id, s.track) for s in part} for part in (split.train, split.validation)
    )
    assert not train & held
    assert len(split.train) + len(split.validation) == len(signs)
    assert {c for c, _ in train} == {c for c, _ in held} == set(range(len(track_lengths)))


def test_near_duplicates_stay_together():
    originals = [picture(i) for i in range(20)]
    copies = [(image, image // 2, image.repeat(2, 0).repeat(2, 1)) for image in originals]
    origin = {id(copy): i for i, group in enumerate(copies) for copy in group}
    split = split_signs(SignData("", {}, False, [Sign(c, 0) for group in copies for c in group]))
    train, held = ({origin[id(s.image)] for s in part} for part in (split.train, split.validation))
    assert len(held) == 2 and not train & held
    assert "near-duplicates" in split.how


def test_one_track_cannot_be_split():
    with pytest.raises(GeoError, match="only one track"):
        split_signs(SignData("", {}, False, [Sign(picture(i), 0, track=0) for i in range(5)]))
