"""Photos, masks, rig stops, the held-out split and `capture.json`."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from plumbsplat.capture import load_capture
from plumbsplat.sensors import make_lens

LEFT = np.tile(np.arange(96) < 48, (80, 1))


def test_same_named_photos_keep_their_own_masks_through_a_split(folder, save):
    save(folder / "masks/back/1.png.png", LEFT * np.uint8(255))
    save(folder / "masks/front/1.png", ~LEFT * np.uint8(1))
    training, withheld = load_capture(folder).split(3)
    assert [camera.name for camera in withheld] == ["back/0.png", "front/0.png"]
    assert [photo.camera.name for photo in training.photos] == [
        "back/1.png",
        "back/2.png",
        "front/1.png",
        "front/2.png",
    ]
    colours, usable = zip(*(photo.read() for photo in training.photos), strict=True)
    assert [rgb[0, 0, 0] for rgb in colours] == [101, 102, 104, 105]
    assert (usable[0] == LEFT).all() and usable[1].all() and (usable[2] == ~LEFT).all()
    assert "4 of 6 photos have no mask" in training.notes[0]


def test_split_is_cached_and_leaves_something_to_train_on(folder, refused):
    capture = load_capture(folder)
    training, withheld = capture.split(None)
    assert len(training.photos) == 6 and withheld == () and capture.split(None)[0] is training
    refused("--hold-out 1", capture.split, 1)
    refused("--downscale 0", load_capture, folder, downscale=0)


def test_user_is_told_of_a_fold_inside_the_image(folder):
    (note,) = load_capture(folder).split(None)[0].notes
    assert "back/0.png" in note and "93.1°" in note


def test_many_folding_lenses_make_two_notes(make_capture, cameras):
    own = [replace(camera, lens=replace(cameras[0].lens, fx=24 + i / 10)) for i, camera in enumerate(cameras)]
    assert load_capture(make_capture(own)).split(None)[0].notes[1:] == ("So do the calibrations of 5 other lenses.",)


def test_same_names_share_a_frame_only_if_the_poses_agree(make_capture, cameras):
    assert [photo.frame for photo in load_capture(make_capture(cameras)).photos] == [0, 1, 2, 0, 1, 2]
    cameras[4] = replace(cameras[4], world_from_camera=cameras[5].world_from_camera)
    assert [photo.frame for photo in load_capture(make_capture(cameras)).photos] == [0, 1, 2, 3, 4, 5]


def test_lenses_are_scaled_to_the_stored_images(folder, cameras, save):
    save(folder / "images/back/0.png", np.zeros((40, 48), np.uint8))
    save(folder / "images/back/1.png", np.zeros((79, 96), np.uint8))
    save(folder / "masks/back/1.png", LEFT[::4, ::4])
    photos = load_capture(folder).photos
    assert [photo.camera.lens for photo in photos[:2]] == [cameras[0].lens.resized(*s) for s in ((48, 40), (96, 79))]
    rgb, usable = photos[1].read()
    assert rgb.shape == (79, 96, 3) and usable[:, :46].all() and not usable[:, 48:].any()


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_downscaling_averages_keeps_alignment_and_grows_masks(folder, save, kind):
    ramp = 30 + 2 * np.arange(96) + np.where(np.indices((80, 96)).sum(axis=0) % 2, 20, -20)
    save(folder / "images/back/0.png", ramp.astype(np.uint8), format=kind, quality=98)
    save(folder / "masks/back/0.png", np.arange(80 * 96).reshape(80, 96) != 96 * 41 + 41)
    photo = load_capture(folder, downscale=4).photos[0]
    rgb, usable = photo.read()
    assert photo.camera.lens.principal_point == (12, 10) and rgb.shape == (20, 24, 3)
    np.testing.assert_allclose(rgb[10, 2:-2, 0], 33 + 8 * np.arange(2, 22), atol=1)
    assert not usable[10, 10] and (~usable).sum() <= 4


@pytest.mark.parametrize(
    ("pixels", "usable"),
    [
        (np.full((80, 96), 77, np.uint8), True),
        (np.full((80, 96), 77 * 257, np.uint16), True),
        (np.dstack([np.full((80, 96, 3), 77), 255 * LEFT]).astype(np.uint8), LEFT),
        (np.dstack([np.full((80, 96), 77), 9 * LEFT]).astype(np.uint8), LEFT),
    ],
    ids=["grey", "16-bit", "rgba", "grey-alpha"],
)
def test_pixel_formats(folder, save, pixels, usable):
    save(folder / "images/back/0.png", pixels)
    rgb, found = load_capture(folder).photos[0].read()
    assert rgb.dtype == np.uint8 and rgb.shape == (80, 96, 3) and (rgb == 77).all() and (found == usable).all()


@pytest.mark.parametrize(
    "mask",
    [
        LEFT,
        LEFT * np.uint16(256),
        LEFT[..., None] * np.array([0, 0, 1], np.uint8),
        np.dstack([np.full((80, 96, 3), 255), 255 * LEFT]).astype(np.uint8),
    ],
    ids=["1-bit", "16-bit", "rgb", "alpha"],
)
def test_mask_formats(folder, save, mask):
    save(folder / "masks/back/0.png.png", mask)
    assert (load_capture(folder).photos[0].read()[1] == LEFT).all()


def test_exif_orientation_is_ignored(make_capture, cameras, save):
    lens = make_lens("SIMPLE_PINHOLE", 80, 80, [60, 40, 40])
    folder = make_capture([replace(cameras[0], name="a.JPG", lens=lens)])
    exif = Image.Exif()
    exif[0x0112] = 6
    save(folder / "images/a.JPG", LEFT[:, :80] * np.uint8(255), exif=exif)
    assert ((load_capture(folder).photos[0].read()[0][..., 0] > 128) == LEFT[:, :80]).all()


@pytest.mark.parametrize("name", ["images/back/1.png", "masks/back/1.png"])
def test_changed_shape_is_named(folder, save, refused, name):
    save(folder / name, LEFT.T)
    refused(f"{name}: 80x96 is not the shape", load_capture, folder)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_broken_image_is_named(folder, save, refused, kind):
    path = folder / "images/back/0.png"
    save(path, np.random.default_rng(0).integers(256, size=(80, 96), dtype=np.uint8), format=kind)
    whole = path.read_bytes()
    path.write_bytes(whole + bytes(5000))  # as phones append their own data
    photo = load_capture(folder).photos[0]
    path.write_bytes(whole[:2000])
    refused("back/0.png: unreadable", photo.read)
    refused("back/0.png: unreadable", load_capture, folder)
    path.write_text("not a picture")
    refused("back/0.png: unreadable", load_capture, folder)
    path.unlink()
    refused("back/0.png: no such image", load_capture, folder)


@pytest.mark.parametrize("units", ["metres", "meters"])
def test_units_and_up(folder, units):
    capture = load_capture(folder)
    assert (capture.units, capture.up) == ("unknown", None)
    (folder / "capture.json").write_text(f'{{"version": 1, "units": "{units}", "up": [0, 0, 2]}}', encoding="utf-8-sig")
    training, _ = load_capture(folder).split(2)
    assert (training.units, training.up.tolist()) == ("metres", [0, 0, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1,', "line 1"),
        ('{"version": 2}', "version"),
        ('{"version": 1, "units": "feet"}', "feet"),
        ('{"version": 1, "up": [0, 1]}', "three finite numbers"),
        ('{"version": 1, "up": "z"}', "'z'"),
        ('{"version": 1, "up": [0, 0, 0]}', "zero"),
    ],
)
def test_bad_capture_json_is_named(folder, refused, text, cause):
    (folder / "capture.json").write_text(text)
    refused(f"capture.json: .*{cause}", load_capture, folder)
