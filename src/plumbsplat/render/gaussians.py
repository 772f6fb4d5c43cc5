"""Gaussians on the device: a row each, in clusters of neighbours that are culled together."""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Lanes, download, floats, lanes, upload
from plumbsplat.device.simd import Value, peek
from plumbsplat.render.algebra import read3, write3
from plumbsplat.render.layout import Column, Limit, Size
from plumbsplat.splats import Splats


@dataclass
class Gaussians:
    rows: Lanes
    """(count, Column.WIDTH)."""
    spheres: Floats
    """(clusters, 4): the centre and radius that hold each cluster's supports. Call `enclose` when rows change."""
    count: qd.i32

    @property
    def clusters(self) -> int:
        return -(-self.count // Size.CLUSTER)


def gaussians_from_rows(rows: Lanes, count: int) -> Gaussians:
    gaussians = Gaussians(rows, floats(4 * (count // Size.CLUSTER + 1)), count)
    enclose(gaussians)
    return gaussians


def upload_gaussians(splats: Splats, *, filters: np.ndarray | float = 0.0) -> Gaussians:
    """In the splats' order. Any order is right; `spatial_order` is fastest."""
    rows = np.zeros((len(splats), Column.WIDTH), np.float32)
    rows[:, : Column.FILTER] = np.column_stack(
        [splats.positions, splats.log_scales, splats.wxyz, splats.opacity_logits]
    )
    rows[:, Column.FILTER] = filters
    rows[:, Column.HARMONICS :] = splats.harmonics.mT.reshape(-1, Column.WIDTH - Column.HARMONICS)
    rows[~np.isfinite(rows).all(axis=1)] = np.where(np.arange(Column.WIDTH) == Column.OPACITY_LOGIT, -50, 0)
    return gaussians_from_rows(upload(rows, lanes), len(splats))


def download_splats(gaussians: Gaussians, origin: np.ndarray) -> Splats:
    """With the 3D filter baked into the scales."""
    rows = download(gaussians.rows, gaussians.count, Column.WIDTH)
    squares = np.exp(2 * rows[:, Column.LOG_SCALE : Column.WXYZ].astype(float)) + rows[:, [Column.FILTER]] ** 2
    wxyz = rows[:, Column.WXYZ : Column.OPACITY_LOGIT]
    return Splats(
        positions=rows[:, : Column.LOG_SCALE].copy(),
        log_scales=(0.5 * np.log(squares)).astype(np.float32),
        wxyz=wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True),
        opacity_logits=rows[:, Column.OPACITY_LOGIT].copy(),
        harmonics=rows[:, Column.HARMONICS :].reshape(-1, 3, 16).mT.copy(),
        origin=origin,
    )


def spatial_order(positions: np.ndarray) -> np.ndarray:
    """Indices that put points (N, 3) along a Morton curve, on a grid that a few far outliers do not stretch."""
    if not len(positions):
        return np.zeros(0, int)
    sample = positions[:: len(positions) // 4096 + 1]
    centre = np.nanmedian(sample, axis=0)
    spread = np.nanmedian(np.abs(sample - centre).max(axis=1)) + 1e-20
    cells = (np.nan_to_num(np.arctan((positions - centre) / (2 * spread))) * (1023 / np.pi) + 512).astype(np.uint32)
    for shift, keep in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & keep
    return np.argsort(cells[:, 0] | cells[:, 1] << 1 | cells[:, 2] << 2, kind="stable")


@qd.func
def stored_scale2(rows: Lanes, at: Value, axis: Value) -> Value:
    """A squared scale of the row that starts `at`, before the 3D filter."""
    return qd.exp(2 * qd.min(peek(rows, at + Column.LOG_SCALE + axis), 30.0))


@qd.kernel(fastcache=True)
def enclose(gaussians: Gaussians) -> None:
    """A thread a cluster."""
    for cluster in range((gaussians.count + Size.CLUSTER - 1) // Size.CLUSTER):
        first, end = cluster * Size.CLUSTER, qd.min((cluster + 1) * Size.CLUSTER, gaussians.count)
        centre = qd.Vector.zero(qd.f32, 3)
        for index in range(first, end):
            centre += read3(gaussians.rows, index * Column.WIDTH) / (end - first)
        farthest, log_scale, blur = 0.0, -Limit.FAR, 0.0
        for index in range(first, end):
            at = index * Column.WIDTH
            farthest = qd.max(farthest, (read3(gaussians.rows, at) - centre).norm_sqr())
            log_scale = qd.max(log_scale, read3(gaussians.rows, at + Column.LOG_SCALE).max())
            blur = qd.max(blur, peek(gaussians.rows, at + Column.FILTER))
        write3(gaussians.spheres, 4 * cluster, centre)
        gaussians.spheres[4 * cluster + 3] = qd.sqrt(farthest) + 3 * (qd.exp(qd.min(log_scale, 30.0)) + blur)
