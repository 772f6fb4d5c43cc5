"""Binary glTF: splats by `KHR_gaussian_splatting`, and a mesh by `KHR_draco_mesh_compression`."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.export.colour import jpeg, linear
from plumbsplat.export.source import ExportSource
from plumbsplat.extras import require
from plumbsplat.mesh import Mesh
from plumbsplat.splats import SH_DC
from plumbsplat.splats.packing import to_bytes
from plumbsplat.splats.shell import with_shell
from plumbsplat.texture import Texture

_SPLATTING, _DRACO, _UNLIT = "KHR_gaussian_splatting", "KHR_draco_mesh_compression", "KHR_materials_unlit"
_COMPONENTS = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}
_POINTS, _VERTEX_BUFFER = 0, 34962
_STEPS_PER_EDGE = 64  # positions are rounded to this fraction of the median edge, which does not show
_MIN_BITS, _MAX_BITS = 14, 24  # Draco's usual choice, and the precision of float32
_UV_BITS = 17  # an eighth of a texel in the largest atlas
_SAMPLER = {"magFilter": 9729, "minFilter": 9987, "wrapS": 33071, "wrapT": 33071}  # trilinear, and clamped


def write_splats_glb(path: Path, source: ExportSource) -> None:
    """Write the Gaussians as one primitive of points, uncompressed."""
    splats = with_shell(source.splats(), source.shell())
    plain = np.column_stack([linear(SH_DC * splats.harmonics[:, 0] + 0.5), splats.opacities])
    arrays = {
        "POSITION": splats.positions,
        "COLOR_0": to_bytes(255 * plain),  # for viewers that draw only points
        f"{_SPLATTING}:ROTATION": splats.wxyz[:, [1, 2, 3, 0]],
        f"{_SPLATTING}:SCALE": splats.scales,
        f"{_SPLATTING}:OPACITY": splats.opacities,
    }
    for degree in range(splats.degree + 1):
        for order in range(2 * degree + 1):
            arrays[f"{_SPLATTING}:SH_DEGREE_{degree}_COEF_{order}"] = splats.harmonics[:, degree**2 + order]
    accessors = [_accessor(array, name) | {"bufferView": at} for at, (name, array) in enumerate(arrays.items())]
    primitive = {
        "mode": _POINTS,
        "attributes": {name: at for at, name in enumerate(arrays)},
        "extensions": {_SPLATTING: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    fields = {"accessors": accessors, "extensionsUsed": [_SPLATTING]}
    _write(path, source, {source.name: primitive}, fields, list(arrays.values()), {"target": _VERTEX_BUFFER})


def write_mesh_glb(path: Path, source: ExportSource) -> None:
    """Write the textured mesh, and the sky as a dome round it. Both are unlit, and compressed by Draco."""
    require("DracoPy", extra="export", to="write a compressed mesh")
    mesh = source.mesh()
    parts = {source.name: (mesh, source.texture(mesh))}
    if source.sky:
        parts[f"{source.name} sky"] = source.sky.dome(mesh)
    primitives, accessors, arrays = {}, [], []
    for at, (name, (shape, texture)) in enumerate(parts.items()):
        packed, ids, described = _compressed(shape, texture)
        primitives[name] = {
            "attributes": {"POSITION": 3 * at, "TEXCOORD_0": 3 * at + 1},
            "indices": 3 * at + 2,
            "material": at,
            "extensions": {_DRACO: {"bufferView": 2 * at, "attributes": ids}},
        }
        accessors += described
        arrays += [np.frombuffer(data, np.uint8) for data in (packed, jpeg(texture.picture))]
    each = range(len(parts))
    shading = [{"baseColorTexture": {"index": at}, "metallicFactor": 0} for at in each]
    fields = {
        "accessors": accessors,
        "images": [{"bufferView": 2 * at + 1, "mimeType": "image/jpeg"} for at in each],
        "samplers": [_SAMPLER],
        "textures": [{"source": at, "sampler": 0} for at in each],
        "materials": [{"pbrMetallicRoughness": values, "extensions": {_UNLIT: {}}} for values in shading],
        "extensionsUsed": [_DRACO, _UNLIT],
        "extensionsRequired": [_DRACO],
    }
    _write(path, source, primitives, fields, arrays, {})


def _compressed(mesh: Mesh, texture: Texture) -> tuple[bytes, dict[str, int], list[dict[str, Any]]]:
    """Return Draco's bytes, its attributes' ids, and accessors for the positions, the UVs and the indices."""
    import DracoPy

    vertices, uvs = mesh.vertices[texture.vertex_of], texture.uvs.astype(float)
    packed = DracoPy.encode(
        vertices, texture.faces, _position_bits(mesh), 7, tex_coord=uvs, tex_coord_quantization_bits=_UV_BITS
    )
    decoded = DracoPy.decode(packed)  # the accessors describe this, and Draco splits and drops vertices
    found = {"POSITION" if each["num_components"] == 3 else "TEXCOORD_0": each for each in decoded.attributes}
    accessors = [_accessor(np.asarray(found[name]["data"], np.float32), name) for name in ("POSITION", "TEXCOORD_0")]
    accessors.append(_accessor(np.asarray(decoded.faces, np.uint32).ravel(), "indices"))
    return packed, {name: each["unique_id"] for name, each in found.items()}, accessors


def _position_bits(mesh: Mesh) -> int:
    """Choose Draco's bits for a coordinate. If a distant vertex would need too many, 0 keeps them all as floats."""
    first, second = mesh.vertices[mesh.faces[:, :2].T]
    edge = max(float(np.median(np.linalg.norm(first - second, axis=1))), 1e-30)
    extent = float(np.ptp(mesh.vertices, axis=0).max())
    bits = int(np.log2(_STEPS_PER_EDGE * extent / edge + 1))
    return max(bits, _MIN_BITS) if bits <= _MAX_BITS else 0


