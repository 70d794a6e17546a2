import numpy as np
import pytest
from PIL import Image

from geo.imagery.image import load_image
from geo.imagery.photo import Photo
from geo.imagery.views import load_views


def sphere():
    """Red and green give the direction right of the centre, and blue the row."""
    yaw, row = np.meshgrid((np.arange(720) + 0.5) / 720 * 2 * np.pi - np.pi, np.arange(360) + 0.5)
    channels = [127.5 + 127 * np.sin(yaw), 127.5 + 127 * np.cos(yaw), row * 255 / 360]
    return np.dstack(channels).round().astype(np.uint8)


def assert_faces(pixel, yaw_deg, pitch_deg=0):
    red, green, blue = pixel.astype(float)
    assert abs((np.degrees(np.arctan2(red - 127.5, green - 127.5)) - yaw_deg + 180) % 360 - 180) < 2
    assert 90 - blue * 180 / 255 == pytest.approx(pitch_deg, abs=2)


def save(folder, pixels, elements=False, **gpano):
    parts = [
        f"<GPano:{key}>{value}</GPano:{key}>" if elements else f' GPano:{key}="{value}"'
        for key, value in gpano.items()
    ]
    xmp = f"<rdf:Description{'>' * elements}{''.join(parts)}".encode()
    Image.fromarray(pixels).save(folder / "a.jpg", quality=98, xmp=xmp)
    return folder / "a.jpg"


@pytest.mark.parametrize("elements", [False, True])
@pytest.mark.parametrize(("given", "centre"), [(None, 100), (250.0, 250)])
def test_views_start_at_north(tmp_path, elements, given, centre):
    path = save(
        tmp_path, sphere(), elements, ProjectionType="equirectangular", PoseHeadingDegrees=100
    )
    views = load_views(Photo(path, heading_deg=given), 100, cuts=6)
    assert [(v.heading_deg, v.turn_deg) for v in views] == [(h, h) for h in range(0, 360, 60)]
    for view in views:
        assert view.pixels.shape == (100, 160, 3)
        assert_faces(view.pixels[50, 80], view.heading_deg - centre)
        assert_faces(view.pixels[50, -1], view.heading_deg - centre + 45)
        assert_faces(view.pixels[0, 80], view.heading_deg - centre, 32)


def test_an_untagged_sphere_starts_at_its_centre(tmp_path):
    views = load_views(Photo(save(tmp_path, sphere())), 100)
    assert [(v.heading_deg, v.turn_deg) for v in views] == [(None, t) for t in (0, 90, 180, 270)]
    assert_faces(views[1].pixels[50, 80], 90)


def test_a_cropped_sphere_with_stale_sizes(tmp_path):
    sizes = {
        "FullPanoWidthPixels": 7200,
        "FullPanoHeightPixels": 3600,
        "CroppedAreaImageWidthPixels": 5200,
        "CroppedAreaImageHeightPixels": 2000,
        "CroppedAreaLeftPixels": 1200,
        "CroppedAreaTopPixels": 500,
    }
    path = save(tmp_path, sphere()[50:250, 120:640], PoseHeadingDegrees=90, **sizes)
    views = load_views(Photo(path), 50)
    assert [view.heading_deg for view in views] == [0, 90, 180]
    for view in views:
        assert_faces(view.pixels[25, 40], view.heading_deg - 90)


@pytest.mark.parametrize(
    ("pixels", "gpano"),
    [
        (sphere()[90:270, 100:460], {}),
        (np.zeros((180, 360, 3), np.uint8), {}),
        (sphere()[:, :480], {"ProjectionType": "equirectangular"}),
    ],
    ids=["two to one", "black", "cut from a sphere"],
)
def test_flat_photos_are_not_cut(tmp_path, pixels, gpano):
    path = save(tmp_path, pixels, **gpano)
    (view,) = load_views(Photo(path, heading_deg=30), 90)
    assert (view.heading_deg, view.turn_deg) == (30, None)
    assert np.array_equal(view.pixels, load_image(path, 90))


def test_real_photos_with_their_tags_stripped(real_data, tmp_path):
    for path in sorted((real_data / "photos/panoramas").glob("*_[23].jpg")):
        assert len(load_views(Photo(save(tmp_path, load_image(path))), 256)) == 4
    for path in sorted((real_data / "photos/lund").glob("*.jpg")):
        assert len(load_views(Photo(save(tmp_path, load_image(path)[128:640])), 256)) == 1


@pytest.mark.parametrize(("width", "height"), [(160, 100), (120, 120), (90, 120)])
def test_a_strip_gives_its_four_views(tmp_path, texture, width, height):
    parts = [texture(seed, width, height) for seed in range(4)]
    views = load_views(Photo(save(tmp_path, np.hstack(parts)), heading_deg=270), 200, cuts=8)
    assert [(v.heading_deg, v.turn_deg) for v in views] == [
        (270, 0),
        (0, 90),
        (90, 180),
        (180, 270),
    ]
    for view, part in zip(views, parts, strict=True):
        assert np.abs(view.pixels.astype(int) - part).mean() < 8


def test_a_strip_whose_views_join_is_cut_and_a_sweep_is_not(tmp_path, texture):
    views = load_views(Photo(save(tmp_path, sphere()[124:236])), 112)
    assert [view.heading_deg for view in views] == [None] * 4
    assert_faces(views[2].pixels[56, 90], 45)
    for seed in range(5):
        assert len(load_views(Photo(save(tmp_path, texture(seed, 640, 100))), 100)) == 1


def test_real_strips_and_sweeps(real_data, tmp_path):
    for path in sorted((real_data / "photos/panoramas").glob("*_2.jpg")):
        strip = np.hstack([view.pixels for view in load_views(Photo(path), 200)])
        assert len(load_views(Photo(save(tmp_path, strip)), 200)) == 4
        assert (
            len(load_views(Photo(save(tmp_path, load_image(path, 600)[220:380, :700])), 160)) == 1
        )
