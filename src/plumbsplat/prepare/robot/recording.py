"""Bags and folders, seen alike: named streams of timed messages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

Kind = Literal["image", "cloud", "pose", "imu", "links", "lens", "packets"]


class Picture(NamedTuple):
    """An image file's bytes."""

    data: bytes
    suffix: str
    mask: Path | None = None
    is_whole: bool = False  # whether that is known without decoding it


@dataclass(frozen=True)
class Stream:
    """A topic, or a folder of files that are named by time."""

    name: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class Message:
    """`load` decodes it, by its stream's kind, to a `Picture`, a `Cloud`, a pose's child frame and seven numbers, an
    acceleration, a list of `Link`s or a `Lens`."""

    stream: Stream
    time: float  # seconds, as the sensor stamped it
    frame: str  # empty if it is not known
    load: Callable[[], Any]


class Source(Protocol):
    counts: dict[Stream, int]
    numbered: set[Stream]  # those whose times may be only a count, as in 000017.png

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]: ...


class Recording:
    """Several sources as one. They are given in order of time."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._frames: dict[Stream, str] = {}

    def streams(self, kind: Kind) -> list[Stream]:
        found = {stream for source in self._sources for stream in source.counts if stream.kind == kind}
        return sorted(found, key=lambda stream: stream.name)

    def count(self, streams: Collection[Stream]) -> int:
        return sum(source.counts.get(stream, 0) for source in self._sources for stream in streams)

    def is_numbered(self, stream: Stream) -> bool:
        return any(stream in source.numbered for source in self._sources)

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]:
        for source in self._sources:
            if own := [stream for stream in streams if stream in source.counts]:
                yield from source.messages(own)

    def first(self, stream: Stream) -> Message:
        return next(self.messages([stream]))

    def frame(self, stream: Stream) -> str:
        if stream not in self._frames:
            self._frames[stream] = self.first(stream).frame
        return self._frames[stream]
