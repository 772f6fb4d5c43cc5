"""`cameras.json`, and finding cameras in whatever the user points at."""

import json
from dataclasses import replace

import numpy as np
import pytest

from plumbsplat.capture import CameraFile, read_cameras
from plumbsplat.sensors import Circle, make_lens


def test_everything_comes_back_exactly(cameras, tmp_path, assert_same):
    cameras[0] = replace(cameras[0], lens=replace(cameras[0].lens, circle=Circle(47.1, 40.2, 39.3)))
    cameras[1] = replace(cameras[1], lens=make_lens("EQUIRECTANGULAR", 64, 32, [64, 32]), name="façade.png")
    written = CameraFile(tuple(cameras), cameras[0].position, "metres", np.array([0.0, 0, 1]), ("back/0.png",))
    written.write(tmp_path / "cameras.json")
    read = CameraFile.read(tmp_path / "cameras.json")
    assert_same(read.cameras, cameras)
    assert (read.origin == written.origin).all() and (read.up == written.up).all()
    assert (read.units, read.withheld) == ("metres", ("back/0.png",))


def test_names_may_have_backslashes(cameras, tmp_path):
    CameraFile((replace(cameras[0], name="a\\0.png"),), withheld=("a\\0.png",)).write(tmp_path / "cameras.json")
    read = CameraFile.read(tmp_path / "cameras.json")
    assert (read.cameras[0].name, read.withheld) == ("a/0.png", ("a/0.png",))


@pytest.mark.parametrize("where", ["run/cameras.json", "run", "sparse/0", "sparse", "."])
def test_cameras_are_found(folder, cameras, assert_same, where):
    (folder / "run").mkdir()
    CameraFile(tuple(cameras)).write(folder / "run/cameras.json")
    assert_same(read_cameras(folder / where), cameras)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.update(version=2), "version"),
        (lambda file: file.pop("lenses"), "'lenses' is missing"),
        (lambda file: file.update(cameras=[]), "no posed images"),
        (lambda file: file.update(origin=None), "origin"),
        (lambda file: file["lenses"][0].update(model="MEI"), "MEI"),
        (lambda file: file["lenses"][0].update(circle={"x": 1, "y": 1, "radius": -1}), "not a circle"),
        (lambda file: file["cameras"][0].update(lens=-1), "lens -1"),
        (lambda file: file["cameras"][0].update(name="../a.png"), "leads out"),
        (lambda file: file["cameras"][0].update(world_from_camera=np.diag([1, -1, 1, 1]).tolist()), "the pose of"),
        (lambda file: file["cameras"][0].update(world_from_camera=np.eye(3).tolist()), "the pose of"),
    ],
)
def test_bad_file_is_named(cameras, tmp_path, refused, change, cause):
    path = tmp_path / "cameras.json"
    CameraFile(tuple(cameras)).write(path)
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    refused(f"cameras.json: .*{cause}", read_cameras, path)


def test_absent_file_and_another_tools_are_named(tmp_path, refused):
    refused("cameras.json: No such file", CameraFile.read, tmp_path / "cameras.json")
    refused("cameras.json: No such file", read_cameras, tmp_path / "cameras.json")
    (tmp_path / "cameras.json").write_text('[{"id": 0, "img_name": "a"}]')
    refused("another tool", read_cameras, tmp_path)