def _accessor(array: np.ndarray, name: str) -> dict[str, Any]:
    kind = f"VEC{array.shape[1]}" if array.ndim > 1 else "SCALAR"
    accessor = {"componentType": _COMPONENTS[array.dtype.name], "type": kind, "count": len(array)}
    if name == "POSITION":
        return accessor | {"min": array.min(axis=0).tolist(), "max": array.max(axis=0).tolist()}
    return accessor | {"normalized": name == "COLOR_0"}


def _write(
    path: Path, source: ExportSource, primitives: dict, fields: dict, arrays: list[np.ndarray], view_fields: dict
) -> None:
    """Write a GLB with a node for each named primitive, and a buffer view for each array."""
    starts = np.cumsum([0] + [array.nbytes + -array.nbytes % 4 for array in arrays]).tolist()
    document = {
        "asset": {"version": "2.0", "generator": "plumbsplat", "extras": source.provenance},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(primitives)))}],
        "nodes": [{"name": name, "mesh": at} for at, name in enumerate(primitives)],
        "meshes": [{"primitives": [primitive]} for primitive in primitives.values()],
        **fields,
        "buffers": [{"byteLength": starts[-1]}],
        "bufferViews": [
            view_fields | {"buffer": 0, "byteOffset": start, "byteLength": array.nbytes}
            for start, array in zip(starts, arrays, strict=False)
        ],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    if (size := 28 + len(text) + starts[-1]) >= 1 << 32:
        raise InputError(f"{source.path} is too large for a GLB, which holds 4 GB; export it as .spz or .sog")
    with path.open("wb") as file:
        file.write(struct.pack("<4sIII4s", b"glTF", 2, size, len(text), b"JSON") + text)
        file.write(struct.pack("<I4s", starts[-1], b"BIN"))
        for array in arrays:
            file.write(array.tobytes() + bytes(-array.nbytes % 4))
