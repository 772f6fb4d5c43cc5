"""The optimiser, the 3D filter and densification."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import LENSES, discs, photograph, psnr, random_camera, random_splats

from plumbsplat.device import download, floats, ints, lanes, upload
from plumbsplat.device.columns import upload_table
from plumbsplat.render import Gradients, Rays, download_splats, lens_bundle, render, upload_gaussians
from plumbsplat.render.layout import Column
from plumbsplat.sensors import make_lens
from plumbsplat.train import Settings
from plumbsplat.train.layout import Anchor, Label, Seen
from plumbsplat.train.optim.adam import GaussianAdam
from plumbsplat.train.optim.anchors import Anchors
from plumbsplat.train.optim.densify import Densifier
from plumbsplat.train.optim.tables import TrainedGaussians
from plumbsplat.train.parts import Batch, Update

BATCH = Batch(rays=None, target=None, losses=(), options=None)


def given(rows, touched):
    masks = np.packbits(np.pad(touched > 0, (0, -len(rows) % 32)), bitorder="little").view(np.int32)
    return Update(BATCH, None, Gradients(upload_table(rows), upload(masks, ints), lanes(1), floats(1)), None, 0.0)


def fixed_anchors(model, rows, settings):
    """Anchors that keep the labels that they are given."""
    anchors = Anchors(model, SimpleNamespace(thickness=0.004), settings)
    anchors.relabel = lambda: None
    model.write(anchors.table, 0, rows)
    return anchors


def test_adam_is_the_textbooks_and_counts_only_the_steps_a_gaussian_was_hit_in():
    rng, settings = np.random.default_rng(0), Settings()
    splats = random_splats(rng, 100)
    model = TrainedGaussians(upload_gaussians(splats))
    adam = GaussianAdam(model, settings, focal=100)
    expected, (mean, square, steps) = np.float64(splats.opacity_logits), np.zeros((3, 100))
    for _ in range(12):
        rows, hit = rng.normal(size=(100, Column.WIDTH)), rng.random(100) < 0.5
        fades = bool(rng.integers(2))
        adam.step(given(rows, hit)._replace(batch=replace(BATCH, fades=fades)))
        gradient, steps[hit] = rows[hit, Column.OPACITY_LOGIT], steps[hit] + 1
        mean[hit] += (1 - settings.beta1) * (gradient - mean[hit])
        square[hit] += (1 - settings.beta2) * (gradient**2 - square[hit])
        unbiased = mean[hit] / (1 - settings.beta1 ** steps[hit]), square[hit] / (1 - settings.beta2 ** steps[hit])
        expected[hit] -= settings.opacity_rate * (unbiased[0] / np.sqrt(unbiased[1]) + fades * settings.fading)
    np.testing.assert_allclose(model.gaussians.read("opacity_logits")[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize(("degrees", "millimetres"), [(0, 1.797), (100, 3.889)])
def test_the_3d_filter_has_fiords_published_size(degrees, millimetres):
    calibration = [995.354, 998.841, 1612, 1617, 0.03791202, -0.02354517, 0.00284051, -0.00045670]
    bundle = lens_bundle(make_lens("OPENCV_FISHEYE", 3264, 3264, calibration).resized(816, 816))
    position = np.array([[np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))]])
    model = TrainedGaussians(upload_gaussians(discs(position, position, 0.01), filters=0.02))
    frame = render(model.gaussians, Rays(bundle, np.eye(4)))
    Densifier(model, Settings()).observe(Update(BATCH, frame, *frame.backward(frame.zero_gradients()), 0.0))
    assert 1000 * download(model.gaussians.filters, 1)[0] == pytest.approx(millimetres, abs=0.005)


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
    model, rows = TrainedGaussians(upload_gaussians(splats)), np.zeros((400, Anchor.WIDTH))
    GaussianAdam(model, Settings(), focal=100).step(given(np.full((400, Column.WIDTH), 1e-20), np.ones(400)))
    rows[-10:, Anchor.LABEL] = Label.BLOCKING
    densifier = Densifier(model, Settings(), fixed_anchors(model, rows, Settings()))
    model.write(densifier.table, Seen.ABSGRAD, np.arange(400)[:, None])
    parents = densifier.densify(450)
    np.testing.assert_array_equal(np.bincount(parents), [0] * 50 + [1] * 240 + [2] * 100 + [1] * 10)
    np.testing.assert_array_equal(model.state_dict()["exp_avg"][:, 0] > 0, (parents < 290) | (parents >= 390))
    after = download_splats(model.gaussians, np.zeros(3))
    assert psnr(photograph(after, camera)["colour"], photograph(splats, camera)["colour"]) > 34


def test_image_steps_and_splits_cannot_move_an_anchored_gaussian_off_its_plane():
    rng, normal = np.random.default_rng(2), np.array([2, -1, 2]) / 3
    splats = random_splats(rng, 60, scales=(0.05, 0.2), logits=(2, 3))
    model, rows = TrainedGaussians(upload_gaussians(splats, filters=0.01)), np.zeros((60, Anchor.WIDTH))
    rows[:30, Anchor.LABEL], rows[:30, Anchor.NORMAL : Anchor.IS_FLAT], rows[:30, Anchor.IS_FLAT] = (
        Label.ANCHORED,
        normal,
        1,
    )
    rows[:30, Anchor.HEIGHT], settings = splats.positions[:30] @ normal, Settings(widest=0.2)
    adam, anchors = GaussianAdam(model, settings, focal=100), fixed_anchors(model, rows, settings)
    for _ in range(20):
        update = given(rng.normal([5, 0, 0, *[-1] * 56], 1, (60, Column.WIDTH)), np.ones(60))
        adam.step(update)
        anchors.constrain(update)
    held = download_splats(model.gaussians, np.zeros(3)).take(slice(30))
    assert np.linalg.norm(normal @ held.rotations * held.scales, axis=1).max() < 1.001 * np.hypot(0.004, 0.01)

    densifier = Densifier(model, settings, anchors)
    model.write(densifier.table, Seen.ABSGRAD, rng.random((60, 1)))
    parents = densifier.densify(120)
    moves = model.gaussians.read("positions") - splats.positions[parents]
    assert len(moves) == 90
    assert np.linalg.norm(moves, axis=1).min() > 0.01
    assert np.abs(moves[parents < 30] @ normal).max() < 1e-5
    assert np.abs(moves[parents >= 30] @ normal).mean() > 0.05
