"""The kernels against PPISP's and GOFish's formulae, written out here as the papers have them."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import LENSES, frame_of, packed, random_camera
from scipy.ndimage import map_coordinates

from plumbsplat.appearance import Appearance, Optics, Sensor, develop, light_of, upload_background
from plumbsplat.appearance.controller import FEATURES, fit_controllers, predict
from plumbsplat.appearance.layout import Resolution, Shared
from plumbsplat.appearance.ppisp import gain_and_mix, response_hinges
from plumbsplat.appearance.sensor import CELL_X, CELL_Y
from plumbsplat.device import upload, use_device
from plumbsplat.errors import InputError
from plumbsplat.render import Frame, Gradients
from plumbsplat.render.sphere import grid_directions
from plumbsplat.train.optim.host_adam import jacobian_of

LENS = LENSES["fisheye 220"]


def random_appearance(rng):
    sensor = Sensor(
        LENS,
        replace(LENS, fx=20.1),
        vignetting=np.hstack([rng.normal(0, 0.02, (3, 2)), -rng.random((3, 3))]),
        response=rng.normal(0, 0.2, (3, 4)),
        rim=-np.linspace(0, 0.5, Resolution.RIM_KNOTS),
        flat=-0.1 * (1 + np.sin(9 * CELL_X) * np.cos(5 * CELL_Y)),
        controller=rng.normal(0, 0.1, (FEATURES + 1, 9)),
    )
    background = 0.5 + 0.4 * grid_directions(25)
    return Appearance(background, {"view.png": rng.normal(0, 0.3, 9)}, (sensor,), pixel_variance=0.3)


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


def picture_of(optics, camera, outputs, background, exposure, hinges=None):
    frame = frame_of(optics.bundle, camera, outputs)
    light = light_of(frame, upload_background(background))
    return develop(frame, light, optics.shading, exposure, optics.hinges if hinges is None else upload(hinges))


@pytest.mark.parametrize("on_gpu", [False, True])
def test_developing_follows_the_papers_and_has_the_right_gradients(on_gpu, request, monkeypatch):
    use_device(request.getfixturevalue("gpu_name") if on_gpu else "cpu")
    rng = np.random.default_rng(0)
    appearance, camera = random_appearance(rng), random_camera(rng, LENS)
    sensor = appearance.sensors[0]
    optics = Optics(LENS, sensor, rolling=False)
    bundle, (directions, valid) = optics.bundle, (each.reshape(80 * 80, -1) for each in LENS.rays())
    inputs = {
        "colour": rng.uniform(0.05, 0.4, (bundle.count, 3)),
        "opacity": rng.uniform(0.6, 0.94, (bundle.count, 1)),
        "background": appearance.background,
        "exposure": appearance.exposures["view.png"],
        "hinges": response_hinges(sensor.response),
    }

    def picture(colour, opacity, **rest):
        return picture_of(optics, camera, {"colour": colour, "opacity": opacity}, **rest)

    def colours(**changed):
        return bundle.unpack(picture(**inputs | changed).outputs.colour, 3)

    light = inputs["colour"] + (1 - inputs["opacity"]) * (0.5 + 0.4 * directions @ camera.rotation.T)
    np.testing.assert_allclose(colours(), valid * by_the_papers(light, sensor, inputs["exposure"]), atol=5e-3)

    given, passed_on = {"colour": rng.normal(size=(bundle.count, 3)), "opacity": rng.normal(size=(bundle.count, 1))}, []
    monkeypatch.setattr(
        Frame, "backward", lambda _, grads, to_rays: passed_on.append(grads) or (Gradients(*[0] * 4), 0)
    )
    developed, turns = picture(**inputs), 32 * bundle.packets.count // 3000 | 1
    gradients, _ = developed.backward(packed(bundle, given))
    shared = np.mean([developed.shared_gradients(gradients, turn=turn).result() for turn in range(turns)], axis=0)
    grad_hinges, grad_rim, grad_cells = np.split(shared, [Shared.RIM, Shared.CELLS])
    for name, gradient in {
        "colour": bundle.unpack(passed_on[0].colour, 3),
        "opacity": bundle.unpack(passed_on[0].opacity) - valid * given["opacity"],
        "exposure": jacobian_of(gain_and_mix, inputs["exposure"]) @ gradients.exposure.result(),
        "hinges": grad_hinges.reshape(3, -1),
    }.items():
        nudge = 1e-3 * np.sign(gradient) * rng.random(gradient.shape)
        change = colours(**{name: inputs[name] + nudge}) - colours(**{name: inputs[name] - nudge})
        assert np.sum(gradient * nudge) == pytest.approx(np.sum(change * given["colour"]) / 2, rel=5e-3), name

    before, tables = colours(), np.append(sensor.rim, sensor.log_cells())
    sensor.rim, sensor.flat = sensor.rim + 2e-3 * np.sign(grad_rim), sensor.flat + 2e-3 * np.sign(grad_cells[::3])
    optics.follow_sensor()
    expected = np.append(grad_rim, grad_cells) @ (np.append(sensor.rim, sensor.log_cells()) - tables)
    assert expected == pytest.approx(np.sum((colours() - before) * given["colour"]), rel=1e-2)


def test_an_ideal_camera_changes_nothing_and_clips_nothing():
    rng, optics = np.random.default_rng(0), Optics(LENSES["pinhole"], None, rolling=False)
    colour, exposure = rng.uniform(0, 2, (optics.bundle.count, 3)), Appearance().exposure_of("any", None, None)
    picture = picture_of(optics, random_camera(rng, None), {"colour": colour}, Appearance().background, exposure)
    np.testing.assert_allclose(optics.bundle.unpack(picture.outputs.colour, 3), colour, atol=1e-5)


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
        first, second = (
            each.exposure_of(name, each.sensors[0], lambda: np.arange(1.0, 17)) for each in (read, appearance)
        )
        np.testing.assert_allclose(first, second, atol=1e-4)
    for name in ("vignetting", "response", "rim", "flat"):
        np.testing.assert_allclose(getattr(read.sensors[0], name), getattr(appearance.sensors[0], name), atol=1e-5)
    assert read.pixel_variance == 0.3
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
