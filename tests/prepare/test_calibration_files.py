"""Calibrations, held to each tool's own projection formulas and to each other."""

import json

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import rigid

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import Link, read_calibration
from plumbsplat.prepare.robot.frames import Frames

CHAIN = """\
cam0:
  T_cam_imu:
  - [0.0, -1.0, 0.0, 0.05]
  - [0.0, 0.0, -1.0, 1e-05]
  - [1.0, 0.0, 0.0, -0.02]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  distortion_model: equidistant
  distortion_coeffs: [0.03, -0.02, 0.003, -5e-4]
  intrinsics: [460.0, 459.0, 732.0, 720.0]
  resolution: [1472, 1440]
  rostopic: /caméra/image_raw
  timeshift_cam_imu: -0.0065
"""
POINT = np.array([0.4, -0.3, 0.5])


def read(folder, text):
    (folder / "calibration é.yaml").write_bytes(text.encode())
    return read_calibration(folder / "calibration é.yaml")


def chained(calibration):
    frames = Frames([])
    frames.add(calibration.links)
    return frames


def _radtan(u, v, k1, k2, p1, p2):
    r2 = u * u + v * v
    radial = 1 + k1 * r2 + k2 * r2 * r2
    return u * radial + 2 * p1 * u * v + p2 * (r2 + 2 * u * u), v * radial + 2 * p2 * u * v + p1 * (r2 + 2 * v * v)


def _projections():
    x, y, z = POINT
    d, h, xy, tangential = np.linalg.norm(POINT), np.hypot(x, y), POINT[:2], [-0.1, 0.02, 0.001, -0.002]
    angle = np.arctan2(h, z)
    return [
        ("pinhole", "none", [], [], xy / z),
        ("pinhole", "radtan", [], tangential, _radtan(x / z, y / z, *tangential)),
        ("pinhole", "equidistant", [], [0.1, 0, 0, 0.01], xy / h * (angle + 0.1 * angle**3 + 0.01 * angle**9)),
        ("pinhole", "fov", [], [0.9], xy / h * np.arctan(2 * h / z * np.tan(0.45)) / 0.9),
        ("omni", "none", [1.2], [], xy / (z + 1.2 * d)),
        ("omni", "radtan", [1.2], tangential, _radtan(*xy / (z + 1.2 * d), *tangential)),
        ("ds", "none", [-0.2, 0.6], [], xy / (0.6 * np.hypot(h, z - 0.2 * d) + 0.4 * (z - 0.2 * d))),
        ("eucm", "none", [0.6, 1.1], [], xy / (0.6 * np.sqrt(1.1 * h * h + z * z) + 0.4 * z)),
    ]


@pytest.mark.parametrize(("model", "distortion", "leading", "coefficients", "plane"), _projections())
def test_kalibr_s_models(tmp_path, model, distortion, leading, coefficients, plane):
    entry = {"camera_model": model, "distortion_model": distortion, "distortion_coeffs": coefficients}
    entry |= {"intrinsics": [*leading, 300, 310, 500, 400], "resolution": [1000, 800]}
    (camera,) = read(tmp_path, yaml.safe_dump({"cam0": entry})).cameras
    np.testing.assert_allclose(camera.lens.project(POINT)[0], np.multiply(plane, [300, 310]) + np.array([500.5, 400.5]))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("pinhole", "Pinhole").replace("equidistant", "' EQUIDISTANT '"),
        lambda text: "\ufeff%YAML:1.0 # for OpenCV\n\n" + text,
        lambda text: text.replace("  ", "\t").replace(", ", ",\t").replace(": ", ":\t"),
        lambda text: "%YAML 1.2\n---\n# étalonnage\n" + text.replace("\n", "  # note\n\n"),
    ],
)
def test_yaml_as_people_save_it(tmp_path, edit):
    clean, edited = read(tmp_path, CHAIN), read(tmp_path, edit(CHAIN))
    assert edited.cameras == clean.cameras
    assert (clean.cameras[0].topic, clean.cameras[0].time_shift) == ("/caméra/image_raw", -0.0065)
    np.testing.assert_allclose(chained(edited).between("cam0", "imu") @ [1, 0, 0, 1], [0.05, 1e-5, 0.98, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHAIN + CHAIN, "line 14.*a second cam0"),
        (CHAIN.replace("[460.0, ", "["), "intrinsics is not a list of 4"),
        (CHAIN.replace("460.0", ".nan"), "not a finite number"),
        (CHAIN.replace("-1.0, 0.0, 0.05", "1.0, 0.0, 0.05"), "not a rotation"),
        (CHAIN.replace("equidistant", "cubic"), "pinhole-cubic"),
        (CHAIN.replace("pinhole", ""), "camera_model is empty"),
        (CHAIN.replace("resolution", "size"), "'resolution' is missing"),
        ("cam0: !!python/object/apply:builtins.print [hello]", "not plain YAML"),
        ("cam0: " + "[" * 600, "not laid out"),
        ("", "no calibration"),
    ],
)
def test_a_bad_calibration_gets_one_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"\A[^\n]*calibration é.yaml[^\n]*{message}[^\n]*\Z"):
        read(tmp_path, text)


