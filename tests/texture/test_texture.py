"""An atlas gives every part of a surface its own texels, and they get that part's colour."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import discs
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from plumbsplat import Camera, InputError, Mesh, Scene, make_lens
from plumbsplat.appearance import Appearance, Sensor
from plumbsplat.capture import CameraFile
from plumbsplat.device import use_device
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.texture import atlas as atlases
from plumbsplat.texture import bake_texture
from plumbsplat.texture.charts import Triangles


def grid(rows, columns, place):
    """The vertices and faces of a sheet, from a function of two shares."""
    nodes = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]
    shares = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    vertices = np.dstack(np.broadcast_arrays(*place(*shares))).reshape(-1, 3)
    return vertices, np.vstack([np.dstack([a, b, c]), np.dstack([a, c, d])]).reshape(-1, 3)


def bilinear(picture, places):
    return np.column_stack(
        [map_coordinates(plane, places.T[::-1], float, order=1) for plane in picture.transpose(2, 0, 1)]
    )


def misplacements(vertices, faces, texel, rng):
    """How many texels from random points, corners among them, a picture of each texel's position puts them."""
    atlas = atlases.make_atlas(Triangles.of(np.float32(vertices), faces, np.full(len(faces), texel, np.float32)))
    texels, owners = atlas.texels()
    positions = np.full((*atlas.shape, 3), 1e3)
    positions.reshape(-1, 3)[texels] = atlas.points(texels, owners)
    shares = rng.dirichlet([0.5] * 3, len(faces))[:, None]
    found = bilinear(positions, (shares @ atlas.corners)[:, 0, :2])
    return np.linalg.norm(found - (shares @ vertices[faces])[:, 0], axis=1) / texel, atlas


SHAPES = {
    "ball": lambda u, v: (np.sin(np.pi * u) * np.cos(7 * v), np.sin(np.pi * u) * np.sin(7 * v), np.cos(np.pi * u)),
    "ramp": lambda u, v: ((0.2 + u) * np.cos(20 * v), (0.2 + u) * np.sin(20 * v), v),
    "ring": lambda u, v: ((2 + 0.1 * u) * np.cos(6 * v), (2 + 0.1 * u) * np.sin(6 * v), 0),
    "fold": lambda u, v: (u + 0.1 * np.sin(30 * u), v, 0.2 * np.cos(30 * u)),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from(sorted(SHAPES)),
    side=st.integers(2, 50),
    noise=st.sampled_from([0, 0.003, 0.05]),
    texel=st.floats(0.01, 0.2),
    seed=st.integers(0, 2**32 - 1),
)
def test_a_look_up_finds_the_place_that_it_is_for(shape, side, noise, texel, seed):
    rng = np.random.default_rng(seed)
    vertices, faces = grid(side, side + 10, SHAPES[shape])
    vertices = Rotation.random(rng=rng).apply(vertices + rng.normal(0, noise, vertices.shape))
    errors, atlas = misplacements(vertices, np.vstack([faces, [0, 0, 0], [0, 1, 0]]), texel, rng)
    errors = errors[:-2][trimesh.triangles.area(vertices[faces]) > 1e-7]  # the others show nothing
    assert (errors < 5).all() and (errors > 0.6).sum() <= len(errors) / 2
    assert (atlas.corners[..., :2] > 0.4).all() and (atlas.corners[..., :2] < np.array(atlas.shape[::-1]) - 1.4).all()


def test_a_rough_plane_at_any_angle_is_one_exact_chart_and_a_ring_wastes_little():
    rng = np.random.default_rng(0)
    vertices, faces = grid(40, 40, lambda u, v: (u, v, rng.normal(0, 0.002, u.shape)))
    errors, atlas = misplacements(Rotation.from_euler("y", 45, degrees=True).apply(vertices), faces, 0.005, rng)
    assert len(atlas.offsets) == 1 and errors.max() < 0.3
    atlas = misplacements(*grid(3, 200, SHAPES["ring"]), 0.004, rng)[1]
    assert np.prod(atlas.shape) < 4 * (0.1 * 12.3 / 0.004**2)


