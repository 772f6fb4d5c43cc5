"""Colliders hold things up, keep doorways open, and are as close to the mesh as they say."""

import errno
import json
import resource
import runpy
from pathlib import Path
from xml.sax.saxutils import escape

import mujoco
import numpy as np
import pytest
import trimesh
from physics import drive, drop_balls
from PIL import Image
from pxr import Usd, UsdGeom, UsdPhysics
from scipy.spatial import Delaunay

from plumbsplat import InputError, Mesh
from plumbsplat.export import export_scene
from plumbsplat.export.boxes import Zones, fit_boxes
from plumbsplat.export.surface import welded
from plumbsplat.lidar import read_trajectory


@pytest.fixture(scope="module")
def model_path(rooms, tmp_path_factory):
    return export_scene(rooms.folder, tmp_path_factory.mktemp("mjcf") / "a & <é>.xml").files[0]


def test_balls_rest_on_the_floor_and_on_a_thin_table(model_path):
    rng = np.random.default_rng(0)
    over_floor = rng.uniform([-1.8, -1.3, 1], [-0.3, 1.3, 3], (20, 3))
    over_table = rng.uniform([1.15, 0.85, 1], [1.65, 1.15, 3], (10, 3))
    heights = drop_balls(model_path, [*over_floor, [1.4, 1, 0.3], *over_table])[:, 2] - 0.05
    np.testing.assert_allclose(heights, [0] * 21 + [0.64] * 10, atol=0.01)


def test_a_body_passes_the_doorway_and_its_floater_but_not_the_wall(model_path):
    assert drive(model_path, [-1, 0, 0], width=0.9, seconds=2)[0] > 0.7
    assert drive(model_path, [-1, -1, 0], seconds=2)[0] == pytest.approx(-0.36, abs=0.02)


def test_the_model_has_the_names(rooms, model_path):
    model = mujoco.MjModel.from_xml_path(str(model_path))
    assert model.names.startswith(rooms.folder.name.encode())
    assert json.loads(model.text_data.rstrip(b"\0"))["collider_tolerance"] == 0.02


HOST = """<mujoco>{settings}<include file="{scene}"/><worldbody><body name="ball" pos="-1 0 0.3"><freejoint/>
<geom class="robot"/></body></worldbody><default><default class="robot"><geom type="sphere" size="0.05" pos="0 0 0"
margin="0" gap="0" contype="4" conaffinity="0"/></default></default></mujoco>"""


