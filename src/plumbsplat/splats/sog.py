"""PlayCanvas's SOG: a pixel a Gaussian in each of a few lossless pictures, which `meta.json` describes.

Versions 2 and 3 are read, zipped or as a folder. Version 2, which every reader knows, is written.
"""

import json
import math
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, WebPImagePlugin

from plumbsplat.splats.gaussians import Splats
from plumbsplat.splats.packing import check_claim, from_smallest_three, logits, smallest_three, to_bytes
from plumbsplat.splats.palette import codebook, palette

META = "meta.json"
_ENTRIES_PER_ROW = 64
_MOST_ENTRIES = 1 << 16
_GAUSSIANS_PER_ENTRY = 4
_MOST_INFLATION = 1 << 26


def write_sog(path: Path, splats: Splats, *, antialiased: bool = False, extras: dict[str, Any] | None = None) -> None:
    """At least one Gaussian; neighbours should be next to each other. Positions are stored without `origin`."""
    warped = np.sign(splats.positions) * np.log1p(np.abs(splats.positions), dtype=np.float64)
    low, high = warped.min(axis=0), warped.max(axis=0) + 1e-9
    upper, lower = np.divmod(np.rint(65535 * (warped - low) / (high - low)), 256)
    largest, others = smallest_three(splats.unit_wxyz)
    (scale_codes, scales), (colour_codes, colours) = codebook(splats.log_scales), codebook(splats.harmonics[:, 0])
    pixels = {
        "means_l.webp": lower,
        "means_u.webp": upper,
        "quats.webp": np.column_stack([to_bytes(127.5 * (others + 1)), 252 + largest]),
        "scales.webp": scales,
        "sh0.webp": np.column_stack([colours, to_bytes(255 * splats.opacities)]),
    }
    meta = {
        "version": 2,
        "asset": {"generator": "plumbsplat", "extras": extras or {}},
        "count": len(splats),
        "model": "antialiased" if antialiased else "default",
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": scale_codes.tolist(), "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": colour_codes.tolist(), "files": ["sh0.webp"]},
    }
    widths = {}
    if degree := splats.degree:
        rest = splats.harmonics[:, 1 : (degree + 1) ** 2].reshape(len(splats), -1)
        size = int(np.clip(len(splats) // _GAUSSIANS_PER_ENTRY, 1024, _MOST_ENTRIES))
        centres, labels = palette(rest, splats.weights, size)
        codes, entries = codebook(centres)
        files = ["shN_centroids.webp", "shN_labels.webp"]
        pixels[files[0]], widths[files[0]] = entries.reshape(-1, 3), _ENTRIES_PER_ROW * degree * (degree + 2)
        pixels[files[1]] = np.column_stack([labels % 256, labels // 256, 0 * labels])
        meta["shN"] = {"count": len(centres), "bands": degree, "codebook": codes.tolist(), "files": files}
    side = 4 * math.ceil(len(splats) ** 0.5 / 4)
    with zipfile.ZipFile(path, "w") as archive, ThreadPoolExecutor() as pool:
        archive.writestr(META, json.dumps(meta))
        for name, picture in pool.map(lambda name: (name, _webp(pixels[name], widths.get(name, side))), pixels):
            archive.writestr(name, picture)


def read_sog(path: Path) -> Splats:
    """A `.sog` archive, or the `meta.json` of an unzipped one."""
    if path.suffix.lower() == ".json":
        stored = sum(picture.stat().st_size for picture in path.parent.glob("*.webp"))
        return _unpack(json.loads(path.read_bytes()), lambda name: (path.parent / name).read_bytes(), stored)
    stored = path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * stored + _MOST_INFLATION:
            raise ValueError("it unzips to far more than pictures do")
        return _unpack(json.loads(archive.read(META)), archive.read, stored)


def _unpack(meta: dict[str, Any], read: Callable[[str], bytes], stored_bytes: int) -> Splats:
    if "version" not in meta or meta["version"] not in (2, 3):
        raise ValueError("it is not of version 2 or 3")
    count, degree, third = meta["count"], meta["shN"]["bands"] if "shN" in meta else 0, meta["version"] == 3
    check_claim(count, degree, stored_bytes)

    def pixels(field: str, index: int = 0, length: int = count) -> np.ndarray:
        name = meta[field]["files"][index]
        if PureWindowsPath(name).name != name:
            raise ValueError(f"it names {name[:60]!r}, which is not beside it")
        picture = WebPImagePlugin.WebPImageFile(BytesIO(read(name)))
        if not length <= picture.width * picture.height <= 2 * length + (1 << 22):
            raise ValueError(f"{name!r} is not of the size for {count:,} Gaussians")
        return np.asarray(picture.convert("RGBA")).reshape(-1, 4)[:length]

    def decoded(field: str, codes: np.ndarray) -> np.ndarray:
        return np.asarray_chkfinite(meta[field]["codebook"], np.float32)[codes[:, :3]]

    low, high = (np.asarray_chkfinite(meta["means"][end], np.float64) for end in ("mins", "maxs"))
    warped = low + (high - low) * (pixels("means")[:, :3] + 256.0 * pixels("means", 1)[:, :3]) / 65535
    rotations, rgba, scales = pixels("quats"), pixels("sh0"), pixels("scales")
    if third:  # a vector along the axis, of length 1 for a half turn
        halves = (rotations[:, :3] - 128.0) * (np.pi / 2 / 127)
        angles = np.linalg.norm(halves, axis=1, keepdims=True)
        wxyz = np.hstack([np.cos(angles), halves * np.sinc(angles / np.pi)])
    else:
        wxyz = from_smallest_three(rotations[:, 3] % 4, rotations[:, :3] / 127.5 - 1)
    harmonics = decoded("sh0", rgba)[:, None]
    if degree:
        labels = pixels("shN", 1)[:, :3] @ np.array([1, 1 << 8, third << 16])
        entries, each = min(meta["shN"]["count"], count + _MOST_ENTRIES), degree * (degree + 2)
        centres = decoded("shN", pixels("shN", 0, entries * each)).reshape(entries, each, 3)
        harmonics = np.hstack([harmonics, centres[labels]])
    return Splats(
        positions=np.sign(warped) * np.expm1(np.abs(warped)),
        log_scales=decoded("scales", scales),
        wxyz=wxyz,
        opacity_logits=logits((rgba[:, 3] / 204) ** 2 if third else rgba[:, 3] / 255),
        harmonics=harmonics,
    )


def _webp(pixels: np.ndarray, width: int) -> bytes:
    """Pixels (N, 3) or (N, 4) in rows of `width`."""
    rows = np.pad(pixels.astype(np.uint8), ((0, -len(pixels) % width), (0, 0))).reshape(-1, width, pixels.shape[1])
    Image.fromarray(rows).save(file := BytesIO(), "webp", lossless=True, exact=True, method=2, quality=25)
    return file.getvalue()