def test_an_atlas_is_coarsened_to_fit_or_refused(monkeypatch):
    monkeypatch.setattr(atlases, "_USUAL_SIDE", 64)
    errors, atlas = misplacements(*grid(9, 9, lambda u, v: (u, 30 * v, 0)), 0.01, np.random.default_rng(0))
    assert max(atlas.shape) <= 64 and errors.max() < 0.1
    monkeypatch.setattr(atlases, "_LARGEST_SIDE", 128)
    with pytest.raises(InputError, match="too many pieces"):
        misplacements(np.random.default_rng(0).random((9000, 3)), np.arange(9000).reshape(-1, 3), 1, None)


ORIGIN = np.array([500_000.0, 4_500_000, 100])
RED, BLUE = (0.9, 0.1, 0.1), (0, 0, 255)


def pattern(points):
    return 0.5 + 0.3 * np.sin(6 * points[:, [0, 1, 0]] + [0, 0, 1])


def wall_and_leaf(lens):
    """A patterned wall at z = 2 and a red leaf before it, which three cameras look at; and a mesh of the wall."""
    points = grid(110, 110, lambda u, v: (2.6 * u - 1.3, 2.6 * v - 1.3, 2))[0]
    wall = discs(points, (0, 0, 1), 0.017)
    wall.harmonics[:, 0] = (pattern(points) - 0.5) / SH_DC
    leaf = discs(grid(12, 12, lambda u, v: (0.2 * u - 0.1, 0.2 * v - 0.1, 1.5))[0], (0, 0, 1), 0.015, colour=RED)
    poses = [trimesh.transformations.translation_matrix(np.add(ORIGIN, [x, 0, 0])) for x in (-1.1, 0, 1.1)]
    cameras = tuple(Camera(f"{index}.png", lens, pose) for index, pose in enumerate(poses))
    exposures = {camera.name: np.eye(9)[0] * stops for camera, stops in zip(cameras, (-1, 0.3, 0.7), strict=True)}
    splats = replace(Splats.joined([wall, leaf]), origin=ORIGIN)
    vertices, faces = grid(9, 9, lambda u, v: (2 * v - 6, 2 * u - 1, 2))
    mesh = Mesh(np.float32(vertices), faces, np.full((len(vertices), 3), BLUE, np.uint8), np.add(ORIGIN, [5, 0, 0]))
    return Scene(splats, Appearance(exposures=exposures), CameraFile(cameras)), mesh


def baked_colours(scene, mesh):
    """Points about the splats' origin, and their colours in the texture."""
    texture, rng = bake_texture(scene, mesh), np.random.default_rng(0)
    np.testing.assert_array_equal(texture.vertex_of[texture.faces], mesh.faces)
    faces, shares = rng.integers(len(mesh.faces), size=5000), rng.dirichlet([0.5] * 3, 5000)[:, None]
    places = (shares @ texture.uvs[texture.faces[faces]])[:, 0] * texture.picture.shape[1::-1] - 0.5
    return (shares @ mesh.vertices[mesh.faces[faces]])[:, 0] + [5, 0, 0], bilinear(texture.picture, places) / 255


@pytest.mark.parametrize(
    "lens",
    [
        make_lens("PINHOLE", 200, 240, [75, 75, 100, 120]),
        make_lens("OPENCV_FISHEYE", 240, 240, [70, 70, 120, 120, 0, 0, 0, 0]),
        make_lens("EQUIRECTANGULAR", 440, 220, [440, 220]),
    ],
    ids=lambda lens: lens.model,
)
def test_a_wall_gets_neither_the_leaf_nor_the_exposures_nor_seams(lens):
    scene, mesh = wall_and_leaf(lens)
    corners = mesh.faces.ravel()  # unwelded, so that every edge is a border between charts
    apart = Mesh(mesh.vertices[corners], np.arange(len(corners)).reshape(-1, 3), mesh.colours[corners], mesh.origin)
    points, colours = baked_colours(scene, apart)
    errors = np.abs(colours - pattern(points))
    assert errors.max() < 0.05 and errors.mean() < 0.012


