"""Filling in the report's template."""

import base64
import html
import io
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from plumbsplat.capture import Photo, load_capture
from plumbsplat.errors import InputError
from plumbsplat.evaluate.pictures import BANDS
from plumbsplat.files import Kind, has_mark, writing
from plumbsplat.mesh import Mesh
from plumbsplat.placement import Placement, known_placement, read_placement
from plumbsplat.report import losses, palette
from plumbsplat.report.coverage import MOST_ASKED
from plumbsplat.report.off_path import off_path_views
from plumbsplat.report.plan import Plan, draw_plan
from plumbsplat.report.shading import shade_mesh
from plumbsplat.report.verdict import Finding, headline, judge_coverage, judge_pictures, judge_ranges
from plumbsplat.report.views import ScoredView, sample_views
from plumbsplat.run_folder import MESH, REPORT
from plumbsplat.run_folder.ownership import MARKS
from plumbsplat.scene import Scene

_REPORT_KIND = Kind("report", lambda path: has_mark(path, MARKS[REPORT]))
_SHOWN = 4
"""So many views are shown as pictures."""
_LARGEST_ERROR = 0.2
"""The colour error, as a share of white, at the top of the error pictures' ramp."""
_SCANNED, _PHOTOGRAPHED = "#2f9e8f", "#f2a33c"
_THIN = "#e5484d"
_LARGEST_MESH = 150e6
"""A mesh of more bytes, which is about eight million triangles, is not read just for a picture."""


def write_report(folder: str | Path, scene: Scene, photos: Sequence[Photo]) -> Path:
    """Write a run's `report.html`. `photos` are the capture's, withheld ones too; a few of them are read."""
    return _write_page(Path(folder), scene, sample_views(scene, photos), kept={})


def refresh_report(
    folder: Path, scene: Scene, *, choose_photos: Callable[[Sequence[Photo]], Sequence[Photo]] = list
) -> None:
    """Write a run's report again, if it has one, after its mesh, scale or up direction has changed.

    If the capture is no longer where it was, the earlier report's pictures and their scores are kept.
    """
    if not _REPORT_KIND.recognises(folder / REPORT):
        return
    try:
        capture = load_capture(scene.metrics["capture"])
        views = sample_views(scene, choose_photos(capture.photos))
    except (InputError, KeyError):
        views = []
    kept = {} if views else _parts_from_photos((folder / REPORT).read_text(encoding="utf-8", errors="replace"))
    _write_page(folder, scene, views, kept)


def _write_page(folder: Path, scene: Scene, views: list[ScoredView], kept: dict[str, str]) -> Path:
    placement = read_placement(folder, scene)
    withheld = [view for view in views if view.withheld]
    trained = [view for view in views if not view.withheld]
    shown = [*withheld[: _SHOWN - 1], *trained][:_SHOWN]
    plan = draw_plan(scene, placement) if scene.cameras else None
    pictures = judge_pictures(views) or _earlier_finding(kept)
    judged = pictures, judge_ranges(scene.metrics), judge_coverage(plan, placement)
    findings = [finding for finding in judged if finding]
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html.jinja").render(
        name=folder.resolve().name,
        scene=scene,
        metrics=scene.metrics,
        placement=placement,
        up_is_known=known_placement(folder, scene)[1] is not None,
        qualities=[_quality(group) for group in (withheld, trained) if group],
        views=[_pictures(view, placement) for view in shown],
        kept=kept,
        findings=findings,
        verdict=headline(findings),
        off_path=_off_path(folder, scene, placement) if scene.cameras else [],
        plan=plan and _plan(plan, placement),
        curves=losses.loss_curves(scene.metrics.get("losses", {})),
        chart_size=(losses.WIDTH, losses.HEIGHT),
        most_asked=MOST_ASKED,
        palette=palette,
        largest_error=_LARGEST_ERROR,
        thin_colour=_THIN,
        scanned_colour=_SCANNED,
        photographed_colour=_PHOTOGRAPHED,
    )
    with writing(folder / REPORT, _REPORT_KIND, overwrite=True) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return folder / REPORT


def _parts_from_photos(page: str) -> dict[str, str]:
    """Cut out the parts of an earlier page that need the photos, less the depths' lengths, which a scale changes."""
    page = re.sub(r"<figcaption>Depth.*?</figcaption>", "<figcaption>Depth</figcaption>", page, flags=re.DOTALL)
    patterns = {
        "card": r'<div class="card">[^\n]*Fitted PSNR.*?</div>',
        "finding": r'<li id="pictures".*?</li>',
        "views": r"<section>\s*<h2>Views</h2>.*?</section>",
        "qualities": r"<section>\s*<h2>Quality by angle.*?</section>",
    }
    return {name: "\n".join(re.findall(pattern, page, re.DOTALL)) for name, pattern in patterns.items()}


def _earlier_finding(kept: dict[str, str]) -> Finding | None:
    found: Any = re.search(r'"tag (good|fair|poor)".*<p>(.*)</p>', kept.get("finding", ""), re.DOTALL)
    return found and Finding("Pictures", found[1], html.unescape(found[2]))


def _off_path(folder: Path, scene: Scene, placement: Placement) -> list[dict[str, Any]]:
    """Draw the splats, and the mesh if there is one, from places where no photo was taken."""
    mesh, rows = _mesh_to_draw(folder / MESH), []
    for camera, gap in off_path_views(scene, placement.up):
        pictures = {"Splats": scene.colours(camera)} | ({"Mesh": shade_mesh(mesh, camera)} if mesh else {})
        embedded = {name: _embedded(picture) for name, picture in pictures.items()}
        rows.append({"gap": placement.format_length(gap, 1), "pictures": embedded})
    return rows


def _mesh_to_draw(path: Path) -> Mesh | None:
    """Read the mesh, unless it is missing, damaged, empty or huge. None of those should cost the report."""
    try:
        mesh = Mesh.read(path) if path.stat().st_size < _LARGEST_MESH else None
    except (OSError, InputError):
        return None
    return mesh if mesh and len(mesh.faces) else None


def _quality(views: list[ScoredView]) -> dict[str, Any]:
    """Average the scores for the whole picture, then for each band of angles that has pixels."""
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


def _pictures(view: ScoredView, placement: Placement) -> dict[str, Any]:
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
    marked = np.where(plan.thin[..., None], 0.6 * plan.colour + 0.4 * palette.rgb(_THIN), plan.colour)
    pictures, scanned_share = [marked], None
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
        "has_thin": plan.thin.any(),
        "gaps": plan.gaps,
        "paths": [" ".join(f"{x:.1f},{y:.1f}" for x, y in path) for path in plan.paths],
        "withheld": plan.withheld.round(1).tolist(),
        "bar": {"pixels": round(bar / pixel, 1), "label": f"{bar:g} {'m' if placement.metres_per_unit else 'units'}"},
    }


def _embedded(colours: np.ndarray) -> str:
    """Encode colours (H, W, 3), or (H, W, 4) with transparency, as a data URL."""
    file = io.BytesIO()
    kind = "jpeg" if colours.shape[-1] == 3 else "webp"
    Image.fromarray(palette.to_bytes(colours)).save(file, kind, quality=90, method=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
