"""Making a capture from what users have: photos, video, or a robot's recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plumbsplat.capture.e57 import unpack_e57
from plumbsplat.errors import InputError
from plumbsplat.prepare.inputs import files_under
from plumbsplat.prepare.pictures import prepare_pictures
from plumbsplat.prepare.pictures.sources import PHOTO_SUFFIXES, VIDEO_SUFFIXES, natural_order
from plumbsplat.prepare.robot import Robot, is_recording, prepare_robot
from plumbsplat.prepare.robot.bags import SUFFIXES as BAG_SUFFIXES
from plumbsplat.prepare.staging import staged
from plumbsplat.prepare.walk import prepare_walk, uncalibrated_walk
from plumbsplat.progress import Reporter

__all__ = ["Robot", "prepare"]


def prepare(
    sources: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    robot: Robot | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    mask: bool = True,
    **pictures: Any,
) -> None:
    """Write the capture folder `out`. If that fails, it is left as it was.

    Bags, folders with scans, and anything given with `robot` are a robot's recording. Other sources are photos or
    video, which `prepare_pictures` poses, with the further options in `pictures`. E57 files bring their own poses.
    Photos or video together with a LiDAR's recording, and no calibration, are calibrated against each other.
    With `mask`, what moves with the cameras is masked.
    """
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | Path) else sources)]
    if not paths:
        raise InputError("there is nothing to prepare; give photos, videos, bags or a robot's folders")
    inputs = [*paths, *(robot.files if robot else ())]
    if missing := next((path for path in inputs if not path.exists()), None):
        raise InputError(f"{missing}: no such file or folder; check the path")
    report = Reporter(quiet=quiet)
    with staged(Path(out), inputs, overwrite=overwrite) as folder:
        if robot is None and not pictures and (surveys := _e57_files(paths)):
            report.say(unpack_e57(surveys, folder))
        elif walk := uncalibrated_walk(paths, robot or Robot()):
            prepare_walk(walk, folder, report=report, mask=mask, **pictures)
        elif robot is None and not any(map(is_recording, paths)):
            prepare_pictures(paths, folder, report=report, mask=mask, **pictures)
        elif pictures:
            raise InputError(f"the option {min(pictures)} is for photos and video, not a robot; leave it out")
        else:
            prepare_robot(paths, folder, robot or Robot(), report=report, mask=mask)


def _e57_files(paths: Sequence[Path]) -> list[Path]:
    """Return the E57 files, if the sources are such files, or folders of them with no pictures or bags beside them."""
    found = []
    for path in paths:
        files = sorted(files_under(path), key=natural_order) if path.is_dir() else [path]
        surveys = [file for file in files if file.suffix.lower() == ".e57"]
        if not surveys or any(file.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES + BAG_SUFFIXES for file in files):
            return []
        found += surveys
    return list({file.resolve(): file for file in found}.values())