def test_the_texture_has_the_tones_that_the_camera_records():
    scene, mesh = wall_and_leaf(lens := make_lens("PINHOLE", 200, 240, [75, 75, 100, 120]))
    sensor = Sensor(lens, lens, response=np.outer([-1, 0, 1], [0.3, 0, 0.5, 0]))
    scene.appearance = Appearance(sensors=(sensor,))
    points, colours = baked_colours(scene, mesh)
    is_clear = np.abs(points[:, :2]).max(axis=1) > 0.3
    photo = bilinear(scene.render(scene.cameras[1]).colour, scene.cameras[1].sees(points + ORIGIN)[0] - 0.5)
    assert np.abs(colours - photo)[is_clear].mean() < 0.01 < np.abs(colours - pattern(points)).mean() / 5


def test_repeated_views_are_drawn_once_and_a_mesh_before_the_splats_is_still_painted():
    scene, mesh = wall_and_leaf(make_lens("PINHOLE", 200, 240, [75, 75, 100, 120]))
    scene.views = replace(scene.views, cameras=20 * scene.cameras)
    with mock.patch.object(Scene, "render", autospec=True, side_effect=Scene.render) as render:
        points, colours = baked_colours(scene, replace(mesh, vertices=mesh.vertices * np.float32([1, 1, 0.92])))
    assert 2 <= render.call_count <= 3
    assert np.abs(colours - pattern(points)).mean() < 0.06


def test_one_distant_vertex_costs_the_texture_nothing():
    scene, mesh = wall_and_leaf(make_lens("PINHOLE", 200, 240, [75, 75, 100, 120]))
    mesh.vertices[0] = -1e6, -1e6, 2
    points, colours = baked_colours(scene, mesh)
    assert np.abs(colours - pattern(points))[(points[:, :2] > -0.7).all(axis=1)].max() < 0.05


def test_what_no_camera_saw_keeps_the_meshs_colours():
    scene, mesh = wall_and_leaf(make_lens("PINHOLE", 200, 240, [75, 75, 100, 120]))
    points, colours = baked_colours(replace(scene, views=replace(scene.views, withheld=("0.png", "2.png"))), mesh)
    reach = np.abs(points[:, :2]).max(axis=1)
    assert np.abs(colours[reach < 0.1] - [0, 0, 1]).max() < 0.01
    assert np.abs(colours - pattern(points))[reach > 0.3].max() < 0.05
    assert np.abs(baked_colours(scene, replace(mesh, faces=mesh.faces[:, ::-1]))[1] - [0, 0, 1]).max() < 0.01

    shaded = replace(mesh, colours=np.uint8(100 * (mesh.vertices + np.array([6, 1, 0]))))
    points, colours = baked_colours(Scene(scene.splats), shaded)
    np.testing.assert_allclose(255 * colours, 100 * (points + np.array([1, 1, 0])), atol=1)


def test_a_gpu_blends_the_views_as_a_cpu_does(gpu_name, monkeypatch):
    scene, mesh = wall_and_leaf(make_lens("PINHOLE", 60, 72, [22, 22, 30, 36]))
    drawn = {camera.name: scene.render(camera) for camera in scene.cameras}
    monkeypatch.setattr(Scene, "render", lambda _, camera: drawn[camera.name])  # the renderer has GPU tests of its own
    on_cpu = baked_colours(scene, mesh)[1]
    use_device(gpu_name)
    np.testing.assert_allclose(baked_colours(scene, mesh)[1], on_cpu, atol=1.01 / 255)
    assert on_cpu[:, 0].std() > 0.1
