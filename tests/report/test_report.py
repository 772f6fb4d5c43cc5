"""The report's figures, its plan, and the page in a browser."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import browser_page
from doorway import doorway
from PIL import Image

from plumbsplat import Mesh, Scene, load_capture
from plumbsplat.cli.reconstruct import mesh
from plumbsplat.cli.scale import scale
from plumbsplat.placement import Placement
from plumbsplat.report import write_report
from plumbsplat.report.palette import normal_colours
from plumbsplat.report.plan import draw_plan

NAME = '<img src="x.png">.jpg'
REFINEMENT = {
    "pose_shift": {"median": 0.004, "max": 0.02},
    "pose_turn_degrees": {"median": 0.1, "max": 0.3},
    "lenses": [{"camera": NAME, "focal_percent": 0.25, "largest_shift_pixels": 1.2}],
    "mountings": [{"camera": "back", "turn_degrees": 1.0, "shift": 0.01}],
    "clock_seconds": 0.1,
}
RANGES = {"withheld_beams": 9, "range_median_cm": 1.5, "range_p90_cm": None, "range_within_10cm": 1, "range_missed": 0}


def test_the_page_is_whole_offline_and_names_stay_text(small_capture, small_run, tmp_path):
    scene = replace(small_run[1], metrics=small_run[1].metrics | RANGES | {"refinement": REFINEMENT})
    shutil.copy(small_run[0] / "mesh.ply", tmp_path)
    path = write_report(tmp_path, scene, load_capture(small_capture[0]).photos)
    with browser_page(900, 600) as (page, requested):
        page.goto(path.as_uri())
        text, widths = page.inner_text("body"), page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("#verdict").bounding_box()["y"] < 320
    assert requested == [path.as_uri()]
    assert widths[:4] == [560] * 4 and len(widths) >= 14 and set(widths[4:]) == {112}
    for words in (NAME, "+0.25%", "+100.0 ms", "at most 0.020 m", "1.5 cm", "never stopped", "Past 90°", "withheld"):
        assert words in text


def test_the_score_is_the_withheld_photos(small_capture, small_run, tmp_path):
    folder, scene = small_run
    name = scene.views.withheld[0]
    photo = next(photo for photo in load_capture(small_capture[0]).photos if photo.camera.name == name)
    valid = next(camera for camera in scene.cameras if camera.name == name).lens.rays()[1]
    render = np.asarray(Image.open((folder / "held_out" / name).with_suffix(".png")), float)[valid]
    expected = 10 * np.log10(255**2 / np.mean((render - photo.read()[0][valid]) ** 2))
    page = write_report(tmp_path, scene, [photo]).read_text(encoding="utf-8")
    assert float(re.findall(r"<td>([\d.]+) dB", page)[1]) == pytest.approx(expected, abs=0.06)


def test_an_unscaled_run_with_nothing_withheld_says_so(tmp_path):
    page = write_report(tmp_path, doorway(units="unknown", up=None), []).read_text(encoding="utf-8")
    assert "unscaled" in page and "No photo was withheld" in page and "up is estimated" in page
    assert write_report(tmp_path, Scene(doorway().splats.take([])), []).exists()


def test_corrections_of_zero_are_not_listed(tmp_path):
    scene, still = doorway(), {"median": 0.0, "max": 0.0}
    lenses = [{"camera": "a", "focal_percent": 0.0, "largest_shift_pixels": 0.0}]
    scene.metrics = {"refinement": {"pose_shift": still, "pose_turn_degrees": still, "lenses": lenses}}
    page = write_report(tmp_path, scene, []).read_text(encoding="utf-8")
    assert page.count("no error found") == 2 and "0.00°" not in page and "Camera clock" not in page


def test_haze_has_no_normal():
    scene = doorway()
    scene.splats.opacity_logits[:] = -5
    traced = scene.render(scene.cameras[0])
    assert traced.normal.any() and not normal_colours(traced.normal, traced.depth, np.eye(3)).any()


def test_the_plan_tells_seen_from_scanned_from_neither():
    scene = doorway(step=0.1)
    floor = scene.splats.positions[scene.splats.positions[:, 2] == 0]
    scene.returns = floor[floor[:, 1] > 1].astype(float)
    plan = draw_plan(scene, Placement(1.0, np.array([0, 0, 1.0])))
    column, row = plan.paths[0][0]
    x_across = column < row

    def at(x, y):
        right, down = (x + 1, -y) if x_across else (y, x + 1)
        place = int(row + down / plan.pixel), int(column + right / plan.pixel)
        return bool(plan.observed[place]), bool(plan.scanned[place])

    assert at(1.5, 0) == (True, False)
    assert at(-1.5, 1.5) == (True, True)
    assert at(-1.5, -1) == (False, False), "behind the camera"
    assert at(1.2, -1.0) == (False, False), "behind a jamb"


def test_each_loss_is_a_curve_on_its_own_scale(tmp_path):
    scene = doorway()
    assert "<h2>Losses" not in write_report(tmp_path, scene, []).read_text(encoding="utf-8")
    losses = {"photometric": [[0, 1.0], [50, 0.1], [200, 0.01]], NAME: [[9, -2.0], [10, float("nan")]], "laser": []}
    scene.metrics = {"losses": losses}
    page = write_report(tmp_path, scene, []).read_text(encoding="utf-8")
    curves = re.findall(r'<polyline points="([^"]*)" stroke-width="1.5"/>', page)
    assert curves == ["6.0,6.0 78.0,60.0 294.0,114.0", "150.0,60.0 150.0,60.0"]
    assert "0.01 to 1 on a log scale" in page and '<img src="x.png' not in page


def test_the_report_follows_a_new_scale_and_a_new_mesh_even_without_the_photos(small_run, tmp_path):
    run = shutil.copytree(small_run[0], tmp_path / "run")
    page = (run / "report.html").read_text(encoding="utf-8")
    scale(run, metres=10, units=1, overwrite=True)
    scaled = (run / "report.html").read_text(encoding="utf-8")
    nearest = [float(re.search(r"Depth\s*&ensp;([\d.]+) m", each)[1]) for each in (page, scaled)]
    assert nearest[1] == pytest.approx(10 * nearest[0], abs=0.6)

    scene = doorway(step=0.2)
    scene.save(run, overwrite=True)
    (run / "report.html").write_text(scaled, encoding="utf-8")
    mesh(run, device="cpu")
    meshed = (run / "report.html").read_text(encoding="utf-8")
    assert f"<b>{len(Mesh.read(run / 'mesh.ply').faces):,}<small>" in meshed
    assert 'alt="Mesh from off the path"' in meshed
    for pattern in (r'<img src="([^"]*)" alt="\w+ of ', r"([\d.]+)(?:<small>)? dB", r'<li id="pictures".*'):
        assert re.findall(pattern, meshed) == re.findall(pattern, scaled) != []
