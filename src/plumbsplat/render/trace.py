"""NumPy rays in, NumPy results out."""

from dataclasses import dataclass

import numpy as np

from plumbsplat.render.bundle import Bundle, poses_at, ray_bundle
from plumbsplat.render.gaussians import Gaussians
from plumbsplat.render.layout import Limit, Out
from plumbsplat.render.renderer import Renderer

_PAIRS_AT_ONCE = 1 << 17
"""Of origin and cluster. It bounds the rows that one launch can prepare, and so its memory."""
_ORIGINS_AT_ONCE = 1 << 13
_RAYS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Traced:
    """What rays met. The arrays have the rays' shape, and then three channels where that says so."""

    colour: np.ndarray
    """(..., 3)."""
    opacity: np.ndarray
    depth: np.ndarray
    """Distance along the ray to the Gaussian that takes its light to a half or less; inf if none does."""
    normal: np.ndarray
    """(..., 3), a unit vector in the world's frame that faces the sensor; zero where nothing was hit."""


def unpack_traced(values: np.ndarray, world_from_sensor: np.ndarray) -> Traced:
    """From (..., Out.LIGHT) channels, and the (3, 3) rotation of their normals."""
    opacity, depth = values[..., Out.OPACITY], values[..., Out.DEPTH]
    normal = values[..., Out.NORMAL : Out.LIGHT] @ world_from_sensor.T.astype(np.float32)
    return Traced(
        colour=values[..., : Out.OPACITY],
        opacity=opacity,
        depth=np.where((opacity > 0) & (depth < Limit.FAR / 2), depth, np.inf),
        normal=normal / np.maximum(np.linalg.norm(normal, axis=-1, keepdims=True), 1e-20),
    )


def trace_bundle(renderer: Renderer, gaussians: Gaussians, bundle: Bundle, poses: np.ndarray) -> np.ndarray:
    """(bundle.count, Out.LIGHT): colour, opacity, depth and normal, for `unpack_traced`."""
    renderer.aim(gaussians, bundle, poses)
    return bundle.unpack(renderer.composite(geometry=True), Out.WIDTH, slice(0, Out.LIGHT))


def trace_rays(
    renderer: Renderer, gaussians: Gaussians, origins: np.ndarray, directions: np.ndarray, far: np.ndarray
) -> Traced:
    """Rays (..., 3), (..., 3) and (...), any number of them. Those that share an origin share the work on it."""
    shape, origins, directions, far = far.shape, origins.reshape(-1, 3), directions.reshape(-1, 3), far.ravel()
    order = np.lexsort(origins.T) if (origins != origins[:1]).any() else np.arange(len(origins))
    origins = origins[order]
    origin_of = np.append(0, np.cumsum((origins[1:] != origins[:-1]).any(axis=1)))
    most = int(np.clip(_PAIRS_AT_ONCE // max(gaussians.clusters, 1), 1, _ORIGINS_AT_ONCE))
    values, begin = np.empty((len(origins), Out.LIGHT), np.float32), 0
    while begin < len(origins):
        end = min(int(np.searchsorted(origin_of, origin_of[begin] + most)), begin + _RAYS_AT_ONCE)
        rays, labels = order[begin:end], origin_of[begin:end] - origin_of[begin]
        poses = poses_at(origins[begin:end][np.searchsorted(labels, np.arange(labels[-1] + 1))])
        bundle = ray_bundle(directions[rays], origin_of=labels, far=far[rays])
        values[rays], begin = trace_bundle(renderer, gaussians, bundle, poses), end
    return unpack_traced(values.reshape(*shape, Out.LIGHT), np.eye(3))
