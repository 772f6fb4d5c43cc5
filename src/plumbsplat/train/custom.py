"""A loss written in Python, on NumPy images."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from plumbsplat.appearance import Optics
from plumbsplat.device import Lanes, download, write
from plumbsplat.errors import InputError
from plumbsplat.render import Bundle, Traced
from plumbsplat.render.layout import Out
from plumbsplat.render.trace import unpack_traced
from plumbsplat.sensors import Camera

Loss: TypeAlias = Callable[[Traced, Camera], dict[str, np.ndarray]]
"""From a training view's render, and its camera with the lens at that size, to gradients by `Traced`'s field names.

They are added to those of 0.8 · L1 + 0.2 · (1 - SSIM), summed over the pixels and their three channels.
"""


def call_loss(
    loss: Loss, optics: Optics, camera: Camera, composited: Lanes, colours: Lanes
) -> tuple[np.ndarray, np.ndarray]:
    """Its gradients (rays, 4) for the developed colours and the opacity, and (rays, Out.WIDTH) for the composite."""
    bundle, shape = optics.bundle, (optics.lens.height, optics.lens.width)
    values = bundle.unpack(composited, Out.WIDTH, slice(0, Out.LIGHT))
    values[:, :3] = bundle.unpack(colours, 3, slice(0, 3))
    lengths = np.linalg.norm(values[:, Out.NORMAL :], axis=1, keepdims=True)
    traced = unpack_traced(values.reshape(*shape, -1), camera.rotation)
    given = loss(traced, camera)
    if not isinstance(given, dict) or not given.keys() <= vars(traced).keys():
        raise InputError(f"a loss must return a dict of gradients under some of the keys {', '.join(vars(traced))}")
    by = {}
    for name, image in vars(traced).items():
        gradient = np.asarray(given.get(name, np.zeros(image.shape)), np.float32)
        if gradient.shape != image.shape or not np.isfinite(gradient).all():
            raise InputError(f"the loss's gradient for {name} must be finite and of shape {image.shape}")
        by[name] = gradient.reshape(bundle.count, -1)

    normals, slopes = traced.normal.reshape(-1, 3), np.zeros((bundle.count, Out.WIDTH), np.float32)
    sideways = by["normal"] - normals * np.vecdot(normals, by["normal"])[:, None]
    slopes[:, Out.NORMAL : Out.LIGHT] = sideways @ camera.rotation / np.maximum(lengths, 1e-3)
    slopes[:, [Out.DEPTH]] = by["depth"]
    return np.hstack([by["colour"], by["opacity"]]), slopes


def add_to(array: Lanes, bundle: Bundle, values: np.ndarray, *, keep: int) -> None:
    """Add (rays, C) to the first `keep` channels of (packets, C, 32), and put it in place of the others."""
    packed = bundle.pack(values)
    packed[:, :keep] += download(array, *packed.shape)[:, :keep]
    write(array, packed)
