import numpy as np
import pytest
from scenes import LENSES
from scipy.ndimage import gaussian_filter

from plumbsplat import Settings
from plumbsplat.device import lanes, upload, use_device
from plumbsplat.render import lens_bundle
from plumbsplat.train.canvas import load_canvas
from plumbsplat.train.photometric import PhotometricLoss, load_target


def plain_loss(render, photo, valid):
    x, y = render * valid[..., None], photo * valid[..., None]
    rows = (gaussian_filter(v, (0, 1.5, 0), radius=5, mode="constant") for v in (x, y, x * x + y * y, x * y))
    mx, my, squares, product = (
        gaussian_filter(v * valid[..., None], (1.5, 0, 0), radius=5, mode="constant") for v in rows
    )
    ssim = (
        (2 * mx * my + 1e-4)
        / (mx**2 + my**2 + 1e-4)
        * (2 * (product - mx * my) + 9e-4)
        / (squares - mx**2 - my**2 + 9e-4)
    )
    return np.sum((0.8 * np.abs(x - y) + 0.2 * (1 - ssim))[valid])


def check(loss, lens, rng):
    shape, bundle = (lens.height, lens.width, 3), lens_bundle(lens)
    photo = (255 * gaussian_filter(rng.random(shape), (1, 1, 0))).astype(np.uint8)
    render, usable = np.float32(photo / 255 + rng.normal(0, 0.05, shape)), rng.random(shape[:2]) > 0.1
    colours, valid = upload(bundle.pack(render.reshape(-1, 3)), lanes), usable & lens.rays()[1]
    gradient = loss.gradient(load_canvas(lens, bundle), colours, load_target(bundle, photo, usable))
    gradient = bundle.unpack(gradient, 4, slice(0, 3)).reshape(shape)
    assert not gradient[~valid].any()
    for nudge in 1e-7 * rng.normal(size=(3, *shape)):
        expected = (plain_loss(render + nudge, photo / 255, valid) - plain_loss(render - nudge, photo / 255, valid)) / 2
        assert np.sum(gradient * nudge) == pytest.approx(expected, abs=1e-10 * float(np.linalg.norm(gradient)))


def test_the_gradient_is_that_of_l1_and_ssim_over_valid_pixels():
    loss, rng = PhotometricLoss(Settings(outlier_tolerance=0)), np.random.default_rng(0)
    for lens in LENSES.values():  # one after another, so that each meets what the last left in the planes
        check(loss, lens, rng)


def test_the_gradient_is_right_on_a_gpu(gpu_name):
    use_device(gpu_name)
    check(PhotometricLoss(Settings(outlier_tolerance=0)), LENSES["fisheye 220"], np.random.default_rng(1))
