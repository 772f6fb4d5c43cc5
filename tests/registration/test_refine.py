"""Refinement spoils nothing that the scans leave open."""

import numpy as np
import pytest
from building import START, Walk, sweep
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory
from plumbsplat.registration import TimedScan, refine_trajectory

ROAD = np.array([[(-99, -99, -1), (99, 99, 0)], [(-99, 9, 0), (99, 10, 1.5)]], float)  # with a barrier beside it
CAR = Walk([(0, 0, 1.7), (13, 0.1, 1.7), (26, 0.4, 1.7)], speed=13, sway=0.02)
STAMPS = START + np.arange(16) / 10


def steps(poses):
    """Each step's degrees about, and metres along, the sensor's axes."""
    moves = np.linalg.solve(poses[:-1], poses[1:])
    return Rotation.from_matrix(moves[:, :3, :3]).as_rotvec(degrees=True), moves[:, :3, 3]


@pytest.fixture(scope="module")
def refined():
    """The car's true poses, refined by scans whose rings are each a little too high or too low, as real ones are."""
    scans = []
    for stamp in STAMPS:
        points, times = sweep(ROAD, CAR.at, stamp - 0.05, rings=48, columns=300, noise=0.02, field=0.4)
        ranges = np.linalg.norm(points, axis=1)
        points[:, 2] += 0.002 * ranges * np.sin(40 * points[:, 2] / ranges)
        scans.append(TimedScan(points, times).thinned())
    return refine_trajectory(scans, Trajectory.of(STAMPS, CAR.at(STAMPS))).trajectory.at(STAMPS)


def test_a_smooth_path_stays_smooth(refined):
    degrees, metres = (
        np.diff(ours - true, axis=0) for ours, true in zip(steps(refined), steps(CAR.at(STAMPS)), strict=True)
    )
    assert degrees[:, 2].std() < 0.02 and metres.std(axis=0).max() < 0.004


def test_an_open_road_keeps_its_length(refined):
    ours, true = (steps(poses)[1][:, 0].sum() for poses in (refined, CAR.at(STAMPS)))
    assert ours == pytest.approx(true, rel=0.001)
