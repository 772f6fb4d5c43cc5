"""Pairing a recording's image streams with calibrated cameras, from a file or from the bag's CameraInfo."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError, blaming
from plumbsplat.prepare.calibration import FORMATS, CalibratedCamera, Calibration, CameraInfo
from plumbsplat.prepare.robot.choice import choose_cameras, holds_photos
from plumbsplat.prepare.robot.lenses import RECTIFIED, camera_from_info, with_window
from plumbsplat.prepare.robot.recording import Recording, Stream, listed
from plumbsplat.progress import Reporter

_TRANSPORT = re.compile(r"/compressed$")
_USUAL_NAME = re.compile(r"/image(_(raw|rect|color|mono|gray))*(/compressed)?$")
_GREY = re.compile("mono|gr[ae]y")
_VARIANT = re.compile(r"[_/](raw|rect|gr[ae]y|mono|color)(?![a-z])")
_FIRST_OF_PAIR = re.compile("left|infra1")
_MAX_LENS_DRIFT = 0.005  # as a share of the focal length; training refines a lens by more than this


@dataclass(frozen=True, eq=False)
class RigCamera:
    """A camera whose images are used.

    Attributes:
        frame: The frame that its images name, or empty.
        frame_from_camera: Its pose (4, 4) in that frame if it is a stereo pair's second camera, or else None.
    """

    stream: Stream
    calibrated: CalibratedCamera
    frame: str
    frame_from_camera: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.calibrated.name


def find_cameras(
    recording: Recording, calibration: Calibration | None, wanted: Sequence[str], report: Reporter
) -> list[RigCamera]:
    """Return the cameras to use. `wanted` holds the values of --camera, and is empty for all that have images."""
    infos = _CameraInfos(recording)
    if calibration is None:
        return _cameras_in_bag(recording, infos, wanted, report)
    by_name = {camera.name: camera for camera in calibration.cameras}
    chosen = choose_cameras(recording.streams("image"), {name: each.topic for name, each in by_name.items()}, wanted)
    if not wanted and (absent := by_name.keys() - chosen.keys()):
        report.say(f"There are no images of {', '.join(sorted(absent))}; --camera NAME=TOPIC says where they are.")
    cameras = []
    for name, stream in chosen.items():
        camera = by_name[name]
        info_stream = infos.beside(stream)
        with blaming((info_stream or stream).name):
            if camera.info:
                camera, _ = camera_from_info(recording, stream, name, camera.info, report)
            elif not any("=" in each and each.partition("=")[0].strip() == name for each in wanted):
                _check_not_rectified(camera, stream)
            if info_stream:
                camera = with_window(recording, stream, camera, infos.window(info_stream))
        is_topic = stream.name.startswith("/")
        time_shift = by_name[name].time_shift + (calibration.bag_time_shift if is_topic else 0)
        cameras.append(RigCamera(stream, replace(camera, time_shift=time_shift), recording.frame(stream)))
    return cameras


def uncalibrated_cameras(recording: Recording, wanted: Sequence[str]) -> dict[str, Stream]:
    """Return each camera's timed images by a name for it, unless a CameraInfo describes the lens of any."""
    infos, streams = _CameraInfos(recording), list(filter(holds_photos, recording.streams("image")))
    if any((info := infos.beside(stream)) and infos.first(info).is_calibrated for stream in streams):
        return {}
    places: dict[str, Stream] = {}
    for stream in sorted(streams, key=_preference):
        if not recording.is_numbered(stream):
            places.setdefault(_TRANSPORT.sub("", _USUAL_NAME.sub("", stream.name)).strip("/") or "camera", stream)
    ends = {place: place.rpartition("/")[2] for place in sorted(places)}
    names = ends if len(set(ends.values())) == len(ends) else {place: place for place in ends}
    topics = {re.sub(r"[^\w-]+", "_", name): places[place].name for place, name in names.items()}
    return choose_cameras(streams, topics, wanted) if topics else {}


