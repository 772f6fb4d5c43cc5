"""USDZ: the splats as a `ParticleField`, or the mesh, with a static collider. In metres, with z up."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.export.colour import linear
from plumbsplat.export.source import Source
from plumbsplat.export.surface import TOLERANCE, simplified_to, without_specks
from plumbsplat.extras import require
from plumbsplat.mesh import Mesh
from plumbsplat.splats import Splats


def write_usdz(path: Path, source: Source, *, what: str | None, tolerance: float | None) -> str:
    """The splats, unless `what` is the mesh; and a collider, unless `what` is the splats or there is no run."""
    require("pxr", extra="export", to="write USD")
    from pxr import Kind, Sdf, Usd, UsdGeom, UsdPhysics

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    root = UsdGeom.Xform.Define(stage, "/Scene").GetPrim()
    stage.SetDefaultPrim(root)
    Usd.ModelAPI(root).SetKind(Kind.Tokens.component)
    root.SetDisplayName(source.name)
    root.SetCustomDataByKey("plumbsplat", json.dumps(source.provenance))

    said = "no collider"
    if what == "mesh" or (what is None and source.is_run):
        mesh = source.mesh()
        coarse, error = simplified_to(without_specks(mesh), tolerance or TOLERANCE)
        collider = _add_mesh(stage, "/Scene/Collider", coarse)
        collider.CreatePurposeAttr(UsdGeom.Tokens.guide)
        collider.GetPrim().SetCustomDataByKey("error", error)
        UsdPhysics.CollisionAPI.Apply(collider.GetPrim())
        UsdPhysics.MeshCollisionAPI.Apply(collider.GetPrim()).CreateApproximationAttr(UsdPhysics.Tokens.none)
        said = f"a collider of {len(coarse.faces):,} triangles, 99% of it within {100 * error:.1f} cm of the mesh"
    if what == "mesh":
        colours = _add_mesh(stage, "/Scene/Mesh", mesh).CreateDisplayColorPrimvar(UsdGeom.Tokens.vertex)
        colours.Set(linear(mesh.colours / np.float32(255)))
    else:
        _add_splats(stage, source.splats(), order="rayHitDistance" if source.is_run else "zDepth")  # as trained

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        layer, package = (f"{folder}/scene.{suffix}" for suffix in ("usdc", "usdz"))
        stage.GetRootLayer().Export(layer)
        with Sdf.ZipFileWriter.CreateNew(package) as archive:
            archive.AddFile(layer, "scene.usdc")
        shutil.move(package, path)
    return said


def _add_splats(stage: Any, splats: Splats, *, order: str) -> None:
    from pxr import UsdGeom, UsdVol, Vt

    field = UsdVol.ParticleField3DGaussianSplat.Define(stage, "/Scene/Splats")
    field.CreatePositionsAttr(Vt.Vec3fArray.FromNumpy(splats.positions))
    field.CreateOrientationsAttr(Vt.QuatfArray.FromNumpy(splats.wxyz[:, [1, 2, 3, 0]]))  # their order in memory
    field.CreateScalesAttr(Vt.Vec3fArray.FromNumpy(splats.scales))
    field.CreateOpacitiesAttr(Vt.FloatArray.FromNumpy(splats.opacities))
    field.CreateRadianceSphericalHarmonicsDegreeAttr(degree := splats.degree)
    coefficients = Vt.Vec3fArray.FromNumpy(splats.harmonics[:, : (degree + 1) ** 2].reshape(-1, 3))
    per_particle = UsdGeom.Primvar(field.CreateRadianceSphericalHarmonicsCoefficientsAttr(coefficients))
    per_particle.SetElementSize((degree + 1) ** 2)
    per_particle.SetInterpolation(UsdGeom.Tokens.vertex)
    field.CreateSortingModeHintAttr(order)
    reach = 3 * splats.scales.max(axis=1, keepdims=True)
    field.CreateExtentAttr(np.array([(splats.positions - reach).min(axis=0), (splats.positions + reach).max(axis=0)]))


def _add_mesh(stage: Any, name: str, mesh: Mesh) -> Any:
    from pxr import UsdGeom, Vt

    prim = UsdGeom.Mesh.Define(stage, name)
    prim.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(mesh.vertices))
    prim.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(mesh.faces), 3, np.int32)))
    prim.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(mesh.faces.astype(np.int32).ravel()))
    prim.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    prim.CreateExtentAttr(np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)]))
    return prim
