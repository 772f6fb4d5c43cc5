"""What stands in the demo's courtyards, in metres, with z up. Courts follow one another eastwards, along x.

A wall's site has x along the wall, and y pointing into it.
"""

import numpy as np

from plumbsplat.demo.geometry import Solid
from plumbsplat.demo.shapes import ARCH, BALL, CONE, CUBE, POT
from plumbsplat.demo.site import Site

BAY = 2.4
LENGTH, WIDTH = 6 * BAY, 5 * BAY

_STONE, _CLAY, _WOOD = "marble f0e4cc", "marble cf7a4c", "slats 9a6238"
_BRASS, _VERDIGRIS = "marble f5c04a", "marble 3f8f84"
_WALLS = ["plaster fccb7c", "plaster fcb89c", "plaster ffecd0", "plaster b9d2c8"]
_SHUTTERS = ["slats 3f8f8f", "slats 4a78b0", "slats 5c8c58"]


def build_courtyards(*, courts: int, seed: int) -> list[Solid]:
    """The first court is centred on the origin."""
    site = Site(np.random.default_rng(seed))
    for index in range(courts):
        court = site.at(index * LENGTH, 0)
        _paving(court)
        _fountain(court)
        _loggia(court.at(0, WIDTH / 2), wall=_WALLS[index % 4], shutters=_SHUTTERS[index % 3])
        _garden_wall(court.at(0, -WIDTH / 2, turn=180))
        for x, y in ((-4.8, 4.4), (4.8, 4.4), (-5.4, -4.2), (5.4, -4.2)):
            _orange_tree(court.at(x, y))
        for x in (-BAY, 0, BAY):
            _flower_pot(court.at(x, WIDTH / 2 - 0.8))
        if index:
            _arcade(court.at(-LENGTH / 2, 0, turn=90), bays=5)
    _house(site.at(-LENGTH / 2, 0, turn=90), wall="bricks", shutters=_SHUTTERS[2])
    _house(site.at((courts - 0.5) * LENGTH, 0, turn=-90), wall=_WALLS[1], shutters=_SHUTTERS[1])
    _tower(site.at((courts - 0.5) * LENGTH + 2, WIDTH / 2 + 1))
    return site.solids


def _paving(site: Site) -> None:
    length = (-LENGTH / 2, LENGTH / 2)
    site.box(length, (-WIDTH / 2 - 2.6, WIDTH / 2), (-0.6, 0), "cobbles")
    site.box(length, (WIDTH / 2 - 0.35, WIDTH / 2 + BAY), (-0.6, 0.1), "terracotta")
    site.post(2.3, (-0.1, 0.02), "ashlar")
    site.post(2.0, (-0.1, 0.03), "terracotta")


def _fountain(site: Site) -> None:
    """An octagonal pool, with a brass plumb bob that hangs in a bronze ring."""
    for side in range(8):
        wall = site.at(0, 0, turn=45 * side).at(0, 1.2)
        wall.box((-0.53, 0.53), (-0.08, 0.08), (0, 0.42), "tiles")
        wall.box((-0.555, 0.555), (-0.14, 0.14), (0.42, 0.5 + 0.002 * (side % 2)), _STONE)
    site.post(1.22, (0, 0.34), "water")
    site.post(0.26, (0.3, 0.85), _STONE)
    site.post(0.42, (0.85, 1.05), _STONE, shape=POT)
    ring = site.at(0, 0, 1.8, turn=-35)
    for piece in range(20):
        ring.at(0, 0, roll=18 * piece).box((-0.122, 0.122), (-0.11, 0.11), (0.64, 0.77), _VERDIGRIS)
    ring.post(0.025, (0.2, 0.66), _BRASS)
    ring.post(0.27, (0.0, 0.26), _BRASS, shape=BALL)
    ring.post(0.27, (-0.5, 0.12), _BRASS, shape=CONE)


def _arcade(site: Site, *, bays: int) -> None:
    half = bays * BAY / 2
    for x in np.linspace(-half, half, bays + 1):
        column = site.at(x, 0)
        column.post(0.24, (0, 0.35), _STONE, shape=CUBE)
        column.post(0.15, (0.35, 2.1), _STONE)
        column.post(0.22, (2.05, 2.3), _STONE, shape=POT)
        column.post(0.25, (2.3, 2.4), _STONE, shape=CUBE)
    for x in np.arange(bays) * BAY - half:
        site.box((x, x + BAY), (-0.2, 0.2), (2.4, 3.7), "bricks", shape=ARCH)
    site.box((-half, half), (-0.3, 0.3), (3.7, 3.86), _STONE)


def _loggia(site: Site, *, wall: str, shutters: str) -> None:
    length = (-LENGTH / 2, LENGTH / 2)
    _arcade(site, bays=6)
    site.box(length, (-0.2, BAY + 1), (3.72, 6.4), wall)
    site.box(length, (BAY, BAY + 1), (0, 3.72), "plaster ffecd0")
    site.box(length, (BAY - 0.04, BAY), (0, 1.2), "tiles")
    _eaves(site.at(0, -0.2, 6.4), length)
    for bay in range(6):
        x = (bay - 2.5) * BAY
        _window(site.at(x, -0.2, 4.5), shutters=shutters)
        if bay in (1, 4):
            _door(site.at(x, BAY - 0.04), look=_WOOD)
        else:
            _window(site.at(x, BAY, 1.5), shutters=shutters)


