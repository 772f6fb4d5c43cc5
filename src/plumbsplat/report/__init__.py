"""`report.html`: how well a run came out, in one self-contained page."""

from plumbsplat.report.page import REPORT, write_report

__all__ = ["REPORT", "write_report"]
