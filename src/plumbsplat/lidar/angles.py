"""Azimuth and elevation about a scan's own axis, so that neither the sensor's mounting nor the world's up matters."""

from collections.abc import Sequence

import numpy as np

from plumbsplat.lidar.scans import Sweep, lengths, thinned


def scan_axes(parts: Sequence[Sweep]) -> np.ndarray:
    """Three axes as columns (3, 3), float32. The last is the one that beams follow least: a spinning sensor's spindle.

    The first is the one that they follow most, so a narrow field of view lies about azimuth zero.
    """
    beams = np.concatenate([part.offsets for part in thinned(parts, most=5000, rng=np.random.default_rng(0))])
    directions = beams / np.maximum(lengths(beams), 1e-9)[:, None]
    axes = np.linalg.eigh(directions.T @ directions)[1][:, ::-1]
    return axes * np.where(directions.sum(axis=0) @ axes < 0, -1, 1).astype(np.float32)


def to_angles(vectors: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vectors (N, 3) as azimuths from -π to π, elevations from -π/2 to π/2, and lengths."""
    x, y, z = axes.T @ vectors.T
    level = x * x + y * y
    return np.arctan2(y, x), np.arctan2(z, np.sqrt(level)), np.sqrt(level + z * z)
