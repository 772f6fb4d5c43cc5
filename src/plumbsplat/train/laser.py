"""The laser's losses. For a beam with measured range ρ, noise σ, margin m and cosine of incidence c:

    c · Huber((stopping depth - ρ) / σ)  +  free · c · (1 - light at ρ - m)  +  hole · (light at the far end)

The last term is all that reaches a beam that never stops. The factor c turns an error along a grazing beam into
one across the surface.
"""

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Lanes, Pool, lanes
from plumbsplat.device.simd import peek, poke
from plumbsplat.lidar import Scans
from plumbsplat.render import Gradients, Renderer
from plumbsplat.render.algebra import ray_place, read3, write3
from plumbsplat.render.layout import Column, Out, Ray, Seen, Size
from plumbsplat.train.beams import Beams, Sectors
from plumbsplat.train.layout import Tally
from plumbsplat.train.order import Order
from plumbsplat.train.settings import Settings
from plumbsplat.train.surface import Surface
from plumbsplat.train.table import Table


class Laser:
    def __init__(self, scans: Scans, surface: Surface, settings: Settings, rng: np.random.Generator) -> None:
        self.noise, self.settings = scans.noise, settings
        self.renderer, self.pool = Renderer(darkest=settings.darkest), Pool()
        self._sectors = Sectors(scans, surface, rng)
        self._order = Order(len(self._sectors), rng)

    def pull(self, table: Table, turn: int, progress: float) -> Gradients:
        """Trace the sector whose turn it is, and give the gradients for the optimiser.

        With anchoring, the beams are counted and the positions take the laser's step here, on its own moment,
        where no label restrains it.
        """
        gradients = self.gradients(table, self._sectors[self._order[turn]])
        if self.settings.anchor:
            rate = self.settings.laser_rate * self.settings.final_laser_rate**progress
            _follow(table, gradients, self.noise, self.settings.laser_weight, rate)
        return gradients

    def gradients(self, table: Table, beams: Beams) -> Gradients:
        settings, count = self.settings, beams.bundle.packets * Size.PACKET
        self.renderer.aim(table.gaussians, beams.bundle, beams.poses)
        traced, slopes = self.renderer.composite(geometry=True), self.pool("slopes", lanes, count * Out.WIDTH)
        weights = settings.laser_weight * np.array([1, settings.free_space_weight, settings.hole_weight])
        _slopes(beams.bundle.rays, beams.trust, traced, slopes, count, *weights.tolist())
        return self.renderer.backward(slopes, geometry=True, counts=True)


@qd.kernel(fastcache=True)
def _slopes(
    rays: Lanes,
    trust: Floats,
    traced: Lanes,
    slopes: Lanes,
    count: qd.i32,
    ranging: qd.f32,
    free: qd.f32,
    hole: qd.f32,
) -> None:
    qd.loop_config(block_dim=256)
    for lane in range(count):
        depth = peek(traced, ray_place(lane, Out.WIDTH, Out.DEPTH))
        measured = peek(rays, ray_place(lane, Ray.WIDTH, Ray.MARK))
        cosine, noise = trust[ray_place(lane, 2, 0)], qd.max(trust[ray_place(lane, 2, 1)], 1e-6)
        huber_slope = qd.max(qd.min(depth - measured, 2 * noise), -2 * noise) / (2 * noise * noise)
        poke(slopes, ray_place(lane, Out.WIDTH, Out.DEPTH), ranging * cosine * huber_slope)
        poke(slopes, ray_place(lane, Out.WIDTH, Out.LIGHT), -free * cosine)
        poke(slopes, ray_place(lane, Out.WIDTH, Out.OPACITY), -hole)


@qd.kernel(fastcache=True)
def _follow(table: Table, gradients: Gradients, sensor_noise: qd.f32, weight: qd.f32, rate: qd.f32) -> None:
    """The gradient is scaled so that one beam, well off, gives 1. Less than that takes less than a full step."""
    qd.loop_config(block_dim=256)
    for index in range(table.gaussians.count):
        if gradients.touched[index]:
            at, tally = index * Column.WIDTH, index * Tally.WIDTH
            counts = read3(table.tallies, tally + Tally.SEEN) + read3(gradients.rows, at + Seen.WEIGHT)
            write3(table.tallies, tally + Tally.SEEN, counts)
            noise = qd.max(sensor_noise, peek(table.gaussians.rows, at + Column.FILTER) / 2)
            gradient = noise / weight * read3(gradients.rows, at + Column.POSITION)
            spread = qd.sqrt(0.8 * table.tallies[tally + Tally.LASER_SPREAD] ** 2 + 0.2 * gradient.norm_sqr())
            table.tallies[tally + Tally.LASER_SPREAD] = spread
            step = rate * noise * gradient / qd.max(spread, 1.0)
            write3(table.gaussians.rows, at, read3(table.gaussians.rows, at) - step)
            write3(gradients.rows, at + Column.POSITION, qd.Vector.zero(qd.f32, 3))
