"""COLMAP models: text, binary and rigged, as tools and people write and break them."""

import os
import re
import shutil
import subprocess
import sys
import zlib  # noqa: F401  must be loaded before pycolmap
from dataclasses import replace

import numpy as np
import pycolmap
import pytest

from plumbsplat.capture import load_capture, read_cameras
from plumbsplat.capture.colmap_binary import PARAMETER_COUNTS


def edit(path, pattern, replacement):
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1, flags=re.MULTILINE))


@pytest.fixture
def rigged():
    """A model made by COLMAP itself: two rigs of three cameras, at two stops each."""
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=2, num_cameras_per_rig=3, num_frames_per_rig=2, num_points3D=20)
    return pycolmap.synthesize_dataset(options)


def test_written_model_reads_back(folder, cameras, assert_same):
    capture = load_capture(folder)
    assert_same([photo.camera for photo in capture.photos], cameras)
    assert capture.points.tolist() == [[1, 2, 3.5], [4, 5, 6]]
    assert pycolmap.Reconstruction(folder / "sparse/0").num_images() == 6


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
def test_rigged_cameras_see_points_where_colmap_observed_them(rigged, write, tmp_path, save):
    getattr(rigged, write)(tmp_path)
    for image in rigged.images.values():
        save(tmp_path / "images" / image.name, np.zeros((96, 128), np.uint8), format="PNG")
    cameras = {camera.name: camera for camera in read_cameras(tmp_path)}
    frames = {photo.camera.name: photo.frame for photo in load_capture(tmp_path).photos}
    for image in rigged.images.values():
        observed = image.get_observation_points2D()
        pixels, _ = cameras[image.name].sees([rigged.points3D[point.point3D_id].xyz for point in observed])
        np.testing.assert_allclose(pixels, [point.xy for point in observed], atol=1e-6)
    assert len({(frames[image.name], image.frame_id) for image in rigged.images.values()}) == 4
    assert set(frames.values()) == {0, 1, 2, 3}


@pytest.mark.parametrize("pose", [r"1 1 0 0 0\2", r"1\1 9 9 9"], ids=["turned", "moved"])
def test_poses_edited_in_images_txt_are_not_overruled_by_frames_txt(rigged, tmp_path, refused, pose):
    rigged.write_text(tmp_path)
    edit(tmp_path / "images.txt", r"^1((?: \S+){4})((?: \S+){3})", pose)
    refused("images.txt and frames.txt give .* different poses", read_cameras, tmp_path)
    edit(tmp_path / "rigs.txt", "^1 .*", "")
    refused("the model's files do not agree", read_cameras, tmp_path)


@pytest.mark.parametrize("name", ["cameras", "images", "points3D", "rigs", "frames"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_truncated_binary_file_is_named(rigged, tmp_path, refused, name, kept):
    rigged.write_binary(tmp_path)
    path = tmp_path / f"{name}.bin"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    refused(f"{name}.bin: cut short", read_cameras, tmp_path)


def test_parameter_counts_are_colmaps():
    for key, count in PARAMETER_COUNTS.items():
        assert len(pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId(key), 100, 64, 48).params) == count


def test_binary_model_with_an_impossible_lens_a_bad_pose_or_a_missing_file(rigged, tmp_path, refused):
    next(iter(rigged.frames.values())).rig_from_world = pycolmap.Rigid3d(pycolmap.Rotation3d(), [np.nan, 0, 0])
    rigged.write_binary(tmp_path)
    refused("images.bin: the pose of .* is not a finite", read_cameras, tmp_path)
    rigged.cameras[1].model, rigged.cameras[1].params = "FOV", [100, 100, 50, 50, 9]
    rigged.write_binary(tmp_path)
    refused("cameras.bin: lens model FOV", read_cameras, tmp_path)
    (tmp_path / "frames.bin").unlink()
    refused("frames.bin: No such file", read_cameras, tmp_path)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff# a comment\n" + text,
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n\n", "\n1.5 2.5 -1 3 4e1 77\n"),
        lambda text: text.replace(" ", " \t").replace("\n", " \n "),
        lambda text: text.replace("/", "\\"),
        lambda text: "\n".join(reversed(text.splitlines())),
        lambda text: text.replace("\n\n", "\n1.5 2.5 -1\n").replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" 96 80 ", " 96.0 80.0 "),
        lambda text: "IMAGE_ID, QW, QX\n" + re.sub(r"(?<=\S)\n", "  # checked, twice\n", text),
    ],
    ids=[
        "crlf",
        "bom",
        "no-empty-lines",
        "stale-observations",
        "padding",
        "backslashes",
        "reversed",
        "csv",
        "commas",
        "float-sizes",
        "notes",
    ],
)
def test_retyped_text_reads_the_same(folder, cameras, assert_same, retype):
    for path in (folder / "sparse/0").iterdir():
        path.write_bytes(retype(path.read_text()).encode())
    assert_same(read_cameras(folder), cameras)
    assert load_capture(folder).points.tolist() == [[1, 2, 3.5], [4, 5, 6]]


