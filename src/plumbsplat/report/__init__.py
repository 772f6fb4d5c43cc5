"""`report.html`: how well a run came out, in one self-contained page."""

from plumbsplat.report.page import write_report

__all__ = ["write_report"]
