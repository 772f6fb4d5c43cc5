"""Self-calibration: from posed pictures and a LiDAR's path to the cameras' clock, mountings and lenses."""

from dataclasses import replace

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.prepare.walk.adjustment import Adjusted, Deviations, adjust
from plumbsplat.prepare.walk.motions import HOW_TO_MOVE, match_motions
from plumbsplat.prepare.walk.rig import CameraRig, Pictures
from plumbsplat.registration.patches import Patches
from plumbsplat.sensors.twists import twists_between

_MAX_DEVIATIONS = Deviations(seconds=0.01, metres=0.03, degrees=0.5)  # beyond what refinement in training takes up
_MAX_RAY_ERROR = 0.5  # degrees
_SLIP, _SLIP_DEGREES = 0.015, 0.2  # metres and degrees, beyond chance, by which a known mounting may be off
_MAX_ERROR_RATIO = 1.5  # of a known calibration's, to that of one which is fitted to this walk


def calibrate(pictures: Pictures, trajectory: Trajectory, patches: Patches, known: CameraRig | None = None) -> Adjusted:
    """Calibrate cameras against the LiDAR that they rode on. Of a `known` rig, only the clock is found anew.

    Raises:
        InputError: if the two motions differ, or do not fix the calibration.
    """
    found = adjust(match_motions(pictures, trajectory), pictures, trajectory, patches, is_known=False)
    if not found.ray_error < _MAX_RAY_ERROR:
        raise InputError(
            f"on the LiDAR's path, the photos disagree with each other by {found.ray_error:.1f}°; fix the camera "
            "firmly to the LiDAR, and turn its stabilisation off"
        )
    if known:
        anew, found = found, adjust(replace(known, clock=found.rig.clock), pictures, trajectory, patches, is_known=True)
        _check_unchanged(found, anew)
    if not np.less(found.deviations, _MAX_DEVIATIONS).all():
        seconds, metres, degrees = found.deviations
        raise InputError(
            f"this walk fixes the clock only to {1000 * seconds:.0f} ms, and the mounting to {100 * metres:.0f} cm and "
            f"{degrees:.1f}°; {HOW_TO_MOVE}"
        )
    return found


def _check_unchanged(known: Adjusted, anew: Adjusted) -> None:
    """Refuse a known calibration from which the one that was fitted to this walk clearly differs."""
    twists = twists_between(known.rig.mountings, anew.rig.mountings)
    degrees, metres = np.degrees(lengths(twists[:, :3]).max()), lengths(twists[:, 3:]).max()
    has_slipped = degrees > _SLIP_DEGREES + 3 * anew.deviations.degrees or metres > _SLIP + 3 * anew.deviations.metres
    if has_slipped or not known.ray_error < _MAX_ERROR_RATIO * anew.ray_error:
        raise InputError(
            f"the calibration no longer fits: this walk puts the camera {100 * metres:.1f} cm and {degrees:.1f}° from "
            f"it, and its photos then agree to {anew.ray_error:.2f}°, not {known.ray_error:.2f}°; leave it out"
        )
