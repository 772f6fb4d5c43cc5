"""A passer-by, who is somewhere else at every stop."""

import numpy as np

from plumbsplat.demo.geometry import Geometry, Solid
from plumbsplat.demo.shapes import BALL, CUBE
from plumbsplat.demo.site import Site

_DISTANCES = 0.65, 0.9  # from the rig, in metres
_CLEARANCE = 0.45  # between the person's axis and whatever stands beyond
_SKIN, _JACKET, _TROUSERS = "plaster e0a888", "stripes 7080ff", "slats 38404c"


def passer_by(geometry: Geometry, rig: np.ndarray, rng: np.random.Generator) -> list[Solid]:
    """A person in mid-stride on free ground, within a metre of the position `rig` (3,)."""
    bearings, distance = rng.uniform(0, 2 * np.pi, 32), rng.uniform(*_DISTANCES)
    directions = np.stack([np.cos(bearings), np.sin(bearings), np.zeros_like(bearings)])
    room, _ = geometry.cast(np.array([[rig[0]], [rig[1]], [0.3]]), directions)
    x, y, _ = rig + distance * directions[:, np.minimum(room, distance + _CLEARANCE).argmax()]

    site = Site(rng).at(x, y, turn=rng.uniform(0, 360))
    site.ball((0, 0, 1.68), 0.12, _SKIN)
    site.box((-0.24, 0.24), (-0.16, 0.16), (0.7, 1.6), _JACKET, shape=BALL)
    site.box((-0.21, 0.21), (-0.12, 0.12), (0.85, 1.48), _JACKET, shape=CUBE)
    for side in (-1, 1):
        site.at(0.11 * side, 0, 0.9, tilt=15 * side).post(0.09, (-0.93, 0), _TROUSERS)
        site.at(0.27 * side, 0, 1.46, tilt=-20 * side).post(0.055, (-0.65, 0), _JACKET)
    return site.solids
