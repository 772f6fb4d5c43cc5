"""PlayCanvas's SOG: a few lossless images with one pixel for each Gaussian, which `meta.json` describes.

Versions 1 (then called SOGS) to 3 are read, zipped or as a folder. Version 2, which every reader knows, is written.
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

from plumbsplat.errors import InputError
from plumbsplat.splats.gaussians import Splats
from plumbsplat.splats.outliers import coarsest_step, pull_in_outliers
from plumbsplat.splats.packing import check_claim, from_smallest_three, logits, smallest_three, to_bytes
from plumbsplat.splats.palette import codebook, palette
from plumbsplat.splats.shell import Shell, with_shell

META = "meta.json"
_ENTRIES_PER_ROW = 64
_MAX_ENTRIES = 1 << 16
_GAUSSIANS_PER_ENTRY = 4  # in the palette of harmonics, so that a small scene's palette does not outweigh it
_FIRST_QUATERNION_TAG = 252  # alpha is this plus the index of the quaternion's largest number
_MAX_INFLATION = 1 << 26  # bytes
_MAX_PADDING_PIXELS = 1 << 22


def write_sog(
    path: Path,
    splats: Splats,
    *,
    antialiased: bool = False,
    shell: Shell | None = None,
    extras: dict[str, Any] | None = None,
) -> None:
    """Write at least one Gaussian. They compress best in spatial order. Positions are stored without `origin`."""
    splats = with_shell(pull_in_outliers(splats, _precise_radius(splats)), shell)
    warped = np.sign(splats.positions) * np.log1p(np.abs(splats.positions), dtype=np.float64)
    low, high = warped.min(axis=0), warped.max(axis=0) + 1e-9
    upper, lower = np.divmod(np.rint(65535 * (warped - low) / (high - low)), 256)
    largest, others = smallest_three(splats.unit_wxyz)
    (scale_codes, scales), (colour_codes, colours) = codebook(splats.log_scales), codebook(splats.harmonics[:, 0])
    pixels = {
        "means_l.webp": lower,
        "means_u.webp": upper,
        "quats.webp": np.column_stack([to_bytes(127.5 * (others + 1)), _FIRST_QUATERNION_TAG + largest]),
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
        size = int(np.clip(len(splats) // _GAUSSIANS_PER_ENTRY, 1024, _MAX_ENTRIES))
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
    """Read a `.sog` archive, or the `meta.json` of an unzipped one."""
    if path.suffix.lower() == ".json":
        meta = json.loads(path.read_bytes())
        images = [path.parent / name for name in _image_names(meta)]
        if missing := next((image for image in images if not image.is_file()), None):
            kind = "the older SOGS layout" if _version(meta) == 1 else "an unzipped SOG"
            raise InputError(
                f"{path} is the index of {kind}, and {missing.name!r} is not beside it; copy its images too"
            )
        stored_bytes = sum(image.stat().st_size for image in images)
        return _Decoder(meta, lambda name: (path.parent / name).read_bytes(), stored_bytes).splats()
    stored_bytes = path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * stored_bytes + _MAX_INFLATION:
            raise ValueError("it unzips to far more than images do")
        return _Decoder(json.loads(archive.read(META)), archive.read, stored_bytes).splats()


def _version(meta: dict[str, Any]) -> int:
    version = meta["version"] if "version" in meta else 1  # noqa: SIM401  The JSON may be a list.
    if version not in (1, 2, 3):
        raise ValueError("it is not of version 1, 2 or 3")
    return version


def _image_names(meta: dict[str, Any]) -> list[str]:
    fields = ["means", "scales", "quats", "sh0", *(["shN"] if "shN" in meta else [])]
    names = [name for field in fields for name in meta[field]["files"]]
    if outside := next((name for name in names if PureWindowsPath(name).name != name), None):
        raise ValueError(f"it names {outside[:60]!r}, which is not beside it")
    return names


class _Decoder:
    """Decodes the images that `meta` lists. `read` gives the bytes of one of them by name."""

    def __init__(self, meta: dict[str, Any], read: Callable[[str], bytes], stored_bytes: int) -> None:
        self._meta, self._read, self._version = meta, read, _version(meta)
        self._count = meta["means"]["shape"][0] if self._version == 1 else meta["count"]
        self._degree = self._stated_degree()
        check_claim(self._count, self._degree, stored_bytes)

    def splats(self) -> Splats:
        low, high = self._bounds("means")
        fixed = self._pixels("means")[:, :3] + 256.0 * self._pixels("means", 1)[:, :3]
        warped = low + (high - low) * fixed / 65535
        rgba = self._pixels("sh0")
        harmonics = self._values("sh0", rgba)[:, None]
        return Splats(
            positions=np.sign(warped) * np.expm1(np.abs(warped)),
            log_scales=self._values("scales", self._pixels("scales")),
            wxyz=self._wxyz(),
            opacity_logits=self._opacity_logits(rgba[:, 3]),
            harmonics=np.hstack([harmonics, self._higher_harmonics()]) if self._degree else harmonics,
        )

    def _stated_degree(self) -> int:
        if "shN" not in self._meta:
            return 0
        if self._version > 1:
            return self._meta["shN"]["bands"]
        coefficients = self._image("shN", 0).width / _ENTRIES_PER_ROW  # version 1 tells it only by this width
        if coefficients not in (3, 8, 15):
            raise ValueError("its palette of harmonics is not of degree 1 to 3")
        return math.isqrt(int(coefficients) + 1) - 1

    def _wxyz(self) -> np.ndarray:
        pixels = self._pixels("quats")
        if self._version == 3:  # a vector along the axis, of length 1 for a half turn
            halves = (pixels[:, :3] - 128.0) * (np.pi / 2 / 127)
            angles = np.linalg.norm(halves, axis=1, keepdims=True)
            return np.hstack([np.cos(angles), halves * np.sinc(angles / np.pi)])
        if self._version == 1 and (pixels[:, 3] < _FIRST_QUATERNION_TAG).any():
            raise ValueError("its rotations are not packed as three numbers and a tag")
        return from_smallest_three(pixels[:, 3] % 4, pixels[:, :3] / 127.5 - 1)

    def _opacity_logits(self, alphas: np.ndarray) -> np.ndarray:
        if self._version == 1:
            low, high = self._bounds("sh0")
            return low[3] + (high[3] - low[3]) * alphas / 255
        return logits((alphas / 204) ** 2 if self._version == 3 else alphas / 255)

    def _higher_harmonics(self) -> np.ndarray:
        """Look up each Gaussian's (K, 3) coefficients of degree 1 and over in the palette."""
        labels = self._pixels("shN", 1)[:, :3] @ np.array([1, 1 << 8, (self._version == 3) << 16])
        coefficients = self._degree * (self._degree + 2)
        stated = _ENTRIES_PER_ROW * self._image("shN", 0).height if self._version == 1 else self._meta["shN"]["count"]
        entries = min(stated, self._count + _MAX_ENTRIES)
        centres = self._values("shN", self._pixels("shN", 0, entries * coefficients))
        return centres.reshape(entries, coefficients, 3)[labels]

    def _values(self, field: str, pixels: np.ndarray) -> np.ndarray:
        """Decode the colour channels of pixels (N, 4) to (N, 3): between bounds in version 1, then by a codebook."""
        if self._version > 1:
            return np.asarray_chkfinite(self._meta[field]["codebook"], np.float32)[pixels[:, :3]]
        low, high = (np.ravel(bound)[:3] for bound in self._bounds(field))
        return (low + (high - low) * pixels[:, :3] / 255).astype(np.float32)

    def _bounds(self, field: str) -> list[np.ndarray]:
        return [np.asarray_chkfinite(self._meta[field][end], np.float64) for end in ("mins", "maxs")]

    def _image(self, field: str, index: int) -> Image.Image:
        return WebPImagePlugin.WebPImageFile(BytesIO(self._read(self._meta[field]["files"][index])))

    def _pixels(self, field: str, index: int = 0, length: int | None = None) -> np.ndarray:
        """Return the first `length` RGBA pixels of an image, (length, 4); by default, one for each Gaussian."""
        length = self._count if length is None else length
        image = self._image(field, index)
        if not length <= image.width * image.height <= 2 * length + _MAX_PADDING_PIXELS:
            raise ValueError(f"its {field} image is not of the size for {self._count:,} Gaussians")
        return np.asarray(image.convert("RGBA")).reshape(-1, 4)[:length]


def _precise_radius(splats: Splats) -> float:
    """Return how far from zero 16 bits of log-warped position reach, while a typical Gaussian keeps its precision."""
    stretch = 1 + float(np.median(np.abs(splats.positions)))  # the slope of the inverse warp at a typical position
    warped_radius = 65535 / 2 * coarsest_step(splats) / stretch
    return math.expm1(min(warped_radius, math.log(np.finfo(np.float32).max)))


def _webp(pixels: np.ndarray, width: int) -> bytes:
    """Encode pixels (N, 3) or (N, 4) as a lossless WebP, in rows of `width`."""
    rows = np.pad(pixels.astype(np.uint8), ((0, -len(pixels) % width), (0, 0))).reshape(-1, width, pixels.shape[1])
    Image.fromarray(rows).save(file := BytesIO(), "webp", lossless=True, exact=True, method=2, quality=25)
    return file.getvalue()
