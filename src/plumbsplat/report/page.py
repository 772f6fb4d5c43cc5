"""Filling in the report's template."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from plumbsplat.capture import Photo
from plumbsplat.evaluate.pictures import BANDS
from plumbsplat.files import replacing
from plumbsplat.placement import Placement, known_placement, read_placement
from plumbsplat.report import palette
from plumbsplat.report.plan import MOST_ASKED, Plan, draw_plan
from plumbsplat.report.views import View, sample_views
from plumbsplat.run_folder import REPORT
from plumbsplat.scene import Scene

_SHOWN = 4
_LARGEST_ERROR = 0.2
_SCANNED, _PHOTOGRAPHED = "#2f9e8f", "#f2a33c"


def write_report(folder: str | Path, scene: Scene, photos: Sequence[Photo]) -> Path:
    """Write a run's `report.html`. `photos` are the capture's, withheld ones too; a few of them are read."""
    folder = Path(folder)
    placement, views = read_placement(folder, scene), sample_views(scene, photos)
    withheld, trained = ([view for view in views if view.withheld == kind] for kind in (True, False))
    shown = [*withheld[: _SHOWN - 1], *trained][:_SHOWN]
    plan = draw_plan(scene, placement) if scene.cameras else None
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html.jinja").render(
        name=folder.resolve().name,
        scene=scene,
        metrics=scene.metrics,
        placement=placement,
        up_is_known=known_placement(folder, scene)[1] is not None,
        qualities=[_quality(group) for group in (withheld, trained) if group],
        views=[_pictures(view, placement) for view in shown],
        plan=plan and _plan(plan, placement),
        most_asked=MOST_ASKED,
        palette=palette,
        largest_error=_LARGEST_ERROR,
        scanned_colour=_SCANNED,
        photographed_colour=_PHOTOGRAPHED,
    )
    with replacing(folder / REPORT) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return folder / REPORT


def _quality(views: list[View]) -> dict[str, Any]:
    """Mean scores for the whole picture, then for each band of angles that has pixels."""
    bands = []
    for suffix, (low, high) in BANDS.items():
        scores = {
            kind: float(np.mean(found))
            for kind in ("psnr", "psnr_fitted", "ssim")
            if (found := [view.scores[kind + suffix] for view in views if kind + suffix in view.scores])
        }
        label = "Whole picture" if not suffix else f"Past {low}°" if math.isinf(high) else f"{low}° to {high}°"
        bands += [scores | {"label": label}] if scores else []
    lens = views[0].camera.lens
    return {"withheld": views[0].withheld, "count": len(views), "size": f"{lens.width}×{lens.height}", "bands": bands}


def _pictures(view: View, placement: Placement) -> dict[str, Any]:
    depth, depths = palette.depth_colours(view.traced.depth)
    return {
        "name": view.camera.name,
        "withheld": view.withheld,
        "scores": view.scores,
        "depths": [placement.format_length(end, 1) for end in depths],
        "pictures": {
            "Photo": _embedded(view.photo),
            "Render": _embedded(view.traced.colour),
            "Error": _embedded(palette.ramp(view.error / _LARGEST_ERROR, palette.ERROR) * view.scored[..., None]),
            "Depth": _embedded(depth),
            "Normals": _embedded(palette.normal_colours(view.traced.normal, view.traced.depth, placement.turn)),
        },
    }


def _plan(plan: Plan, placement: Placement) -> dict[str, Any]:
    height, width = plan.observed.shape
    pictures, scanned_share = [plan.colour], None
    if plan.scanned is not None:
        tints = np.where(plan.scanned[..., None], palette.rgb(_SCANNED), palette.rgb(_PHOTOGRAPHED))
        pictures.append(tints * (0.75 + 0.5 * plan.colour.mean(axis=-1, keepdims=True)))
        scanned_share = (plan.scanned & plan.observed).sum() / max(plan.observed.sum(), 1)
    pixel = plan.pixel * (placement.metres_per_unit or 1)
    decade = 10 ** math.floor(math.log10(width * pixel / 5))
    bar = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= width * pixel / 5)
    return {
        "width": width,
        "height": height,
        "pictures": [_embedded(np.dstack([picture, plan.observed])) for picture in pictures],
        "scanned_share": scanned_share,
        "paths": [" ".join(f"{x:.1f},{y:.1f}" for x, y in path) for path in plan.paths],
        "withheld": plan.withheld.round(1).tolist(),
        "bar": {"pixels": round(bar / pixel, 1), "label": f"{bar:g} {'m' if placement.metres_per_unit else 'units'}"},
    }


def _embedded(colours: np.ndarray) -> str:
    """A data URL of (H, W, 3), or of (H, W, 4) with transparency."""
    file, kind = io.BytesIO(), "jpeg" if colours.shape[-1] == 3 else "webp"
    Image.fromarray(palette.to_bytes(colours)).save(file, kind, quality=90, method=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
