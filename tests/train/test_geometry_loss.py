"""The geometry objective and a user's loss, against the functions that they are the gradients of."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scenes import LENSES, random_camera, unit

from plumbsplat import InputError, Settings, reconstruct
from plumbsplat.appearance import Optics
from plumbsplat.device import lanes, upload, use_device
from plumbsplat.render.layout import Out, Ray
from plumbsplat.train.canvas import load_canvas
from plumbsplat.train.custom import call_loss
from plumbsplat.train.geometry import GeometryLoss
from plumbsplat.train.photometric import load_target

LENS = LENSES["fisheye 220"]
SETTINGS = Settings(distortion=0.3, front_opacity=0.02, depth_normal=0.5, smoothness=0.1)


def plain_loss(out, depth, photo, valid):
    """`depth` is the stopping depth where it is held constant."""
    opacity, first, second = out[..., Out.OPACITY], out[..., Out.MOMENTS], out[..., Out.MOMENTS + 1]
    own = SETTINGS.distortion * np.sqrt((second - 2 * first * depth) / depth**2 + opacity + 1e-4)
    loss = np.sum((own + SETTINGS.front_opacity * (1 - out[..., Out.LIGHT]))[valid])
    points, normals = depth[..., None] * LENS.rays()[0], unit(out[..., Out.NORMAL : Out.LIGHT])
    for a, b in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        sine = np.vecdot((normals[a] + normals[b]) / 2, unit(points[b] - points[a] + 1e-20))
        edge, turn = np.abs(photo[a].sum(-1) - photo[b].sum(-1)), np.abs(normals[a] - normals[b]).sum(-1)
        pair = SETTINGS.depth_normal * sine**2 / 2 + SETTINGS.smoothness / 2 * turn / (1 + edge + edge**2 / 2)
        loss += pair[valid[a] & valid[b]].sum()
    return 3 * loss


def check_slopes(scale):
    rng, optics = np.random.default_rng(0), Optics(LENS, None, rolling=False)
    bundle, out = optics.bundle, rng.normal(size=(80, 80, Out.WIDTH))
    depth = out[..., Out.DEPTH] = scale * rng.uniform(2, 2.1, (80, 80))
    out[..., Out.OPACITY], mean = 0.9, depth * rng.uniform(0.9, 1.1, (80, 80))
    out[..., Out.MOMENTS], out[..., Out.MOMENTS + 1] = 0.9 * mean, 0.9 * (mean**2 + (0.1 * scale) ** 2)
    photo, usable = rng.integers(100, 160, (80, 80, 3), np.uint8), rng.random((80, 80)) > 0.1
    slopes, composited = lanes(bundle.packets * 32 * Out.WIDTH), upload(bundle.pack(out.reshape(-1, Out.WIDTH)), lanes)
    GeometryLoss(SETTINGS).add_slopes(
        load_canvas(LENS, bundle), bundle, load_target(bundle, photo, usable), composited, slopes
    )
    slopes, valid = bundle.unpack(slopes, Out.WIDTH, slice(0, Out.WIDTH)).reshape(out.shape), usable & LENS.rays()[1]
    for channel in range(Out.OPACITY, Out.WIDTH):
        nudge = np.zeros(out.shape)
        nudge[..., channel] = (
            1e-7 * out[..., channel].std().clip(1e-9 + 0.1 * (channel == 3)) * rng.normal(size=(80, 80))
        )
        after, before = (plain_loss(out + sign * nudge, depth, photo / 255, valid) for sign in (1, -1))
        assert np.sum(slopes * nudge) == pytest.approx((after - before) / 2, abs=5e-3 * np.linalg.norm(slopes * nudge))
    margins = bundle.unpack(bundle.rays, Ray.WIDTH, slice(Ray.MARGIN, Ray.WIDTH)).reshape(80, 80)
    np.testing.assert_allclose(margins[valid], -0.98 * depth[valid], rtol=1e-5)


@pytest.mark.parametrize("scale", [0.01, 1, 1000])
def test_the_slopes_are_the_objectives_in_any_units(scale):
    check_slopes(scale)


def test_the_slopes_are_right_on_a_gpu(gpu_name):
    use_device(gpu_name)
    check_slopes(1)


def called(loss, out):
    optics, camera = Optics(LENSES["pinhole"], None, rolling=False), random_camera(np.random.default_rng(1), None)
    composited, colours = (upload(optics.bundle.pack(values), lanes) for values in (out, 2 * out[:, :3]))
    return camera, *call_loss(loss, optics, camera, composited, colours)


def test_a_users_gradients_are_carried_back_to_the_composite():
    rng = np.random.default_rng(0)
    out, weights = rng.uniform(0.1, 1, (72 * 56, Out.WIDTH)), rng.normal(size=(56, 72, 3))

    def loss(traced, camera):
        return {"colour": traced.colour, "opacity": traced.opacity, "depth": traced.depth, "normal": weights}

    camera, to_picture, slopes = called(loss, out)
    np.testing.assert_allclose(to_picture, out[:, :4] * [2, 2, 2, 1], rtol=1e-6)
    np.testing.assert_allclose(slopes[:, Out.DEPTH], out[:, Out.DEPTH], rtol=1e-6)
    normals, nudge = out[:, Out.NORMAL : Out.LIGHT], 1e-6 * rng.normal(size=(len(out), 3))
    change = np.sum((unit(normals + nudge) - unit(normals)) @ camera.rotation.T * weights.reshape(-1, 3))
    assert np.sum(slopes[:, Out.NORMAL : Out.LIGHT] * nudge) == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize(
    "result", [None, {"color": 0}, {"depth": np.zeros(3)}, {"depth": np.full((56, 72), np.nan)}], ids=str
)
def test_a_loss_that_returns_nonsense_is_told_so(result):
    with pytest.raises(InputError, match="loss"):
        called(lambda traced, camera: result, np.ones((72 * 56, Out.WIDTH)))


def test_the_example_loss_levels_the_ground(small_capture):
    examples = Path(__file__).parents[2] / "examples"
    loss, tilts = runpy.run_path(str(examples / "custom_loss.py"))["level_ground"], []
    for each in (None, loss):
        scene = reconstruct(small_capture[0], steps=100, lidar=False, loss=each, quiet=True)
        normals = scene.cast(
            scene.cameras[0].position, np.random.default_rng(0).normal([0, 0, -1], 0.3, (500, 3))
        ).normal
        tilts.append(np.median(np.arccos(normals[:, 2].clip(-1, 1))))
    assert tilts[1] < 0.7 * tilts[0]
    assert Settings.read(examples / "gofish.toml").scale_rate == 0.005
