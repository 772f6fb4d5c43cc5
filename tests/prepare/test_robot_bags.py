"""A drive through a room, recorded in every way that we read, must give the drive's own poses and beams."""

import io
import json
import time

import numpy as np
import pytest
from PIL import Image
from recordings import Recorder, rigid, seven, strip_definitions, write_kalibr
from typer.testing import CliRunner

from plumbsplat.capture import load_capture
from plumbsplat.cli import app
from plumbsplat.errors import InputError
from plumbsplat.lidar import read_scans
from plumbsplat.prepare import Robot, prepare
from plumbsplat.sensors import make_lens

START, SHIFT = 1_700_000_000.0, -0.03
STOPS = START + np.arange(1, 5) * 0.5
LENS = make_lens("OPENCV_FISHEYE", 32, 24, [10, 10.5, 16.25, 12.5, 0.01, -0.002, 0, 0])
IMU_FROM_LIDAR = rigid([0.2, -0.4, 2.0], [0.1, -0.2, 0.3])
IMU_FROM_CAMERA = [rigid([1.2, -1.2, 1.2], [0.05, 0, 0.1]), rigid([-1.2, -1.2, -1.2], [-0.05, 0, 0.1])]
TILT = rigid([0.3, -0.2, 0.5], [40, -7, 2])  # the odometry's frame from a level one
WALLS = np.random.default_rng(0).normal(0, 5, (60, 3)) + TILT[:3, 3]
DELAYS = np.linspace(0, 0.1, len(WALLS))
PIXELS = np.random.default_rng(1).integers(0, 256, (24, 32, 3), np.uint8)
MOUNT = "imu lidar " + " ".join(map(str, seven(IMU_FROM_LIDAR)))


def imu_at(time):
    """Speeding up at 0.6 m/s² along x, while turning."""
    t = time - START
    return TILT @ rigid(np.array([0.1, 0.05, 0.6]) * t, [t + 0.3 * t * t, 0.2 * t, 0])


def seen(poses):
    return np.array([np.linalg.solve(pose, [*wall, 1])[:3] for pose, wall in zip(poses, WALLS, strict=True)])


