"""Taking sharp, well-spread frames from video, in one pass.

A video is cut into stretches, each ending once enough time has passed and the picture has moved. The sharpest frame
of each stretch is kept, so a pause gives one frame, and a time-lapse gives all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from plumbsplat.capture.images import MOST_PIXELS
from plumbsplat.errors import InputError
from plumbsplat.extras import require

if TYPE_CHECKING:
    import av

DEFAULT_INTERVAL = 0.5  # between the frames kept
MIN_FRAMES, MAX_FRAMES = 120, 2000  # the interval gives way to these in a short or a long video
SMALL_SHIFT, LARGE_SHIFT = 1 / 96, 1 / 16  # in picture widths: enough for a new frame when due, and at once
GREY_SIDE = 512
_HDR_CURVES = 16, 18  # PQ and HLG, as H.273 numbers them

Item = TypeVar("Item")


@dataclass(frozen=True)
class VideoStream:
    """One lens's video in a file. `seconds` is its length, and `period` the seconds from one frame to the next."""

    path: Path
    index: int
    size: tuple[int, int]
    seconds: float
    period: float
    pixel_aspect: float  # width over height
    is_hdr: bool


def pick_frames(
    streams: Sequence[VideoStream], most: int | None, advance: Callable[[float], None]
) -> Iterator[tuple[int, float, list[Image.Image]]]:
    """Yield at most `most` frames: each one's number in the video, its time in seconds, and each stream's picture."""
    samples = (
        (time, _grey(frames), (number, time, frames))
        for number, (time, frames) in enumerate(_synchronised_frames(streams))
    )
    best = None
    for best in pick_sharpest(samples, streams[0].seconds, most, advance):
        yield _as_displayed(streams, *best)
    if best is None:
        raise InputError(f"{streams[0].path}: it has no frames; copy it from the camera again")


def pick_sharpest(
    samples: Iterable[tuple[float, Image.Image, Item]],
    seconds: float,
    most: int | None,
    advance: Callable[[float], None],
) -> Iterator[Item]:
    """Yield the sharpest item of each stretch. Each comes with its time, from 0 to `seconds`, and a grey picture."""
    shortest = seconds / (most or MAX_FRAMES)
    usual = shortest if most else max(shortest, min(DEFAULT_INTERVAL, seconds / MIN_FRAMES))
    began, opening, best, best_sharpness = 0.0, None, None, -1.0
    for time, grey, item in samples:
        waited = time - began + 1e-6
        needed_shift = SMALL_SHIFT if waited >= usual else LARGE_SHIFT
        if opening is None or (waited >= shortest and _shifted(opening, grey, needed_shift)):
            if best is not None:
                yield best
            began, opening, best_sharpness = time, grey, -1.0
        if (sharpness := _sharpness(grey)) > best_sharpness:
            best, best_sharpness = item, sharpness
        advance(min(time / seconds, 1) if seconds else 0)
    if best is not None:
        yield best


def _grey(frames: Sequence["av.VideoFrame"]) -> Image.Image:
    greys = [frame.to_ndarray(width=GREY_SIDE, height=GREY_SIDE, format="gray") for frame in frames]
    return Image.fromarray(np.hstack(greys))


@contextmanager
def _opened(path: Path) -> Iterator["av.container.InputContainer"]:
    import av

    try:
        with av.open(str(path.resolve()), options={"protocol_whitelist": "file"}) as video:
            yield video
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a whole video ({error.strerror}); copy it from the camera again") from error


def read_streams(path: Path) -> list[VideoStream]:
    """Describe a file's video streams of the largest size. Smaller ones are previews."""
    require("av", extra="video", to="read a video")
    import av

    with _opened(path) as video:
        sources = {
            index: each
            for index, each in enumerate(video.streams.video)
            if each.codec_context and not each.disposition & av.stream.Disposition.attached_pic
        }
        stated, held = (video.duration or 0) / av.time_base, _last_time(video) if sources else 0
        streams = [_stream(path, index, each, stated or held) for index, each in sources.items()]
        if streams and held < stated - max(1, 2 * streams[0].period):
            raise InputError(f"{path}: it is cut short of its {stated:.0f} seconds; copy it from the camera again")
    if not streams:
        raise InputError(f"{path}: it has no video stream that FFmpeg can decode; export it as H.264 or H.265")
    width, height = max((stream.size for stream in streams), key=np.prod)
    if width * height > MOST_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of {MOST_PIXELS:,} pixels; export it smaller")
    return [stream for stream in streams if stream.size == (width, height)]


