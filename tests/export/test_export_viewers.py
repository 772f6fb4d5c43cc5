"""Exports for viewers look as the run does, upright and in metres."""

import shutil
from dataclasses import replace

import DracoPy
import numpy as np
import pytest
import read_back
from browser import browser_page, screenshot
from ordinary_splatter import splat
from scenes import psnr
from scipy.spatial import KDTree
from typer.testing import CliRunner

from plumbsplat import InputError, Mesh, Scene
from plumbsplat.cli import app
from plumbsplat.export import export_scene
from plumbsplat.splats import read_splats, transformed, write_ply

Y_UP, Y_DOWN = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def likeness(rooms, splats, exported):
    camera = replace(rooms.scene.cameras[0], lens=rooms.scene.cameras[0].lens.with_longer_side(112))
    there = Scene(splats).render(read_back.camera_in_file(camera, exported.file_from_world))
    return psnr(there.colour, Scene(rooms.scene.splats).render(camera).colour)


@pytest.mark.parametrize(
    ("suffix", "read", "axes", "decibels"),
    [
        ("spz", lambda path: transformed(read_splats(path), np.diag([1.0, -1, -1])), Y_UP, 32),
        ("sog", read_splats, Y_DOWN, 38),
        ("ply", read_splats, Y_DOWN, 60),
        ("glb", read_back.by_the_gltf_specification, Y_UP, 60),
        ("usdz", read_back.by_usd_core, np.eye(3), 60),
    ],
)
def test_splats_look_the_same_upright_and_in_metres(rooms, tmp_path, suffix, read, axes, decibels):
    exported = export_scene(rooms.folder, tmp_path / f"a.{suffix}", what="splats")
    splats = read(exported.files[0])
    upright = splats.positions @ axes
    np.testing.assert_allclose([upright.min(axis=0), upright.max(axis=0)], [[-2, -1.5, 0], [2, 1.5, 1.6]], atol=0.02)
    assert likeness(rooms, splats, exported) > decibels
    assert "500000.0 4500000.0 100.0" in exported.summary


@pytest.mark.skipif(not shutil.which("splat-transform"), reason="@playcanvas/splat-transform is not on the PATH")
@pytest.mark.parametrize("suffix", ["spz", "sog", "glb"])
def test_splat_transform_reads_them(rooms, tmp_path, suffix):
    exported = export_scene(rooms.folder, tmp_path / f"a.{suffix}")
    assert likeness(rooms, read_back.by_splat_transform("splat-transform", exported.files[0]), exported) > 32


def test_an_ordinary_splatter_draws_our_ply_much_as_we_do(rooms):
    splats, camera = read_splats(rooms.folder / "splats.ply"), rooms.scene.cameras[0]
    splats = transformed(splats, 2.5 * np.eye(3))  # its near plane assumes metres
    there = read_back.camera_in_file(camera, np.diag([2.5, 2.5, 2.5, 1]))
    assert psnr(splat(splats, there), Scene(splats).render(there).colour) > 25


def test_the_draco_mesh_keeps_its_shape(rooms, tmp_path):
    document, views = read_back.glb_parts(export_scene(rooms.folder, tmp_path / "a.glb", what="mesh").files[0])
    primitive = document["meshes"][0]["primitives"][0]
    ids, decoded = primitive["extensions"]["KHR_draco_mesh_compression"]["attributes"], DracoPy.decode(views[0])
    points, uvs = (decoded.get_attribute_by_unique_id(ids[name])["data"] for name in ("POSITION", "TEXCOORD_0"))
    assert KDTree(rooms.mesh.vertices).query(points @ Y_UP)[0].max() < 0.001
    assert uvs.shape == (len(points), 2) and 0 < uvs.min() < uvs.max() < 1
    assert [accessor["count"] for accessor in document["accessors"]] == [len(points)] * 2 + [rooms.mesh.faces.size]


def test_one_distant_vertex_costs_the_draco_mesh_nothing(rooms, tmp_path):
    mesh = Mesh.read(rooms.folder / "mesh.ply")
    vertices = np.concatenate([np.full((1, 3), -1e6, np.float32), mesh.vertices[1:]])
    run = shutil.copytree(rooms.folder, tmp_path / "run", ignore=shutil.ignore_patterns("mesh.ply"))
    replace(mesh, vertices=vertices).save(run / "mesh.ply")
    _, views = read_back.glb_parts(export_scene(run, tmp_path / "a.glb", what="mesh").files[0])
    distances = KDTree(rooms.mesh.vertices).query(DracoPy.decode(views[0]).points @ Y_UP)[0]
    assert np.percentile(distances, 99) < 0.001


def test_the_page_draws_the_scene_offline_and_keeps_names_as_text(rooms, tmp_path):
    path = export_scene(rooms.folder, tmp_path / "a.html").files[0]
    with browser_page(160, 120) as (page, requested):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.title() == page.inner_text("b") == rooms.folder.name
        page.add_style_tag(content="footer {display: none}")
        first = screenshot(page) / 255
        page.dispatch_event("#next", "click")
        second = screenshot(page) / 255
        page.mouse.move(80, 60)
        page.mouse.down()
        page.mouse.move(120, 60)
        dragged = screenshot(page) / 255
    assert requested == [path.as_uri()]
    assert psnr(first, rooms.scene.render(rooms.scene.cameras[0]).colour) > 25
    assert psnr(second, rooms.scene.render(rooms.scene.cameras[1]).colour) > 25 > psnr(second, dragged)


def test_the_command_converts_a_bare_file_and_keeps_what_is_there(rooms, tmp_path):
    write_ply(bare := tmp_path / "bare.ply", rooms.scene.splats.take([0]))
    export_scene(rooms.folder, out := tmp_path / "a.sog")
    before = out.read_bytes()
    arguments = ["export", str(bare), str(out)]
    assert "--overwrite" in str(CliRunner().invoke(app, arguments).exception)
    assert out.read_bytes() == before
    result = CliRunner().invoke(app, [*arguments, "--overwrite"])
    assert (result.stdout.strip(), "unscaled" in result.stderr, len(read_splats(out))) == (str(out), True, 1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.fbx", {}, "names no format"),
        ("a.obj", {"what": "splats"}, "cannot hold the splats"),
        ("a.obj", {}, "has no mesh"),
        ("a.spz", {"what": "mesh"}, "cannot hold the mesh"),
        ("a.glb", {"what": "both"}, "splats or mesh"),
        ("a.glb", {"what": "mesh"}, "has no mesh"),
        ("a.spz", {"tolerance": 0.1}, "gets no collider"),
        ("a.xml", {"tolerance": float("nan")}, "in metres"),
        ("a.xml", {}, "plumbsplat scale"),
        ("a.usdz", {}, "plumbsplat scale"),
    ],
)
def test_bad_requests_write_nothing(rooms, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        export_scene(rooms.folder / "splats.ply", tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_an_export_never_replaces_its_source(rooms):
    for source in (rooms.folder, rooms.folder / "splats.ply"):
        with pytest.raises(InputError, match="choose another name"):
            export_scene(source, rooms.folder / "splats.ply", overwrite=True)