def encoded(pixels, form="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), form)
    return file.getvalue()


def kalibr(path, shift=SHIFT):
    write_kalibr(path, [(LENS, np.linalg.inv(m), f"/cam{i}/image_raw", shift) for i, m in enumerate(IMU_FROM_CAMERA)])
    return path


def drive(kind="db3", *, clouds="raw", static=True, child="imu_link", shift=SHIFT):
    bag = Recorder(kind)
    if static:
        bag.static(START, "base_link", "imu_link", TILT)
        bag.static(START, "/base_link", "laser", TILT @ IMU_FROM_LIDAR)
    for stamp in START + np.arange(0, 2.5, 0.02):
        if child:
            bag.odometry("/odom", stamp, "odom", child, imu_at(stamp))
        bag.imu("/imu", stamp, "imu_link", TILT[:3, :3] @ [0.6, 0, 9.81] @ imu_at(stamp)[:3, :3])
    for stamp in STOPS:
        bag.image("/cam0/image_raw", stamp - shift, "optical0", PIXELS[..., ::-1], "bgr8")
        bag.compressed("/cam1/image_raw/compressed", stamp - shift, "optical1", encoded(PIXELS))
        raw = seen([imu_at(stamp + delay) @ IMU_FROM_LIDAR for delay in DELAYS])
        nanoseconds = np.uint32(DELAYS * 1e9)
        if "raw" in clouds:
            gaps = np.insert(raw, 3, [[np.nan] * 3, [0] * 3], axis=0)
            bag.cloud("/points", stamp, "laser", gaps, t=np.insert(nanoseconds, 3, [0, 0]))
        if "livox" in clouds:
            bag.livox("/livox/lidar", stamp, "laser", raw, DELAYS)
        if "world" in clouds:
            bag.cloud("/cloud", stamp, "odom", WALLS, t=nanoseconds)
        if "body" in clouds:
            bag.cloud("/cloud_registered_body", stamp, child, seen([imu_at(stamp)] * len(WALLS)), t=nanoseconds)
    return bag


def prepared(bag, folder, **options):
    path = bag.save(folder / "bag") if isinstance(bag, Recorder) else bag
    prepare([path, kalibr(folder / "camchain.yaml")], folder / "out", robot=Robot(**options), quiet=True)
    return folder / "out"


def assert_drive(folder, names=("cam0", "cam1")):
    capture = load_capture(folder)
    assert [photo.camera.name for photo in capture.photos] == [f"{n}/{t:.6f}.png" for n in names for t in STOPS]
    expected = [imu_at(stamp) @ mounting for mounting in IMU_FROM_CAMERA[: len(names)] for stamp in STOPS]
    np.testing.assert_allclose([photo.camera.world_from_camera for photo in capture.photos], expected, atol=1e-4)
    for photo in capture.photos:
        assert photo.camera.lens == LENS
        np.testing.assert_array_equal(photo.read()[0], PIXELS)
    for sweep, stamp in zip(read_scans(folder / "lidar", noise=0.02).sweeps, STOPS, strict=True):
        np.testing.assert_allclose(sweep.points, WALLS, atol=1e-3)
        assert np.linalg.norm(sweep.origins[0] - (imu_at(stamp) @ IMU_FROM_LIDAR)[:3, 3]) < 0.025
    return capture


@pytest.mark.parametrize("kind", ["ros1", "db3", "mcap"])
@pytest.mark.parametrize("clouds", ["raw", "livox"])
def test_every_kind_of_bag_gives_the_drive(tmp_path, kind, clouds):
    capture = assert_drive(prepared(drive(kind, clouds=clouds), tmp_path))
    np.testing.assert_allclose(capture.up, TILT[:3, 2], atol=2e-3)  # 0.06 off, if the speeding up were ignored
    assert capture.units == "metres"
    assert [photo.frame for photo in capture.photos] == [0, 1, 2, 3] * 2


@pytest.mark.parametrize("whole", [True, False])
def test_a_db3_with_no_definitions_or_no_metadata(tmp_path, whole):
    strip_definitions(bag := drive(clouds="livox").save(tmp_path / "bag"))
    if not whole:
        (bag / "metadata.yaml").unlink()
    assert_drive(prepared(bag, tmp_path))


def test_a_bag_in_two_files(tmp_path):
    bag = drive("ros1")
    (tmp_path / "parts").mkdir()
    for name, messages in [("b", bag.messages[:150]), ("a", bag.messages[150:])]:
        bag.messages = messages
        bag.save(tmp_path / "parts" / name)
    assert_drive(prepared(tmp_path / "parts", tmp_path))


@pytest.mark.parametrize(
    ("clouds", "options"),
    [
        ("world", {"mounts": [MOUNT]}),
        ("body", {"mounts": [MOUNT]}),
        ("raw world body", {}),
        ("raw world", {"lidar": "cloud"}),
        ("raw body", {"lidar": "/cloud_registered_body"}),
    ],
)
def test_registered_and_deskewed_clouds_are_not_moved_twice(tmp_path, clouds, options):
    assert_drive(prepared(drive(clouds=clouds), tmp_path, **options))


@pytest.mark.parametrize(
    "recorded",
    [
        {"static": False},
        {"clouds": "world"},
        {"clouds": "body"},
        {"child": "body"},
        {"clouds": "body", "child": "body"},
    ],
)
def test_a_missing_mounting_is_never_taken_for_identity(tmp_path, recorded):
    bag = drive(**recorded).save(tmp_path / "bag")
    with pytest.raises(InputError, match=r"is mounted on .*--mount"):
        prepared(bag, tmp_path)
    assert not (tmp_path / "out").exists()
    assert_drive(prepared(bag, tmp_path, mounts=[MOUNT], poses_of="imu"))


def test_a_mount_prevails_under_the_bag_s_names_too_and_a_misspelt_one_is_refused(tmp_path):
    bag = drive(static=False)
    bag.static(START, "imu_link", "laser", np.eye(4))
    bag, pose = (
        bag.save(tmp_path / "bag"),
        " ".join(map(str, seven(np.linalg.inv(IMU_FROM_CAMERA[0]) @ IMU_FROM_LIDAR))),
    )
    with pytest.raises(InputError, match=r"no frame Lidar; give one of .*/laser"):
        prepared(bag, tmp_path, mounts=[f"cam0 Lidar {pose}"])
    assert_drive(prepared(bag, tmp_path, mounts=[f"optical0 laser {pose}"]))


def test_what_nodes_publish_as_they_start_does_no_harm(tmp_path):
    bag = drive()
    bag.odometry("/odom", 0, "odom", "imu_link", imu_at(START))
    bag.add("/points", START + 0.1, "laser", "sensor_msgs/PointCloud2", 0, 0, [], False, 0, 0, np.uint8([]), False)
    bag.static(START, "base_link", "bumper", np.eye(4))
    bag.messages[-1][2].transforms[0].transform.rotation.w = 0
    assert_drive(prepared(bag, tmp_path))


def test_a_frame_that_two_sensors_name_links_nothing(tmp_path):
    bag = drive(static=False, child="body")
    for _, topic, message in bag.messages:
        if topic == "/imu":
            message.header.frame_id = "laser"
    with pytest.raises(InputError, match="where lidar"):
        prepared(bag, tmp_path, poses_of="imu")


def test_the_command_with_a_tum_file(tmp_path):
    stamps = START + np.arange(0, 2.5, 0.02)
    np.savetxt(tmp_path / "poses é.txt", [[stamp, *seven(imu_at(stamp))] for stamp in stamps], "%.9f")
    line = ["prepare", drive(child="", static=False).save(tmp_path / "bag"), "--out", tmp_path / "out"]
    line += ["--calibration", kalibr(tmp_path / "k.yaml"), "--poses", tmp_path / "poses é.txt", "--mount", MOUNT]
    assert "--poses-of" in str(CliRunner().invoke(app, list(map(str, line))).exception)
    assert CliRunner().invoke(app, [*map(str, line), "--poses-of", "imu", "--camera", "cam0"]).exit_code == 0
    assert_drive(tmp_path / "out", names=["cam0"])


def test_lenses_from_camera_info(tmp_path):
    bag = drive("ros1", shift=0)
    for index, mounting in enumerate(IMU_FROM_CAMERA):
        bag.camera_info(f"/cam{index}/camera_info", START, f"optical{index}", LENS)
        bag.static(START, "imu_link", f"optical{index}", mounting)
    prepare(bag.save(tmp_path / "bag"), tmp_path / "out", quiet=True)
    assert_drive(tmp_path / "out")


def test_a_lens_that_colmap_lacks(tmp_path):
    keys = "px", "py", "pz", "qx", "qy", "qz", "qw"
    lens = {"camera_type": "ds", "intrinsics": {"fx": 9, "fy": 9, "cx": 15.5, "cy": 11.5, "xi": -0.2, "alpha": 0.6}}
    rig = {"T_imu_cam": [dict(zip(keys, seven(IMU_FROM_CAMERA[0]), strict=True))], "cam_time_offset_ns": SHIFT * 1e9}
    (tmp_path / "b.json").write_text(json.dumps({"value0": rig | {"intrinsics": [lens], "resolution": [[32, 24]]}}))
    prepare([drive().save(tmp_path / "bag"), tmp_path / "b.json"], tmp_path / "out", quiet=True)
    camera = load_capture(tmp_path / "out").photos[0].camera
    assert (camera.lens.model, camera.lens.params) == ("DOUBLE_SPHERE", (9, 9, 16, 12, -0.2, 0.6))
    np.testing.assert_allclose(camera.world_from_camera, imu_at(STOPS[0]) @ IMU_FROM_CAMERA[0], atol=1e-4)


def test_standing_still_and_dropouts_give_no_photos(tmp_path):
    bag = Recorder("mcap")
    for step in range(100):
        stamp, place = START + step / 10, max(0, step - 20) * 0.07
        if not 50 < step < 70:
            bag.odometry("/odom", stamp, "odom", "imu_link", rigid([0, 0, 0], [place, 0, 0]))
        bag.compressed("/cam0/image_raw/compressed", stamp - SHIFT, "optical", encoded(PIXELS))
    photos = load_capture(prepared(bag, tmp_path, poses_of="imu")).photos
    times = np.array([photo.time for photo in photos]) - START
    np.testing.assert_allclose(times[:4], [0, 2.3, 2.6, 2.9], atol=1e-5)
    assert not ((times > 5.01) & (times < 6.99)).any()
    assert times[-1] > 9.5


def _second_imu(bag):
    bag.imu("/ouster/imu", START, "os_imu", [0, 0, 9.81])


def _packets(bag):
    bag.messages = [each for each in bag.messages if each[1] != "/points"]
    bag.messages.append((START, "/lidar_packets", bag.make("ouster_ros/PacketMsg", np.zeros(9, np.uint8))))


def _own_clock(bag):
    for _, topic, message in bag.messages:
        if topic == "/points":
            message.header.stamp.sec -= int(START)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_second_imu, "/imu, /ouster/imu; name one with --imu"),
        (_packets, "/lidar_packets holds the LiDAR's raw packets.*driver"),
        (_own_clock, "/points is stamped from 0.500 .* one clock"),
        (lambda bag: bag.cloud("/points", START, "laser", WALLS, claimed=10**9), "1000000000 points"),
        (lambda bag: bag.image("/cam0/image_raw", START + 0.1, "optical0", PIXELS[:12], "rgb8"), "not the shape"),
        (lambda bag: bag.image("/cam0/image_raw", START + 0.1, "optical0", PIXELS, "32FC1"), "32FC1"),
        (lambda bag: bag.compressed("/cam1/image_raw/compressed", START + 0.1, "", b"\0\0\1", "h264"), "h264"),
        (
            lambda bag: bag.compressed("/cam1/image_raw/compressed", START + 0.1, "", encoded(PIXELS, "JPEG")[:-200]),
            "compressed, the image at 1700000000.1.*unreadable",
        ),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, change, message):
    change(bag := drive())
    with pytest.raises(InputError, match=message):
        prepared(bag, tmp_path)


