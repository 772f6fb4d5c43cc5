"""Whole runs on the demo's courtyard, checked against its ray caster."""

import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import reference
import trimesh
from PIL import Image
from scenes import LENSES, photograph, psnr, unit
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import plumbsplat
from plumbsplat import InputError, Settings, load_capture, load_scene, reconstruct
from plumbsplat.appearance.sensor import CELL_X, CELL_Y
from plumbsplat.capture import write_colmap
from plumbsplat.train.optim.refine.poses import Poses


def held_out_psnr(world, scene, world_from_scene=None):
    cameras = [camera for camera in scene.cameras if camera.name in scene.views.withheld]
    originals = cameras if world_from_scene is None else [moved(camera, world_from_scene) for camera in cameras]
    valid = cameras[0].lens.rays()[1]
    return np.mean(
        [
            psnr(scene.render(a).colour[valid], world.photograph(b)[valid])
            for a, b in zip(cameras, originals, strict=True)
        ]
    )


def moved(camera, similarity):
    pose = similarity @ camera.world_from_camera
    pose[:3, :3] /= np.cbrt(np.linalg.det(similarity))
    return replace(camera, world_from_camera=pose)


def mesh_errors(world, vertices, eye=(-3.0, -2.0, 1.5)):
    """Along the lines of sight from one place, for the vertices near it that nothing hides."""
    offsets = vertices - eye
    ranges = np.linalg.norm(offsets, axis=1)
    errors = (ranges - world.cast(eye, unit(offsets)))[ranges < 5]
    return np.abs(errors[errors < 1])


def test_a_run_has_its_files_and_shows_the_courtyard(small_capture, small_run):
    (_, world), (folder, scene) = small_capture, small_run
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["steps"], metrics["gaussians"]) == (400, len(scene.splats))
    names = sorted(camera.name for camera in scene.cameras)[::8]
    assert sorted(p.relative_to(folder / "held_out").as_posix() for p in folder.glob("held_out/*/*")) == [
        n[:-3] + "png" for n in names
    ]
    assert held_out_psnr(world, scene) > 21
    mesh = trimesh.load(folder / "mesh.ply", process=False)
    assert mesh.is_winding_consistent
    assert len(mesh.faces) == metrics["triangles"]
    assert np.median(mesh_errors(world, mesh.vertices)) < 0.2


def test_each_loss_has_a_curve_in_the_metrics(small_run):
    curves = json.loads((small_run[0] / "metrics.json").read_text())["losses"]
    assert curves == small_run[1].metrics["losses"]
    assert curves.keys() >= {"photometric", "geometry"}
    steps, values = np.transpose(curves["photometric"])
    assert (len(steps), steps[-1]) == (200, 399)
    assert (np.diff(steps) > 0).all()
    assert 0 < values[-10:].mean() < 0.6 * values[:5].mean()
    assert curves["geometry"][0][0] >= 400 * Settings().geometry_from


def test_the_sky_holds_no_splats_and_no_mesh(small_capture, small_run):
    (_, world), (folder, scene) = small_capture, small_run
    eye, directions = scene.cameras[3].position, unit(np.random.default_rng(0).normal([0, 0, 1], 0.5, (3000, 3)))
    nearby = unit(directions[:, None] + 0.06 * np.concatenate([np.eye(3), -np.eye(3)]))
    sky = np.isinf(world.cast(eye, nearby)).all(axis=1)
    assert sky.sum() > 1000
    assert np.isfinite(scene.cast(eye, directions[sky]).depth).mean() < 0.02
    assert np.quantile(trimesh.load(folder / "mesh.ply").vertices[:, 2], 0.999) < world.mesh().bounds[1, 2] + 1


