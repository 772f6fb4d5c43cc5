"""ROS messages as poses, links, lenses and clouds."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar.formats import Cloud, returns, wanted_fields
from plumbsplat.prepare.calibration import Link, lens_from_opencv, pose_from_numbers
from plumbsplat.prepare.robot.images import compressed_picture, raw_picture
from plumbsplat.prepare.robot.recording import Kind
from plumbsplat.sensors import Lens

_FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))
_LENS_MODELS = {
    "": ("PINHOLE", 0),
    "plumb_bob": ("FULL_OPENCV", 8),
    "rational_polynomial": ("FULL_OPENCV", 8),
    "equidistant": ("OPENCV_FISHEYE", 4),
    "fisheye": ("OPENCV_FISHEYE", 4),
}


def frame_name(frame_id: str) -> str:
    """With one leading slash, which keeps a bag's frames apart from `imu`, `lidar` and the calibration's cameras."""
    return frame_id and "/" + frame_id.lstrip("/")


def _seven(position: Any, turn: Any) -> list[float]:
    return [position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w]


def _pose(pose: Any, child: str = "") -> tuple[str, list[float]]:
    return frame_name(child), _seven(pose.position, pose.orientation)


def _transform(stamped: Any) -> tuple[str, list[float]]:
    return frame_name(stamped.child_frame_id), _seven(stamped.transform.translation, stamped.transform.rotation)


def _links(message: Any) -> list[Link]:
    """One that is no rigid motion is passed over, as tf2 does, since it may be of a part that is not needed."""
    links = []
    for each in message.transforms:
        child, pose = _transform(each)
        with suppress(ValueError):
            links.append(Link(frame_name(each.header.frame_id), child, pose_from_numbers(pose, child)))
    return links


def _acceleration(message: Any) -> list[float]:
    return [getattr(message.linear_acceleration, axis) for axis in "xyz"]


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


def _lens(message: Any) -> Lens:
    k, d, p = (getattr(message, name if hasattr(message, name) else name.upper()) for name in "kdp")
    model, count = _LENS_MODELS.get(message.distortion_model, (None, 0))
    if model is None or np.any(d[count:]) or not k[0] > 0:
        raise InputError(f"it holds no lens that plumbsplat reads ({message.distortion_model!r}); give --calibration")
    if p[3] or message.roi.x_offset or message.roi.y_offset:
        raise InputError("it describes a stereo pair's second camera, or a crop; give --calibration")
    distortion = np.pad(d[:count], (0, count - len(d[:count])))
    return lens_from_opencv(model, [message.width, message.height], [k[0], k[4], k[2], k[5], *distortion])


DECODERS: dict[str, tuple[Kind, Callable[[Any], Any]]] = {
    "sensor_msgs/msg/Image": ("image", raw_picture),
    "sensor_msgs/msg/CompressedImage": ("image", compressed_picture),
    "sensor_msgs/msg/CameraInfo": ("lens", _lens),
    "sensor_msgs/msg/PointCloud2": ("cloud", _cloud),
    "sensor_msgs/msg/Imu": ("imu", _acceleration),
    "nav_msgs/msg/Odometry": ("pose", lambda message: _pose(message.pose.pose, message.child_frame_id)),
    "geometry_msgs/msg/PoseStamped": ("pose", lambda message: _pose(message.pose)),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", lambda message: _pose(message.pose.pose)),
    "geometry_msgs/msg/TransformStamped": ("pose", _transform),
    "tf2_msgs/msg/TFMessage": ("links", _links),
}
