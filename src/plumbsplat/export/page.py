"""One HTML page that shows the splats, with everything inside it."""

from base64 import b64encode
from pathlib import Path

import jinja2
import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.export.colour import jpeg
from plumbsplat.export.sky import LOOKING_ALONG_MINUS_Z
from plumbsplat.export.source import ExportSource
from plumbsplat.splats.spz import spz_bytes

MAX_GAUSSIANS = 8_000_000
"""With more, the page nears the longest string that a browser holds."""
_SETBACK = 1.5
"""Training in each ray's own order leaves wide Gaussians just behind fine ones, and an order by centres would bring
them to the front. So the page sorts each as if it were this many of its widths farther away."""
_MAX_VIEWPOINTS = 200


def write_page(path: Path, source: ExportSource) -> None:
    """Write the page. It works with y up, as the SPZ file inside it does."""
    if len(source.run.splats) > MAX_GAUSSIANS:
        raise InputError(f"{source.path} has over {MAX_GAUSSIANS:,} Gaussians, too many for a page; export a .sog")
    splats = source.splats()
    low, middle, high = np.percentile(splats.positions, [5, 50, 95], axis=0)
    size = max(float(np.linalg.norm(high - low)), 6 * float(np.median(splats.scales)))
    outside = {"eye": (middle + size * np.array([0, 0.3, 1])).tolist(), "forward": [0, -0.3, -1], "pivot": size}
    environment = jinja2.Environment(loader=jinja2.PackageLoader("plumbsplat.export", "."), autoescape=True)
    page = environment.get_template("page.html").render(
        name=source.name,
        count=f"{len(splats):,}",
        settings={
            "size": size,
            "viewpoints": _viewpoints(source, middle) or [outside],
            "setback": _SETBACK if source.is_run else 0,
            "plumbsplat": source.provenance,
        },
        sky=b64encode(jpeg(source.background.panorama(LOOKING_ALONG_MINUS_Z))).decode(),
        spz=b64encode(spz_bytes(splats)).decode(),
    )
    path.write_text(page, encoding="utf-8")


def _viewpoints(source: ExportSource, middle: np.ndarray) -> list[dict]:
    """List where photos were taken, starting with the one that has most of the scene ahead of it."""
    cameras, matrix = source.run.views.cameras, source.file_from_world
    viewpoints = [
        {
            "eye": (matrix[:3] @ [*camera.position, 1]).tolist(),
            "forward": (matrix[:3, :3] @ camera.rotation[:, 2]).tolist(),
            "pivot": 0,
        }
        for camera in cameras[:: len(cameras) // _MAX_VIEWPOINTS + 1]
    ]
    room_ahead = [(middle - viewpoint["eye"]) @ viewpoint["forward"] for viewpoint in viewpoints]
    first = int(np.argmax(room_ahead)) if viewpoints else 0
    return viewpoints[first:] + viewpoints[:first]
