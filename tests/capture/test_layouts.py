"""Captures posed by `cameras.json`, and FIORD's, FullCircle's and GOFish's folders."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from plumbsplat import load_scene
from plumbsplat.capture import CameraFile, load_capture, read_cameras, write_colmap
from plumbsplat.evaluate.transform import Similarity
from plumbsplat.sensors import Camera, Circle, make_lens
from plumbsplat.splats.ply import write_points

LEFT = np.tile(np.arange(96) < 48, (80, 1))


def test_cameras_json_poses_a_capture_with_lenses_that_colmap_lacks(folder, cameras, assert_same, refused):
    sphere = replace(make_lens("DOUBLE_SPHERE", 96, 80, [20, 20, 48, 40, -0.2, 0.6]), circle=Circle(48, 40, 39))
    mei = make_lens("MEI", 96, 80, [60, 60, 48, 40, 1.7, -0.05, 0.1, 0.001, 0])
    cameras = [replace(camera, lens=sphere if "back" in camera.name else mei) for camera in cameras]
    refused("no DOUBLE_SPHERE", write_colmap, folder / "other", cameras, np.zeros((0, 3)), np.zeros((0, 3)))
    CameraFile(tuple(cameras[::-1]), units="metres", up=np.array([0, 0, 1])).write(folder / "cameras.json")
    assert "cameras.json is not read" in load_capture(folder).notes[0]

    shutil.rmtree(folder / "sparse")
    assert load_capture(folder).points.shape == (0, 3)
    points = cameras[0].position + np.array([[1, 2, 3.001], [4, 5, 6]])
    write_points(folder / "points.ply", points, cameras[0].position.round())
    (folder / "capture.json").write_text('{"version": 1}')
    capture, _ = load_capture(folder).split(None)
    assert_same([photo.camera for photo in capture.photos], cameras)
    np.testing.assert_allclose(capture.points, points, rtol=0, atol=1e-5)
    assert [photo.frame for photo in capture.photos] == [0, 1, 2, 0, 1, 2]
    assert (capture.units, capture.up.tolist()) == ("metres", [0, 0, 1])


def test_cameras_json_can_choose_the_split(folder, cameras, refused):
    shutil.rmtree(folder / "sparse")
    CameraFile(tuple(cameras), withheld=("front/1.png",)).write(folder / "cameras.json")
    assert [camera.name for camera in load_capture(folder).split(None)[1]] == ["front/1.png"]
    CameraFile(tuple(cameras), withheld=tuple(camera.name for camera in cameras)).write(folder / "cameras.json")
    refused("every photo is marked", load_capture(folder).split, None)


@pytest.mark.parametrize("model", ["model", "colmap/model", "colmap/sparse/0"])
@pytest.mark.parametrize("images", ["images", "fisheyeimages"])
def test_fiord(folder, cameras, assert_same, model, images):
    (folder / model).parent.mkdir(parents=True, exist_ok=True)
    (folder / "sparse/0").rename(folder / model)
    (folder / "images").rename(folder / images)
    (folder / "images").mkdir(exist_ok=True)
    capture = load_capture(folder)
    assert_same([photo.camera for photo in capture.photos], cameras)
    assert capture.photos[1].read()[0].max() == 101


@pytest.fixture
def with_tests(make_capture, cameras):
    names = [f"camera{lens}/{stem}.png" for lens in (1, 2) for stem in ("f0", "f1", "f2_test")]
    return make_capture([replace(camera, name=name) for camera, name in zip(cameras, names, strict=True)])


@pytest.mark.parametrize("hold_out", [None, 2])
def test_fullcircle(with_tests, save, hold_out):
    scene = with_tests / "room"
    scene.mkdir()
    (with_tests / "sparse").rename(scene / "sparse")
    (with_tests / "images").rename(scene / "images_4")
    for name in ("camera1/f0", "camera1/f1", "camera2/f0", "camera2/f1"):
        save(scene / f"masks_4/masks-20_4/{name}_mask.png", np.where(LEFT, 250, 3).astype(np.uint8))
    save(with_tests / "masking/mask_test.png", LEFT)
    capture = load_capture(scene)
    training, withheld = capture.split(hold_out)
    assert [camera.name for camera in withheld] == ["camera1/f2_test.png", "camera2/f2_test.png"]
    assert len(training.photos) == 4 and all((photo.read()[1] == ~LEFT).all() for photo in training.photos)
    assert (capture.photos[2].read()[1] == LEFT).all()
    assert "own 2 test photos" in " ".join(training.notes) and "no mask" not in " ".join(training.notes)


def test_elsewhere_test_is_only_a_name(with_tests):
    assert load_capture(with_tests).split(None)[1] == ()


def test_gofish_splats_render_and_its_cameras_are_refused_by_name(tmp_path, refused):
    names = [*"xyz", "nx", "ny", "nz"]
    for stem, count in {"f_dc": 3, "f_rest": 45, "opacity": 0, "scale": 3, "rot": 4}.items():
        names += [f"{stem}_{index}" for index in range(count)] or [stem]
    vertex = np.zeros(1, [(name, "<f4") for name in names])
    beside = 2 * np.array([np.sin(np.radians(100)), 0, np.cos(np.radians(100))])
    vertex[["x", "y", "z", "opacity", "rot_0", "scale_0", "scale_1", "scale_2"]] = (*beside, 9, 1, -1, -1, -1)
    vertex["f_rest_17"] = -0.4 / 0.4886025 / (beside[0] / 2)  # green's third coefficient, which multiplies −0.4886·x
    header = ["ply", "format binary_little_endian 1.0", "element vertex 1", *(f"property float {n}" for n in names)]
    (tmp_path / "point_cloud.ply").write_bytes("\n".join([*header, "end_header\n"]).encode() + vertex.tobytes())
    camera = Camera("a", make_lens("SIMPLE_FISHEYE", 129, 129, [30, 64.5, 64.5]), np.eye(4))
    colour = load_scene(tmp_path / "point_cloud.ply", device="cpu").render(camera).colour
    np.testing.assert_allclose(colour[64, 64 + round(30 * np.radians(100))], [0.5, 0.9, 0.5], atol=0.03)

    (tmp_path / "cameras.json").write_text(json.dumps({"images": [{"camera_to_world": np.eye(4).tolist()}]}))
    refused("GOFish's cameras.json is not read", read_cameras, tmp_path)
    matrix = np.diag([0.8, 0.8, 0.8, 1]).tolist()
    (tmp_path / "Kitchen_In.json").write_text(json.dumps({"scene": "Kitchen_In", "transform_mesh_to_gt": matrix}))
    assert Similarity.read(tmp_path / "Kitchen_In.json").scale == pytest.approx(0.8)
