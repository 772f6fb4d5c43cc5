"""Decoding ROS messages as poses, transforms, camera models and clouds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plumbsplat.lidar.formats import Cloud, returns, wanted_fields
from plumbsplat.prepare.calibration import CameraInfo
from plumbsplat.prepare.robot.images import decode_compressed_image, decode_image
from plumbsplat.prepare.robot.recording import Kind, Transform

TF_MESSAGES = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
_FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))


def frame_name(frame_id: str) -> str:
    """Give the name one leading slash, which keeps a bag's frames apart from `imu`, `lidar` and the cameras."""
    return frame_id and "/" + frame_id.lstrip("/")


def _stamped(header: Any, child: str, position: Any, rotation: Any) -> Transform:
    time = header.stamp.sec + header.stamp.nanosec * 1e-9
    pose = [position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w]
    return Transform(time, frame_name(header.frame_id), frame_name(child), pose)


def _transform(message: Any) -> Transform:
    return _stamped(message.header, message.child_frame_id, message.transform.translation, message.transform.rotation)


def _pose(message: Any) -> tuple[Transform, float]:
    return _stamped(message.header, "", message.pose.position, message.pose.orientation), 0.0


def _pose_with_covariance(message: Any) -> tuple[Transform, float]:
    pose = message.pose.pose
    child = getattr(message, "child_frame_id", "")
    return _stamped(message.header, child, pose.position, pose.orientation), float(message.pose.covariance[0])


def _imu(message: Any) -> list[float]:
    return [getattr(each, axis) for each in (message.linear_acceleration, message.angular_velocity) for axis in "xyz"]


def _cloud(message: Any) -> Cloud:
    if not message.height * message.width:  # such a one may list no fields
        return Cloud(np.empty((0, 3)), None)
    fields = {field.name.lower(): field for field in message.fields}
    chosen = [fields[name] for name in wanted_fields(fields)]
    if message.height * message.width * message.point_step > len(message.data):
        raise ValueError(f"a cloud lists {message.height * message.width} points, but holds {len(message.data)} bytes")
    order = ">" if message.is_bigendian else "<"
    point = np.dtype(
        {
            "names": [field.name for field in chosen],
            "formats": [order + _FIELD_TYPES[field.datatype] for field in chosen],
            "offsets": [field.offset for field in chosen],
            "itemsize": message.point_step,
        }
    )
    row_step = max(message.row_step, message.width * message.point_step)  # some drivers leave it at 0
    table = np.ndarray((message.height, message.width), point, message.data, strides=(row_step, message.point_step))
    return returns(*(table[field.name].ravel() for field in chosen))


def _camera_info(message: Any) -> CameraInfo:
    """ROS 1 names the matrices in capitals."""
    d, k, r, p = (getattr(message, name if hasattr(message, name) else name.upper()) for name in "dkrp")
    if not np.isfinite([*d, *k, *r, *p]).all():  # as good as uncalibrated
        d, k, r, p = np.zeros(0), np.zeros(9), np.zeros(9), np.zeros(12)
    d, k, r, p = (tuple(values.tolist()) for values in (d, k, r, p))
    roi = message.roi
    binning = message.binning_x, message.binning_y
    window = roi.x_offset, roi.y_offset, roi.width, roi.height
    return CameraInfo(
        message.width, message.height, message.distortion_model, d, k, r, p, binning, window, roi.do_rectify
    )


DECODERS: dict[str, tuple[Kind, Callable[[Any], Any]]] = {
    "sensor_msgs/msg/Image": ("image", decode_image),
    "sensor_msgs/msg/CompressedImage": ("image", decode_compressed_image),
    "sensor_msgs/msg/CameraInfo": ("camera_info", _camera_info),
    "sensor_msgs/msg/PointCloud2": ("cloud", _cloud),
    "sensor_msgs/msg/Imu": ("imu", _imu),
    "nav_msgs/msg/Odometry": ("pose", _pose_with_covariance),
    "geometry_msgs/msg/PoseStamped": ("pose", _pose),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", _pose_with_covariance),
    "geometry_msgs/msg/TransformStamped": ("pose", lambda message: (_transform(message), 0.0)),
    **dict.fromkeys(TF_MESSAGES, ("tf", lambda message: [_transform(each) for each in message.transforms])),
}
"""For each type of message, its stream's kind and the function that decodes it."""
