"""Adam on the Gaussians that a ray hit. Each counts its own steps.

By way of the 3D filter, positions move and are judged in pixels, whatever their distance and the scene's units.
"""

import math
from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Lanes, kernel
from plumbsplat.device.simd import (
    Value,
    block_of,
    filled,
    greater,
    has_bit,
    lesser,
    load,
    load_many,
    logarithm,
    piece_count,
    place,
    root,
    store,
    store_many,
    zeros,
)
from plumbsplat.device.teams import in_chunks
from plumbsplat.render import Gaussians, Gradients
from plumbsplat.render.gaussians import cluster_count
from plumbsplat.render.layout import Column
from plumbsplat.train.optim.tables import Inherit, TrainedGaussians
from plumbsplat.train.parts import Update
from plumbsplat.train.settings import Settings

FILTER_PIXELS = 0.2**0.5
"""The 3D filter's standard deviation, in pixels of the view that sees a Gaussian most finely."""
_PIXELS_A_TURN = 5
"""About how far a unit of a quaternion moves a Gaussian's edge."""
_REFERENCE_FOCAL, _MOST_HASTE = 100, 4
"""The rates suit this focal length in pixels. A seed's error is an angle, so finer photos need longer steps."""


@dataclass
class _Moments:
    exp_avg: Lanes
    exp_avg_sq: Lanes
    corrections: Lanes
    """(clusters, 2, 32): 1 - β₁ᵗ and 1 - β₂ᵗ, for the steps that each Gaussian took part in."""


@dataclass
class _Rules:
    position: qd.f32
    """The rates. This one is in 3D filters."""
    scale: qd.f32
    rotation: qd.f32
    opacity: qd.f32
    colour: qd.f32
    harmonics: qd.f32
    columns: qd.i32
    """The harmonics' degrees are taken up one by one. Columns from this one on do not move yet."""
    position_eps: qd.f32
    """Without Adam's ε, a Gaussian that the photos barely constrain would wander at the full rate. Times its filter."""
    rotation_eps: qd.f32
    moves: qd.f32
    """1 to heed the gradients for positions, else 0."""
    turns: qd.f32
    beta1: qd.f32
    beta2: qd.f32
    flattening: qd.f32
    fading: qd.f32
    widest: qd.f32
    """In 3D filters."""


def rate_decay(settings: Settings, progress: float) -> float:
    """The share of its first rate that each but the position's has, which falls once densification is over."""
    return float(
        settings.final_rates ** (max(progress - settings.densify_until, 0) / max(1 - settings.densify_until, 1e-9))
    )


class GaussianAdam:
    """For photos with this `focal` length, in pixels."""

    def __init__(self, model: TrainedGaussians, settings: Settings, *, focal: float) -> None:
        self._model, self._settings, self._focal = model, settings, max(focal, _REFERENCE_FOCAL)
        widths = {"exp_avg": Column.WIDTH, "exp_avg_sq": Column.WIDTH, "corrections": 2}
        self._tables = [model.add_table(name, width, Inherit.UNSPLIT) for name, width in widths.items()]

    def step(self, update: Update) -> None:
        settings, batch, progress = self._settings, update.batch, update.progress
        decay, calm = rate_decay(settings, progress), settings.calm / batch.shrink**2
        haste = min(self._focal / _REFERENCE_FOCAL, _MOST_HASTE)
        degree = min(math.floor(progress / settings.harmonics_every), 3)
        rules = _Rules(
            position=haste * settings.position_rate / FILTER_PIXELS * settings.final_position_rate**progress,
            scale=decay * settings.scale_rate,
            rotation=decay * settings.rotation_rate,
            opacity=decay * settings.opacity_rate,
            colour=decay * settings.colour_rate,
            harmonics=decay * settings.harmonics_rate,
            columns=Column.HARMONICS + 3 * (degree + 1) ** 2,
            position_eps=FILTER_PIXELS / batch.shrink * calm,
            rotation_eps=_PIXELS_A_TURN * calm,
            moves=float(batch.moves),
            turns=float(batch.turns),
            beta1=settings.beta1,
            beta2=settings.beta2,
            flattening=settings.flattening,
            fading=settings.fading * batch.fades,
            widest=settings.widest * self._focal / FILTER_PIXELS,
        )
        _step(self._model.gaussians, update.gradients, _Moments(*(table.array for table in self._tables)), rules)


