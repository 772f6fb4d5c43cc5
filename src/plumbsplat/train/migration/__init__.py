"""Checkpoints of earlier format versions, in today's terms."""

from plumbsplat.train.migration.version_1 import from_version_1
from plumbsplat.train.migration.version_2 import from_version_2

__all__ = ["from_version_1", "from_version_2"]
