"""One view of bags and folders: named streams of timed messages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from plumbsplat.errors import InputError

Kind = Literal["image", "cloud", "pose", "imu", "tf", "tf_static", "camera_info", "packets"]
WORLD_FRAMES = ("/map", "/odom", "/world", "/camera_init")
"""The names that ROS and LOAM's descendants give to frames that do not move."""


class ImageFile(NamedTuple):
    """The bytes of an image file, which have not been checked, and the path of its mask."""

    data: bytes
    suffix: str
    mask: Path | None = None


class RawImage(NamedTuple):
    """Grey (H, W) or RGB (H, W, 3) pixels as the camera gave them: 8-bit, 16-bit or floating point."""

    pixels: np.ndarray
    bayer: str = ""  # the colours of a mosaic's first 2x2 pixels, such as "rggb"


class DamagedImageError(InputError):
    """One image cannot be decoded, though the others of its stream may be whole."""


class Transform(NamedTuple):
    """A child frame's pose in its parent at one time, as a message gave it. It may be invalid."""

    time: float
    parent: str
    child: str
    pose: list[float]  # x y z qx qy qz qw


@dataclass(frozen=True)
class Stream:
    """A topic, or a folder of files that are named by time."""

    name: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class Message:
    """A message whose header has been read.

    `load` decodes the rest by the stream's kind: an `ImageFile` or a `RawImage`, a `Cloud`, a `Transform` with the
    variance of its x, an acceleration and a turning rate, a list of `Transform`s, or a `CameraInfo`.
    """

    stream: Stream
    time: float  # seconds, as the sensor stamped it
    frame: str  # empty if it is not known
    load: Callable[[], Any]


class Source(Protocol):
    """A bag or a folder."""

    counts: dict[Stream, int]
    numbered: set[Stream]  # the streams whose times may be only a count, as in 000017.png
    unread: list[str]  # phrases that name what it holds that a user may expect to be read, but is not

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]: ...


class Recording:
    """Several sources, given in order of time, read as one."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._frames: dict[Stream, str] = {}
        self.unread = list(dict.fromkeys(phrase for source in sources for phrase in source.unread))

    def streams(self, kind: Kind) -> list[Stream]:
        """Return the streams of one kind, sorted by name."""
        found = {stream for source in self._sources for stream in source.counts if stream.kind == kind}
        return sorted(found, key=lambda stream: stream.name)

    def count(self, streams: Collection[Stream]) -> int:
        """Return the number of messages in these streams together."""
        return sum(source.counts.get(stream, 0) for source in self._sources for stream in streams)

    def is_numbered(self, stream: Stream) -> bool:
        return any(stream in source.numbered for source in self._sources)

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]:
        """Yield the messages of these streams in one pass, each stream's in the order in which they were recorded."""
        for source in self._sources:
            if own := [stream for stream in streams if stream in source.counts]:
                yield from source.messages(own)

    def frame(self, stream: Stream) -> str:
        """Return the frame that the stream's first message names, or an empty string."""
        if stream not in self._frames:
            self._frames[stream] = next(self.messages([stream])).frame
        return self._frames[stream]


def listed(streams: Sequence[Stream]) -> str:
    """Return the first few names, for a message."""
    names = [stream.name for stream in streams]
    return ", ".join(names if len(names) <= 8 else [*names[:8], "..."]) or "none"
