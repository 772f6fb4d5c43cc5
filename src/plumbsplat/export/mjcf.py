"""A MuJoCo model: a textured mesh to look at, and boxes to collide with.

An included MJCF file inherits the defaults and compiler options of the model that includes it. An attached model does
not. So the file that users include holds only an `<attach>` of a second file, which has the geoms.
"""

import json
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.export.boxes import LOOSER, NEAR, SPACING, OrientedBox, Zones, fit_boxes
from plumbsplat.export.colour import GLOW
from plumbsplat.export.obj import write_geometry
from plumbsplat.export.source import ExportSource
from plumbsplat.export.surface import TOLERANCE, area_vectors, simplified, welded, without_specks

_DEFAULT_SAMPLES = 450_000  # of the surface; fitting boxes to more takes over a minute
_MAX_SAMPLES = 10_000_000
_VISUAL_TRIANGLES = 100_000
_EVERY_BIT = str(2**31 - 1)
_COLLIDER = {
    "type": "box",
    "group": "3",
    "contype": _EVERY_BIT,  # so that it meets a robot's geoms whichever collision bits they use
    "conaffinity": _EVERY_BIT,
    "solref": "0.004 1",  # as hard as the default time step allows, so that a fast body does not sink through
    "solmix": "100",
    "mass": "0",  # so that a host's `settotalmass` is all the robot's
}
_BODY = "scene"
_X, _Y, _Z = np.eye(3)
_SKYBOX = np.array([[_Y, -_Z, _X], [-_Y, -_Z, -_X], [_X, -_Y, _Z], [_X, _Y, -_Z], [_X, -_Z, -_Y], [-_X, -_Z, _Y]]).mT
"""The right, down and forward of the skybox's faces R, L, U, D, F and B. As in OpenGL, they are mirror images."""


def companions(path: Path) -> list[Path]:
    """Return the files that lie beside the model at `path`: a visual mesh, its texture, the geoms, and any sky."""
    return [path.with_name(path.stem + end) for end in ("_visual.obj", "_visual.png", "_geoms.xml", "_sky.png")]


def write_mjcf(paths: list[Path], source: ExportSource, *, named: Path, tolerance: float | None) -> str:
    """Write the model and its companions to `paths`, which will be renamed to `named` and its companions.

    `tolerance` is the boxes' error in metres, or None to choose it by the area and let it grow far from the cameras.
    Returns a summary for the user.
    """
    model_path, obj_path, texture_path, geoms_path, sky_path = paths
    obj_name, texture_name, geoms_name, sky_name = (file.name for file in companions(named))
    mesh = without_specks(source.mesh())
    areas = np.linalg.norm(area_vectors(mesh), axis=1)
    side = float(areas.sum()) ** 0.5  # of a square of the same area
    zones = Zones(source.eyes() if tolerance is None else np.zeros((0, 3)))
    looseness = LOOSER ** zones.of(mesh.vertices)[mesh.faces[:, 0]]
    if tolerance is None:
        tolerance = max(TOLERANCE, round(float(np.sum(areas / looseness**2) / _DEFAULT_SAMPLES) ** 0.5 / SPACING, 3))
    elif tolerance < (finest := side / SPACING / _MAX_SAMPLES**0.5):
        raise InputError(f"{source.path} is too large for that tolerance; give --tolerance {1.1 * finest:.2g} or more")
    boxes, coverage = fit_boxes(mesh, tolerance, zones)

    is_dense = len(mesh.faces) > 10 * _VISUAL_TRIANGLES
    visual = simplified(welded(mesh, side / (3 * _VISUAL_TRIANGLES) ** 0.5) if is_dense else mesh, _VISUAL_TRIANGLES)
    texture = source.texture(visual)
    write_geometry(obj_path, visual, texture)
    Image.fromarray(texture.picture).save(texture_path, "png", compress_level=3)
    if source.sky:
        Image.fromarray(source.sky.cube(_SKYBOX)).save(sky_path, "png")
    _write_xml(geoms_path, _geoms_model(boxes, obj_name, texture_name, sky_name if source.sky else None))

    name = "".join(filter(str.isprintable, named.stem))  # prefixes every name, so one model can include two exports
    root = Element("mujoco", model=source.name)
    provenance = source.provenance | {"collider_tolerance": tolerance}
    SubElement(SubElement(root, "custom"), "text", name=f"{name}/plumbsplat", data=json.dumps(provenance))
    SubElement(SubElement(root, "asset"), "model", name=name, file=geoms_name)
    body = SubElement(SubElement(root, "worldbody"), "body", name=name)
    SubElement(body, "attach", model=name, body=_BODY, prefix=f"{name}/")
    _write_xml(model_path, root)
    return (
        f"{len(visual.faces):,} visual triangles; {len(boxes):,} collision boxes, "
        f"within {100 * tolerance:.1f} cm of {coverage:.1%} of the mesh"
    ) + (f", but more loosely past {NEAR:.0f} m from the cameras" if looseness.max() > 1 else "")


def _geoms_model(boxes: list[OrientedBox], obj_name: str, texture_name: str, sky_name: str | None) -> Element:
    root = Element("mujoco", model="plumbsplat")
    collider = SubElement(SubElement(root, "default"), "default", {"class": "collider"})
    SubElement(collider, "geom", _COLLIDER)
    assets = SubElement(root, "asset")
    SubElement(assets, "texture", name="visual", type="2d", file=texture_name)
    if sky_name:
        SubElement(assets, "texture", name="sky", type="skybox", file=sky_name, gridsize="6 1", gridlayout="RLUDFB")
    SubElement(assets, "material", name="visual", texture="visual", emission=str(GLOW), specular="0")
    SubElement(assets, "mesh", name="visual", file=obj_name, inertia="shell")
    body = SubElement(SubElement(root, "worldbody"), "body", name=_BODY, childclass="collider")
    SubElement(body, "geom", type="mesh", mesh="visual", material="visual", contype="0", conaffinity="0", group="2")
    for box in boxes:
        wxyz = Rotation.from_matrix(box.axes.T).as_quat(scalar_first=True)
        SubElement(body, "geom", pos=_numbers(box.centre), quat=_numbers(wxyz), size=_numbers(box.half_sizes))
    return root


def _write_xml(path: Path, root: Element) -> None:
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def _numbers(values: np.ndarray) -> str:
    return " ".join(map(str, np.round(values, 5)))
