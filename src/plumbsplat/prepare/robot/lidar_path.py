"""Making a recording's scans agree: times for returns that lack them, and a corrected trajectory."""

from dataclasses import dataclass, replace

import numpy as np

from plumbsplat.lidar import Trajectory
from plumbsplat.prepare.robot.clouds import CloudStream
from plumbsplat.prepare.robot.frames import Frames
from plumbsplat.prepare.robot.recording import Recording
from plumbsplat.prepare.robot.scans import ScanLoader
from plumbsplat.prepare.robot.tracking import Tracking
from plumbsplat.progress import Reporter
from plumbsplat.registration import TimedScan, find_drift, key_scans
from plumbsplat.registration.drift import improved
from plumbsplat.registration.spin import find_spin


@dataclass(frozen=True, eq=False)
class LidarPath:
    """The LiDAR's best trajectory, how its scans are loaded, and some of them, thinned, from all along the way."""

    trajectory: Trajectory
    loader: ScanLoader
    scans: list[TimedScan]


def scan_loader(lidar: CloudStream, frames: Frames, world: str, trajectory: Trajectory) -> ScanLoader:
    """Work out how clouds get into the LiDAR's frame, whose given poses in the frame `world` are the `trajectory`."""
    if lidar.state != "registered":
        return ScanLoader(lidar.state == "raw", frames.between(lidar.cloud_frame, "lidar"), None)
    cloud_from_world = frames.between(lidar.cloud_frame, world) if lidar.cloud_frame and world else np.eye(4)
    return ScanLoader(False, cloud_from_world, trajectory)


def follow_lidar(
    recording: Recording,
    lidar: CloudStream,
    loader: ScanLoader,
    tracking: Tracking,
    given: Trajectory,
    *,
    is_own: bool,
    report: Reporter,
) -> LidarPath:
    """Correct the LiDAR's `given` trajectory if it drifted, or by whatever helps if it `is_own` odometry."""
    starts = given.times[key_scans(given.times, given)]
    stamps, kept = [], {}
    for message in recording.messages([lidar.stream]):
        stamps.append(message.time)
        stretch = np.searchsorted(starts, message.time, side="right")
        if stretch not in kept and tracking.covers(message.time):
            kept[stretch] = loader.load(message).thinned()
    scans = [kept[stretch] for stretch in sorted(kept)]

    if loader.is_raw and len(scans) > 1 and (spin := find_spin(scans, given, float(np.median(np.diff(stamps))))):
        report.say(f"The scans have no point times, and agree better if the LiDAR turned {spin}.")
        loader, scans = replace(loader, spin=spin), [spin.timed(scan) for scan in scans]
    if is_own:
        return LidarPath(improved(scans, given), loader, scans)
    if drift := find_drift(scans, given):
        report.say(str(drift))
    return LidarPath(drift.corrected if drift else given, loader, scans)
