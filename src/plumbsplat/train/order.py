"""The order in which photos and sectors take their turns."""

import itertools
from collections.abc import Iterator

import numpy as np


def shuffled_forever(count: int, rng: np.random.Generator) -> Iterator[int]:
    return itertools.chain.from_iterable(rng.permutation(count).tolist() for _ in itertools.count())
