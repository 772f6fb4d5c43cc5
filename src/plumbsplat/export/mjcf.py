"""A MuJoCo model: a textured mesh to look at, and boxes to collide with."""

import json
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.export.atlas import bake
from plumbsplat.export.boxes import SPACING, fit_boxes
from plumbsplat.export.source import Source
from plumbsplat.export.surface import TOLERANCE, area_vectors, simplified, welded, without_specks
from plumbsplat.mesh import Mesh

_USUAL_SAMPLES, _MOST_SAMPLES = 450_000, 10_000_000
_VISUAL_TRIANGLES = 100_000
_CONTACT = {"solref": "0.004 1", "solmix": "100"}
"""As hard as the default time step allows, so that a fast body does not sink through a thin box."""


def companions(path: Path) -> list[Path]:
    """The visual mesh and its texture, which lie beside the model."""
    return [path.with_name(f"{path.stem}_visual{suffix}") for suffix in (".obj", ".png")]


def write_mjcf(paths: list[Path], source: Source, *, named: Path, tolerance: float | None) -> str:
    """To the paths of the model and its companions, which will take their places as `named` and its companions."""
    mesh = without_specks(source.mesh())
    side = float(np.linalg.norm(area_vectors(mesh), axis=1).sum()) ** 0.5  # of a square of the same area
    if tolerance is None:
        tolerance = max(TOLERANCE, round(side / SPACING / _USUAL_SAMPLES**0.5, 3))
    elif tolerance < (finest := side / SPACING / _MOST_SAMPLES**0.5):
        raise InputError(f"{source.path} is too large for that tolerance; give --tolerance {1.1 * finest:.2g} or more")
    boxes, share = fit_boxes(mesh, tolerance)
    dense = len(mesh.faces) > 10 * _VISUAL_TRIANGLES
    visual = simplified(welded(mesh, side / (3 * _VISUAL_TRIANGLES) ** 0.5) if dense else mesh, _VISUAL_TRIANGLES)
    picture, corners = bake(visual, mesh)
    _write_obj(paths[1], visual, corners)
    Image.fromarray(picture).save(paths[2], "png")

    name = "".join(filter(str.isprintable, named.stem))  # so that two exports can be included in one model
    obj, png = (file.name for file in companions(named))
    root = ElementTree.Element("mujoco", model=source.name)
    custom = SubElement(root, "custom")
    stated = source.provenance | {"collider_tolerance": tolerance}
    SubElement(custom, "text", name=f"{name}/plumbsplat", data=json.dumps(stated))
    collider = SubElement(SubElement(root, "default"), "default", {"class": f"{name}/collider"})
    SubElement(collider, "geom", _CONTACT, type="box", group="3")
    assets = SubElement(root, "asset")
    SubElement(assets, "texture", name=name, type="2d", file=png)
    SubElement(assets, "material", name=name, texture=name, emission="0.7", specular="0")  # the photos hold the light
    SubElement(assets, "mesh", name=name, file=obj, inertia="shell")
    body = SubElement(SubElement(root, "worldbody"), "body", name=name, childclass=f"{name}/collider")
    SubElement(body, "geom", type="mesh", mesh=name, material=name, contype="0", conaffinity="0", group="2")
    for box in boxes:
        wxyz = Rotation.from_matrix(box.axes.T).as_quat(scalar_first=True)
        SubElement(body, "geom", pos=_numbers(box.centre), quat=_numbers(wxyz), size=_numbers(box.half_sizes))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(paths[0], encoding="utf-8")
    return (
        f"{len(visual.faces):,} visual triangles; {len(boxes):,} collision boxes, "
        f"within {100 * tolerance:.1f} cm of {share:.1%} of the mesh"
    )


def _write_obj(path: Path, mesh: Mesh, corners: np.ndarray) -> None:
    indices = np.dstack([mesh.faces, np.arange(mesh.faces.size).reshape(-1, 3)]) + 1
    with path.open("w", encoding="utf-8") as file:
        np.savetxt(file, mesh.vertices, "v %.4f %.4f %.4f")
        np.savetxt(file, corners.reshape(-1, 2) * [1, -1] + [0, 1], "vt %.6f %.6f")
        np.savetxt(file, indices.reshape(-1, 6), "f %d/%d %d/%d %d/%d")


def _numbers(values: np.ndarray) -> str:
    return " ".join(map(str, np.round(values, 5)))
