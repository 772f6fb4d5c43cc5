"""An Insta360's trailer, written here byte by byte, and what `prepare` takes from it."""

import struct
from pathlib import Path

import numpy as np
import pytest
from damage import check_survives_damage
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from plumbsplat.capture import Photo, load_capture
from plumbsplat.prepare import prepare
from plumbsplat.prepare.pictures.inertial import find_up, fit_mounting
from plumbsplat.prepare.pictures.insta360 import Imu, read_trailer
from plumbsplat.prepare.pictures.links import guess_lens
from plumbsplat.prepare.pictures.sources import gather
from plumbsplat.prepare.pictures.tracks import find_tracks
from plumbsplat.progress import Reporter
from plumbsplat.sensors import Camera, make_lens

FIRST_FRAME = 309_468_418
LENS = make_lens("PINHOLE", 4, 4, [4, 4, 2, 2])
MEI = "2.0_4290_4290_2684_2687_-0.2_0_89.7_0_0_0_0.18_2.09_-3.37_0.0009_0.0004_10752_5376_113"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(fields):
    def encoded(number, value):
        if isinstance(value, int):
            return varint(8 * number) + varint(value)
        if isinstance(value, float):
            return varint(8 * number + 1) + struct.pack("<d", value)
        data = value.encode() if isinstance(value, str) else message(value)
        return varint(8 * number + 2) + varint(len(data)) + data

    return b"".join(encoded(*each) for each in fields.items())


def trailer(imu, *, lenses=None, counts=True, indexed=False):
    fields = {2: "Insta360 X5", 24: FIRST_FRAME, 25: 22.5, 27: {1: 5376, 2: 5376, 3: 5312, 4: 5312}}
    fields |= lenses or {54: f"2_{MEI}_{MEI}_197632"}
    rows = np.zeros(len(imu.times), "<u8,6<u2" if counts else "<u8,6<f8")
    rows["f0"] = np.round(FIRST_FRAME + imu.times * (1e6 if counts else 1e3))
    if counts:
        fields |= {62: 1, 65: {1: 32, 2: 2000}}
        rows["f1"] = np.round(32768 * (1 + np.hstack([imu.forces / 32, np.degrees(imu.rates) / 2000])))
    else:
        rows["f1"] = np.hstack([imu.forces, imu.rates])
    data, index = b"", bytes(10)
    for kind, form, record in ((4, 0, bytes(32)), (3, 0, rows.tobytes() + b"\0"), (1, 1, message(fields))):
        index += struct.pack("<BBII", kind, form, len(record), len(data))
        data += record + struct.pack("<BBI", form, kind, len(record)) + bytes(100 * indexed)
    data += index + struct.pack("<BBI", 0, 0, len(index)) if indexed else b""
    return data + bytes(32) + struct.pack("<II", len(data) + 72, 3) + b"8db42d694ccc418790edff439fe026bf"


def readings(pose_at, seconds, mounting, *, delay=0.0):
    """An IMU at `mounting` on a camera whose attitudes and positions, with z up, `pose_at` gives."""
    times, step, rng = np.arange(-0.2, seconds + 0.2, 0.002), 0.001, np.random.default_rng(0)
    (before, behind), (now, here), (after, ahead) = (pose_at(times + each * step) for each in (-1, 0, 1))
    rates = ((before * mounting).inv() * after * mounting).as_rotvec() / (2 * step)
    forces = (now * mounting).inv().apply((ahead - 2 * here + behind) / step**2 / 9.81 + [0, 0, 1])
    noise = rng.normal(0, 0.005, (2, len(times), 3))
    return Imu(times + delay, forces + noise[0], rates + noise[1] + [0.02, -0.01, 0.005])


def walking(times, *, tilt=0.2, axis=(0, 0, 1), speeding=1.0):
    """Speeding up by 1 m/s² puts the mean force 6° off the vertical."""
    sway = Rotation.from_rotvec(tilt * np.column_stack([np.sin(2.1 * times), np.cos(2.9 * times), 0 * times]))
    places = np.column_stack([times + speeding * times**2 / 2, 0.2 * np.sin(times), 0.03 * np.sin(11 * times)])
    return Rotation.from_rotvec(np.outer(np.sin(0.8 * times), axis)) * sway, places


def photos_of(pose_at, times, frame=None):
    attitudes, places = pose_at(times)
    frame, poses = frame or Rotation.identity(), np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = (frame * attitudes).as_matrix(), 0.37 * frame.apply(places)
    return [Photo(Camera("a", LENS, pose), Path(), None, 0, time) for pose, time in zip(poses, times, strict=True)]


IMU = readings(walking, 0.1, Rotation.identity())
TIMES = np.arange(0, 10, 0.45)


