"""Splatting as most viewers do it: each Gaussian becomes a 2D ellipse, and one order by z serves all pixels.

It follows Zwicker's EWA projection with 3DGS's constants, and shares no code with the renderer.
"""

import numpy as np
from reference import harmonic_basis

NEAR, DILATION = 0.2, 0.3


def splat(splats, camera, *, antialiased=False):
    """Colours (H, W, 3) on black through a pinhole camera. `antialiased` dims each ellipse by as much as it dilates."""
    lens = camera.lens
    focal, size = np.array(lens.params[:2]), np.array([lens.width, lens.height])
    offsets = splats.positions + (splats.origin - camera.position)
    order = np.argsort(depths := offsets @ camera.rotation[:, 2])
    order = order[depths[order] > NEAR]
    splats, offsets, depths = splats.take(order), offsets[order], depths[order]
    slopes = offsets @ camera.rotation[:, :2] / depths[:, None]
    centres = slopes * focal + lens.params[2:4]

    limit = 1.3 * size / 2 / focal
    jacobians = np.dstack([np.tile(np.eye(2), (len(order), 1, 1)), -slopes.clip(-limit, limit)])
    jacobians *= focal[:, None] / depths[:, None, None]
    factors = jacobians @ camera.rotation.T @ (splats.rotations * splats.scales[:, None])
    covariances = factors @ factors.mT + DILATION * np.eye(2)
    opacities = splats.opacities.astype(float)
    if antialiased:
        opacities *= np.sqrt(np.linalg.det(factors @ factors.mT).clip(0) / np.linalg.det(covariances))
    basis = harmonic_basis(offsets / np.linalg.norm(offsets, axis=1, keepdims=True))
    colours = np.maximum(np.einsum("nk,nkc->nc", basis, splats.harmonics) + 0.5, 0)

    reach = 3 * np.sqrt(covariances[:, [0, 1], [0, 1]])
    low, high = np.floor(centres - reach).clip(0, size).astype(int), np.ceil(centres + reach).clip(0, size).astype(int)
    conics = np.linalg.inv(covariances)
    picture, light = np.zeros((lens.height, lens.width, 3)), np.ones((lens.height, lens.width))
    for i in np.flatnonzero((high > low).all(axis=1)):
        x, y = (np.arange(low[i, axis], high[i, axis]) + 0.5 - centres[i, axis] for axis in (0, 1))
        (a, b), (_, c) = conics[i]
        alpha = np.minimum(0.99, opacities[i] * np.exp(-0.5 * (a * x * x + (c * y * y)[:, None]) - b * np.outer(y, x)))
        alpha[alpha < 1 / 255] = 0
        window = np.s_[low[i, 1] : high[i, 1], low[i, 0] : high[i, 0]]
        picture[window] += (alpha * light[window])[..., None] * colours[i]
        light[window] *= 1 - alpha
    return picture.clip(0, 1)
