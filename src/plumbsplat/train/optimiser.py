"""Adam on the Gaussians that a ray hit, a thread each, within what the laser's labels allow."""

import math
from dataclasses import dataclass, replace

import numpy as np
import quadrants as qd

from plumbsplat.device import Lanes, lanes, write
from plumbsplat.device.simd import Value, hypot, peek, pieces, poke
from plumbsplat.render import Gradients
from plumbsplat.render.algebra import read, read3, rotation, write3
from plumbsplat.render.gaussians import enclose
from plumbsplat.render.layout import Column, Seen
from plumbsplat.train.layout import Label, Rate, Tally
from plumbsplat.train.settings import Settings
from plumbsplat.train.table import LOG_SCALE, POSITION, WXYZ, Table

FILTER_PIXELS = 0.2**0.5
"""The 3D filter's standard deviation, in pixels of the view that sees a Gaussian most finely."""
_PIXELS_A_TURN = 5
"""About how far a unit of a quaternion moves a Gaussian's edge."""


@dataclass
class _Rules:
    beta1: qd.f32
    beta2: qd.f32
    flattening: qd.f32
    log_thickness: qd.f32
    widest: qd.f32
    """In 3D filters."""


class Optimiser:
    """For photos with this `focal` length. An anchored Gaussian's thinnest scale does not grow past `thickness`."""

    def __init__(self, settings: Settings, *, focal: float, thickness: float = 1.0) -> None:
        # Seeds are wrong by angles rather than by pixels, so finer photos need longer steps.
        self._settings = replace(settings, position_rate=settings.position_rate * float(np.clip(focal / 100, 1, 4)))
        self._rates, widest = lanes(Rate.COUNT * Column.WIDTH), settings.widest * max(focal, 100) / FILTER_PIXELS
        self._rules = _Rules(settings.beta1, settings.beta2, settings.flattening, math.log(thickness), widest)

    def step(
        self, table: Table, gradients: Gradients, progress: float, *, shrink: float = 1.0, looks_only: bool = False
    ) -> None:
        """The photo was `shrink` times smaller than its own size. `looks_only` heeds only size, opacity and colour."""
        rates = _rates(self._settings, progress)
        rates[Rate.HEEDED, looks_only * Column.OPACITY_LOGIT :] = rates[Rate.HEEDED, LOG_SCALE] = 1
        rates[Rate.FLOOR], calm = 1e-12, self._settings.calm / shrink**2
        rates[Rate.FLOOR, WXYZ] += _PIXELS_A_TURN * calm
        rates[Rate.FLOOR_OVER_FILTER, POSITION] = FILTER_PIXELS / shrink * calm
        write(self._rates, rates)
        _adam(table, gradients, self._rates, self._rules)
        enclose(table.gaussians)


def _rates(settings: Settings, progress: float) -> np.ndarray:
    """(Rate.COUNT, Column.WIDTH), with the first two rows filled."""
    rates = np.zeros((Rate.COUNT, Column.WIDTH))
    plain, per_filter = rates[Rate.PLAIN], rates[Rate.PER_FILTER]
    per_filter[POSITION] = settings.position_rate / FILTER_PIXELS * settings.final_position_rate**progress
    plain[LOG_SCALE], plain[WXYZ] = settings.scale_rate, settings.rotation_rate
    plain[Column.OPACITY_LOGIT] = settings.opacity_rate
    degrees = np.tile(np.sqrt(np.arange(16)).astype(int), 3)
    higher = settings.harmonics_rate * (degrees <= 8 * progress)
    plain[Column.HARMONICS :] = np.where(degrees == 0, settings.colour_rate, higher)
    plain *= settings.final_rates ** np.interp(progress, [settings.densify_until, 1], [0, 1])
    return rates


@qd.kernel(fastcache=True)
def tally_view(table: Table, gradients: Gradients, filter_per_pixel: qd.f32) -> None:
    """Note what a photo saw of each Gaussian, and tighten the 3D filters to it."""
    qd.loop_config(block_dim=256)
    for index in range(table.gaussians.count):
        if gradients.touched[index]:
            at, tally = index * Column.WIDTH, index * Tally.WIDTH
            blur = filter_per_pixel * peek(gradients.rows, at + Seen.PIXEL)
            if 0 < blur < peek(table.gaussians.rows, at + Column.FILTER):
                poke(table.gaussians.rows, at + Column.FILTER, blur)
            pull = peek(gradients.rows, at + Seen.PULL) + peek(gradients.rows, at + Seen.PULL + 1)
            seen = qd.Vector([1.0, pull, peek(gradients.rows, at + Seen.WEIGHT)])
            write3(table.tallies, tally + Tally.VIEWS, read3(table.tallies, tally + Tally.VIEWS) + seen)


