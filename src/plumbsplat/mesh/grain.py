"""The noise in a depth map: how large it is from place to place, and the map without it.

Photos fix depth well on what is near, and poorly on a far house, whose Gaussians then scatter along the rays. The
*grain* is the size of the least detail that can be believed, and is never less than a pixel.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, median_filter, minimum_filter

# Lengths are in pixels.
_BLOCK = 6
"""The median depth of each block stands for the surface without its noise."""
_QUANTILE = 0.4
"""Of a block's bends: under a half, since a true edge may run through it."""
_QUIET, _LOUD = 0.6, 1.5
"""Less noise than the first is left for the views to average out. Past the second, blocks are smoothed too."""
_MOST_NEARBY = 1.0
"""More is not noise but clutter, such as leaves, unless the views are too far away for their baseline to tell."""
_OUTLIER = 8.0
"""In noises: a depth farther from the smoothed one is another object's."""
_GRAIN = 1.2
"""In noises."""
_PINHOLE = 5
"""Rays that slip through a narrower gap say nothing."""
_SKY = 1e9


def without_noise(depth: np.ndarray, focal: float, baseline: float) -> tuple[np.ndarray, np.ndarray]:
    """Give a depth map (H, W) smoothed where it is noisy, and its grain (H, W) in pixels.

    The `baseline` is the usual distance from this view to the others.
    """
    is_met = (depth > 0) & (depth < np.inf)
    logs = np.float32(focal) * np.log(np.where(is_met, depth, np.nan))  # so a step of 1 is a pixel's width
    medians = _block_quantiles(logs, 0.5)
    steps = np.gradient(np.pad(medians, 1, "edge"), _BLOCK)
    secants = np.hypot(1, np.hypot(*(median_filter(np.nan_to_num(each[1:-1, 1:-1]), 5) for each in steps)))
    noise = median_filter(np.nan_to_num(_block_quantiles(_bends(logs), _QUANTILE)), 3) / secants
    noise = np.minimum(noise, np.fmax(np.exp(medians / focal) / np.float32(baseline + 1e-20) / 2, _MOST_NEARBY))

    wider = median_filter(np.nan_to_num(medians, nan=_SKY), 5)
    medians = np.where((noise > _LOUD) & (wider < _SKY), wider, medians)
    misfits = np.nan_to_num(logs - _enlarged(medians, depth.shape))
    noise, along_rays = _enlarged(noise, depth.shape), _enlarged(noise * secants, depth.shape)
    shares = np.clip(noise / _QUIET - 0.5, 0, 1) * np.clip(
        2 - 2 * np.abs(misfits) / (_OUTLIER * along_rays + 1e-6), 0, 1
    )
    is_pinhole = ~is_met & minimum_filter(maximum_filter(is_met, _PINHOLE), _PINHOLE)
    return np.where(is_pinhole, 0, depth * np.exp(-shares * misfits / np.float32(focal))), np.maximum(_GRAIN * noise, 1)


def _bends(image: np.ndarray) -> np.ndarray:
    """Give (H, W) how far each value is from the mean of those two pixels to either side, both across and down."""
    padded = np.pad(image, 2, constant_values=np.nan)
    down, across = padded[:-4, 2:-2] + padded[4:, 2:-2], padded[2:-2, :-4] + padded[2:-2, 4:]
    return (np.abs(down - 2 * image) + np.abs(across - 2 * image)) / 4


def _block_quantiles(image: np.ndarray, quantile: float) -> np.ndarray:
    """Give a quantile of the numbers in each block of an image, or NaN where it has none."""
    padded = np.pad(image, [(0, -side % _BLOCK) for side in image.shape], constant_values=np.nan)
    rows, columns = (side // _BLOCK for side in padded.shape)
    blocks = np.sort(padded.reshape(rows, _BLOCK, columns, _BLOCK).swapaxes(1, 2).reshape(rows, columns, -1))
    places = quantile * (np.isfinite(blocks).sum(axis=2, keepdims=True) - 1).clip(0)
    low, high = (np.take_along_axis(blocks, each(places).astype(int), axis=2)[..., 0] for each in (np.floor, np.ceil))
    return (low + high) / 2


def _enlarged(blocks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    size = _BLOCK * blocks.shape[1], _BLOCK * blocks.shape[0]
    return np.asarray(Image.fromarray(blocks).resize(size, Image.Resampling.BILINEAR))[: shape[0], : shape[1]]
