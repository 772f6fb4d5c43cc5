"""Whether a twin is good, where it is not, and what to do about that, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from plumbsplat.placement import Placement
from plumbsplat.report.coverage import ENOUGH_DEGREES, ENOUGH_PHOTOS
from plumbsplat.report.plan import Plan
from plumbsplat.report.views import ScoredView

Grade = Literal["good", "fair", "poor", "note"]

_GOOD_PSNR, _FAIR_PSNR = 25.0, 19.0
"""For withheld photos. With foliage, a twin that looks right may score the first. Below the second it smears."""
_FLATTERY = 2.0
"""Photos that were trained on score about so many dB more. Twice that means that there are too few of them."""
_ODD_VIEW = 4.0  # dB below the median
_GOOD_WITHIN, _FAIR_WITHIN = 0.9, 0.7
"""The shares of withheld beams that stop within 10 cm of their range."""
_HEADLINES = {
    "poor": "This twin is not ready to use",
    "fair": "This twin is usable, with faults",
    "good": "This twin is good",
    "note": "This twin could not be judged",
}


@dataclass(frozen=True)
class Finding:
    topic: str
    grade: Grade
    text: str


_UNCHECKED = Finding(
    "Geometry", "note", "No LiDAR checks it, and photos can match on wrong shapes. Judge it from off the path, below."
)


def headline(findings: Sequence[Finding]) -> tuple[str, str]:
    """Return the worst grade, and a sentence for it."""
    grade = next(grade for grade in _HEADLINES if grade == "note" or any(each.grade == grade for each in findings))
    is_unchecked = grade == "good" and _UNCHECKED in findings
    return grade, "This twin looks good from the photos' path" if is_unchecked else _HEADLINES[grade]


def judge_pictures(views: Sequence[ScoredView]) -> Finding | None:
    """Grade the withheld views, or without any the others, and tell too little training from too few photos."""
    scored = [view for view in views if "psnr_fitted" in view.scores]
    withheld, trained = (
        {view.camera.name: view.scores["psnr_fitted"] for view in scored if view.withheld == kind}
        for kind in (True, False)
    )
    if not (judged := withheld or trained):
        return None
    psnr = float(np.mean(list(judged.values())))
    fair_psnr = psnr if withheld else psnr - _FLATTERY
    grade: Grade = "good" if fair_psnr >= _GOOD_PSNR else "fair" if fair_psnr >= _FAIR_PSNR else "poor"
    likeness = {"good": "match", "fair": "are softer than", "poor": "do not resemble"}[grade]
    sentences = [f"Renders {likeness} the photos that training {'never saw' if withheld else 'saw'}, at {psnr:.1f} dB."]
    if grade != "good" and withheld and trained and np.mean(list(trained.values())) > psnr + 2 * _FLATTERY:
        sentences.append(
            "The photos that it saw match much better, so they are too far apart. "
            "Capture again with half the step between photos, and add a pass at another height."
        )
    elif grade != "good":
        sentences.append(
            "Train for longer first. If that does not help, look for wrong poses with plumbsplat check, "
            "and for blur or moving things in the photos."
        )
    worst = min(judged, key=judged.__getitem__)
    if judged[worst] < min(np.median(list(judged.values())) - _ODD_VIEW, _GOOD_PSNR):
        grade = "fair" if grade == "good" else grade
        sentences.append(f"It is worst at {worst}, with {judged[worst]:.1f} dB. Take more photos round that place.")
    return Finding("Pictures", grade, " ".join(sentences))


def judge_ranges(metrics: Mapping[str, Any]) -> Finding:
    """Grade the geometry by the withheld beams."""
    if (within := metrics.get("range_within_10cm")) is None:
        return _UNCHECKED
    grade: Grade = "good" if within >= _GOOD_WITHIN else "fair" if within >= _FAIR_WITHIN else "poor"
    text = f"{within:.0%} of the beams that training never saw stop within 10 cm of their measured range."
    if grade != "good" and metrics["range_missed"] > (1 - within) / 2:
        text += " Most of the others pass through holes. Train for longer, and photograph all that the LiDAR reaches."
    elif grade != "good":
        text += " Check the LiDAR's mounting, clock and trajectory with plumbsplat check --picture."
    return Finding("Geometry", grade, text)


def judge_coverage(plan: Plan | None, placement: Placement) -> Finding | None:
    """Name the places to capture again. This does not grade the twin, since every capture ends somewhere."""
    if plan is None or not plan.observed.any():
        return None
    share = 1 - plan.thin.sum() / plan.observed.sum()
    text = f"{share:.0%} of the plan's ground is in {ENOUGH_PHOTOS} or more photos from {ENOUGH_DEGREES}° apart."
    if plan.gaps:
        square, unit = (plan.pixel * (placement.metres_per_unit or 1)) ** 2, placement.metres_per_unit
        areas = [np.format_float_positional(gap.pixels * square, 2, fractional=False, trim="-") for gap in plan.gaps]
        places = ", ".join(f"{area} {'m²' if unit else 'units²'} at mark {at}" for at, area in enumerate(areas, 1))
        text += f" The largest gaps are {places}." if areas[1:] else f" There is a gap of {places}."
        text += " Shapes are unreliable there. If that matters, walk through those places, and round what hides them."
    return Finding("Coverage", "note", text)
