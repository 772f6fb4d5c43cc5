"""Whether a capture survives being a robot's bag: python benchmarks/bags.py CAPTURE OUT [--steps N]

CAPTURE is a fisheye rig with one scan a stop, and z up. It is recorded as a ROS 2 and a ROS 1 bag, with the odometry of
an offset IMU that starts tilted, a camera clock that is off, and a Kalibr file. `prepare` then makes OUT/ros2 and
OUT/ros1, whose poses, lenses, pixels and returns must be the folder's. OUT/capture_from_bag.txt takes them back into
its frame, and OUT/ros2-moved and OUT/ros1-moved are so moved, under the folder's names.

With --steps, the folder and the bags' captures are also trained, and scored against CAPTURE/truth/mesh.ply.
"""

import argparse
import json
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from plumbsplat.capture import Capture, Photo, load_capture, write_colmap
from plumbsplat.lidar import Trajectory, read_cloud, read_scans, read_trajectory
from plumbsplat.lidar.trajectory import write_trajectory
from plumbsplat.prepare import prepare

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from recordings import Recorder, rigid, write_kalibr

LIDAR_FROM_IMU = rigid([0.35, -0.2, 1.9], [0.11, -0.07, -0.16])
TIME_SHIFT = -0.023


def by_camera(capture: Capture) -> list[list[Photo]]:
    folders = sorted({photo.path.parent for photo in capture.photos})
    return [[photo for photo in capture.photos if photo.path.parent == folder] for folder in folders]


def record(capture: Capture, kind: str, out: Path) -> tuple[Path, np.ndarray]:
    """The bag, and the capture's frame from the odometry's, which starts at the IMU's first pose."""
    scans, bag = sorted((capture.path / "lidar").glob("*.pcd")), Recorder(kind)
    stamps = [float(path.stem) for path in scans]
    scanned = read_trajectory(capture.path / "lidar/trajectory.txt").at(stamps)
    # The folder's scanner may turn against its cameras. A robot's is fixed, so the same returns get new coordinates.
    rig = np.array([photo.camera.world_from_camera for photo in by_camera(capture)[0]])
    lidar = rig @ np.linalg.solve(rig[0], scanned[0])
    imu = Trajectory.of(stamps, lidar @ LIDAR_FROM_IMU)
    start = imu.at(imu.times[:1])[0]

    bag.static(stamps[0], "laser", "imu_link", LIDAR_FROM_IMU)
    for stamp, pose in zip(imu.times, imu.at(imu.times), strict=True):
        bag.odometry("/odometry", stamp, "odom", "imu_link", np.linalg.solve(start, pose))
    ticks = np.arange(imu.times[0], imu.times[-1], 0.01)
    forces = CubicSpline(imu.times, imu.positions)(ticks, 2) + np.array([0, 0, 9.81])
    for stamp, pose, force in zip(ticks, imu.at(ticks), forces, strict=True):
        bag.imu("/imu", stamp, "imu_link", force @ pose[:3, :3])
    for stamp, path, change in zip(stamps, scans, np.linalg.solve(lidar, scanned), strict=True):
        bag.cloud("/points", stamp, "laser", read_cloud(path) @ change[:3, :3].T + change[:3, 3])
    cameras = []
    for index, photos in enumerate(by_camera(capture)):
        first, topic = photos[0].camera, f"/cam{index}/image_raw"
        cameras.append((first.lens, np.linalg.solve(first.world_from_camera, imu.at(stamps[:1])[0]), topic, TIME_SHIFT))
        for stamp, photo in zip(stamps, photos, strict=True):
            bag.compressed(f"{topic}/compressed", stamp - TIME_SHIFT, f"cam{index}", photo.path.read_bytes())
    write_kalibr(out / "camchain-imucam.yaml", cameras)
    return bag.save(out / f"{kind}-bag"), start