def test_a_host_models_defaults_and_compiler_options_change_nothing(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file there
    settings = """<compiler strippath="true" meshdir="meshes" settotalmass="14" inertiafromgeom="true"/>
    <default><mesh scale="0.001 0.001 0.001"/><material texrepeat="5 5" rgba="1 0 0 1"/>
    <geom conaffinity="0" contype="0" condim="1" margin="0.01" gap="0.005" priority="2" friction="0 0 0" density="5"
    rgba="0.8 0.6 0.4 1" pos="0 0 1" solimp="0 0.8 0.01"/></default>"""
    (tmp_path / "host.xml").write_text(HOST.format(settings=settings, scene=escape(str(model_path))))
    alone, hosted = (mujoco.MjModel.from_xml_path(str(path)) for path in (model_path, tmp_path / "host.xml"))
    for name in (name for name in dir(alone) if name.startswith(("geom_", "mat_", "mesh_vert"))):
        np.testing.assert_array_equal(getattr(hosted, name)[: len(getattr(alone, name))], getattr(alone, name), name)
    assert hosted.body("ball").mass == pytest.approx(14)
    mujoco.mj_step(hosted, data := mujoco.MjData(hosted), 500)
    assert data.body("ball").xpos[2] == pytest.approx(0.05, abs=0.01)


def test_no_companion_file_is_overwritten(rooms, tmp_path):
    (tmp_path / "a_visual.png").write_text("mine")
    with pytest.raises(InputError, match=r"a_visual\.png exists"):
        export_scene(rooms.folder, tmp_path / "a.xml")


@pytest.mark.parametrize("tolerance", [0.01, 0.03])
def test_boxes_follow_a_ball_to_their_tolerance(tolerance):
    ball = trimesh.creation.icosphere(4, radius=0.4)
    mesh = Mesh(np.float32(ball.vertices), np.array(ball.faces), np.zeros((len(ball.vertices), 3)), np.zeros(3))
    boxes, share = fit_boxes(mesh, tolerance)
    gaps = [(np.abs((ball.vertices - box.centre) @ box.axes.T) - box.half_sizes).clip(0) for box in boxes]
    assert share > 0.99 and np.percentile(np.linalg.norm(gaps, axis=2).min(axis=0), 99) < 1.1 * tolerance
    corners = [box.centre + (2 * np.array([*np.ndindex(2, 2, 2)]) - 1) * box.half_sizes @ box.axes for box in boxes]
    assert np.linalg.norm(corners, axis=2).max() < 0.4 + 2 * tolerance


def test_welding_keeps_the_shape():
    ball = trimesh.creation.icosphere(5)
    mesh = welded(Mesh(np.float32(ball.vertices), np.array(ball.faces), np.array(ball.vertices), np.zeros(3)), 0.125)
    assert len(mesh.faces) < len(ball.faces) / 5
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(ball.volume, rel=0.02)


@pytest.mark.parametrize("what", [None, "mesh"])
def test_the_usdz_has_a_static_collider_with_the_stated_error(rooms, tmp_path, what):
    stage = Usd.Stage.Open(str(export_scene(rooms.folder, tmp_path / "a.usdz", what=what).files[0]))
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)
    assert stage.GetDefaultPrim().GetDisplayName() == rooms.folder.name
    collider, visible = stage.GetDefaultPrim().GetChildren()
    assert visible.GetTypeName() == ("Mesh" if what else "ParticleField3DGaussianSplat")
    space = Usd.ColorSpaceAPI.ComputeColorSpaceName(visible, None)
    assert space == ("lin_rec709_scene" if what else "srgb_rec709_scene")
    assert collider.HasAPI(UsdPhysics.CollisionAPI)
    assert UsdPhysics.MeshCollisionAPI(collider).GetApproximationAttr().Get() == "none"
    mesh = UsdGeom.Mesh(collider)
    triangles = np.array(mesh.GetPointsAttr().Get())[np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3))]
    probes = rooms.mesh.vertices[rooms.mesh.faces[::40]].mean(axis=1)
    closest = [trimesh.triangles.closest_point(triangles, np.tile(probe, (len(triangles), 1))) for probe in probes]
    distances = np.linalg.norm(closest - probes[:, None], axis=2).min(axis=1)
    assert len(triangles) < len(rooms.mesh.faces) / 4
    assert np.percentile(distances, 90) <= collider.GetCustomDataByKey("error") <= 0.02


def test_a_usdz_that_does_not_fit_is_an_os_error_and_leaves_nothing(rooms, tmp_path):
    size = export_scene(rooms.folder, tmp_path / "whole/a.usdz", what="splats").files[0].stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (size // 2, size - 30):  # too little for the layer, and then only for the archive round it
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=r"a\.usdz") as raised:
                export_scene(rooms.folder, tmp_path / "a.usdz", what="splats")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert raised.value.errno in (errno.EFBIG, errno.ENOSPC)
        assert [path.name for path in tmp_path.iterdir()] == ["whole"]


def test_the_example_robot_drives_through_the_doorway(rooms, tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/robot_in_mujoco.py")
    example["main"](rooms.folder, tmp_path, seconds=4.5, pictures_a_second=1)
    path = read_trajectory(tmp_path / "lidar/trajectory.txt").positions
    assert np.linalg.norm(path[-1] - path[0]) > 2
    assert len(list(tmp_path.glob("lidar/*.pcd"))) == 5
    assert np.array(Image.open(min(tmp_path.glob("fisheye/*.png")))).std() > 20


def test_ground_far_from_the_cameras_takes_few_boxes_and_leaves_the_near_ground_exact():
    x, y = np.meshgrid(np.linspace(0, 30, 151), np.linspace(0, 3, 16))
    heights = np.where(x > 13, 0.1 + 0.05 * np.sin(5 * x) * np.sin(5 * y), 0)
    vertices = np.float32(np.column_stack([x.ravel(), y.ravel(), heights.ravel()]))
    mesh = Mesh(vertices, Delaunay(vertices[:, :2]).simplices, np.zeros_like(vertices), np.zeros(3))
    boxes, share = fit_boxes(mesh, 0.02, Zones(np.array([[0, 1.5, 1.0]])))

    def is_covered(points):
        gaps = [(np.abs((points - box.centre) @ box.axes.T) - box.half_sizes).max(axis=1) for box in boxes]
        return np.min(gaps, axis=0) < 0

    near = vertices[(np.abs(vertices[:, :2] - [2.8, 1.5]) < [2.7, 1.4]).all(axis=1)]  # not on the mesh's edge
    assert len(boxes) < 60 and share > 0.99
    assert is_covered(near - [0, 0, 0.02]).all()
    assert not is_covered(near + np.array([0, 0, 0.02])).any()