def test_exposure_and_the_rim_go_into_the_appearance(small_capture, small_run):
    (capture, world), (_, scene) = small_capture, small_run
    found, true = [], []
    for camera in scene.cameras:
        if camera.name not in scene.views.withheld:
            middle = slice(36, 76)
            photo = np.asarray(Image.open(capture / "images" / camera.name)) / 255
            true.append(np.log(photo[middle, middle].mean() / world.photograph(camera)[middle, middle].mean()))
            found.append(scene.appearance.exposures[camera.name][0])
    assert np.corrcoef(found, true)[0, 1] > 0.9
    centres = np.hypot(CELL_X, CELL_Y)
    for sensor in scene.appearance.sensors:
        cells = sensor.log_cells()
        assert np.exp(sensor.rim[-7] + cells[np.abs(centres - 0.455) < 0.01].mean()) == pytest.approx(0.85, abs=0.06)
        assert np.exp(cells[centres < 0.1].mean()) > 0.99


@pytest.mark.parametrize("lens", LENSES)
def test_a_trained_scene_matches_the_reference_through_every_lens(small_run, lens):
    scene = small_run[1]
    camera = replace(scene.cameras[5], lens=LENSES[lens])
    valid = camera.lens.rays()[1]
    assert (
        psnr(photograph(scene.splats, camera)["colour"][valid], reference.render(scene.splats, camera)["colour"][valid])
        > 50
    )


def test_a_saved_run_renders_as_the_scene_did_and_a_bare_file_on_black(small_run):
    folder, scene = small_run
    camera = scene.cameras[1]
    expected = scene.render(camera)
    assert psnr(load_scene(folder).render(camera).colour, expected.colour) > 70
    sky = (expected.opacity < 0.01) & camera.lens.rays()[1]
    assert expected.colour[sky].mean() > 0.4
    assert load_scene(folder / "splats.ply").render(camera).colour[sky].max() < 0.02


def test_nothing_of_a_withheld_photo_is_used_and_a_seed_repeats(small_capture, tmp_path):
    shutil.copytree(small_capture[0], tmp_path / "capture")
    for path in sorted((tmp_path / "capture/images").glob("*/*"))[::8]:
        Image.new("RGB", (112, 112), "magenta").save(path)
    first, second = (reconstruct(c, steps=1, hold_out=8, quiet=True) for c in (small_capture[0], tmp_path / "capture"))
    np.testing.assert_allclose(first.splats.harmonics, second.splats.harmonics, atol=1e-5)
    np.testing.assert_allclose(first.splats.positions, second.splats.positions, atol=1e-5)


def test_no_withheld_photo_is_opened_by_densification_refinement_or_metering(small_capture, tmp_path):
    """Longer runs differ by rounding, which would hide a small leak. Without the files, any leak is an error."""
    capture = load_capture(shutil.copytree(small_capture[0], tmp_path / "capture"), downscale=2)
    for photo in capture.photos[::8]:
        photo.path.unlink()
    with mock.patch.object(Poses, "step", autospec=True, side_effect=Poses.step) as pose_steps:
        scene = reconstruct(capture, steps=50, hold_out=8, quiet=True)
    assert pose_steps.call_count >= 20
    assert all(sensor.controller.any() for sensor in scene.appearance.sensors)
    assert len(scene.views.withheld) == 3
    for camera in scene.cameras[::8]:
        assert camera.name not in scene.appearance.exposures
        assert scene.render(camera).colour.mean() > 0.1


@pytest.mark.parametrize(
    ("scale", "offset"),
    [(1000, [9000, -4000, 500]), (0.01, [0, 0, 0]), (1, [5e5, 4.5e6, 100])],
    ids=["millimetres", "tiny", "UTM"],
)
def test_outputs_are_in_the_inputs_frame_and_units(small_capture, small_run, tmp_path, scale, offset):
    folder, world = small_capture
    similarity, capture = np.eye(4), load_capture(folder)
    similarity[:3] = np.column_stack([scale * Rotation.from_rotvec([0.7, -0.4, 1.1]).as_matrix(), offset])
    shutil.copytree(folder / "images", tmp_path / "images")
    points = trimesh.transform_points(capture.points, similarity)
    write_colmap(
        tmp_path / "sparse/0",
        [moved(photo.camera, similarity) for photo in capture.photos],
        points,
        np.zeros(points.shape, np.uint8),
    )
    reconstruct(tmp_path, tmp_path / "run", steps=400, hold_out=8, quiet=True)

    scene, back = load_scene(tmp_path / "run"), np.linalg.inv(similarity)
    assert held_out_psnr(world, scene, back) > held_out_psnr(world, small_run[1]) - 0.5
    vertices = trimesh.load(tmp_path / "run/mesh.ply").vertices + scene.splats.origin
    assert np.median(mesh_errors(world, trimesh.transform_points(vertices, back))) < 0.2