class _CameraInfos:
    """The distinct messages of each CameraInfo topic, read in one pass."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._seen: dict[Stream, dict[CameraInfo, None]] = defaultdict(dict)
        for message in recording.messages(recording.streams("camera_info")):
            self._seen[message.stream][message.load()] = None

    def beside(self, images: Stream) -> Stream | None:
        """Return the topic that describes these images: one below their name, or else one in their namespace."""
        topic = _TRANSPORT.sub("", images.name)
        for namespace in (topic, _namespace(topic)):
            found = [stream for stream in self._seen if _namespace(stream.name) == namespace]
            if len(found) > 1:  # as /stereo/left_camera_info is for /stereo/left_image
                prefix = {stream: stream.name.removesuffix("info").removesuffix("camera_") for stream in found}
                found = [stream for stream in found if topic.startswith(prefix[stream])]
            if found:
                return max(found, key=lambda stream: len(stream.name))
        return None

    def first(self, stream: Stream) -> CameraInfo:
        """Return the first message that is calibrated, since a driver may start with empty ones."""
        seen = list(self._seen[stream])
        return next((info for info in seen if info.is_calibrated), seen[-1])

    def window(self, stream: Stream) -> CameraInfo:
        """Return the first message, after checking that its ROI holds for the whole recording."""
        first = self.first(stream)
        if any(info.roi != first.roi for info in self._seen[stream] if info.is_calibrated == first.is_calibrated):
            raise InputError("its ROI changes during the recording; cut the bag to a part where it does not")
        return first

    def constant(self, stream: Stream) -> CameraInfo:
        """Return the first message, after checking that its lens holds for the whole recording."""
        first = self.window(stream)
        matrices = [np.divide(info.k, max(info.width, 1)) for info in self._seen[stream] if info.is_calibrated]
        if matrices and np.ptp(matrices, axis=0)[:6].max() > _MAX_LENS_DRIFT * matrices[0][0]:
            raise InputError("its lens changes during the recording; cut the bag to a part where it does not")
        return first

    def first_of_pair(self, info: CameraInfo, frame: str) -> CameraInfo | None:
        """Return a stereo pair's first camera, if `info` is the second's and `frame` is the first's.

        ROS has both cameras name the first one's frame, but many drivers give each its own.
        """
        if not info.stereo_position.any():
            return None
        for stream in self._seen:
            other = self.first(stream)
            if self._recording.frame(stream) == frame and other.is_calibrated and not other.stereo_position.any():
                return other
        is_right_camera = info.stereo_position[0] > 0
        return replace(info, r=(0.0,) * 9) if is_right_camera and _FIRST_OF_PAIR.search(frame) else None


def _cameras_in_bag(
    recording: Recording, infos: _CameraInfos, wanted: Sequence[str], report: Reporter
) -> list[RigCamera]:
    """Return a camera for each CameraInfo topic that has images beside it, named after its namespace."""
    streams = recording.streams("image")
    described: dict[str, tuple[Stream, Stream]] = {}
    for stream in sorted(streams, key=_preference):
        if holds_photos(stream) and (info_stream := infos.beside(stream)):
            described.setdefault(_camera_name(info_stream), (stream, info_stream))
    if not described:
        raise InputError(
            f"nothing says what lenses took the recording's images ({listed(streams)}); give --calibration with a "
            f"file from {FORMATS}, or record a walk with a LiDAR too, to have them calibrated against it"
        )
    if not wanted:
        described = _distinct(recording, infos, described)
    chosen = choose_cameras(streams, {name: stream.name for name, (stream, _) in sorted(described.items())}, wanted)

    cameras = []
    for name, stream in chosen.items():
        info_stream = described[name][1]
        with blaming(info_stream.name):
            info = infos.constant(info_stream)
            camera, is_rectified = camera_from_info(recording, stream, name, info, report)
            frame = recording.frame(stream) or recording.frame(info_stream)
            first = infos.first_of_pair(info, frame)
            offset = _stereo_offset(info, first, is_rectified=is_rectified) if first else None
        cameras.append(RigCamera(stream, camera, frame, offset))
    return cameras


def _distinct(
    recording: Recording, infos: _CameraInfos, described: dict[str, tuple[Stream, Stream]]
) -> dict[str, tuple[Stream, Stream]]:
    """Leave out uncalibrated cameras, and further topics of one camera, such as a ZED's left_raw, left and rgb."""
    distinct = {}
    seen: set[tuple[object, ...]] = set()
    for name, (stream, info_stream) in described.items():
        info = infos.first(info_stream)
        frame = recording.frame(stream)
        identities = {(frame, _VARIANT.sub("", name)), (frame, info.p if "optical" in frame else name)}
        if info.is_calibrated and not identities & seen:
            distinct[name] = stream, info_stream
        if info.is_calibrated:
            seen |= identities
    return distinct or described


def _stereo_offset(second: CameraInfo, first: CameraInfo, *, is_rectified: bool) -> np.ndarray:
    """Return the pose (4, 4) of a stereo pair's second camera in the first one's frame."""
    pose = np.eye(4)
    pose[:3, 3] = second.stereo_position
    if not is_rectified:
        try:
            first_turn, second_turn = (Rotation.from_matrix(info.rectified_from_raw) for info in (first, second))
        except ValueError as error:
            raise InputError("its R is not a rotation; give --calibration") from error
        pose[:3, :3] = (first_turn.inv() * second_turn).as_matrix()
        pose[:3, 3] = first_turn.inv().apply(second.stereo_position)
    return pose


def _check_not_rectified(camera: CalibratedCamera, stream: Stream) -> None:
    was_raw = camera.topic.startswith("/") and not RECTIFIED.search(camera.topic)
    if RECTIFIED.search(stream.name) and was_raw and camera.lens.model != "PINHOLE":
        raise InputError(
            f"{stream.name} seems to be rectified, but {camera.name} was calibrated on {camera.topic}; leave out the "
            f"calibration to use the CameraInfo, or give --camera {camera.name}={stream.name} if it does fit"
        )


def _preference(stream: Stream) -> tuple[bool, ...]:
    """Sort a driver's own names first, then colour before grey, raw before rectified, and plain before compressed."""
    name = stream.name
    return not _USUAL_NAME.search(name), *(bool(pattern.search(name)) for pattern in (_GREY, RECTIFIED, _TRANSPORT))


def _camera_name(info_stream: Stream) -> str:
    name = re.sub(r"[/_]?(camera_)?info$", "", info_stream.name)
    return name.strip("/").replace("/", "_") or "camera"


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0]
