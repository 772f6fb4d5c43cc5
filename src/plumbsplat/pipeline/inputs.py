"""Reading and checking what a run learns from."""

from dataclasses import dataclass
from pathlib import Path

from plumbsplat.capture import Capture
from plumbsplat.capture.folders import pose_files
from plumbsplat.check import check_capture
from plumbsplat.errors import InputError
from plumbsplat.lidar import Scans, drop_transients
from plumbsplat.lidar.read import ScanFolder
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.pipeline.withholding import withhold
from plumbsplat.progress import Reporter
from plumbsplat.registration import Drift, Riders, folder_drift
from plumbsplat.sensors import Camera


@dataclass(frozen=True, eq=False)
class Inputs:
    """A checked capture, split into what is trained on and what is scored. All is in the input's frame."""

    capture: Capture
    """The capture as it was given."""
    training: Capture
    """The capture without its withheld photos, and with its image circles."""
    withheld: tuple[Camera, ...]
    scans: Scans | None
    """The returns to train on, without those of passers-by."""
    withheld_scans: Scans | None
    drift: Drift | None = None
    """The correction of the LiDAR's trajectory, if it needed one. All but `capture` are placed by it."""

    @property
    def cameras(self) -> list[Camera]:
        """The cameras of the training photos."""
        return [photo.camera for photo in self.training.photos]


def read_inputs(capture: Capture, recipe: Recipe, report: Reporter) -> Inputs:
    """Read a capture's scans, check it, split it, and tell the user whatever was found on the way."""
    training, withheld = capture.split(recipe.hold_out)
    scans = withheld_scans = drift = None
    # A run that release 0.1.0 began goes on in the files' own units, and has passed that release's checks.
    is_old = recipe.began_in_0_1_0
    if recipe.lidar and capture.scans:
        folder = ScanFolder.open(capture.scans, to_metres=not is_old)
        drift = folder_drift(folder) if recipe.corrects_drift and recipe.settings.refine_until else None
        scans = folder.read(noise=recipe.settings.range_noise or None, corrected=drift.corrected if drift else None)
    if drift:
        riders = Riders(capture.photos, drift)
        training, withheld = riders.capture(training), tuple(map(riders.camera, withheld))
    notes = [] if is_old else list(check_capture(training, scans, settings=recipe.settings).warnings)
    if scans:
        scans, withheld_scans = withhold(scans)
        scans = drop_transients(scans)
        notes += scans.notes
    for note in dict.fromkeys(notes):
        report.say(note)
    return Inputs(capture, training, withheld, scans, withheld_scans, drift)


def input_files(capture: Capture) -> list[Path]:
    """List the files and folders that a run reads, which its outputs must leave alone."""
    try:
        poses = pose_files(capture.path)[:1]
    except InputError:  # the capture was put together in Python
        poses = []
    pictures = [path for photo in capture.photos for path in (photo.path, photo.mask_path) if path]
    return [*poses, *pictures, *([capture.scans] if capture.scans else [])]