def _house(site: Site, *, wall: str, shutters: str) -> None:
    length = (-WIDTH / 2 - BAY - 0.2, WIDTH / 2 + BAY + 0.2)
    site.box(length, (0, 2), (-0.6, 5.6), wall)
    site.box(length, (-0.06, 0), (0, 0.9), "ashlar")
    _eaves(site.at(0, 0, 5.6), length)
    _door(site.at(0, -0.06), look=shutters)
    site.at(0, 0, 3.1, tilt=25).box((-1.3, 1.3), (-1.1, 0), (-0.03, 0.03), "stripes")
    for x, z in ((-3.4, 1.3), (3.4, 1.3), (-3.4, 3.7), (0, 3.7), (3.4, 3.7)):
        _window(site.at(x, 0, z), shutters=shutters)
    for x in (-1.4, 1.4):
        _flower_pot(site.at(x, -0.5))


def _garden_wall(site: Site) -> None:
    length = (-LENGTH / 2, LENGTH / 2)
    site.box(length, (0, 0.6), (0, 2.6), "ashlar")
    site.box(length, (-0.1, 0.7), (2.6, 2.72), "terracotta")
    site.box((-1.3, 1.3), (-0.05, 0), (0.4, 2.0), "tiles")
    _bench(site.at(0, -0.4))
    for x in (-3.2, 3.2):
        site.box((x - 1.2, x + 1.2), (-0.8, 0), (0, 0.45), "bricks")
        for along in np.linspace(-0.8, 0.8, 4):
            site.ball((x + along, -0.4, 0.6), site.rng.uniform(0.32, 0.45), "leaves")
        for along in np.linspace(-1.1, 1.1, 6):
            site.ball((x + along, 0.15, site.rng.uniform(2.2, 2.8)), site.rng.uniform(0.4, 0.6), "flowers")
    for x in (-5.6, -1.3, 1.1, 5.4):
        cypress, height = site.at(x, 1.6), site.rng.uniform(5.5, 7.5)
        cypress.post(0.75, (-0.3, 0.8 * height), "leaves a8c0b0", shape=BALL)
        cypress.post(0.55, (1.5, height), "leaves a8c0b0", shape=BALL)


def _tower(site: Site) -> None:
    site.post(1.3, (0, 8.4), "ashlar", shape=CUBE)
    site.post(1.45, (8.4, 8.6), _STONE, shape=CUBE)
    for side in range(4):
        face = site.at(0, 0, turn=90 * side)
        face.box((0.85, 1.2), (0.85, 1.2), (8.6, 9.6), "bricks")
        face.box((-1.05, 1.05), (0.85, 1.19), (9.6, 10.7), "bricks", shape=ARCH)
        face.box((1.0, 1.2), (1.0, 1.2), (9.6, 10.7), "bricks")
    site.post(1.45, (10.7, 10.9), _STONE, shape=CUBE)
    site.at(0, 0, 10.9, tilt=180).post(1.35, (-1.9, 0), _VERDIGRIS, shape=CONE)
    site.ball((0, 0, 12.9), 0.2, _BRASS)


def _eaves(site: Site, length: tuple[float, float]) -> None:
    site.box(length, (-0.15, 0.1), (-0.2, 0), _STONE)
    site.at(0, 0, 0.1, tilt=24).box(length, (-0.6, 2.2), (-0.06, 0.06), "terracotta")


def _window(site: Site, *, shutters: str) -> None:
    site.box((-0.48, 0.48), (-0.04, 0), (0, 1.4), _STONE)
    for left in (-0.38, 0.03):
        for bottom, top in ((0.1, 0.85), (0.91, 1.3)):
            site.box((left, left + 0.35), (-0.05, 0), (bottom, top), "marble 3c5068")
    for left in (-0.9, 0.48):
        site.box((left, left + 0.42), (-0.08, 0), (0.03, 1.37), shutters)
    site.box((-0.56, 0.56), (-0.24, 0), (-0.18, 0), _CLAY)
    if site.rng.random() < 0.7:
        for x in (-0.33, 0, 0.33):
            site.ball((x, -0.17, 0.03), site.rng.uniform(0.17, 0.24), "flowers")


def _door(site: Site, *, look: str) -> None:
    site.box((-0.7, 0.7), (-0.04, 0.04), (0, 2.6), look)
    site.box((-0.85, 0.85), (-0.14, 0.06), (1.9, 2.8), "ashlar", shape=ARCH)
    site.box((-0.02, 0.02), (-0.05, 0), (0, 2.6), "marble 303030")
    for left in (-0.85, 0.7):
        site.box((left, left + 0.15), (-0.14, 0.06), (0, 1.9), "ashlar")


def _bench(site: Site) -> None:
    site.box((-0.95, 0.95), (-0.25, 0.25), (0.4, 0.48), _WOOD)
    for left in (-0.8, 0.62):
        site.box((left, left + 0.18), (-0.2, 0.2), (0, 0.4), _STONE)


def _flower_pot(site: Site) -> None:
    site.post(0.26, (0, 0.45), site.rng.choice([_CLAY, "marble 3a6cb0"]), shape=POT)
    for offset in site.rng.uniform(-0.14, 0.14, (3, 3)):
        site.ball(np.add(offset, (0, 0, 0.65)), 0.24, "flowers")


def _orange_tree(site: Site) -> None:
    site.post(0.45, (0, 0.62), _CLAY, shape=POT)
    site.post(0.49, (0.6, 0.7), _CLAY)
    site.post(0.42, (0.6, 0.71), "cobbles 70604c")
    site.post(0.06, (0.7, 1.8), "marble 7a5a40")
    crown = np.array([0, 0, 2.1])
    site.ball(crown, 0.6, "leaves")
    for index, outward in enumerate(site.rng.normal(size=(30, 3))):
        outward /= np.linalg.norm(outward)
        site.ball(crown + 0.48 * outward, 0.27, "leaves")
        if index % 3:
            site.ball(crown + 0.75 * outward, 0.055, "marble ff9a1f")
