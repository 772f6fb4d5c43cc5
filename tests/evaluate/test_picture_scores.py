"""PSNR and SSIM, by angle, and the `evaluate` command's use of them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from typer.testing import CliRunner

from plumbsplat.cli import app
from plumbsplat.evaluate import format_pictures, score_picture, score_pictures, withheld_photos
from plumbsplat.sensors import Circle, make_lens

LENS = replace(make_lens("SIMPLE_FISHEYE", 100, 100, [25, 50, 50]), circle=Circle(50, 50, 48))
DEGREES = np.degrees(np.hypot(*(np.indices((100, 100)) - 49.5)) / 25)
ALL = np.ones((100, 100), bool)


def test_each_band_has_its_own_error_and_ignored_pixels_have_none():
    photo = np.full((100, 100, 3), 100, np.uint8)
    render = photo + (2 ** np.digitize(DEGREES, [60, 80, 90, np.degrees(48 / 25)]))[..., None].astype(np.uint8)
    render[:, :30] = 0
    scores = score_picture(render / 255, photo, ALL & (np.arange(100) >= 30), LENS)
    found = [scores[f"psnr_{band}"] for band in ("0_60", "60_80", "80_90", "past_90")]
    assert found == pytest.approx(20 * np.log10(255 / np.array([1, 2, 4, 8])), abs=1e-3)


def test_a_gain_is_forgiven_only_when_fitted():
    photo = 2 * np.random.default_rng(0).integers(128, size=(100, 100, 3), dtype=np.uint8)
    scores = score_picture(photo // 2, photo, ALL, LENS)
    assert scores["psnr"] < 12 and scores["psnr_fitted"] > 90


def test_ssim_is_wangs_over_whole_windows():
    rng = np.random.default_rng(0)
    photo = rng.integers(200, size=(30, 40, 3), dtype=np.uint8)
    render = photo // 2 + rng.integers(100, size=photo.shape, dtype=np.uint8)
    bell = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    a, b = (sliding_window_view(picture.astype(float), (11, 11), axis=(0, 1)) for picture in (render, photo))

    def mean(values):
        return (values * np.outer(bell, bell)).sum(axis=(3, 4), keepdims=True) / bell.sum() ** 2

    da, db = a - mean(a), b - mean(b)
    light = (2 * mean(a) * mean(b) + 2.55**2) / (mean(a) ** 2 + mean(b) ** 2 + 2.55**2)
    expected = np.mean(light * (2 * mean(da * db) + 7.65**2) / (mean(da * da + db * db) + 7.65**2))
    scores = score_picture(render, photo, ALL[:30, :40], make_lens("SIMPLE_PINHOLE", 40, 30, [40, 20, 15]))
    assert scores["ssim"] == pytest.approx(expected, abs=1e-5)
    assert format_pictures(scores).splitlines()[0].split()[2:] == ["whole", "0-60°"]
    assert score_picture(render, photo, ~ALL[:30, :40], LENS.resized(40, 30)) == {}


def test_a_runs_scores_are_those_of_its_held_out_files(small_capture, small_run):
    folder, scene = small_run
    photos, lenses = withheld_photos(scene, small_capture[0]), {camera.name: camera.lens for camera in scene.cameras}
    expected = []
    for photo in photos:
        render = np.asarray(Image.open((folder / "held_out" / photo.camera.name).with_suffix(".png")))
        rgb, usable = photo.read()
        error = (render / 255 - rgb / 255)[usable & lenses[photo.camera.name].rays()[1]]
        expected.append(-10 * np.log10(np.mean(error**2)))
    assert len(photos) == 3 and score_pictures(scene, photos)["psnr"] == pytest.approx(np.mean(expected), abs=0.01)


def test_command_finds_the_capture_or_asks_for_it(small_capture, small_run, tmp_path):
    shutil.copytree(small_run[0], tmp_path, dirs_exist_ok=True)

    def evaluate(recorded, *options):
        (tmp_path / "metrics.json").write_text(json.dumps({"version": 1, "capture": str(recorded)}))
        return CliRunner().invoke(app, ["evaluate", str(tmp_path), "--device", "cpu", *map(str, options)])

    table = evaluate(small_capture[0]).output
    assert "past 90°" in table and "SSIM" in table
    assert "give its folder with --capture" in str(evaluate(tmp_path / "gone").exception)
    assert evaluate(tmp_path / "gone", "--capture", small_capture[0]).output == table
