"""The geometry objective: GOFish's five terms, with every length taken over the ray's own stopping depth z.

distortion    √(Σ w·(τ - z)²) / z, which draws a ray's hits together
opacity       the weight of the hits that lie clearly before z, so that the mesh's level set is where the ray stops
depth–normal  half the squared sine between two neighbours' mean normal and the plane that their depths imply
smoothness    |ΔN|₁ between neighbours, less so across an edge in the photo
extent        Σ w·√(dᵀΣd) / range: a Gaussian's thickness along the rays that it is seen by

As in the paper, z itself gets no gradient. The first four give slopes for the composite, a thread a piece of a packet;
the last acts on the Gaussians directly.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Ints, Lanes, Pool, lanes
from plumbsplat.device.simd import (
    Static,
    filled,
    greater,
    load,
    load_byte,
    magnitude,
    peek,
    pieces,
    root,
    store,
)
from plumbsplat.render import Bundle, Gaussians, Gradients
from plumbsplat.render.algebra import dot, load3, read, read3, rotation, write3
from plumbsplat.render.gaussians import stored_scale2
from plumbsplat.render.layout import Column, Limit, Out, Ray, Seen
from plumbsplat.train.canvas import Canvas, beside, get, put
from plumbsplat.train.layout import Relief
from plumbsplat.train.settings import Settings


@dataclass
class _Weights:
    distortion: qd.f32
    opacity: qd.f32
    normal: qd.f32
    smoothness: qd.f32


class GeometryLoss:
    def __init__(self, settings: Settings) -> None:
        self._pool, self._settings = Pool(), settings
        weights = settings.distortion, settings.front_opacity, settings.depth_normal, settings.smoothness
        self._weights = _Weights(*(3 * weight for weight in weights))  # against a pixel's three values

    def is_due(self, step: int, progress: float) -> bool:
        return progress >= self._settings.geometry_from and step % self._settings.geometry_every == 0

    def add_slopes(self, canvas: Canvas, bundle: Bundle, target: Ints, composited: Lanes, slopes: Lanes) -> None:
        """Fill the slopes past the opacity's, and add to that. It sets the rays' margins for the backward pass."""
        planes = self._pool("planes", lanes, 32 * Relief.COUNT * (canvas.packets + 1))
        _slopes(canvas, bundle.rays, target, composited, planes, slopes, self._weights)

    def add_extent(self, gaussians: Gaussians, gradients: Gradients, eye: np.ndarray) -> None:
        if self._settings.extent:
            _extent(gaussians, gradients, 3 * self._settings.extent, *eye.tolist())


@qd.kernel(fastcache=True)
def _slopes(
    canvas: Canvas, rays: Lanes, target: Ints, out: Lanes, planes: Lanes, slopes: Lanes, weights: _Weights
) -> None:
    qd.loop_config(block_dim=128)
    for piece in range((canvas.packets + 1) * pieces(out)):
        at = [piece // pieces(out), piece % pieces(out)]
        if at[0] < canvas.packets:
            _along_ray(canvas, rays, target, out, planes, slopes, weights, at)
        else:
            for plane in range(Relief.COUNT):
                put(canvas, planes, plane, at, filled(planes, 0.0))
    qd.loop_config(block_dim=128)
    for piece in range(canvas.packets * pieces(out)):
        at = [piece // pieces(out), piece % pieces(out)]
        _across_rays(canvas, planes, slopes, weights, at)


@qd.func
def _along_ray(
    canvas: Canvas, rays: Lanes, target: Ints, out: Lanes, planes: Lanes, slopes: Lanes, weights: _Weights, at: Static
) -> None:
    """The terms of one ray alone, and what its neighbours need of it. Sky has none."""
    block, part, piece = at[0] * Out.WIDTH, at[1], at[0] * pieces(out) + at[1]
    mark, depth = load_byte(target, piece, 3, out), load(out, block + Out.DEPTH, part)
    counts = (mark > 0) & (mark < 64) & (depth < Limit.FAR / 2) & (depth > 1e-12)
    valid, depth = qd.select(counts, 1.0, 0.0), qd.select(counts, depth, 1.0)
    inverse, opacity = 1 / depth, load(out, block + Out.OPACITY, part)
    first, second = load(out, block + Out.MOMENTS, part) * inverse, load(out, block + Out.MOMENTS + 1, part) * inverse
    by_spread = valid * (0.5 * weights.distortion) / root(greater(second * inverse - 2 * first + opacity, 0.0) + 1e-4)
    store(slopes, block + Out.OPACITY, part, load(slopes, block + Out.OPACITY, part) + by_spread)
    store(slopes, block + Out.MOMENTS, part, -2 * by_spread * inverse)
    store(slopes, block + Out.MOMENTS + 1, part, by_spread * inverse * inverse)
    store(slopes, block + Out.LIGHT, part, -weights.opacity * valid)
    store(rays, at[0] * Ray.WIDTH + Ray.MARGIN, part, -0.98 * depth)

    direction, normal = load3(rays, at[0] * Ray.WIDTH, part), load3(out, block + Out.NORMAL, part)
    shrink = valid / root(dot(normal, normal) + 1e-6)
    for c in qd.static(range(3)):
        put(canvas, planes, Relief.POINT + c, at, depth * direction[c])
        put(canvas, planes, Relief.NORMAL + c, at, shrink * normal[c])
    photo = load_byte(target, piece, 0, out) + load_byte(target, piece, 1, out) + load_byte(target, piece, 2, out)
    put(canvas, planes, Relief.PHOTO, at, photo * (1 / 255))
    put(canvas, planes, Relief.SHRINK, at, shrink)


@qd.func
def _across_rays(canvas: Canvas, planes: Lanes, slopes: Lanes, weights: _Weights, at: Static) -> None:
    """A ray's part of the terms that it shares with each of its four neighbours."""
    own = [get(canvas, planes, plane, at) for plane in qd.static(range(Relief.COUNT))]
    normal = [own[Relief.NORMAL + c] for c in qd.static(range(3))]
    by_normal = [filled(planes, 0.0) for _ in qd.static(range(3))]
    for step, down in qd.static(((-1, 0), (1, 0), (-1, 1), (1, 1))):
        other = [beside(canvas, planes, plane, at, step, down) for plane in qd.static(range(Relief.COUNT))]
        both = qd.select(own[Relief.SHRINK] * other[Relief.SHRINK] > 0, 1.0, 0.0)
        gap = [other[Relief.POINT + c] - own[Relief.POINT + c] for c in qd.static(range(3))]
        mean = [0.5 * (other[Relief.NORMAL + c] + normal[c]) for c in qd.static(range(3))]
        inverse = 1 / root(dot(gap, gap) + 1e-30)
        sine = dot(mean, gap) * inverse
        pull = weights.normal * both * sine * inverse
        edge = magnitude(other[Relief.PHOTO] - own[Relief.PHOTO])
        smooth = (0.5 * weights.smoothness) * both / (1 + edge * (1 + 0.5 * edge))
        for c in qd.static(range(3)):
            by_normal[c] += 0.5 * pull * gap[c] + qd.select(normal[c] > other[Relief.NORMAL + c], smooth, -1 * smooth)
    along = dot(by_normal, normal)
    for c in qd.static(range(3)):
        by_sum = (by_normal[c] - along * normal[c]) * own[Relief.SHRINK]
        store(slopes, at[0] * Out.WIDTH + Out.NORMAL + c, at[1], by_sum)
    store(slopes, at[0] * Out.WIDTH + Out.DEPTH, at[1], filled(planes, 0.0))


@qd.kernel(fastcache=True)
def _extent(gaussians: Gaussians, gradients: Gradients, weight: qd.f32, x: qd.f32, y: qd.f32, z: qd.f32) -> None:
    """It only shrinks scales: turning towards each viewer in turn would tilt Gaussians off their surface."""
    qd.loop_config(block_dim=256)
    for index in range(gaussians.count):
        if gradients.touched[index]:
            at = index * Column.WIDTH
            offset = read3(gaussians.rows, at) - qd.Vector([x, y, z])
            view = rotation(read(gaussians.rows, at + Column.WXYZ, 4).normalized(1e-20)).transpose() @ offset
            range2 = offset.norm_sqr() + 1e-30
            parts = qd.Vector([stored_scale2(gaussians.rows, at, k) for k in qd.static(range(3))]) / range2
            parts *= view * view / range2
            factor = weight * peek(gradients.rows, at + Seen.WEIGHT) / qd.sqrt(parts.sum() + 1e-30)
            write3(gradients.rows, at + Column.LOG_SCALE, read3(gradients.rows, at + Column.LOG_SCALE) + factor * parts)
