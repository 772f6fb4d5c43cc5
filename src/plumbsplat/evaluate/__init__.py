"""A run's geometry against a surveyed truth, by the FIORD and Oxford Spires protocols."""

from plumbsplat.evaluate.run import evaluate_run
from plumbsplat.evaluate.table import format_scores

__all__ = ["evaluate_run", "format_scores"]