@pytest.mark.parametrize("kind", ["ros1", "db3", "mcap"])
def test_a_damaged_bag_gets_one_line(tmp_path, kind):
    bag = drive(kind).save(tmp_path / "bag")
    file = bag if kind == "ros1" else next(bag.glob(f"*.{kind}"))
    data = file.read_bytes()
    for damaged in (b"", data[:20], data[: len(data) // 2], data[:8] + b"\xff" * 200 + data[208:]):
        file.write_bytes(damaged)
        began = time.process_time()
        with pytest.raises(InputError, match=r"\A[^\n]*bag[^\n]*: cut short or not a valid bag[^\n]*\Z"):
            prepared(bag, tmp_path)
        assert time.process_time() - began < 2


@pytest.mark.parametrize(
    "encoding", ["rgba8", "bgr16", "mono8", "bayer_rggb8", "bayer_gbrg16", "yuv422", "yuv422_yuy2"]
)
def test_raw_encodings(tmp_path, encoding):
    rows, columns = np.mgrid[:24, :32]
    rgb = np.stack([200 - 2 * rows, 90 + columns, 40 + rows + columns], axis=2).astype(np.uint8)
    if encoding == "mono8":
        pixels, rgb = rgb[..., 0], rgb[..., [0, 0, 0]]
    elif encoding.startswith("bayer"):
        pixels = rgb[rows, columns, np.array(["rgb".index(c) for c in encoding[6:10]])[rows % 2 * 2 + columns % 2]]
    elif encoding.startswith("yuv"):
        full = np.float64(Image.fromarray(rgb).convert("YCbCr"))
        luma, chroma = 16 + full[..., 0] * 219 / 255, 128 + (full[rows, columns, 1 + columns % 2] - 128) * 224 / 255
        pixels = np.uint8(np.stack([luma, chroma] if "yuy2" in encoding else [chroma, luma], axis=2).round())
    else:
        pixels = rgb[..., [0, 1, 2, 0] if encoding == "rgba8" else [2, 1, 0]]
    if encoding.endswith("16"):
        pixels = (pixels * np.uint16(256) + 128).astype(">u2")
    bag = drive()
    bag.image("/cam0/image_raw", START + 0.1, "optical0", pixels, encoding)
    np.testing.assert_allclose(np.int16(load_capture(prepared(bag, tmp_path)).photos[0].read()[0]), rgb, atol=4)
