"""Making a posed capture from photos or video."""

import json
import os
import zlib  # noqa: F401  It must be loaded before pycolmap.
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plumbsplat.capture import Photo, load_capture
from plumbsplat.capture.timing import photo_times
from plumbsplat.errors import InputError
from plumbsplat.prepare.pictures.carried import complete_masks, mask_carried
from plumbsplat.prepare.pictures.inertial import find_up, fit_mounting
from plumbsplat.prepare.pictures.insta360 import Trailer
from plumbsplat.prepare.pictures.posing import pose
from plumbsplat.prepare.pictures.sources import gather
from plumbsplat.prepare.pictures.tracks import KINDS, find_tracks, folder_of, remove_picture
from plumbsplat.progress import Reporter
from plumbsplat.sensors import Equirectangular

MIN_PICTURES = 3


def prepare_pictures(
    sources: list[Path],
    out: Path,
    *,
    report: Reporter,
    frames: int | None = None,
    lens: str = "auto",
    mask: bool = True,
    timed: bool = False,
) -> None:
    """Write a capture into the empty folder `out`.

    `frames` is the most to take from a video. `lens` is "auto", "fisheye", "pinhole" or "panorama". With `mask`, what
    moves with the camera is masked. If they must be `timed`, pictures with no times are refused before the slow work.
    """
    if lens not in ("auto", *KINDS):
        raise InputError(f"--lens {lens} is not a kind of lens; give one of auto, {', '.join(KINDS)}")
    if frames is not None and frames < MIN_PICTURES:
        raise InputError(f"--frames {frames} is too few to pose; give {MIN_PICTURES} or more")
    try:
        gathered = gather(sources, out, frames=frames, report=report)
        if timed and None in gathered.times.values() and None in photo_times({}, list(gathered.times)):
            raise InputError(
                f"{sources[0]}: to be matched with the LiDAR's motion, pictures need times on one clock; give one "
                "video, or name each photo by its seconds, like 17.25.jpg"
            )
        tracks = find_tracks(out, gathered, lens)
        if max(len(track.names) for track in tracks) < MIN_PICTURES:
            raise InputError(
                f"{sources[0]}: no lens has {MIN_PICTURES} different pictures; "
                "move the camera through the place, and keep each lens's photos in one folder"
            )
        posing = pose(tracks, report)
    except InputError as error:  # the copy of a photo is about to go, so name it as the user knows it
        raise InputError(str(error).replace(f"{out / 'images'}{os.sep}", "").replace(f"{out}{os.sep}", "")) from error

    times = gathered.times
    unposed = {name for names in posing.unposed.values() for name in names}
    posed = {name: time for name, time in times.items() if name not in unposed}
    if posing.model is None or len(posed) < MIN_PICTURES:
        reason = max(posing.unposed, key=lambda reason: len(posing.unposed[reason]))
        raise InputError(f"{sources[0]}: its {len(times)} pictures could not be posed: {reason}")
    report.say(f"Posed {len(posed)} of {len(times)} pictures, from {posing.model.num_reg_frames()} positions.")
    for reason, names in posing.unposed.items():
        report.say(f"Left out {len(names)}, such as {names[0]}: {reason}.")
    for name in unposed:
        remove_picture(out, name)
    (out / "sparse/0").mkdir(parents=True)
    posing.model.write_binary(out / "sparse/0")
    description = {"version": 1, "units": "unknown"} | ({} if None in posed.values() else {"times": posed})
    _describe(out, description)
    capture = load_capture(out)
    cameras = [photos for track in tracks if (photos := track.among(capture.photos))]
    for photos in cameras:
        own = photos[0].camera.lens
        report.say(
            f"{folder_of(photos)}: {own.model}, {own.width}x{own.height}, to {own.usable_degrees:.0f}° off axis."
        )
    if "times" in description and (trailer := next(iter(gathered.trailers.values()), None)):
        _describe(out, description | _from_trailer(trailer, max(cameras, key=len), report))
    if mask:
        mask_carried(capture, cameras, report)
    if (out / "masks").exists():
        complete_masks(capture)


def _from_trailer(trailer: Trailer, photos: Sequence[Photo], report: Reporter) -> dict[str, Any]:
    """Return the fields of `capture.json` that a video's trailer gives, if its gyroscope bears one lens's poses out."""
    if trailer.imu is None:
        return {}
    if (mounting := fit_mounting(photos, trailer.imu)) is None:
        report.say(
            f"{trailer.model}: its gyroscope does not match the pictures' turns, so up and the readout are unknown."
        )
        return {}
    up = find_up(photos, trailer.imu, mounting)
    readout = 0.0 if isinstance(photos[0].camera.lens, Equirectangular) else trailer.readout  # stitching mixes the rows
    phrases = ["this motion does not show which way is up" if up is None else "up is from its IMU"]
    phrases += [f"its shutter is read out in {1000 * abs(readout):.0f} ms"] if readout else []
    report.say(f"{trailer.model}: {', and '.join(phrases)}.")
    return ({} if up is None else {"up": up.tolist()}) | ({"readout": round(readout, 5)} if readout else {})


def _describe(out: Path, description: dict[str, Any]) -> None:
    (out / "capture.json").write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")
