"""USDZ: the splats as a `ParticleField`, or the mesh, with a static collider. In metres, with z up."""

import errno
import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.export.colour import GLOW, jpeg, linear
from plumbsplat.export.source import ExportSource
from plumbsplat.export.surface import TOLERANCE, simplified_to, without_specks
from plumbsplat.extras import require
from plumbsplat.mesh import Mesh
from plumbsplat.splats import Splats
from plumbsplat.texture import Texture

_LAYER, _SKY, _TEXTURE = "scene.usdc", "sky.jpg", "texture.jpg"
_DOME_FROM_CAMERA = np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]])
"""With its pole along z, a dome light has the middle of its picture towards -y."""
_SRGB, _LINEAR = "srgb_rec709_scene", "lin_rec709_scene"
_WRITE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS


def write_usdz(path: Path, source: ExportSource, *, what: str | None, tolerance: float | None) -> str:
    """Write the splats, or the mesh if `what` says so, and return a summary for the user.

    A run also gets a collider within `tolerance` metres of its mesh, unless `what` is "splats".
    """
    require("pxr", extra="export", to="write USD")
    from pxr import Kind, Usd, UsdGeom, UsdPhysics

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    root = UsdGeom.Xform.Define(stage, "/Scene").GetPrim()
    stage.SetDefaultPrim(root)
    Usd.ModelAPI(root).SetKind(Kind.Tokens.component)
    root.SetDisplayName(source.name)
    root.SetCustomDataByKey("plumbsplat", json.dumps(source.provenance))

    summary, pictures = "no collider", {}
    if what == "mesh" or (what is None and source.is_run):
        mesh = source.mesh()
        coarse, error = simplified_to(without_specks(mesh), tolerance or TOLERANCE)
        collider = _add_mesh(stage, "/Scene/Collider", coarse)
        collider.CreatePurposeAttr(UsdGeom.Tokens.guide)
        collider.GetPrim().SetCustomDataByKey("error", error)
        UsdPhysics.CollisionAPI.Apply(collider.GetPrim())
        UsdPhysics.MeshCollisionAPI.Apply(collider.GetPrim()).CreateApproximationAttr(UsdPhysics.Tokens.none)
        summary = f"a collider of {len(coarse.faces):,} triangles, 99% of it within {100 * error:.1f} cm of the mesh"
    if what == "mesh":
        visual = _add_mesh(stage, "/Scene/Mesh", mesh)
        _set_colour_space(visual.GetPrim(), _LINEAR)
        visual.CreateDisplayColorPrimvar(UsdGeom.Tokens.vertex).Set(linear(mesh.colours / np.float32(255)))
        texture = source.texture(mesh)
        pictures[_TEXTURE] = jpeg(texture.picture)
        _add_texture(stage, visual, texture)
    else:
        _add_splats(stage, source.splats(), order="rayHitDistance" if source.is_run else "zDepth")  # as trained
    if source.sky:
        pictures[_SKY] = jpeg(source.sky.panorama(_DOME_FROM_CAMERA))
        _add_dome(stage)

    _write_package(path, stage, pictures)
    return summary


def _write_package(path: Path, stage: Any, pictures: dict[str, bytes]) -> None:
    """Write the stage and its named pictures as a USDZ archive, and raise USD's failures to write as `OSError`."""
    from pxr import Sdf, Tf

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        layer, package = Path(folder, _LAYER), Path(folder, "scene.usdz")
        try:
            stage.GetRootLayer().Export(str(layer))
            with Sdf.ZipFileWriter.CreateNew(str(package)) as archive:
                archive.AddFile(str(layer), _LAYER)
                for name, picture in pictures.items():
                    Path(folder, name).write_bytes(picture)
                    archive.AddFile(str(Path(folder, name)), name)
        except Tf.ErrorException as error:
            code = next((code for code in _WRITE_ERRORS if os.strerror(code) in str(error)), errno.EIO)
            raise OSError(code, os.strerror(code), str(path)) from error
        if not zipfile.is_zipfile(package):  # USD's zip writer does not notice a full disk
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        shutil.move(package, path)


def _set_colour_space(prim: Any, name: str) -> None:
    from pxr import Usd

    Usd.ColorSpaceAPI.Apply(prim).CreateColorSpaceNameAttr(name)


def _add_dome(stage: Any) -> None:
    """Add the sky as a dome light, which no simulated sensor's ray can hit."""
    from pxr import UsdLux

    dome = UsdLux.DomeLight_1.Define(stage, "/Scene/Sky")
    dome.CreatePoleAxisAttr(UsdLux.Tokens.Z)
    dome.CreateTextureFormatAttr(UsdLux.Tokens.latlong)
    dome.CreateTextureFileAttr(f"./{_SKY}")


def _add_splats(stage: Any, splats: Splats, *, order: str) -> None:
    from pxr import UsdGeom, UsdVol, Vt

    field = UsdVol.ParticleField3DGaussianSplat.Define(stage, "/Scene/Splats")
    _set_colour_space(field.GetPrim(), _SRGB)  # without it, USD takes the harmonics for linear light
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


def _add_texture(stage: Any, mesh: Any, texture: Texture) -> None:
    """Bind a `UsdPreviewSurface` that partly glows with the texture, and partly takes the host's lights and shadows."""
    from pxr import Sdf, UsdGeom, UsdShade, Vt

    types = Sdf.ValueTypeNames
    uvs = UsdGeom.PrimvarsAPI(mesh).CreatePrimvar("st", types.TexCoord2fArray, UsdGeom.Tokens.faceVarying)
    uvs.Set(Vt.Vec2fArray.FromNumpy(texture.upward_uvs))
    uvs.SetIndices(Vt.IntArray.FromNumpy(texture.faces.astype(np.int32).ravel()))
    material = UsdShade.Material.Define(stage, "/Scene/Mesh/Material")

    def shader(name: str, kind: str) -> Any:
        node = UsdShade.Shader.Define(stage, material.GetPath().AppendChild(name))
        node.CreateIdAttr(kind)
        return node

    surface, reader = shader("Surface", "UsdPreviewSurface"), shader("Coordinates", "UsdPrimvarReader_float2")
    surface.CreateInput("roughness", types.Float).Set(1.0)
    reader.CreateInput("varname", types.String).Set("st")
    for name, share in (("diffuse", 1 - GLOW), ("emissive", GLOW)):
        image = shader(name.title(), "UsdUVTexture")
        image.CreateInput("file", types.Asset).Set(f"./{_TEXTURE}")
        image.CreateInput("sourceColorSpace", types.Token).Set("sRGB")
        image.CreateInput("scale", types.Float4).Set((share, share, share, 1))
        image.CreateInput("st", types.Float2).ConnectToSource(reader.CreateOutput("result", types.Float2))
        surface.CreateInput(f"{name}Color", types.Color3f).ConnectToSource(image.CreateOutput("rgb", types.Float3))
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", types.Token))
    UsdShade.MaterialBindingAPI.Apply(mesh.GetPrim()).Bind(material)
