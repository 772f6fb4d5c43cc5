"""Making scans agree with each other, by correcting the trajectory that places them."""

from plumbsplat.registration.drift import Drift, find_drift, folder_drift
from plumbsplat.registration.patches import TimedScan
from plumbsplat.registration.refine import key_scans, refine_trajectory
from plumbsplat.registration.riders import Riders

__all__ = ["Drift", "Riders", "TimedScan", "find_drift", "folder_drift", "key_scans", "refine_trajectory"]
