"""How well a capture's scans agree, with no training: the range error of withheld beams against the other returns.

    python benchmarks/scan_agreement.py CAPTURE...

A plane is fitted to the returns that are trained on round each withheld return, and the beam is cast at it.
"""

import sys
from pathlib import Path

import numpy as np

from plumbsplat.lidar import Scans, read_scans
from plumbsplat.pipeline.withholding import withhold
from plumbsplat.points import fit_planes

NEIGHBOURS = 24


def range_errors(scans: Scans) -> np.ndarray:
    """Return each withheld beam's error in metres."""
    kept, withheld = withhold(scans)
    ends = np.concatenate([sweep.points for sweep in withheld.sweeps])
    beams = np.concatenate([sweep.offsets for sweep in withheld.sweeps])
    feet, normals, _ = fit_planes(ends, np.concatenate([sweep.points for sweep in kept.sweeps]), NEIGHBOURS)
    cosines = np.abs(np.vecdot(beams, normals)) / np.linalg.norm(beams, axis=1)
    return np.linalg.norm(feet - ends, axis=1) / cosines.clip(1e-6)


if __name__ == "__main__":
    for capture in sys.argv[1:]:
        errors = range_errors(read_scans(Path(capture, "lidar")))
        print(f"{capture}: median {100 * np.median(errors):.2f} cm, {np.mean(errors < 0.1):.1%} within 10 cm")
