"""How well, and how fast, a LiDAR's trajectory is corrected or found, against the true one.

    python benchmarks/trajectories.py SCANS TRUE_TRAJECTORY [ODOMETRY]

SCANS is a folder of files in the sensor's frame that are named by time. Without ODOMETRY, they alone give the path.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory, read_trajectory
from plumbsplat.lidar.formats import point_files, read_parts
from plumbsplat.lidar.times import file_time, return_times
from plumbsplat.registration import TimedScan, find_drift, key_scans
from plumbsplat.registration.drift import improved
from plumbsplat.registration.odometry import Odometry


def error(found: Trajectory, true: Trajectory) -> str:
    """Describe the root mean square errors, after the best rigid fit."""
    times = true.times[(found.times[0] <= true.times) & (true.times <= found.times[-1])]
    ours, theirs = found.at(times), true.at(times)
    our_places, their_places = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (ours, theirs))
    metres = Rotation.align_vectors(their_places, our_places)[1] / np.sqrt(len(times))
    turns = Rotation.from_matrix(theirs[:, :3, :3] @ ours[:, :3, :3].mT)
    degrees = np.degrees(np.sqrt(np.mean((turns * turns.mean().inv()).magnitude() ** 2)))
    return f"{100 * metres:.2f} cm and {degrees:.2f}°"


def main(folder: str, truth: str, odometry: str | None = None) -> None:
    began, true = time.process_time(), read_trajectory(truth)
    scans = [
        TimedScan(cloud.points, return_times(cloud.times, stamp=file_time(path)))
        for path in point_files(Path(folder))
        for cloud in read_parts(path)
    ]
    if odometry:
        given = read_trajectory(odometry)
    else:
        follower = Odometry()
        for scan in scans:
            follower.add(scan)
        given = follower.trajectory
    keys = [scans[index].thinned() for index in key_scans(np.array([scan.middle for scan in scans]), given)]
    if odometry:
        drift = find_drift(keys, given)
        found = drift.corrected if drift else given
    else:
        found = improved(keys, given)
    print(f"{error(given, true)} before, {error(found, true)} after, in {time.process_time() - began:.1f} CPU seconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
