"""Stereo, planes and the sky, in a box of a room that is ray cast here, so that every pixel's truth is known."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from plumbsplat import Camera, load_capture, make_lens
from plumbsplat.capture import Photo
from plumbsplat.device import use_device
from plumbsplat.sensors import Circle
from plumbsplat.stereo import Kind, survey
from plumbsplat.stereo.evidence import Observations
from plumbsplat.stereo.facets import find_facets
from plumbsplat.stereo.planes import find_planes

LOW, HIGH, UP = np.array([-3, -2.5, 0]), np.array([3, 2.5, 2.8]), np.array([0, 0, 1.0])
FISHEYE = replace(make_lens("OPENCV_FISHEYE", 300, 300, [88, 88, 150, 150, 0, 0, 0, 0]), circle=Circle(150, 150, 149))
NOISE = np.random.default_rng(0).random((32, 32, 32))


def texture(points):
    return map_coordinates(NOISE, np.moveaxis(points, -1, 0), order=1, mode="grid-wrap")


def ranges_in_box(origins, directions):
    return (np.where(directions > 0, HIGH - origins, LOW - origins) / directions).min(axis=-1)


@dataclass(frozen=True, eq=False, kw_only=True)
class BoxPhoto(Photo):
    """A textured floor and dado, bare walls with a textured cornice, and on top a ceiling, a clear sky or clouds."""

    top: str
    colour: tuple

    def read(self):
        directions, valid = self.camera.lens.rays()
        directions = directions @ self.camera.rotation.T + 1e-9
        points = self.camera.position + ranges_in_box(self.camera.position, directions)[..., None] * directions
        x, y, z = np.moveaxis(points, -1, 0)
        grey = np.where((z < 0.9) | (z > 2.45), 0.1 + 0.6 * texture(7 * points), 0.7)
        picture, is_top = grey[..., None] * [1, 0.95, 0.85], z > HIGH[2] - 1e-6
        picture[is_top] = self.colour
        if self.top == "lamps":
            is_lamp = is_top & (np.abs(np.abs(x) - 1.2) < 0.35) & (np.abs(y) < 0.6)
            picture[is_lamp] = texture(9 * points[is_lamp])[:, None]
        if self.top == "clouds":
            picture[is_top] *= 0.5 + 0.5 * texture(12 * directions[is_top])[:, None]
        return np.uint8(255 * picture.clip(0, 1)), valid


def look(top, colour, *, sky="auto", seed=0):
    rng, photos = np.random.default_rng(seed), []
    for k, angle in enumerate(np.linspace(0, 2 * np.pi, 14, endpoint=False)):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xz", [-np.pi / 2, rng.uniform(0, 2 * np.pi)]).as_matrix()
        pose[:3, 3] = 1.2 * np.cos(angle), np.sin(angle), rng.uniform(1.2, 1.6)
        photos.append(BoxPhoto(Camera(str(k), FISHEYE, pose), Path(str(k)), None, k, top=top, colour=colour))
    pixels = survey(photos, np.zeros((0, 3)), None, 20_000, up=UP, sky=sky, rng=rng).pixels
    ranges = ranges_in_box(pixels.origins, pixels.directions)
    return pixels, ranges, (pixels.origins + ranges[:, None] * pixels.directions)[:, 2]


@pytest.mark.parametrize("colour", [(0.95, 0.95, 0.95), (0.5, 0.65, 0.95)], ids=["white", "sky blue"])
def test_a_bare_ceiling_with_lamps_and_bare_walls_are_planes_and_no_sky(colour):
    pixels, ranges, heights = look("lamps", colour)
    errors = np.abs(pixels.ranges / ranges - 1)
    assert not (pixels.kinds == Kind.SKY).any()
    for is_part in (heights > 2.79, (heights > 1.1) & (heights < 2.2)):
        assert np.mean(pixels.kinds[is_part] == Kind.BARE_PLANE) > 0.7
        assert np.quantile(errors[is_part & (pixels.kinds == Kind.BARE_PLANE)], 0.9) < 0.02
    assert np.median(errors[heights < 0.9]) < 0.01


@pytest.mark.parametrize(("top", "colour"), [("clear", (0.5, 0.65, 0.95)), ("clouds", (0.6, 0.6, 0.55))])
def test_the_sky_over_eaves_of_one_height_is_no_ceiling(top, colour):
    pixels, _, heights = look(top, colour)
    assert np.mean(pixels.kinds[heights > 2.79] == Kind.SKY) > 0.7
    assert np.mean(pixels.kinds[heights < 2.4] == Kind.SKY) < 0.002


@pytest.mark.parametrize(("colour", "sky"), [((0.5, 0.65, 0.95), "no"), ((0.6, 0.5, 0.4), "yes")])
def test_the_users_word_on_the_sky_settles_a_bare_top(colour, sky):
    pixels, _, heights = look("clear", colour, sky=sky)
    assert np.mean(pixels.kinds[heights > 2.79] == (Kind.SKY if sky == "yes" else Kind.BARE_PLANE)) > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_a_wall_is_found_at_any_place_and_scale_and_its_doorway_stays_open(seed):
    rng = np.random.default_rng(seed)
    eyes = rng.uniform([-1, -3, 1.3], [1, -2, 1.7], (6000, 3))
    on_wall = np.column_stack([rng.uniform(-3, 3, 6000), np.zeros(6000), rng.uniform(0, 3, 6000)])
    in_doorway = (np.abs(on_wall[:, 0]) < 0.6) & (on_wall[:, 2] < 2)
    points = np.where(in_doorway[:, None], 2 * on_wall - eyes, on_wall) + rng.normal(0, 0.005, (6000, 3))
    is_kept = np.hypot(on_wall[:, 0] - 2, on_wall[:, 2] - 1.5) > 0.7  # a bare patch
    turn, scale = Rotation.random(random_state=seed), 10 ** rng.uniform(-2, 2)

    def placed(places):
        return scale * (turn.apply(places) + 5)

    evidence = Observations(placed(points), placed(eyes), np.full(6000, 0.01 * scale), np.ones(6000, bool)).take(
        is_kept
    )
    up = turn.apply(UP)
    wall = find_facets(find_planes(evidence, up, rng), evidence, up)[0]
    origins, targets = placed([[0, -2.0, 1.5]] * 2), placed([[2, 0, 1.5], [0, 0, 1]])
    lengths = np.linalg.norm(targets - origins, axis=1)
    ranges = wall.meet(origins, (targets - origins) / lengths[:, None])[0]
    assert ranges == pytest.approx([lengths[0], np.inf], rel=2e-3)


def test_a_gpu_finds_the_same_ranges(small_capture, gpu_name):
    capture, found = load_capture(small_capture[0]), []
    for device in (gpu_name, "cpu"):
        use_device(device)
        arguments = capture.photos[:5], capture.points, None, 3000
        found.append(survey(*arguments, up=UP, sky="auto", rng=np.random.default_rng(0)).pixels)
    assert np.mean(found[0].kinds == found[1].kinds) > 0.85
    assert np.median(np.abs(found[0].ranges / found[1].ranges - 1)) < 0.01
