"""The optimiser, the 3D filter and densification."""

import numpy as np
import pytest
from scenes import LENSES, discs, photograph, psnr, random_camera, random_splats

from plumbsplat.device import download, floats, ints, lanes, upload
from plumbsplat.render import Gradients, Renderer, download_splats, lens_bundle, upload_gaussians
from plumbsplat.render.layout import Column, Out
from plumbsplat.sensors import make_lens
from plumbsplat.train import Settings
from plumbsplat.train.densify import densify
from plumbsplat.train.layout import Label, Tally
from plumbsplat.train.optimiser import FILTER_PIXELS, Optimiser, tally_view
from plumbsplat.train.table import NORMAL, POSITION, new_table, read_draft, rebuild


def given(rows, touched):
    return Gradients(upload(rows, lanes), upload(touched, ints), floats(1), lanes(1))


def test_adam_is_the_textbooks_and_counts_only_the_steps_a_gaussian_was_hit_in():
    rng, settings = np.random.default_rng(0), Settings()
    splats = random_splats(rng, 100)
    table, optimiser = new_table(upload_gaussians(splats)), Optimiser(settings, focal=100)
    expected, (mean, square, steps) = np.float64(splats.opacity_logits), np.zeros((3, 100))
    for _ in range(12):
        rows, hit = rng.normal(size=(100, Column.WIDTH)), rng.random(100) < 0.5
        optimiser.step(table, given(rows, hit), 0.0)
        gradient, steps[hit] = rows[hit, Column.OPACITY_LOGIT], steps[hit] + 1
        mean[hit] += (1 - settings.beta1) * (gradient - mean[hit])
        square[hit] += (1 - settings.beta2) * (gradient**2 - square[hit])
        unbiased = mean[hit] / (1 - settings.beta1 ** steps[hit]), square[hit] / (1 - settings.beta2 ** steps[hit])
        expected[hit] -= settings.opacity_rate * unbiased[0] / np.sqrt(unbiased[1])
    np.testing.assert_allclose(read_draft(table).shapes[:, Column.OPACITY_LOGIT], expected, atol=1e-5)


@pytest.mark.parametrize(("degrees", "millimetres"), [(0, 1.797), (100, 3.889)])
def test_the_3d_filter_has_fiords_published_size(degrees, millimetres):
    calibration = [995.354, 998.841, 1612, 1617, 0.03791202, -0.02354517, 0.00284051, -0.00045670]
    bundle = lens_bundle(make_lens("OPENCV_FISHEYE", 3264, 3264, calibration).resized(816, 816))
    position = np.array([[np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))]])
    table, renderer = new_table(upload_gaussians(discs(position, position, 0.01), filters=0.02)), Renderer()
    renderer.aim(table.gaussians, bundle, np.eye(4))
    renderer.composite()
    tally_view(table, renderer.backward(lanes(bundle.packets * Out.WIDTH * 32)), FILTER_PIXELS)
    assert 1000 * read_draft(table).shapes[0, Column.FILTER] == pytest.approx(millimetres, abs=0.005)


def test_the_filter_is_baked_into_saved_scales():
    splats = random_splats(np.random.default_rng(0), 20)
    saved = download_splats(upload_gaussians(splats, filters=0.1), np.zeros(3))
    np.testing.assert_allclose(saved.scales, np.hypot(splats.scales, 0.1), rtol=1e-5)
    np.testing.assert_array_equal(saved.harmonics, splats.harmonics)


def test_densifying_prunes_the_faint_and_splits_the_most_pulled_but_keeps_the_picture():
    rng = np.random.default_rng(1)
    splats, camera = (
        random_splats(rng, 400, scales=(0.03, 0.2), ranges=(2, 4), logits=(-1, 2)),
        random_camera(rng, LENSES["panorama"]),
    )
    splats.opacity_logits[:50] = -6
    table = new_table(upload_gaussians(splats))
    Optimiser(Settings(), focal=100).step(table, given(np.full((400, Column.WIDTH), 1e-20), np.ones(400)), 0.0)
    draft = read_draft(table)
    draft.tallies[:, Tally.PULL] = np.arange(400)
    draft.tallies[-10:, Tally.LABEL] = Label.BLOCKING
    draft = densify(draft, 450, Settings())
    np.testing.assert_array_equal(np.bincount(draft.parents), [0] * 50 + [1] * 240 + [2] * 100 + [1] * 10)

    rebuild(table, draft)
    np.testing.assert_array_equal(
        download(table.means, 450, Column.WIDTH)[:, 0] > 0, (draft.parents < 290) | (draft.parents >= 390)
    )
    after = download_splats(table.gaussians, np.zeros(3))
    assert psnr(photograph(after, camera)["colour"], photograph(splats, camera)["colour"]) > 34


def test_image_steps_and_splits_cannot_move_an_anchored_gaussian_off_its_plane():
    rng, normal = np.random.default_rng(2), np.array([2, -1, 2]) / 3
    splats = random_splats(rng, 60, scales=(0.05, 0.2), logits=(2, 3))
    table = new_table(upload_gaussians(splats, filters=0.01))
    draft = read_draft(table)
    draft.tallies[:30, Tally.LABEL], draft.tallies[:30, NORMAL] = Label.ANCHORED, normal
    draft.tallies[:30, Tally.FLAT] = 1
    rebuild(table, draft)
    optimiser = Optimiser(Settings(widest=0.2), focal=100, thickness=0.004)
    for _ in range(20):
        optimiser.step(table, given(rng.normal([5, 0, 0, *[-1] * 61], 1, (60, Column.WIDTH)), np.ones(60)), 0.0)
    held = download_splats(table.gaussians, np.zeros(3)).take(slice(30))
    assert np.linalg.norm(normal @ held.rotations * held.scales, axis=1).max() < 1.001 * np.hypot(0.004, 0.01)

    draft = read_draft(table)
    draft.tallies[:, Tally.PULL] = rng.random(60)
    draft = densify(draft, 120, Settings())
    moves = draft.shapes[:, POSITION] - splats.positions[draft.parents]
    assert len(moves) == 90
    assert np.linalg.norm(moves, axis=1).min() > 0.01
    assert np.abs(moves[draft.parents < 30] @ normal).max() < 1e-5
    assert np.abs(moves[draft.parents >= 30] @ normal).mean() > 0.05
