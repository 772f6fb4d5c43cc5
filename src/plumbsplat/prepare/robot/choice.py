"""Which streams to use. Where several would do, the user is asked, since a wrong one gives a wrong capture."""

import re
from collections.abc import Sequence

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import CalibratedCamera
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.recording import Recording, Stream

WORLD_FRAMES = ("/map", "/odom", "/world", "/camera_init")
_DESKEWED = re.compile("deskew|undist|registered|compensated", re.IGNORECASE)


def listed(streams: Sequence[Stream]) -> str:
    return ", ".join(stream.name for stream in streams[:8]) + (", ..." if streams[8:] else "") or "none"


def choose(streams: Sequence[Stream], name: str | None, option: str) -> Stream | None:
    """The stream that `option` names, or else the only one."""
    if name == "none":
        return None
    found = streams
    if name:
        end = f"/{name.strip('/')}"
        found = [each for each in streams if f"/{each.name.lstrip('/')}" == end]
        found = found or [each for each in streams if each.name.endswith(end) or end.endswith(f"/{each.name}")]
        if not found:
            raise InputError(f"{option} {name}: no such topic, folder or file; those that would do: {listed(streams)}")
    if len(found) > 1:
        raise InputError(f"there are several to choose from, {listed(found)}; name one with {option}")
    return next(iter(found), None)


def cloud_state(recording: Recording, stream: Stream, world: str) -> str:
    """One of CLOUD_STATES, by its frame and its name. `world` is the frame that the poses are in, if it is known."""
    if (frame := recording.frame(stream)) and frame in (world, *WORLD_FRAMES):
        return "registered"
    return "deskewed" if _DESKEWED.search("/".join(stream.name.split("/")[-2:])) else "raw"


def choose_lidar(recording: Recording, robot: Robot, *, world: str, prefer: str) -> Stream | None:
    """Of several streams of clouds, the one in the state `prefer`, if there is just one."""
    streams = recording.streams("cloud")
    if not streams and robot.lidar != "none" and (packets := recording.streams("packets")):
        raise InputError(
            f"{packets[0].name} holds the LiDAR's raw packets, not points; replay the bag through the sensor's driver "
            "and record its PointCloud2 topic, or give --lidar none"
        )
    if not robot.lidar and len(streams) > 1:
        streams = [each for each in streams if cloud_state(recording, each, world) == prefer] or streams
    return choose(streams, robot.lidar, "--lidar")


def choose_cameras(streams: Sequence[Stream], topics: dict[str, str], wanted: Sequence[str]) -> dict[str, Stream]:
    """The images of each camera that has some. `topics` has the topic that each is known by, or an empty one."""
    given = {name.strip(): topic.strip() for name, _, topic in (each.partition("=") for each in wanted)}
    if unknown := given.keys() - topics.keys():
        raise InputError(f"--camera {min(unknown)}: no such camera; give one of {', '.join(topics)}")
    chosen: dict[str, Stream] = {}
    for name in given or topics:
        fitting = streams if given.get(name) else _fitting(streams, name, topics[name])
        if not fitting and len(streams) == len(topics) == 1:
            fitting = streams
        if stream := choose(fitting, given.get(name), f"--camera {name}=TOPIC"):
            chosen[name] = stream
    lacking = [name for name in given or topics if name not in chosen]
    if not chosen or (given and lacking):
        raise InputError(
            f"no images were found for {', '.join(lacking)}; give --camera {lacking[0]}=TOPIC with a topic, or a "
            f"folder of images that are named by time; there are: {listed(streams)}"
        )
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{', '.join(chosen)} would share their images; give each its own with --camera NAME=TOPIC")
    return chosen


def cameras_in_bag(recording: Recording) -> list[CalibratedCamera]:
    """Those whose unrectified images have a `camera_info` beside them."""
    cameras = []
    for info in recording.streams("lens"):
        space = info.name.rpartition("/")[0]
        pattern = re.compile(rf"{re.escape(space)}/image(_raw|_color)?(/compressed)?")
        if "depth" not in space and (own := [s for s in recording.streams("image") if pattern.fullmatch(s.name)]):
            name = space.strip("/").replace("/", "_") or "camera"
            cameras.append(CalibratedCamera(name, recording.first(info).load(), own[0].name))
    return cameras


def _fitting(streams: Sequence[Stream], name: str, topic: str) -> list[Stream]:
    """By the topic, also as `image_transport` or a folder's name would spell it, or else by a name like cam0."""
    slug = _slug(topic)
    words = {name.rpartition("/")[2], *re.findall(r"cam\d+", topic)}
    tests = (
        lambda each: slug and _slug(each) == slug,
        lambda each: slug and _slug(each) == f"{slug}_compressed",
        lambda each: not each.startswith("/") and words & set(each.split("/")) and "/raw/" in each,
        lambda each: slug and _slug(each.rpartition("/")[2]) == slug,
        lambda each: not (topic and each.startswith("/")) and words & set(each.split("/")),
    )
    return next((found for test in tests if (found := [each for each in streams if test(each.name)])), [])


def _slug(topic: str) -> str:
    return topic.strip("/").replace("/", "_")
