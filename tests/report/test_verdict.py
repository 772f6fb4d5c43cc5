"""The report's words, its map of gaps, and its views from off the path."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from doorway import doorway
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import discs

from plumbsplat import Scene, make_lens
from plumbsplat.placement import Placement
from plumbsplat.report.coverage import coverage
from plumbsplat.report.off_path import off_path_views
from plumbsplat.report.plan import draw_plan
from plumbsplat.report.shading import nearest_faces
from plumbsplat.report.verdict import headline, judge_coverage, judge_pictures, judge_ranges

UP = np.array([0, 0, 1.0])


def views(withheld, trained):
    return [
        SimpleNamespace(camera=SimpleNamespace(name=f"{psnr}.png"), withheld=kind, scores={"psnr_fitted": psnr})
        for kind, psnrs in ((True, withheld), (False, trained))
        for psnr in psnrs
    ]


@pytest.mark.parametrize(
    ("withheld", "trained", "grade", "words"),
    [
        ([31, 30], [33], "good", "match the photos that training never saw, at 30.5 dB."),
        ([10], [11], "poor", "Train for longer"),
        ([20, 21], [32], "fair", "too far apart"),
        ([33, 32, 21], [33], "fair", "worst at 21.png"),
        ([], [26], "fair", "that training saw"),
    ],
)
def test_pictures_get_a_grade_and_a_remedy(withheld, trained, grade, words):
    finding = judge_pictures(views(withheld, trained))
    assert finding.grade == grade and words in finding.text


def test_the_headline_is_the_worst_grade_and_claims_no_more_than_was_checked():
    pictures = judge_pictures(views([31], []))
    holed, bent, true = (
        judge_ranges({"range_within_10cm": within, "range_missed": missed})
        for within, missed in ((0.5, 0.4), (0.8, 0), (0.99, 0))
    )
    assert "holes" in holed.text and "mounting" in bent.text
    assert [headline([pictures, each])[0] for each in (holed, bent, true)] == ["poor", "fair", "good"]
    assert "path" in headline([pictures, judge_ranges({})])[1] and "not be judged" in headline([judge_ranges({})])[1]


def moved_to(camera, *position, **changes):
    pose = camera.world_from_camera.copy()
    pose[:3, 3] = position
    return replace(camera, world_from_camera=pose, **changes)


def test_bumpy_ground_is_seen_at_a_grazing_angle_and_by_any_few_of_many_cameras():
    rng, camera = np.random.default_rng(0), doorway().cameras[0]
    ground = rng.uniform([0, -5, -0.1], [40, 5, 0.1], (6000, 3))
    scene = Scene(discs(ground, UP, 0.3))
    points = rng.uniform([20, -3, 0], [35, 3, 0], (100, 3))
    elsewhere = [moved_to(camera, 50 + step, 0, 1.5) for step in range(200)]
    for spread, is_enough in ((0.5, False), (4, True)):
        three = [moved_to(camera, 0, side * spread, 1.5) for side in (-1, 0, 1)]
        seen, well_seen = coverage(points, scene, [*elsewhere[:7], *three, *elsewhere[7:]], UP, slack=0.1)
        assert seen.all() and well_seen.mean() == is_enough


def test_the_gap_is_marked_where_too_few_photos_reach():
    scene, placement = doorway(step=0.1), Placement(1.0, UP)
    lens = make_lens("OPENCV_FISHEYE", 64, 64, [20, 20, 32, 32, 0, 0, 0, 0])
    cameras = [moved_to(scene.cameras[0], x, y, 1.2, lens=lens, name=f"{x}{y}") for x in (0.3, 0.4) for y in (-1, 0, 1)]
    scene.views = replace(scene.views, cameras=(moved_to(cameras[0], -2.2, 0, 1.2), *cameras))
    plan = draw_plan(scene, placement)
    behind, ahead = plan.paths[0][[0, 2]]
    mark = np.array([plan.gaps[0].x, plan.gaps[0].y])
    assert 0 < (mark - behind) @ (ahead - behind) / np.sum((ahead - behind) ** 2) < 1
    assert plan.gaps[0].pixels * plan.pixel**2 == pytest.approx(2.3 * 4, rel=0.2)
    assert "m² at mark 1" in judge_coverage(plan, placement).text


def test_a_view_from_off_the_path_is_level_in_free_space_and_as_far_as_it_says():
    scene = doorway()
    [(view, gap)] = off_path_views(scene, UP)
    step = view.position - scene.cameras[0].position
    assert np.linalg.norm(step) == pytest.approx(gap) and gap > 0.5
    assert scene.ranges(scene.cameras[0].position, step) > 1.5 * gap
    assert view.rotation[:, 0] @ UP == pytest.approx(0, abs=1e-9) and view.rotation[2, 1] < 0
    assert np.isfinite(scene.render(view).depth).mean() > 0.4


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), size=st.sampled_from([0.2, 1, 10]))
def test_each_pixel_shows_the_face_that_its_ray_meets_first(seed, size):
    rng = np.random.default_rng(seed)
    corners = rng.normal([0, 0, 1], 1, (40, 1, 3)) + rng.normal(0, size, (40, 3, 3))
    pixel_from_camera = np.array([[10, 0, 15.5], [0, 10, 11.5], [0, 0, 1]])
    y, x = np.indices((24, 32))
    rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(pixel_from_camera).T
    shares = np.einsum("fij,hwj->hwfi", np.linalg.inv(corners.mT), rays)  # of the corners, which sum to 1 / depth
    nearness = np.where((shares >= 0).all(axis=-1), shares.sum(axis=-1), 0)
    faces = np.vstack([np.arange(120).reshape(-1, 3), [0, 0, 1]])
    found = nearest_faces(corners.reshape(-1, 3) @ pixel_from_camera.T, faces, 32, 24)
    np.testing.assert_array_equal(found, np.where(nearness.any(axis=-1), nearness.argmax(axis=-1), -1))