def test_masked_pixels_are_not_trained_on(small_capture, tmp_path):
    shutil.copytree(small_capture[0], tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "images").glob("front/*"):
        photo, mask = np.array(Image.open(path)), np.full((112, 112), 255, np.uint8)
        photo[64:96, 40:72], mask[62:98, 38:74] = (255, 0, 255), 0
        Image.fromarray(photo).save(path, quality=100, subsampling=0)
        (tmp_path / "masks/front").mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(tmp_path / "masks/front" / f"{path.name}.png")
    scene = reconstruct(tmp_path, steps=150, lidar=False, quiet=True)
    camera = scene.cameras[-2]
    assert psnr(scene.render(camera).colour[64:96, 40:72], small_capture[1].photograph(camera)[64:96, 40:72]) > 17


def test_a_model_without_points_trains_and_keeps_to_its_budget_and_time(small_capture, tmp_path):
    shutil.copytree(small_capture[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "sparse/0/points3D.txt").write_text("")
    scene = reconstruct(tmp_path, steps=300, hold_out=8, lidar=False, settings=Settings(max_gaussians=3000), quiet=True)
    assert 1500 < len(scene.splats) <= 3000
    assert held_out_psnr(small_capture[1], scene) > 15


def test_a_short_training_and_its_mesh_agree_between_cpu_and_gpu(gpu_name, tmp_path):
    from plumbsplat.demo import make_capture

    world, scores, samples = make_capture(tmp_path, size=64, stops=8), [], []
    for device in (gpu_name, "cpu"):
        scene = reconstruct(
            tmp_path,
            steps=45,
            hold_out=8,
            device=device,
            settings=Settings(max_gaussians=2000),
            quiet=True,
        )
        # The count of triangles follows every bump that decimation keeps, so the surfaces themselves are compared.
        surface = trimesh.Trimesh((mesh := scene.mesh()).vertices + mesh.origin, mesh.faces)
        samples.append(trimesh.sample.sample_surface(surface, 200_000, seed=0)[0])
        scores.append((held_out_psnr(world, scene), scene.metrics["range_within_10cm"], surface.area))
    assert scores[0][0] > 16
    assert scores[0] == pytest.approx(scores[1], rel=0.1)
    assert np.median(KDTree(samples[0]).query(samples[1][:5000])[0]) < 0.1


@pytest.mark.parametrize("name", ["panoramas", "square", "fox"])
def test_real_captures_train(shared_data, name):
    capture = load_capture(shared_data / name, downscale=4)
    scene = reconstruct(capture, steps=120, hold_out=8, quiet=True)
    camera, (photo, usable) = scene.cameras[8], capture.photos[8].read()
    valid = usable & camera.lens.rays()[1]
    assert psnr(scene.render(camera).colour[valid], photo[valid] / 255) > 18.5


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"minutes": -1}, {"minutes": float("nan")}, {"steps": 5, "minutes": 1}, {"hold_out": 1}]
)
def test_impossible_options_are_refused_before_anything_is_written(small_capture, tmp_path, options):
    with pytest.raises(InputError):
        reconstruct(small_capture[0], tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_every_public_name_can_be_imported():
    assert all(getattr(plumbsplat, name).__name__ == name for name in plumbsplat.__all__)
