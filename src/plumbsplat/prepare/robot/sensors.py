"""A recording's sensors, and the links from each to the frame that is posed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import Calibration, Link
from plumbsplat.prepare.robot.cameras import RigCamera
from plumbsplat.prepare.robot.choice import choose, choose_lidar
from plumbsplat.prepare.robot.clouds import CloudStream, describe_lidar
from plumbsplat.prepare.robot.frames import Frames
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.recording import Recording
from plumbsplat.prepare.robot.tf import TfTree
from plumbsplat.prepare.robot.tracking import Tracking


class GivenPoses(NamedTuple):
    """Poses that the recording or the user gave, with the frames that they name. Either frame may be empty."""

    source: str
    tracking: Tracking
    world: str = ""
    child: str = ""


class Sensors:
    """A recording's sensors. Which clouds to use, and which frame is whose, depend on the poses' world frame."""

    def __init__(
        self,
        recording: Recording,
        cameras: Sequence[RigCamera],
        calibration: Calibration | None,
        robot: Robot,
        *,
        spires: bool,
    ) -> None:
        self._recording, self._robot, self._spires = recording, robot, spires
        self._calibration = calibration or Calibration()
        self.cameras = cameras
        self.imu = choose(recording.streams("imu"), robot.imu, "--imu")
        self.tf = TfTree(recording)

    def lidar(self, world: str) -> CloudStream | None:
        stream = choose_lidar(self._recording, self._robot, world=world, prefer="deskewed" if self._spires else "raw")
        if stream is None:
            return None
        return describe_lidar(self._recording, stream, self._robot.clouds, world=world, spires=self._spires)

    def frames(self, lidar: CloudStream | None, world: str) -> Frames:
        """Link the frames by --mount, then the calibration, then the bag."""
        frames = Frames(
            {camera.name for camera in self._calibration.cameras} | {camera.name for camera in self.cameras}
        )
        for mount in self._robot.mounts:
            frames.add_mount(mount)
        own = self._own_frames(lidar, world)
        for sensor, frame in own.items():
            if frame in frames.in_mounts:  # so that the mount prevails, by whichever name it knows the sensor
                frames.add_alias(sensor, frame)
        frames.add(self._calibration.links)
        for sensor in ("lidar", "imu"):
            frames.add_alias(sensor, own.pop(sensor, ""))
        frames.add(self.tf.rigid_links)
        for camera, frame in own.items():
            frames.add_alias(camera, frame)
        for each in self.cameras:
            if each.frame and each.frame_from_camera is not None:
                frames.add([Link(each.frame, each.name, each.frame_from_camera)])
        return frames

    def linked_to(self, poses: GivenPoses | None, lidar: CloudStream | None) -> tuple[Frames, str]:
        """Return the frames and the one that is posed, after checking that every sensor is mounted on that one."""
        world, child = (poses.world, poses.child) if poses else ("", "")
        frames = self.frames(lidar, world)
        body = self._body(frames, poses, lidar) if poses else "lidar"
        named = [*self.tf.frames, *self._named_frames().values(), *(camera.frame for camera in self.cameras)]
        frames.check_mounts([*named, child, body, *((lidar.cloud_frame, lidar.sensor_frame) if lidar else ())])

        needed = [] if self._robot.model else [camera.name for camera in self.cameras]
        if lidar and lidar.state != "registered":
            needed += ["lidar", lidar.cloud_frame]
        elif lidar:
            needed.append("lidar")
            if world and lidar.cloud_frame and frames.find(world, lidar.cloud_frame) is None:
                raise InputError(
                    f"{lidar.stream.name} is in {lidar.cloud_frame}, but the poses are in {world}; give another "
                    "--lidar, or other --poses"
                )
        hint = "; if the poses are a sensor's, give --poses-of imu or lidar" if child and body == child else ""
        for sensor in needed:
            self._check_rigid(frames, body, sensor)
            frames.between(body, sensor, hint=hint)
        return frames, body

    def _named_frames(self) -> dict[str, str]:
        """Return the frame that each camera's and the IMU's messages name as their own."""
        named = {camera.name: camera.frame for camera in self.cameras if camera.frame_from_camera is None}
        return named | ({"imu": self._recording.frame(self.imu)} if self.imu else {})

    def _own_frames(self, lidar: CloudStream | None, world: str) -> dict[str, str]:
        """Sensors cannot be in one place, so a frame that several of them name is only a driver's default."""
        named = self._named_frames()
        lidar_frame = lidar.sensor_frame if lidar else ""
        uses = Counter([*named.values(), lidar_frame, world])
        return {"lidar": lidar_frame} | {sensor: frame for sensor, frame in named.items() if uses[frame] == 1}

    def _body(self, frames: Frames, poses: GivenPoses, lidar: CloudStream | None) -> str:
        if not self._robot.poses_of:
            if not poses.child:
                raise InputError(
                    f"{poses.source} does not say whose poses it holds; give --poses-of imu, lidar or another frame"
                )
            return poses.child
        body = frames.named(self._robot.poses_of)
        if not lidar or poses.child != lidar.sensor_frame:
            frames.add_alias(body, poses.child)
        return body

    def _check_rigid(self, frames: Frames, body: str, sensor: str) -> None:
        """Name the joint, if one on /tf is why a sensor has no mounting."""
        if frames.find(body, sensor) is not None:
            return
        for joint in self.tf.moving_frames:
            for near, far in ((body, sensor), (sensor, body)):
                ends_above = (frames.find(near, frame) is not None for frame in self.tf.ancestors(joint))
                if frames.find(far, joint) is not None and any(ends_above):
                    raise InputError(
                        f"{sensor} moves against {body}, at {joint} on /tf, but the rig must be rigid; choose sensors "
                        "that are fixed to each other with --camera and --lidar, and give --poses tf"
                    )
