from dataclasses import replace

import numpy as np
import pytest
from scenes import LENSES, random_camera

from plumbsplat.appearance import Appearance, Darkroom, load_film
from plumbsplat.appearance.layout import Look, Table
from plumbsplat.device import lanes, upload
from plumbsplat.errors import InputError
from plumbsplat.render import lens_bundle
from plumbsplat.render.layout import Out
from plumbsplat.render.sphere import grid_directions

LENS = LENSES["fisheye 220"]


def random_appearance(rng):
    background = 0.5 + 0.4 * grid_directions(Table.BACKGROUND_SIDE)
    return Appearance(background, {"view.png": rng.normal(0, 0.2, 3)}, {LENS: -np.linspace(0, 0.5, Table.RIM_KNOTS)})


def test_developing_follows_its_formula_and_has_the_right_gradients():
    rng = np.random.default_rng(0)
    appearance, camera, bundle = random_appearance(rng), random_camera(rng, LENS), lens_bundle(LENS)
    film, darkroom, look = load_film(LENS, bundle), Darkroom(), appearance.look(camera, LENS)
    composited, slopes = rng.uniform(0, 0.9, (bundle.count, Out.WIDTH)), rng.normal(size=(bundle.count, 3))

    def develop(composited, look):
        return bundle.unpack(darkroom.develop(film, upload(bundle.pack(composited), lanes), look), 3, slice(0, 3))

    directions, valid = (each.reshape(bundle.count, -1) for each in LENS.rays())
    rows, columns = np.divmod(np.arange(bundle.count), LENS.width)
    radii = np.hypot(columns + 0.5 - LENS.cx, rows + 0.5 - LENS.cy)[:, None]
    light = composited[:, :3] + (1 - composited[:, [Out.OPACITY]]) * (0.5 + 0.4 * directions @ camera.rotation.T)
    expected = valid * light * np.exp(appearance.exposures["view.png"] - 0.5 * radii / radii[valid].max())
    np.testing.assert_allclose(develop(composited, look), expected, atol=8e-3)

    by_composited, by_look = darkroom.backward(
        film, upload(bundle.pack(composited), lanes), upload(bundle.pack(slopes), lanes)
    )
    by_composited = bundle.unpack(by_composited, Out.WIDTH, slice(0, Out.WIDTH))
    nudge, look_nudge = 0.01 * rng.normal(size=composited.shape), 0.01 * rng.normal(size=look.shape)
    look_nudge[Look.ROTATION : Look.GAIN] = 0
    for ours, step, look_step in ((np.sum(by_composited * nudge), nudge, 0), (by_look @ look_nudge, 0, look_nudge)):
        change = develop(composited + step, look + look_step) - develop(composited - step, look - look_step)
        assert ours == pytest.approx(np.sum(change * slopes) / 2, rel=5e-3)


def test_the_file_holds_everything(tmp_path):
    appearance = random_appearance(np.random.default_rng(1))
    appearance.write(tmp_path / "appearance.json")
    read = Appearance.read(tmp_path / "appearance.json")
    camera = random_camera(np.random.default_rng(2), LENS)
    np.testing.assert_allclose(read.look(camera, LENS), appearance.look(camera, LENS), atol=2e-5)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "appearance.json").write_text('{"version": 1, "background": [1, 2]}')
    with pytest.raises(InputError, match=r"appearance\.json"):
        Appearance.read(tmp_path / "appearance.json")


def test_a_lens_is_known_at_any_size_and_without_its_circle():
    appearance = random_appearance(np.random.default_rng(3))
    assert appearance.known_lens(replace(LENS.resized(240, 240), circle=None)) == LENS
    assert appearance.known_lens(LENSES["folding fisheye"]) is None
