"""A few values that stand for many, by weighted k-means."""

import numpy as np

_ROUNDS = 6
_SAMPLES_PER_CENTRE = 64
_BLOCK = 4096


def codebook(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """256 ascending numbers, and the index of each value's nearest as a byte."""
    sample = values.ravel()[:: values.size // 300_000 + 1]
    counts, edges = np.histogram(sample, 4096, (values.min(), values.max() + 1e-3))
    # Squared error is least when the density of codes is the cube root of that of the values.
    cumulative = np.concatenate([[0], np.cumsum(np.cbrt(counts) + 0.05)])
    codes = np.interp(np.linspace(0, cumulative[-1], 256), cumulative, edges).astype(np.float32)
    return codes, np.searchsorted((codes[1:] + codes[:-1]) / 2, values).astype(np.uint8)


def palette(vectors: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` centres (K, D) for vectors (N, D), and each vector's centre (N,).

    Groups are found first and then split, so that the cost grows with the square root of `size`.
    """
    if len(vectors) <= size:
        return vectors, np.arange(len(vectors))
    rng = np.random.default_rng(0)
    means, groups = _k_means(vectors, weights, int(size**0.5), rng)
    errors = np.bincount(groups, weights * np.sum((vectors - means[groups]) ** 2, axis=1)) + 1e-30
    shares = 1 + ((size - len(errors)) * errors / errors.sum()).astype(int)
    centres, labels, taken = [], np.empty(len(vectors), int), 0
    for rows, share in zip(np.split(np.argsort(groups), np.cumsum(np.bincount(groups))[:-1]), shares, strict=True):
        found, nearest = _k_means(vectors[rows], weights[rows], share, rng)
        centres.append(found)
        labels[rows], taken = taken + nearest, taken + len(found)
    return np.concatenate(centres), labels


def _k_means(
    vectors: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` centres, none of them unused, and each vector's nearest."""
    sample = rng.permutation(len(vectors))[: _SAMPLES_PER_CENTRE * count]
    some, their_weights = vectors[sample], weights[sample]
    # A draw without replacement that favours the heavy and the unusual.
    odds = their_weights * np.sum((some - some.mean(axis=0)) ** 2, axis=1)
    centres = some[np.argsort(-odds / rng.exponential(size=len(some)))[:count]]
    for _ in range(_ROUNDS):
        centres = _step(some, their_weights, centres)[0]
    return _step(vectors, weights, centres)


def _step(vectors: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.sparse import csr_array  # slow to import

    halves = np.vecdot(centres, centres) / 2
    blocks = np.split(vectors, range(_BLOCK, len(vectors), _BLOCK))
    nearest = np.concatenate([(block @ centres.T - halves).argmax(axis=1) for block in blocks])
    labels = (np.cumsum(np.bincount(nearest) > 0) - 1)[nearest]
    members = csr_array((weights, (labels, np.arange(len(vectors)))))
    return members @ vectors / members.sum(axis=1)[:, None], labels
