"""Anchoring: what the LiDAR says of each Gaussian, and what that leaves the photos free to change.

An *anchored* Gaussian lies on the measured surface. Only beams move it along the normal, and on a plane it lies flat.
A *blocking* one stands in the beams' way, and fades. All others are *unseen*, and answer to the photos.
"""

import math

import numpy as np
import quadrants as qd

from plumbsplat.device import Lanes, kernel
from plumbsplat.device.simd import (
    block_of,
    filled,
    greater,
    has_bit,
    load,
    load_many,
    piece_count,
    place,
    root,
    store,
    store_many,
    zeros,
)
from plumbsplat.device.teams import in_chunks
from plumbsplat.render import Gaussians, Gradients, Statistics
from plumbsplat.render.algebra import dot, plus_scaled, scaled
from plumbsplat.render.gaussians import cluster_count, load_parameters
from plumbsplat.render.layout import Column
from plumbsplat.train.layout import Anchor, Label
from plumbsplat.train.optim.adam import rate_decay
from plumbsplat.train.optim.flat import pull_to_plane
from plumbsplat.train.optim.tables import Inherit, TrainedGaussians
from plumbsplat.train.parts import Update
from plumbsplat.train.settings import Settings
from plumbsplat.train.surface import Surface

_FADE = 1.0
"""A blocking Gaussian's opacity logit drops by this whenever it is labelled so."""
_FEWEST_BEAMS = 0.5
"""With less weight than this, beams have not yet said anything of a Gaussian."""
_REMEMBERED_BEAMS = 8.0
"""The weight that carries over from one labelling to the next."""


class Anchors:
    def __init__(self, model: TrainedGaussians, surface: Surface, settings: Settings) -> None:
        self._model, self._surface, self._settings = model, surface, settings
        self.table = model.add_table("anchors", Anchor.WIDTH, Inherit.ALL)

    def labels(self) -> np.ndarray:
        """(count,): each Gaussian's `Label`."""
        return self._model.read(self.table, slice(Anchor.LABEL, Anchor.LABEL + 1))[:, 0].astype(np.uint8)

    def relabel(self) -> None:
        """Give every Gaussian exactly one label, from the shares of its weight that beams saw where.

        Blocking: most lay before their returns. Anchored: most lay at them, and it lies on a sample of the surface.
        """
        gaussians, samples, rows = self._model.gaussians, self._surface.samples, self._model.read(self.table)
        weights = rows[:, Anchor.WEIGHT : Anchor.WEIGHT_WITHIN + 1]
        weights *= _REMEMBERED_BEAMS / np.maximum(weights[:, :1], _REMEMBERED_BEAMS)
        seen, before, within = weights.T
        positions, logits = gaussians.read("positions"), gaussians.read("opacity_logits")
        nearest, on_patch = self._surface.nearest(np.nan_to_num(positions))
        # Where too few beams have come to say otherwise, lying on the measured surface is evidence enough.
        anchored = on_patch & (within + _FEWEST_BEAMS > 0.5 * (seen + _FEWEST_BEAMS))
        blocking = ~anchored & (seen >= _FEWEST_BEAMS) & (before > 0.5 * seen)
        logits[blocking] -= _FADE
        normals = anchored[:, None] * samples.normals[nearest]

        rows[:, Anchor.LABEL] = np.select([anchored, blocking], [Label.ANCHORED, Label.BLOCKING], Label.UNSEEN)
        rows[:, Anchor.NORMAL : Anchor.IS_FLAT], rows[:, Anchor.IS_FLAT] = normals, anchored & samples.flat[nearest]
        rows[:, Anchor.HEIGHT], rows[:, Anchor.OPACITY_LOGIT] = np.vecdot(normals, positions), logits[:, 0]
        self._model.write(self.table, 0, rows)
        gaussians.write("opacity_logits", logits)

    def follow_beams(self, update: Update) -> None:
        """Count a batch of beams, and move the positions by them, on a moment of their own that no label restrains."""
        settings = self._settings
        rate = settings.laser_rate * settings.final_laser_rate**update.progress
        scales = self._surface.sensor_noise, settings.laser_weight, rate
        _follow(self._model.gaussians, update.gradients, update.statistics, self.table.array, *scales)

    def constrain(self, update: Update) -> None:
        """Undo what Adam's step did against the labels. It is the step that is projected, not the gradient, which Adam
        rescales by coordinate."""
        fading = rate_decay(self._settings, update.progress) * self._settings.opacity_rate
        _constrain(self._model.gaussians, update.gradients, self.table.array, math.log(self._surface.thickness), fading)


@kernel
def _follow(
    gaussians: Gaussians,
    gradients: Gradients,
    statistics: Statistics,
    table: Lanes,
    sensor_noise: qd.f32,
    weight: qd.f32,
    rate: qd.f32,
) -> None:
    """The gradient is scaled so that one beam, well off, gives 1. Less than that takes less than a full step."""
    in_chunks(256)
    for piece in range(piece_count(cluster_count(gaussians))):
        if gradients.touched[block_of(piece)] != 0:
            at, row = place(piece, Anchor.WIDTH), place(piece, Column.WIDTH)
            seen, before, within, rms = load_many(table, at, Anchor.WEIGHT, 4)
            noise = greater(0.5 * gaussians.filters[piece], filled(sensor_noise))
            gradient = scaled(load_many(gradients.parameters, row, Column.POSITION, 3), noise * filled(1 / weight))
            is_touched = has_bit(gradients.touched[block_of(piece)], piece)
            rms = qd.select(is_touched, root(0.8 * rms * rms + 0.2 * dot(gradient, gradient)), rms)
            seen += statistics.weight[piece]
            before += statistics.weight_before[piece]
            within += statistics.weight_within[piece]
            store_many(table, at, Anchor.WEIGHT, [seen, before, within, rms])

            position = load_parameters(gaussians, piece, Column.POSITION, 3)
            moved = plus_scaled(position, gradient, filled(-rate) * noise / greater(rms, 1.0))
            store_many(gaussians.parameters, row, Column.POSITION, moved)
            store(table, at, Anchor.HEIGHT, dot(load_many(table, at, Anchor.NORMAL, 3), moved))


@kernel
def _constrain(gaussians: Gaussians, gradients: Gradients, table: Lanes, log_thickness: qd.f32, fading: qd.f32) -> None:
    in_chunks(256)
    for piece in range(piece_count(cluster_count(gaussians))):
        if gradients.touched[block_of(piece)] != 0:
            at, row = place(piece, Anchor.WIDTH), place(piece, Column.WIDTH)
            is_touched = has_bit(gradients.touched[block_of(piece)], piece)
            share, normal = qd.select(is_touched, zeros() + 1, 0.0), load_many(table, at, Anchor.NORMAL, 3)
            is_flat, height = load_many(table, at, Anchor.IS_FLAT, 2)
            pull_to_plane(gaussians, piece, normal, height, share, share * is_flat, filled(log_thickness))

            fades = is_touched & (load(table, at, Anchor.LABEL) == qd.static(float(Label.BLOCKING)))
            faded = load(table, at, Anchor.OPACITY_LOGIT) - qd.select(fades, filled(fading), 0.0)
            store(table, at, Anchor.OPACITY_LOGIT, faded)
            logit = load(gaussians.parameters, row, Column.OPACITY_LOGIT)
            store(gaussians.parameters, row, Column.OPACITY_LOGIT, qd.select(fades, faded, logit))
