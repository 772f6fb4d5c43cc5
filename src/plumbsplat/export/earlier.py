"""Telling an earlier export from a file that another program wrote."""

import os
import zipfile
import zlib
from pathlib import Path

from plumbsplat.export.colour import MARK
from plumbsplat.files import Kind, has_mark
from plumbsplat.run_folder.ownership import PLY_MARK

_GENERATOR = b'"generator": "plumbsplat"'
_MARKS = {
    ".ply": (PLY_MARK, b"f_dc_0"),
    ".sog": (_GENERATOR,),
    ".glb": (_GENERATOR,),
    ".html": (b'<span id="status" role="status">Unpacking ',),
    ".xml": (b'/plumbsplat"',),
    **dict.fromkeys((".obj", ".mtl", ".jpg"), (MARK.encode(),)),
}
_SAMPLED_BYTES = 1 << 18


def _is_export(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".spz":
        return _is_our_spz(path)
    if suffix == ".usdz":
        return _is_our_usdz(path)
    if suffix in (".obj", ".png") and path.stem.endswith("_visual"):  # these lie beside a MuJoCo model that names them
        model = path.with_name(path.stem.removesuffix("_visual") + ".xml")
        if has_mark(model, *_MARKS[".xml"]):
            return True
    return suffix in _MARKS and has_mark(path, *_MARKS[suffix])


def _is_our_spz(path: Path) -> bool:
    """An SPZ cannot name its writer, but ours are deflated with runs alone, so doing that again gives their bytes."""
    with path.open("rb") as file:
        start = file.read(_SAMPLED_BYTES)
    try:
        contents = zlib.decompressobj(wbits=31).decompress(start, 64 * _SAMPLED_BYTES)
    except zlib.error:
        return False
    deflate = zlib.compressobj(wbits=31, memLevel=9, strategy=zlib.Z_RLE)
    again = deflate.compress(contents) + deflate.flush()
    return contents.startswith(b"NGSP") and again.startswith(start[: _SAMPLED_BYTES // 2])


def _is_our_usdz(path: Path) -> bool:
    """A USD layer keeps its strings at its end, and ours has one with the export's transform."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("scene.usdc") as layer:
            layer.seek(-_SAMPLED_BYTES, os.SEEK_END)
            return b"plumbsplat" in layer.read()
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError):
        return False


EXPORT = Kind("export", _is_export)
