"""A set of 3D Gaussians, in the parameters that 3DGS files store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

SH_DC = 0.28209479177387814
"""The constant spherical harmonic, 1 / (2 √π): a plain colour c is stored as (c - 0.5) / SH_DC."""

_ROW_SHAPES = {"positions": (3,), "log_scales": (3,), "wxyz": (4,), "opacity_logits": (), "harmonics": (16, 3)}


@dataclass(frozen=True, eq=False)
class Splats:
    """N Gaussians. Arrays are converted to contiguous float32, and `origin` to float64.

    Attributes:
        positions: (N, 3) centres, relative to `origin`.
        log_scales: (N, 3) logarithms of the standard deviations along each Gaussian's own axes.
        wxyz: (N, 4) quaternions from those axes to the world's, of any length. Zero means no rotation.
        opacity_logits: (N,) peak opacities, before the sigmoid.
        harmonics: (N, 16, 3) coefficients in the 3DGS basis; colour = max(0, SH + 0.5).
            (N, 1, 3), (N, 4, 3) and (N, 9, 3) are padded with zeros.
        origin: (3,) the world point that `positions` are measured from, so that float32 can hold map coordinates.
    """

    positions: np.ndarray
    log_scales: np.ndarray
    wxyz: np.ndarray
    opacity_logits: np.ndarray
    harmonics: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def __post_init__(self) -> None:
        for name, row_shape in _ROW_SHAPES.items():
            array = np.ascontiguousarray(getattr(self, name), dtype=np.float32)
            if name == "harmonics" and array.shape[1:] in ((1, 3), (4, 3), (9, 3)):
                array = np.pad(array, ((0, 0), (0, 16 - array.shape[1]), (0, 0)))
            object.__setattr__(self, name, array)
            if array.shape != (expected := (len(self), *row_shape)):
                raise ValueError(f"{name} has shape {array.shape}, expected {expected}")
        object.__setattr__(self, "origin", np.array(self.origin, dtype=np.float64))
        if self.origin.shape != (3,):
            raise ValueError(f"origin has shape {self.origin.shape}, expected (3,)")

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def scales(self) -> np.ndarray:
        """The standard deviations (N, 3) along each Gaussian's own axes, in the scene's units."""
        return np.exp(self.log_scales)

    @property
    def opacities(self) -> np.ndarray:
        """The peak opacities (N,), from 0 to 1."""
        return np.exp(-np.logaddexp(0, -self.opacity_logits))  # a sigmoid that cannot overflow

    @property
    def rotations(self) -> np.ndarray:
        """The rotation matrices (N, 3, 3), whose columns are each Gaussian's axes in the world."""
        from scipy.spatial.transform import Rotation  # takes longer to import than most files take to read

        return Rotation.from_quat(self.unit_wxyz, scalar_first=True).as_matrix().astype(np.float32)

    @property
    def unit_wxyz(self) -> np.ndarray:
        """The quaternions (N, 4) at unit length, in float64."""
        wxyz = self.wxyz.astype(np.float64)
        wxyz[~wxyz.any(axis=1), 0] = 1
        return wxyz / np.sqrt(np.vecdot(wxyz, wxyz))[:, None]

    @property
    def degree(self) -> int:
        """The highest degree of the harmonics that is in use."""
        return next((d for d in (3, 2, 1) if self.harmonics[:, d * d : (d + 1) ** 2].any()), 0)

    @property
    def log_covers(self) -> np.ndarray:
        """The logarithm (N,) of each Gaussian's opacity times its largest cross-section: roughly how much it shows."""
        x, y, z = self.log_scales.T
        return x + y + z - np.minimum(np.minimum(x, y), z) - np.logaddexp(0, -self.opacity_logits)

    @property
    def weights(self) -> np.ndarray:
        """Each Gaussian's importance (N,) for quantisation: its cover over the median cover, from 0.01 to 100."""
        logs = self.log_covers
        return np.exp(logs.clip(*(np.median(logs) + np.log([0.01, 100]))) - np.median(logs)).astype(np.float32)

    def finite(self) -> Splats:
        """Return the Gaussians whose numbers are all finite."""
        arrays = (getattr(self, name) for name in _ROW_SHAPES)
        kept = np.all([np.isfinite(array).all(axis=tuple(range(1, array.ndim))) for array in arrays], axis=0)
        return self if kept.all() else self.take(kept)

    def take(self, rows: np.ndarray | slice | list[int]) -> Splats:
        """Return the Gaussians that `rows` selects: indices, an (N,) mask or a slice."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_SHAPES})

    def most_visible(self, most: int) -> Splats:
        """Return the `most` Gaussians with the largest covers, in their order, or all if there are no more."""
        return self if len(self) <= most else self.take(np.sort(np.argpartition(-self.log_covers, most)[:most]))

    @staticmethod
    def joined(parts: Sequence[Splats]) -> Splats:
        """Concatenate one or more sets, about the first one's origin."""
        parts = [part.about(parts[0].origin) for part in parts]
        return replace(parts[0], **{name: np.concatenate([getattr(p, name) for p in parts]) for name in _ROW_SHAPES})

    def about(self, origin: ArrayLike) -> Splats:
        """Return the same Gaussians in the same places, with `positions` measured from another (3,) origin."""
        origin = np.asarray(origin, dtype=np.float64)
        return replace(self, positions=self.positions + (self.origin - origin), origin=origin)


def turning_z_to(normals: np.ndarray) -> np.ndarray:
    """Quaternions (N, 4) that turn the z axis along or against each normal."""
    x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
    return np.column_stack([1 + z, -y, x, np.zeros_like(z)]) / np.sqrt(2 + 2 * z)[:, None]
