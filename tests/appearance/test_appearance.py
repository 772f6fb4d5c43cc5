"""The kernels against PPISP's and GOFish's formulae, written out here as the papers have them."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import LENSES, random_camera
from scipy.ndimage import map_coordinates

from plumbsplat.appearance import Appearance, Darkroom, Optics, Sensor, shade_film
from plumbsplat.appearance.controller import FEATURES, fit_controllers, predict
from plumbsplat.appearance.layout import Look, Shade, Table
from plumbsplat.appearance.sensor import CELL_X, CELL_Y
from plumbsplat.device import download, floats, lanes, upload, use_device
from plumbsplat.errors import InputError
from plumbsplat.render.layout import Out
from plumbsplat.render.sphere import grid_directions

LENS = LENSES["fisheye 220"]


def random_appearance(rng):
    sensor = Sensor(
        LENS,
        replace(LENS, fx=20.1),
        vignetting=np.hstack([rng.normal(0, 0.02, (3, 2)), -rng.random((3, 3))]),
        response=rng.normal(0, 0.2, (3, 4)),
        rim=-np.linspace(0, 0.5, Table.RIM_KNOTS),
        flat=-0.1 * (1 + np.sin(9 * CELL_X) * np.cos(5 * CELL_Y)),
        controller=rng.normal(0, 0.1, (FEATURES + 1, 9)),
    )
    background = 0.5 + 0.4 * grid_directions(Table.BACKGROUND_SIDE)
    return Appearance(background, {"view.png": rng.normal(0, 0.3, 9)}, (sensor,))


def by_the_papers(light, sensor, exposure):
    rows, columns = np.divmod(np.arange(len(light)), LENS.width)
    x, y = (columns + 0.5) / 80 - 0.5, (rows + 0.5) / 80 - 0.5
    radii = np.hypot(columns + 0.5 - LENS.cx, rows + 0.5 - LENS.cy) / LENS.circle.radius
    flat = map_coordinates(sensor.flat.reshape(50, 50), [50 * y + 24.5, 50 * x + 24.5], order=1, mode="nearest")
    light = light * np.exp(np.interp(radii, np.linspace(0.5, 1, 51), sensor.rim) + flat)[:, None] * 2 ** exposure[0]
    cx, cy, a1, a2, a3 = sensor.vignetting.T
    r2 = (x[:, None] - cx) ** 2 + (y[:, None] - cy) ** 2
    light = light * np.clip(1 + a1 * r2 + a2 * r2**2 + a3 * r2**3, 0, 1)

    entries = [(0.0480542, -0.0043631, 0.0481283), (0.0580570, -0.0179872, 0.0431061)]
    entries += [(0.0433336, -0.0180537, 0.0580500), (0.0128369, -0.0034654, 0.0128158)]
    offsets = [np.array([[a, b], [b, c]]) @ z for (a, b, c), z in zip(entries, exposure[1:].reshape(4, 2), strict=True)]
    sources = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1 / 3, 1 / 3, 1]]).T
    targets = sources + np.vstack([np.transpose(offsets), np.zeros(4)])
    homography = (
        targets[:, :3] @ np.diag(np.linalg.solve(targets[:, :3], targets[:, 3])) @ np.linalg.inv(sources[:, :3])
    )
    r, g, i = homography @ [light[:, 0], light[:, 1], light.sum(axis=1)]
    v = np.clip(np.column_stack([r, g, i - r - g]) * (light.sum(axis=1) / (i + 1e-5))[:, None], 0, 1)

    z1, z2, z3, z4 = sensor.response.T
    t, h, gamma = (low + np.log1p(np.expm1(1 - low) * np.exp(z)) for low, z in ((0.3, z1), (0.3, z2), (0.1, z3)))
    c = 1 / (1 + np.exp(-z4))
    a = h * c / (t + c * (h - t))
    return np.where(v <= c, a * (v / c) ** t, 1 - (1 - a) * ((1 - v) / (1 - c)) ** h) ** gamma


def check_developing():
    rng, darkroom = np.random.default_rng(0), Darkroom()
    appearance, camera = random_appearance(rng), random_camera(rng, LENS)
    sensor = appearance.sensors[0]
    optics, look = Optics(LENS, sensor, rolling=False), appearance.look("view.png", sensor, None)
    bundle, (directions, valid) = optics.bundle, (each.reshape(80 * 80, -1) for each in LENS.rays())
    composited, slopes = rng.uniform(0.05, 0.4, (bundle.count, Out.WIDTH)), rng.normal(size=(bundle.count, 4))
    composited[:, Out.OPACITY] += 0.55

    def develop(composited=composited, look=look, background=appearance.background):
        darkroom.expose(optics.film, bundle, upload(bundle.pack(composited), lanes), background, camera.rotation)
        return bundle.unpack(darkroom.develop(look), 3, slice(0, 3))

    light = composited[:, :3] + (1 - composited[:, [Out.OPACITY]]) * (0.5 + 0.4 * directions @ camera.rotation.T)
    np.testing.assert_allclose(
        develop(), valid * by_the_papers(light, sensor, appearance.exposures["view.png"]), atol=5e-3
    )

    by_composited, by_look = darkroom.backward(upload(bundle.pack(slopes), lanes))
    by_composited = bundle.unpack(by_composited, Out.WIDTH, slice(0, Out.WIDTH))
    by_composited[:, Out.OPACITY] -= valid[:, 0] * slopes[:, 3]
    by_shade, by_background = floats(Shade.WIDTH), floats(appearance.background.size)
    turns = 32 * bundle.packets // 3000 | 1
    for turn in range(turns):
        darkroom.add_by_tables(by_shade, by_background, turn=turn)
    by_background = download(by_background, *appearance.background.shape) / turns
    for name, value, gradient in (
        ("composited", composited, by_composited),
        ("look", look, by_look),
        ("background", appearance.background, by_background),
    ):
        nudge = 1e-3 * np.sign(gradient) * rng.random(value.shape)
        change = develop(**{name: value + nudge}) - develop(**{name: value - nudge})
        assert np.sum(gradient * nudge) == pytest.approx(np.sum(change * slopes[:, :3]) / 2, rel=5e-3), name

    by_shade, before, shade = download(by_shade, Shade.WIDTH) / turns, develop(), sensor.shade()
    sensor.rim, sensor.flat = sensor.rim + 2e-3 * np.sign(by_shade[:51]), sensor.flat + 2e-3 * np.sign(by_shade[51::3])
    shade_film(optics.film, sensor)
    assert by_shade @ (sensor.shade() - shade) == pytest.approx(np.sum((develop() - before) * slopes[:, :3]), rel=1e-2)


def test_developing_follows_the_papers_and_has_the_right_gradients():
    check_developing()


def test_developing_is_right_on_a_gpu(gpu_name):
    use_device(gpu_name)
    check_developing()


def test_an_ideal_camera_changes_nothing_and_clips_nothing():
    optics, darkroom = Optics(LENSES["pinhole"], None, rolling=False), Darkroom()
    composited = np.random.default_rng(0).uniform(0, 2, (optics.bundle.count, Out.WIDTH))
    darkroom.expose(optics.film, optics.bundle, upload(optics.bundle.pack(composited), lanes), np.zeros(3), np.eye(3))
    colours = optics.bundle.unpack(darkroom.develop(Appearance().look("any", None, None)), 3, slice(0, 3))
    np.testing.assert_allclose(colours, composited[:, :3], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_controller_learns_a_metering_rule_but_not_noise(seed):
    rng = np.random.default_rng(seed)
    readings, sensors = rng.normal(-1, 0.3, (90, 1)) + rng.normal(0, 0.05, (90, FEATURES)), np.arange(90) % 2
    exposures = rng.normal(0, 0.1, (90, 9))
    exposures[:, 0] = -0.8 * (readings[:, 7] + 1) + 0.2 * sensors
    controllers = fit_controllers(readings[:40], exposures[:40], sensors[:40])
    predicted = np.array([predict(controllers[s], r) for s, r in zip(sensors[40:], readings[40:], strict=True)])
    assert np.abs(predicted[:, 0] - exposures[40:, 0]).max() < 0.01
    assert predicted[:, 1:].std() < 0.04


def test_the_file_holds_everything(tmp_path):
    appearance = random_appearance(np.random.default_rng(1))
    appearance.write(tmp_path / "appearance.json")
    read = Appearance.read(tmp_path / "appearance.json")
    for name in ("view.png", "new.png"):
        first, second = (each.look(name, each.sensors[0], lambda: np.ones(FEATURES)) for each in (read, appearance))
        np.testing.assert_allclose(first[: Look.CURVES], second[: Look.CURVES], atol=1e-4)
        np.testing.assert_allclose(first, second, atol=1e-3)
    np.testing.assert_allclose(read.sensors[0].shade(), appearance.sensors[0].shade(), atol=1e-4)
    np.testing.assert_allclose(read.background, appearance.background, atol=1e-5)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "appearance.json").write_text('{"version": 1, "background": [1, 2]}')
    with pytest.raises(InputError, match=r"appearance\.json"):
        Appearance.read(tmp_path / "appearance.json")


def test_a_lens_is_known_as_given_or_refined_at_any_size_and_without_its_circle():
    appearance = random_appearance(np.random.default_rng(3))
    for lens in (LENS, appearance.sensors[0].refined):
        assert appearance.sensor_of(replace(lens.resized(240, 240), circle=None)) is appearance.sensors[0]
    assert appearance.sensor_of(LENSES["folding fisheye"]) is None
