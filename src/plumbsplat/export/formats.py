"""Which writer a file name asks for, and writing without losing what was there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.export import mjcf, obj
from plumbsplat.export.earlier import EXPORT
from plumbsplat.export.gltf import write_mesh_glb, write_splats_glb
from plumbsplat.export.page import write_page
from plumbsplat.export.source import ExportSource
from plumbsplat.export.usd import write_usdz
from plumbsplat.files import Destination
from plumbsplat.placement import remove_placement
from plumbsplat.run_folder import is_part_of_run, scene_files
from plumbsplat.splats import write_ply
from plumbsplat.splats.shell import with_shell
from plumbsplat.splats.sog import write_sog
from plumbsplat.splats.spz import spz_bytes

_FORMATS = {
    ".spz": ("y up", ["splats"]),
    ".sog": ("y down", ["splats"]),
    ".ply": ("y down", ["splats"]),
    ".glb": ("y up", ["splats", "mesh"]),
    ".obj": ("y up", ["mesh"]),
    ".html": ("y up", ["splats"]),
    ".usdz": ("z up", ["splats", "mesh"]),
    ".xml": ("z up", ["mesh"]),
}
"""For each suffix, the axes of that format and what it can hold."""
_SIMULATORS = (".usdz", ".xml")
_COMPANIONS = {".obj": obj.companions, ".xml": mjcf.companions}


@dataclass(frozen=True, eq=False)
class Exported:
    """What an export wrote, and a line about it for the user."""

    files: list[Path]
    file_from_world: np.ndarray
    """The similarity (4, 4) that took the input's coordinates to the file's."""
    summary: str


def export_scene(
    scene: str | Path,
    out: str | Path,
    *,
    what: str | None = None,
    tolerance: float | None = None,
    sky: bool = True,
    overwrite: bool = False,
) -> Exported:
    """Write a run folder or a splat file in the format that `out`'s suffix names: upright, and in metres if known.

    `what` is "splats" or "mesh", and `tolerance` is a collider's error in metres. Formats that can hold the
    sky get it, unless `sky` is false.
    """
    out, suffix = Path(out), Path(out).suffix.lower()
    _check_request(out, what, tolerance)
    files = [out, *(_COMPANIONS[suffix](out) if suffix in _COMPANIONS else [])]
    if is_part_of_run(out):
        raise InputError(f"{out} is one of a run's own files; choose another name")
    destination = Destination(out.parent, EXPORT.or_empty(), scene_files(Path(scene)), overwrite)
    destination.check(files)
    source = ExportSource(Path(scene), _FORMATS[suffix][0], with_sky=sky)
    if source.units != "metres" and suffix in _SIMULATORS:
        raise InputError(f"{scene} is unscaled, and a simulator needs metres; give one length with `plumbsplat scale`")

    said = None
    with destination.staging(files, last=[out.name]) as scratch:
        paths = [scratch / file.name for file in files]
        match suffix:
            case ".spz":
                paths[0].write_bytes(spz_bytes(source.splats(), antialiased=source.is_run, shell=source.shell()))
            case ".sog":
                splats, extras = source.splats(), source.provenance
                write_sog(paths[0], splats, antialiased=source.is_run, shell=source.shell(), extras=extras)
            case ".ply":
                write_ply(paths[0], with_shell(source.splats(), source.shell()))
            case ".glb":
                (write_mesh_glb if what == "mesh" else write_splats_glb)(paths[0], source)
            case ".obj":
                obj.write_obj(paths, source)
            case ".html":
                write_page(paths[0], source)
            case ".usdz":
                said = write_usdz(paths[0], source, what=what, tolerance=tolerance)
            case ".xml":
                said = mjcf.write_mjcf(paths, source, named=out, tolerance=tolerance)
    remove_placement(out)
    files = [file for file in files if file.exists()]
    facts = [f"{sum(file.stat().st_size for file in files) / 1e6:.1f} MB", source.axes, source.units, said]
    if (origin := source.run.splats.origin).any():
        facts.append("its zero is the input's {} {} {}".format(*origin.tolist()))
    if source.placement.is_up_a_guess:
        facts.append("up is a guess; check it, or give it with plumbsplat scale --up")
    return Exported(files, source.file_from_world, "; ".join(filter(None, facts)))


def _check_request(out: Path, what: str | None, tolerance: float | None) -> None:
    if (suffix := out.suffix.lower()) not in _FORMATS:
        raise InputError(f"{out} names no format; end it in one of {', '.join(_FORMATS)}")
    if what not in (None, "splats", "mesh"):
        raise InputError(f"--what is {what!r}; give splats or mesh")
    if what and what not in _FORMATS[suffix][1]:
        able = ", ".join(other for other, (_, holds) in _FORMATS.items() if what in holds)
        raise InputError(f"{out} cannot hold the {what}; end it in one of {able}")
    if tolerance is not None and (suffix not in _SIMULATORS or what == "splats"):
        raise InputError(f"{out} gets no collider, so --tolerance does nothing; leave it out")
    if tolerance is not None and not 0.001 <= tolerance <= 1:
        raise InputError(f"--tolerance is {tolerance:g}; give it in metres, from 0.001 to 1")