@qd.kernel(fastcache=True)
def _adam(table: Table, gradients: Gradients, rates: Lanes, rules: _Rules) -> None:
    qd.loop_config(block_dim=256)
    for index in range(table.gaussians.count):
        if gradients.touched[index]:
            at, tally, count = index * Column.WIDTH, index * Tally.WIDTH, 2 * pieces(rates)
            position, blur = read3(table.gaussians.rows, at), peek(table.gaussians.rows, at + Column.FILTER)
            opacity_logit = peek(table.gaussians.rows, at + Column.OPACITY_LOGIT)
            beta1, beta2 = rules.beta1, rules.beta2
            first_bias = beta1 * table.tallies[tally + Tally.FIRST_BIAS] + (1 - beta1)
            second_bias = beta2 * table.tallies[tally + Tally.SECOND_BIAS] + (1 - beta2)
            table.tallies[tally + Tally.FIRST_BIAS], table.tallies[tally + Tally.SECOND_BIAS] = first_bias, second_bias
            unbias, sharpness = qd.sqrt(second_bias) / first_bias, 1 / qd.max(blur, 1e-12)
            for piece in range(count):
                here = index * count + piece
                gradient = gradients.rows[here] * rates[Rate.HEEDED * count + piece]
                mean = beta1 * table.means[here] + (1 - beta1) * gradient
                spread = hypot(qd.sqrt(beta2) * table.spreads[here], qd.sqrt(1 - beta2) * gradient)
                rate = rates[Rate.PLAIN * count + piece] + blur * rates[Rate.PER_FILTER * count + piece]
                floor = rates[Rate.FLOOR * count + piece] + sharpness * rates[Rate.FLOOR_OVER_FILTER * count + piece]
                step = rate * unbias * mean / (spread + qd.sqrt(second_bias) * floor)
                table.gaussians.rows[here] = table.gaussians.rows[here] - step
                table.means[here], table.spreads[here] = mean, spread
            if blur > 0:
                _tame_scales(
                    table.gaussians.rows, at, blur, rules.flattening * peek(rates, Column.LOG_SCALE), rules.widest
                )
            if table.tallies[tally + Tally.LABEL] == Label.ANCHORED:
                # The normal part comes out of the step, not of the gradient, which Adam rescales by coordinate.
                normal, moved = read3(table.tallies, tally + Tally.NORMAL), read3(table.gaussians.rows, at)
                write3(table.gaussians.rows, at, moved - normal * normal.dot(moved - position))
                if table.tallies[tally + Tally.FLAT] > 0:
                    _lay_flat(table.gaussians.rows, at, normal, rules.log_thickness)
            elif table.tallies[tally + Tally.LABEL] == Label.BLOCKING:
                poke(table.gaussians.rows, at + Column.OPACITY_LOGIT, opacity_logit - peek(rates, Column.OPACITY_LOGIT))


@qd.func
def _tame_scales(rows: Lanes, at: Value, blur: Value, thinning: Value, widest: Value) -> None:
    """Photos say little about a Gaussian's depth along their rays, so it thins unless they object.

    Far below the filter a scale has no gradient to come back by, so it stops there.
    """
    log_scales = read3(rows, at + Column.LOG_SCALE)
    log_scales = log_scales - qd.select(log_scales == log_scales.min(), thinning, 0.0)
    write3(rows, at + Column.LOG_SCALE, qd.max(qd.min(log_scales, qd.log(widest * blur)), qd.log(blur) - 3))


@qd.func
def _lay_flat(rows: Lanes, at: Value, normal: Value, log_thickness: Value) -> None:
    """Turn a Gaussian's axis that is nearest the normal onto it, and keep it thin along that axis."""
    wxyz = read(rows, at + Column.WXYZ, 4).normalized(1e-20)
    axes, upright, thin = rotation(wxyz), normal, 0
    best = -1.0
    for k in qd.static(range(3)):
        cos = axes[:, k].dot(normal)
        if qd.abs(cos) > best:
            best, upright, thin = qd.abs(cos), axes[:, k] * qd.select(cos < 0, -1.0, 1.0), k
    w, v, xyz = 1 + best, upright.cross(normal), qd.Vector([wxyz[1], wxyz[2], wxyz[3]])
    length = qd.sqrt(w * w + v.norm_sqr())
    poke(rows, at + Column.WXYZ, (w * wxyz[0] - v.dot(xyz)) / length)
    write3(rows, at + Column.WXYZ + 1, (w * xyz + wxyz[0] * v + v.cross(xyz)) / length)
    poke(rows, at + Column.LOG_SCALE + thin, qd.min(peek(rows, at + Column.LOG_SCALE + thin), log_thickness))
