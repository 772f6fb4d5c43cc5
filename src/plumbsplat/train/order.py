"""The order in which photos and sectors take their turns."""

import numpy as np


class Order:
    """Each round is shuffled afresh. Any turn can be asked for, so a resumed run goes on as an unbroken one would."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._count, self._seed = count, int(rng.integers(1 << 32))
        self._round, self._shuffled = -1, np.zeros(0, int)

    def __getitem__(self, turn: int) -> int:
        number, place = divmod(turn, self._count)
        if number != self._round:
            self._round, self._shuffled = number, np.random.default_rng([self._seed, number]).permutation(self._count)
        return int(self._shuffled[place])
