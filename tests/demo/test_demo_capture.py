from pathlib import Path

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image
from pypcd4 import PointCloud

from plumbsplat.capture import load_capture
from plumbsplat.demo import demo_cameras, make_capture

SIZE, STOPS = 128, 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def world(folder):
    return make_capture(folder, size=SIZE, stops=STOPS)


def read_photo(folder, camera):
    return np.asarray(Image.open(folder / "images" / camera.name)) / 255


def test_the_rig_is_two_200_degree_lenses_back_to_back(world):
    front, back = demo_cameras(world, size=SIZE, stops=STOPS)[2:4]
    rig = world.world_from_rig(float(Path(front.name).stem))
    assert_allclose([front.rotation[:, 2], -back.rotation[:, 2]], [rig[:3, 0]] * 2)
    assert_allclose((front.position + back.position) / 2, rig[:3, 3])
    assert_allclose([np.linalg.det(front.rotation), np.linalg.det(back.rotation)], 1)
    assert front.lens.usable_degrees == pytest.approx(100, abs=0.01)


def test_the_capture_loads_with_its_poses_and_image_circle(folder, world):
    capture, _ = load_capture(folder).split(None)
    cameras = [photo.camera for photo in capture.photos]
    assert (capture.units, len({photo.frame for photo in capture.photos})) == ("metres", STOPS)
    truth = {camera.name: camera for camera in demo_cameras(world, size=SIZE, stops=STOPS)}
    assert sorted(camera.name for camera in cameras) == sorted(truth)
    for camera in cameras:
        assert_allclose(camera.world_from_camera, truth[camera.name].world_from_camera, atol=1e-9)
        assert 95 < camera.lens.usable_degrees <= 100
    assert_allclose(trimesh.load(folder / "truth/mesh.ply", process=False).vertices, world.mesh().vertices, atol=1e-5)


def test_sparse_points_reproject_onto_their_colours(folder, world):
    table = np.loadtxt(folder / "sparse/0/points3D.txt")
    points, colours = table[:, 1:4], table[:, 4:7] / 255
    assert len(points) > 2000
    seen_by = np.zeros(len(points))
    for camera in demo_cameras(world, size=SIZE, stops=STOPS):
        pixels, seen = camera.sees(points)
        seen &= np.abs(world.cast(camera.position, points - camera.position) - 1) < 0.03
        columns, rows = pixels[seen].astype(int).T
        shown = read_photo(folder, camera)[rows, columns]
        assert np.corrcoef(shown.ravel(), colours[seen].ravel())[0, 1] > 0.75  # pixels this large blur the texture
        seen_by += seen
    assert (seen_by >= 2).mean() > 0.9


def test_photos_vary_in_exposure_and_darken_at_the_rim(folder, world):
    exposures = []
    for camera in demo_cameras(world, size=SIZE, stops=STOPS)[:4]:
        directions, valid = camera.lens.rays()
        forward = directions[valid][:, 2]
        gain = read_photo(folder, camera)[valid].sum(axis=1) / world.photograph(camera)[valid].sum(axis=1)
        exposures.append(np.median(gain[forward > 0.9]))
        assert 0.78 < np.median(gain[forward < 0]) / exposures[-1] < 0.88
    assert 0.01 < np.ptp(exposures) < 0.13


def test_a_seed_repeats_its_capture_and_progress_is_reported(tmp_path):
    progress = []
    for name in "ab":
        make_capture(tmp_path / name, size=16, stops=1, seed=3, on_photo=lambda *counts: progress.append(counts))
    first, second = ([path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))] for name in "ab")
    assert first == second
    assert progress == [(1, 2), (2, 2)] * 2


def test_a_passer_by_changes_part_of_each_stop_and_none_of_the_truth(folder, world, tmp_path):
    make_capture(tmp_path, size=SIZE, stops=STOPS, passer_by=True)
    cameras = demo_cameras(world, size=SIZE, stops=STOPS)
    changes = np.array([np.abs(read_photo(tmp_path, each) - read_photo(folder, each)).max(axis=2) for each in cameras])
    covered = (changes[:, cameras[0].lens.rays()[1]] > 0.1).reshape(STOPS, -1).mean(axis=1)
    assert covered.min() > 0.02 and 0.04 < covered.mean() < 0.15
    for path in tmp_path.glob("lidar/*.pcd"):
        near = [
            np.linalg.norm(PointCloud.from_path(each / "lidar" / path.name).numpy()[:, :3], axis=1) < 1.3
            for each in (tmp_path, folder)
        ]
        assert near[0].sum() > near[1].sum() + 20
    for name in ("truth/mesh.ply", "truth/surface.ply", "sparse/0/points3D.txt"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()
