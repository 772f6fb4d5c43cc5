"""Exports show the run's sky, and nothing takes it for a surface."""

import shutil
import zipfile
from dataclasses import replace
from io import BytesIO

import mujoco
import numpy as np
import pytest
import read_back
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pxr import Usd, UsdLux
from scenes import discs, psnr, random_splats, unit
from scipy.spatial.transform import Rotation

from plumbsplat import Scene, load_scene
from plumbsplat.export import export_scene
from plumbsplat.export.sky import shows_sky
from plumbsplat.render.sphere import grid_directions
from plumbsplat.splats import Splats, read_ply, read_splats, transformed
from plumbsplat.splats.shell import Shell, even_directions, split_shell, with_shell


def sky_colours(directions):
    return 0.5 + 0.4 * unit(directions)


@pytest.fixture(scope="module")
def outdoors(rooms, tmp_path_factory):
    """The rooms under a sky whose colour tells the direction in the world, and the scene."""
    folder = shutil.copytree(rooms.folder, tmp_path_factory.mktemp("outdoors") / "run")
    appearance = rooms.scene.appearance
    appearance = replace(appearance, background=sky_colours(grid_directions(len(appearance.background))))
    appearance.write(folder / "appearance.json")
    return folder, replace(rooms.scene, appearance=appearance)


@pytest.mark.parametrize(
    ("suffix", "read"), [("ply", read_ply), ("glb", read_back.by_the_gltf_specification)], ids=["ply", "glb"]
)
def test_a_reader_that_knows_of_no_sky_draws_it(outdoors, tmp_path, suffix, read):
    folder, scene = outdoors
    exported = export_scene(folder, tmp_path / f"a.{suffix}")
    there = Scene(read(exported.files[0])).render(read_back.camera_in_file(scene.cameras[1], exported.file_from_world))
    assert psnr(there.colour, scene.render(scene.cameras[1]).colour) > 30
    assert there.opacity.min() > 0.98
    assert len(read(export_scene(folder, tmp_path / f"b.{suffix}", sky=False).files[0])) == len(scene.splats)


@pytest.mark.parametrize("suffix", ["ply", "spz", "sog"])
def test_read_again_the_shell_is_a_background_that_stops_no_ray(outdoors, tmp_path, suffix):
    folder, scene = outdoors
    exported = export_scene(folder, path := tmp_path / f"a.{suffix}")
    again = load_scene(export_scene(path, tmp_path / f"b.{suffix}").files[0])
    assert len(read_splats(path)) == len(again.splats) == len(scene.splats)
    assert np.ptp(again.appearance.background) > 0.7

    flip = np.diag([1.0, -1, -1, 1]) if suffix == "spz" else np.eye(4)  # it is read into a PLY's axes
    there = load_scene(path).render(read_back.camera_in_file(scene.cameras[1], flip @ exported.file_from_world))
    here = scene.render(scene.cameras[1])
    assert psnr(there.colour, here.colour) > 30
    assert np.isinf(here.depth).mean() > 0.4 and np.mean(np.isinf(there.depth) != np.isinf(here.depth)) < 0.005


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), count=st.integers(60, 2000), stray=st.sampled_from([1, 30, 1e4]))
def test_a_shell_is_found_after_an_editor_has_moved_shuffled_and_cropped_the_file(seed, count, stray):
    rng = np.random.default_rng(seed)
    splats = random_splats(rng, 4 * count)
    splats.positions[0] *= stray
    assert split_shell(splats) == (splats, None)
    whole = with_shell(splats, Shell.sampling(sky_colours, count))
    turn = Rotation.random(rng=rng).as_matrix()
    kept = rng.permutation(len(whole))
    kept = kept[(kept >= len(splats)) | (kept % 2 == 0)]
    edited = transformed(whole.take(kept).about(rng.normal(0, 10, 3)), rng.uniform(0.1, 10) * turn)
    scene, shell = split_shell(edited)
    np.testing.assert_array_equal(scene.positions, edited.positions[kept < len(splats)])
    np.testing.assert_allclose(shell.colours, sky_colours(shell.directions @ turn), atol=0.02)


def test_a_round_room_is_no_sky(outdoors):
    directions, scene = even_directions(2000), outdoors[1]
    walls = replace(discs(3 * directions, directions, 0.2, opacity_logit=6), origin=scene.splats.origin)
    furnished = Splats.joined([walls, scene.splats])
    assert split_shell(walls)[1] is None and split_shell(furnished)[1] is None
    assert shows_sky(scene) and not shows_sky(replace(scene, splats=furnished))
    behind = directions @ scene.cameras[0].rotation[:, 2] < -0.95
    assert shows_sky(replace(scene, splats=Splats.joined([walls.take(~behind), scene.splats]))), "an unseen window"


def test_the_usdz_has_a_dome_light_laid_out_as_openexr_says(outdoors, tmp_path):
    for _ in range(2):
        exported = export_scene(outdoors[0], path := tmp_path / "a.usdz", what="splats", overwrite=True)
    stage = Usd.Stage.Open(str(path))
    dome = UsdLux.DomeLight_1(stage.GetPrimAtPath("/Scene/Sky"))
    assert dome.GetPoleAxisAttr().Get() == "Z" and dome.GetTextureFileAttr().Get().resolvedPath.endswith("[sky.jpg]")
    picture = np.asarray(Image.open(BytesIO(zipfile.Path(path, "sky.jpg").read_bytes()))) / 255
    height, width = picture.shape[:2]
    latitude, longitude = np.meshgrid(np.linspace(0.5, -0.5, height), np.linspace(1, -1, width), indexing="ij")
    latitude, longitude = np.pi * latitude, np.pi * longitude
    x, y, z = np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)
    assert psnr(picture, sky_colours(np.dstack([x, -z, y]) @ exported.file_from_world[:3, :3])) > 40
    assert len(read_back.by_usd_core(path)) == len(outdoors[1].splats)
    assert [file.name for file in tmp_path.iterdir()] == ["a.usdz"]


def test_mujoco_has_a_skybox_which_its_rays_pass(outdoors, tmp_path):
    exported = export_scene(outdoors[0], tmp_path / "a.xml", tolerance=0.1)
    model = mujoco.MjModel.from_xml_path(str(exported.files[0]))
    sky = model.texture("a/sky")
    assert sky.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
    side = sky.width[0]
    faces = model.tex_data[sky.adr[0] :][: 18 * side * side].reshape(6, side, side, 3) / 255
    t, s = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    one = np.ones_like(s)
    cube = [(one, -t, -s), (-one, -t, s), (s, one, t), (s, -one, -t), (s, -t, one), (-s, -t, -one)]  # OpenGL's table
    directions = np.array([np.dstack([x, -z, y]) for x, y, z in cube])
    assert psnr(faces, sky_colours(directions @ exported.file_from_world[:3, :3])) > 40
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert mujoco.mj_ray(model, data, [-1, 0, 1], [0, 0, 1], None, 1, -1, np.zeros(1, np.int32)) == -1

    bare = export_scene(outdoors[0], tmp_path / "a.xml", tolerance=0.1, sky=False, overwrite=True)
    assert set(exported.files) - set(bare.files) == {tmp_path / "a_sky.png"} and not (tmp_path / "a_sky.png").exists()
