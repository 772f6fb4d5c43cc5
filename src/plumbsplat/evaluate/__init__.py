"""A run's pictures against withheld photos, and its geometry against a survey by FIORD's and Oxford Spires' rules."""

from plumbsplat.evaluate.pictures import score_picture, score_pictures, withheld_photos
from plumbsplat.evaluate.run import evaluate_run
from plumbsplat.evaluate.table import format_pictures, format_scores

__all__ = ["evaluate_run", "format_pictures", "format_scores", "score_picture", "score_pictures", "withheld_photos"]