@kernel
def _step(gaussians: Gaussians, gradients: Gradients, moments: _Moments, rules: _Rules) -> None:
    in_chunks(64)
    for piece in range(piece_count(cluster_count(gaussians))):
        if gradients.touched[block_of(piece)] != 0:
            at, blur = place(piece, Column.WIDTH), gaussians.filters[piece]
            is_touched = has_bit(gradients.touched[block_of(piece)], piece)
            share1 = qd.select(is_touched, filled(1 - rules.beta1), 0.0)
            share2 = qd.select(is_touched, filled(1 - rules.beta2), 0.0)
            first, second = load_many(moments.corrections, place(piece, 2), 0, 2)
            first += share1 * (1 - first)
            second += share2 * (1 - second)
            store_many(moments.corrections, place(piece, 2), 0, [first, second])
            root_second = root(second) + 1e-9
            unbias = qd.select(is_touched, root_second / greater(first, 1e-9), 0.0)

            for column in range(Column.WIDTH):
                rate, eps, heeded = _rules_of(rules, column, blur)
                gradient = load(gradients.parameters, at, column) * heeded
                exp_avg, exp_avg_sq = load(moments.exp_avg, at, column), load(moments.exp_avg_sq, at, column)
                exp_avg += share1 * (gradient - exp_avg)
                exp_avg_sq += share2 * (gradient * gradient - exp_avg_sq)
                store(moments.exp_avg, at, column, exp_avg)
                store(moments.exp_avg_sq, at, column, exp_avg_sq)
                step = rate * unbias * exp_avg / (root(exp_avg_sq) + root_second * eps)
                store(gaussians.parameters, at, column, load(gaussians.parameters, at, column) - step)
            _tame_scales(gaussians, at, blur, is_touched & (blur > 0), rules)
            logit = load(gaussians.parameters, at, Column.OPACITY_LOGIT)
            faded = qd.select(is_touched, logit - filled(rules.fading * rules.opacity), logit)
            store(gaussians.parameters, at, Column.OPACITY_LOGIT, faded)


@qd.func
def _rules_of(rules: _Rules, column: Value, blur: Value) -> Value:
    """A column's rate, its ε, and the factor on its gradient."""
    rate, eps, heeded = filled(qd.select(column < rules.columns, rules.harmonics, 0.0)), zeros() + 1e-12, zeros() + 1
    if column < Column.LOG_SCALE:
        rate, heeded = filled(rules.position) * blur, filled(rules.moves)
        eps += filled(rules.position_eps) / greater(blur, 1e-12)
    elif column < Column.WXYZ:
        rate = filled(rules.scale)
    elif column < Column.OPACITY_LOGIT:
        rate, heeded = filled(rules.rotation), filled(rules.turns)
        eps += filled(rules.rotation_eps)
    elif column < Column.HARMONICS + 3:
        rate = filled(qd.select(column == Column.OPACITY_LOGIT, rules.opacity, rules.colour))
    return rate, eps, heeded


@qd.func
def _tame_scales(gaussians: Gaussians, at: Value, blur: Value, is_due: Value, rules: _Rules) -> None:
    """Photos say little about a Gaussian's depth along their rays, so it thins unless they object.

    Far below the filter a scale has no gradient to come back by, so it stops there.
    """
    log_scales, log_blur = load_many(gaussians.parameters, at, Column.LOG_SCALE, 3), logarithm(greater(blur, 1e-30))
    thinnest, widest = (
        lesser(lesser(log_scales[0], log_scales[1]), log_scales[2]),
        log_blur + filled(qd.log(rules.widest)),
    )
    for k in qd.static(range(3)):
        thinned = qd.select(log_scales[k] == thinnest, thinnest - filled(rules.flattening * rules.scale), log_scales[k])
        tamed = qd.select(is_due, greater(lesser(thinned, widest), log_blur - 3), log_scales[k])
        store(gaussians.parameters, at, Column.LOG_SCALE + k, tamed)
