"""What a capture holds and what is wrong with it, before any time is spent on training."""

from plumbsplat.check.findings import Findings, check_capture
from plumbsplat.check.overlay import draw_points, nearest_returns

__all__ = ["Findings", "check_capture", "draw_points", "nearest_returns"]