def compare(capture: Capture, prepared: Capture, start: np.ndarray) -> dict[str, float]:
    """The largest differences."""
    pairs = list(zip(capture.photos, prepared.photos, strict=True))
    poses = np.array([start @ new.camera.world_from_camera - old.camera.world_from_camera for old, new in pairs])
    sweeps = [read_scans(each.path / "lidar").sweeps for each in (capture, prepared)]

    def moved(field: str) -> float:
        old, new = (np.concatenate([getattr(sweep, field) for sweep in each]) for each in sweeps)
        return 1e3 * np.linalg.norm(new @ start[:3, :3].T + start[:3, 3] - old, axis=1).max()

    return {
        "photos changed": sum(old.path.read_bytes() != new.path.read_bytes() for old, new in pairs),
        "lens, px": max(
            np.abs(np.subtract(old.camera.lens.params, new.camera.lens.params)).max() for old, new in pairs
        ),
        "position, mm": 1e3 * np.linalg.norm(poses[:, :3, 3], axis=1).max(),
        "rotation, mrad": 1e3 * np.linalg.norm(poses[:, :3, :3], axis=(1, 2)).max() / np.sqrt(2),
        "return, mm": moved("points"),
        "beam origin, mm": moved("origins"),
        "up, degrees": np.degrees(np.arccos((start[:3, :3] @ prepared.up)[2])),
    }


def move_back(capture: Capture, prepared: Capture, start: np.ndarray, out: Path) -> None:
    cameras = []
    for old, new in zip(capture.photos, prepared.photos, strict=True):
        cameras.append(
            replace(new.camera, name=old.camera.name, world_from_camera=start @ new.camera.world_from_camera)
        )
        (out / "images" / old.camera.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(new.path, out / "images" / old.camera.name)
    points = prepared.points @ start[:3, :3].T + start[:3, 3]
    write_colmap(out / "sparse/0", cameras, points, np.zeros(points.shape))
    lidar = read_trajectory(shutil.copytree(prepared.path / "lidar", out / "lidar") / "trajectory.txt")
    write_trajectory(out / "lidar/trajectory.txt", Trajectory.of(lidar.times, start @ lidar.at(lidar.times)))
    (out / "capture.json").write_text(json.dumps({"version": 1, "up": (start[:3, :3] @ prepared.up).tolist()}))


def train(capture: Path, run: Path, steps: int, truth: Path, align: Path | None) -> None:
    from plumbsplat import reconstruct
    from plumbsplat.evaluate import evaluate_run, format_scores

    reconstruct(capture, run, steps=steps, hold_out=8, quiet=True)
    print(f"\n{capture}\n{format_scores(evaluate_run(run, truth, align=align))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    capture, out = load_capture(options.capture), options.out
    out.mkdir(parents=True)
    for name, kind in {"ros2": "db3", "ros1": "ros1"}.items():
        bag, start = record(capture, kind, out)
        began = time.perf_counter()
        prepare([bag, out / "camchain-imucam.yaml"], out / name, quiet=True)
        seconds, prepared = time.perf_counter() - began, load_capture(out / name)
        found = compare(capture, prepared, start)
        print(f"{name}: {len(prepared.photos)} photos in {seconds:.1f} s, {len(prepared.points)} sparse points")
        print("".join(f"  {what}: {value:.2g}\n" for what, value in found.items()), end="")
        if found.pop("up, degrees") > 0.5 or max(found.values()) > 0.05:
            sys.exit(f"{out / name} is not {capture.path}")
        move_back(capture, prepared, start, out / f"{name}-moved")
    np.savetxt(align := out / "capture_from_bag.txt", start)
    print(f"The odometry's z axis is {np.degrees(np.arccos(start[2, 2])):.0f}° off vertical.")
    if options.steps:
        truth = capture.path / "truth/mesh.ply"
        train(capture.path, out / "folder-run", options.steps, truth, None)
        for name in ("ros2", "ros1"):
            train(out / name, out / f"{name}-run", options.steps, truth, align)


if __name__ == "__main__":
    main()