@pytest.mark.parametrize(("counts", "indexed"), [(True, True), (True, False), (False, False)])
def test_each_layout_gives_the_lens_the_readout_and_the_readings(tmp_path, counts, indexed):
    (path := tmp_path / "a.insv").write_bytes(b"video" + trailer(IMU, counts=counts, indexed=indexed))
    found = read_trailer(path)
    assert (found.model, found.readout) == ("Insta360 X5", 0.0225)
    for own, true in zip(found.imu, IMU, strict=True):
        np.testing.assert_allclose(own, true, atol=6e-4)
    focal, k1, k2 = found.profile
    for x, z in ((0.5, 1), (1, 0.2)):
        plane, angle = x / (z + 2 * np.hypot(x, z)), np.arctan2(x, z)
        radius = 4290 * plane * (1 + 0.18 * plane**2 + 2.09 * plane**4 - 3.37 * plane**6)
        assert 5312 * focal * (angle + k1 * angle**3 + k2 * angle**5) == pytest.approx(
            radius, abs=5312 * focal * np.radians(0.1)
        )


def test_a_damaged_trailer_is_passed_over(tmp_path):
    def read(path):
        try:
            return read_trailer(path)
        except ValueError as error:
            return str(error)

    for indexed in (False, True):
        (path := tmp_path / "a.insv").write_bytes(trailer(Imu(*(each[:2] for each in IMU)), indexed=indexed))
        assert "it is damaged, or of a layout that is not known" in check_survives_damage(path, read, trials=150)


@settings(max_examples=4, deadline=None, derandomize=True, phases=[Phase.generate])
@given(*[st.tuples(*[st.floats(-1.8, 1.8)] * 3)] * 2, st.sampled_from([0, 0.2]))
def test_up_is_found_however_the_imu_is_mounted(mounting, frame, tilt):
    def pose_at(times):
        return walking(times, tilt=tilt, speeding=5 * tilt)

    imu = readings(pose_at, 10, Rotation.from_rotvec(mounting), delay=0.015)
    photos = photos_of(pose_at, TIMES, Rotation.from_rotvec(frame))
    up = find_up(photos, imu, fit_mounting(photos, imu))
    assert np.degrees(np.linalg.norm(up - Rotation.from_rotvec(frame).apply([0, 0, 1]))) < 0.5


@pytest.mark.parametrize("axis", [(0, 0, 0), (1, 0, 0)])
def test_up_is_unknown_if_the_turns_leave_the_mounting_free(axis):
    def pose_at(times):
        return walking(times, tilt=0, axis=axis)

    imu, photos = readings(pose_at, 10, Rotation.from_rotvec([1, 2, 0])), photos_of(pose_at, TIMES)
    assert find_up(photos, imu, fit_mounting(photos, imu)) is None


def test_a_time_lapse_or_a_stabilised_video_does_not_match_its_gyroscope():
    imu = readings(walking, 30, Rotation.identity())
    assert fit_mounting(photos_of(lambda times: walking(3 * times), TIMES), imu) is None
    assert fit_mounting(photos_of(lambda times: walking(times, tilt=0), TIMES), imu) is None


@pytest.mark.parametrize(("degrees", "readout"), [(0, 0.0225), (90, 0), (180, -0.0225)])
def test_the_readout_turns_with_the_frames_and_the_lens_starts_the_posing(
    stroll, write_video, tmp_path, degrees, readout
):
    pictures = [picture for _, picture in stroll["front"][:3]]
    video = write_video(tmp_path / "a.mp4", pictures, tag=lambda stream: stream.set_display_rotation(degrees))
    video.write_bytes(video.read_bytes() + trailer(IMU, lenses={5: "2_2600_0_0_0_0_0_2700_0_0_0_0_0_10752_5376_1"}))
    gathered = gather([video], tmp_path / "out", frames=None, report=Reporter(quiet=True))
    assert [each.readout for each in gathered.trailers.values()] == [readout]
    (track,) = find_tracks(tmp_path / "out", gathered, "auto")
    assert guess_lens(track, {}).params[0] == pytest.approx(2650 / 5312 * 176 / np.radians(100))


def test_a_video_s_capture_gets_up_and_the_readout(courtyard, stroll, write_video, tmp_path):
    def pose_at(times):
        poses = courtyard.world_from_rig(times * courtyard.duration / 18)
        sway = Rotation.from_rotvec(0.15 * np.column_stack([np.sin(3 * times), np.cos(2 * times), 0 * times]))
        return Rotation.from_matrix(poses[:, :3, :3]) * sway * on_rig, poses[:, :3, 3]

    first = stroll["back"][0][0]
    on_rig = Rotation.from_matrix([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
    attitudes, places = pose_at(np.arange(10) / 2)
    poses = np.tile(np.eye(4), (10, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = attitudes.as_matrix(), places
    pictures = [np.uint8(255 * courtyard.photograph(Camera("a", first.lens, pose))) for pose in poses]
    video = write_video(tmp_path / "a.mp4", pictures).rename(tmp_path / "a.insv")
    video.write_bytes(video.read_bytes() + trailer(readings(pose_at, 4.5, Rotation.from_rotvec([2, 0, 1]))))
    prepare(video, tmp_path / "out", quiet=True)
    capture = load_capture(tmp_path / "out")
    assert capture.readout == 0.0225
    seen = [photo.camera.rotation.T @ capture.up for photo in capture.photos]
    np.testing.assert_allclose(seen, attitudes.inv().apply([0, 0, 1]), atol=np.radians(1))