def test_awkward_names_survive(make_capture, cameras):
    names = ["100%20 sure.png", "day 1/IMG  (2).JPG", "façade #3.png", "hall, east,2.png"]
    folder = make_capture([replace(camera, name=name) for camera, name in zip(cameras, names, strict=False)])
    assert [photo.camera.name for photo in load_capture(folder).photos] == names


def test_model_may_lie_directly_in_sparse_and_have_no_points(folder):
    for path in (folder / "sparse/0").iterdir():
        shutil.move(path, folder / "sparse")
    (folder / "sparse/points3D.txt").write_text("")
    assert load_capture(folder).points.shape == (0, 3)
    (folder / "sparse/points3D.txt").unlink()
    assert load_capture(folder).points.shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("cameras", "OPENCV_FISHEYE", "MEI", "cameras.txt, line 1: COLMAP has no MEI"),
        ("cameras", "22.0", "22,0", "cameras.txt, line 2: .*22,0"),
        ("cameras", "^2 .*", "", "images.txt, line 7: cameras.txt has no camera 2"),
        ("cameras", " 96 ", " 96.5 ", "cameras.txt, line 1: 96.5 is not a whole number"),
        ("images", "^2 ", "1 ", "images.txt, line 3: an earlier line has the id 1"),
        ("images", r"^2 \S+", "2 nan", "images.txt, line 3: nan .* not finite"),
        ("images", r"^1( \S+){4}", "1 0 0 0 0", "images.txt: the pose of back/0.png"),
        ("images", " back/1.png", "", "images.txt, line 3: expected IMAGE_ID"),
        ("images", "back/1.png", "back/0.png", "back/0.png is listed 2 times"),
        ("images", "back/1.png", "../1.png", "images.txt: .* leads out of"),
        ("images", "back/1.png", "/photos/1.png", "leads out of"),
        ("images", "back/1.png", "C:/1.png", "leads out of"),
        ("images", r"(?s).*", "", "images.txt: it holds no posed images"),
        ("points3D", "3.5", "3,5", "points3D.txt, line 1: .*3,5"),
        ("points3D", "3.5", "inf", "points3D.txt, line 1"),
    ],
)
def test_bad_text_is_named(folder, refused, name, pattern, replacement, message):
    edit(folder / f"sparse/0/{name}.txt", pattern, replacement)
    refused(message, load_capture, folder)


def test_files_past_the_limits_are_refused_unread(folder, refused, save):
    save(folder / "images/back/0.png", np.zeros((9000, 10800), bool))
    refused("back/0.png: over the limit of 80 megapixels", load_capture, folder)
    os.truncate(folder / "sparse/0/points3D.txt", 4_000_000_001)
    refused("points3D.txt: over the limit of 4 GB", load_capture, folder)
    os.truncate(folder / "sparse/0/points3D.txt", 0)


def test_missing_parts_are_named(folder, refused):
    refused("nowhere: no such folder", load_capture, folder / "nowhere")
    refused("images: no cameras.bin or cameras.txt", load_capture, folder / "images")
    shutil.rmtree(folder / "images")
    refused("images: no such folder", load_capture, folder)
    (folder / "sparse/0/images.txt").unlink()
    refused("images.txt: No such file", load_capture, folder)


def test_pycolmap_loads_late_and_pngs_still_save(folder):
    script = """
import io, sys
from plumbsplat.capture import read_cameras
assert "pycolmap" not in sys.modules and "zlib" in sys.modules
read_cameras(sys.argv[1])
from PIL import Image
for _ in range(5):
    Image.effect_noise((256, 256), 50).save(io.BytesIO(), "PNG")
"""
    result = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")