def test_basalt_s_cameras_alone_say_nothing_of_the_imu(tmp_path):
    lens = {"camera_type": "pinhole", "intrinsics": {"fx": 9, "fy": 9, "cx": 15, "cy": 11}}
    poses = [{"px": x, "py": 0, "pz": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1} for x in (0, 0.1)]
    rig = {"T_imu_cam": poses, "intrinsics": [lens] * 2, "resolution": [[32, 24]] * 2}
    frames = chained(read(tmp_path, json.dumps({"value0": rig})))
    assert frames.find("imu", "cam0") is None
    assert frames.between("cam0", "cam1")[0, 3] == 0.1


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(2, 8))
def test_any_tree_of_links_chains_to_the_true_poses(seed, count):
    rng = np.random.default_rng(seed)
    poses, frames = [rigid(*rng.normal(size=(2, 3))) for _ in range(count)], Frames([])
    pairs = [rng.permutation([index, rng.integers(index)]) for index in rng.permutation(range(1, count))]
    frames.add(Link(str(a), str(b), np.linalg.solve(poses[a], poses[b])) for a, b in pairs)
    frames.add([Link("0", "1", np.eye(4))])  # comes too late to count
    a, b = rng.integers(count, size=2)
    np.testing.assert_allclose(frames.between(str(a), str(b)), np.linalg.solve(poses[a], poses[b]), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "model", "count", "baseline"),
    [
        ("calibration/basalt/tumvi_512_ds_calib.json", "DOUBLE_SPHERE", 2, 0.101),
        ("calibration/basalt/tumvi_512_eucm_calib.json", "EUCM", 2, 0.101),
        ("calibration/hilti2026/kalibr_imucam_chain.yaml", "OPENCV_FISHEYE", 2, 0.040),
        ("calibration/kalibr_ds/camchain.yaml", "DOUBLE_SPHERE", 2, 0.198),
        ("calibration/openvins/euroc_mav/kalibr_imucam_chain.yaml", "OPENCV", 2, 0.110),
        ("calibration/openvins/rs_t265/kalibr_imucam_chain.yaml", "OPENCV_FISHEYE", 2, 0.063),
        ("calibration/openvins/tum_vi/kalibr_imucam_chain.yaml", "OPENCV_FISHEYE", 2, 0.101),
        ("calibration/oxford_spires/sensor.yaml", "OPENCV_FISHEYE", 3, 0.078),
        ("rig220/calibration.json", "DOUBLE_SPHERE", 4, 0.061),
    ],
)
def test_files_of_other_tools(shared_data, name, model, count, baseline):
    calibration = read_calibration(shared_data / "formats" / name)
    assert [camera.lens.model for camera in calibration.cameras] == [model] * count
    between = chained(calibration).between(*(camera.name for camera in calibration.cameras[:2]))
    assert np.linalg.norm(between[:3, 3]) == pytest.approx(baseline, abs=1e-3)


def test_three_calibrations_of_one_sensor_agree(shared_data):
    """TUM-VI's, by Kalibr and by Basalt, which write their mountings the other way round."""
    names = "openvins/tum_vi/kalibr_imucam_chain.yaml", *(f"basalt/tumvi_512_{m}_calib.json" for m in ("ds", "eucm"))
    pixels = []
    for calibration in (read_calibration(shared_data / "formats/calibration" / name) for name in names):
        in_camera = chained(calibration).between("cam1", "imu") @ [2, -3, 1, 1]
        pixels.append(calibration.cameras[1].lens.project(in_camera[:3])[0])
    assert np.ptp(pixels, axis=0).max() < 1


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("calibration/kitti_raw/*", "KITTI"),
        ("points/opencalib/*.json", "OpenCalib"),
        ("calibration/nerfstudio/*", "nerfstudio"),
        ("calibration/fiord/*", "COLMAP"),
        ("calibration/hilti2026/*.txt", "TUM trajectory"),
    ],
)
def test_other_formats_are_refused_by_name(shared_data, pattern, kind):
    paths = list((shared_data / "formats").glob(pattern))
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=f"{path.name}: it is .*{kind}"):
            read_calibration(path)
