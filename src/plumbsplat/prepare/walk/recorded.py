"""A recording's own images as the pictures of a walk, when nothing says what lenses took them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from plumbsplat.errors import InputError
from plumbsplat.prepare.pictures.video import GREY_SIDE, pick_sharpest
from plumbsplat.prepare.robot.photos import PhotoWriter
from plumbsplat.prepare.robot.recording import DamagedImageError, ImageFile, Recording, Stream
from plumbsplat.progress import Reporter


def write_pictures(
    recording: Recording, cameras: Mapping[str, Stream], folder: Path, most: int | None, report: Reporter
) -> None:
    """Write at most `most` images of each camera to `folder/images/<camera>/<seconds>`, with their masks.

    The first camera's are picked as a video's frames are, and the others' are those nearest to them in time.
    """
    names = {stream: name for name, stream in cameras.items()}
    streams, writer = list(names), PhotoWriter(folder)
    stamps: dict[Stream, list[float]] = {stream: [] for stream in streams}
    for message in recording.messages(streams):
        stamps[message.stream].append(message.time)
    first = stamps[streams[0]]
    with report.task(f"Picking images from {streams[0].name}") as advance:
        picked = list(pick_sharpest(_greys(recording, streams[0], min(first)), np.ptp(first), most, advance))
    if not picked:
        raise InputError(f"{streams[0].name}: none of its images is whole; copy the recording again")
    wanted = {(stream, stamp) for stream in streams for stamp in _nearest(stamps[stream], picked)}
    for message in recording.messages(streams):
        if (message.stream, message.time) in wanted:
            with suppress(DamagedImageError):
                writer.add(message, f"{names[message.stream]}/{message.time:.6f}", None, (0, 0))
    for note in writer.finish():
        report.say(note)


def _nearest(stamps: Sequence[float], times: Sequence[float]) -> list[float]:
    rising = np.unique(stamps)
    return rising[np.interp(times, rising, np.arange(len(rising))).round().astype(int)].tolist()


def _greys(recording: Recording, stream: Stream, start: float) -> Iterator[tuple[float, Image.Image, float]]:
    """Yield each whole image's seconds since `start`, a small grey copy of it, and its stamp."""
    for message in recording.messages([stream]):
        try:
            image = message.load()
            if isinstance(image, ImageFile):
                picture: Image.Image = Image.open(io.BytesIO(image.data))
                picture.draft("L", (GREY_SIDE, GREY_SIDE))
            else:
                picture = Image.fromarray(np.atleast_3d(image.pixels).mean(axis=2, dtype=np.float32))
            grey = picture.convert("F").resize((GREY_SIDE, GREY_SIDE), Image.Resampling.BILINEAR)
        except (DamagedImageError, OSError, SyntaxError, Image.DecompressionBombError):
            continue
        yield message.time - start, grey, message.time