def _stream(path: Path, index: int, source: "av.VideoStream", seconds: float) -> VideoStream:
    period, aspect = 1 / float(source.average_rate or 30), float(source.sample_aspect_ratio or 1)
    codec = source.codec_context
    return VideoStream(
        path, index, (codec.width, codec.height), seconds, period, aspect, codec.color_trc in _HDR_CURVES
    )


def _last_time(video: "av.container.InputContainer") -> float:
    """Return the seconds from the video's start to the last packet that is really in the file."""
    import av

    start = video.start_time or 0
    if video.duration:  # a live recording states none, and is read through
        video.seek(start + video.duration - av.time_base)
    packets = (packet for packet in video.demux() if packet.size)
    ends = (((each.pts or each.dts or 0) + (each.duration or 0)) * (each.time_base or 0) for each in packets)
    return float(max(ends, default=0)) - start / av.time_base


def _decode(stream: VideoStream) -> Iterator[tuple[float, "av.VideoFrame"]]:
    """Yield each frame with its time in seconds since the first."""
    with _opened(stream.path) as video:
        source, start = video.streams.video[stream.index], None
        source.codec_context.thread_type = "AUTO"
        for number, frame in enumerate(video.decode(source)):
            time = number * stream.period if frame.time is None else frame.time
            start = time if start is None else start
            yield time - start, frame


def display_turns(stream: VideoStream) -> int:
    """Return the quarter turns, from 0 to 3, by which the stream's pictures differ from its frames as stored."""
    return round(next(_decode(stream))[1].rotation / 90) % 4


def _synchronised_frames(streams: Sequence[VideoStream]) -> Iterator[tuple[float, list["av.VideoFrame"]]]:
    """Yield the instants that every stream has a frame for, so that a dropped frame does not offset the rest."""
    decoders, tolerance = [_decode(stream) for stream in streams], streams[0].period / 2
    heads = [next(decoder, None) for decoder in decoders]
    while len(present := [head for head in heads if head]) == len(heads):
        times, frames = zip(*present, strict=True)
        behind = [index for index, time in enumerate(times) if time < max(times) - tolerance]
        if not behind:
            yield times[0], list(frames)
        for index in behind or range(len(heads)):
            heads[index] = next(decoders[index], None)


def _shifted(before: Image.Image, after: Image.Image, share: float) -> bool:
    """Tell whether two pictures differ by more than a shift of that share of their width, ignoring exposure."""
    a, b = (np.asarray(image.reduce(round(share * GREY_SIDE)), np.float32) for image in (before, after))
    a, b = a / (a.mean() + 1), b / (b.mean() + 1)
    return bool(np.abs(a - b).mean() > np.abs(np.gradient(a)).mean())


def _sharpness(grey: Image.Image) -> float:
    """Return the mean square of the Laplacian, at unit brightness."""
    g = np.asarray(grey, np.float32)
    laplacian = g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:] - 4 * g[1:-1, 1:-1]
    return float(np.square(laplacian).mean() / (g.mean() + 1) ** 2)


def _as_displayed(
    streams: Sequence[VideoStream], number: int, time: float, frames: list["av.VideoFrame"]
) -> tuple[int, float, list[Image.Image]]:
    """Convert each stream's frame to a picture that is upright and has square pixels."""
    pictures = []
    for stream, frame in zip(streams, frames, strict=True):
        picture = frame.to_image().resize((round(frame.width * stream.pixel_aspect), frame.height))
        pictures.append(picture.rotate(90 * round(frame.rotation / 90), expand=True))
    return number, time, pictures
