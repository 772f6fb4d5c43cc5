import numpy as np
import pytest
from scenes import LENSES
from scipy.ndimage import gaussian_filter

from plumbsplat import Settings, make_lens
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


def gradient_of(loss, lens, render, photo, usable):
    bundle = lens_bundle(lens)
    colours, target = upload(bundle.pack(render.reshape(-1, 3)), lanes), load_target(bundle, photo, usable)
    gradient = loss.gradient(load_canvas(lens, bundle), colours, target, focal=lens.focal)
    return bundle.unpack(gradient, 4, slice(0, 3)).reshape(render.shape)


def check(loss, lens, rng):
    shape = lens.height, lens.width, 3
    photo = (255 * gaussian_filter(rng.random(shape), (1, 1, 0))).astype(np.uint8)
    render, usable = np.float32(photo / 255 + rng.normal(0, 0.05, shape)), rng.random(shape[:2]) > 0.1
    gradient, valid = gradient_of(loss, lens, render, photo, usable), usable & lens.rays()[1]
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


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_passer_by_loses_its_weight_but_a_gap_in_foliage_does_not(on_gpu, request):
    use_device(request.getfixturevalue("gpu_name") if on_gpu else "cpu")
    lens, rng = make_lens("PINHOLE", 160, 120, [200, 200, 80, 60]), np.random.default_rng(0)
    photo, person, gap = rng.integers(40, 60, (120, 160, 3), np.uint8), np.s_[30:100, 20:60], np.s_[50:62, 110:122]
    render, usable = np.float32(photo / 255 + rng.normal(0, 0.02, photo.shape)), np.ones(photo.shape[:2], bool)
    photo[person] = photo[gap] = 230
    trusting, wary = PhotometricLoss(Settings(outlier_tolerance=0)), PhotometricLoss(Settings())
    for _ in range(12):  # to learn the usual error
        kept = gradient_of(wary, lens, render, photo, usable)
    weights = (kept / gradient_of(trusting, lens, render, photo, usable))[..., 0]
    assert weights[person].mean() < 0.02
    assert weights[gap].min() > 0.95
    assert weights[:, 66:].min() > 0.95
