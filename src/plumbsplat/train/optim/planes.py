"""Holding Gaussians on the floors, walls and ceilings that stereo found.

Photos do not mind where a bare wall is, and would rather sink a glossy floor to show its reflections. So each step
pulls these Gaussians part of the way back onto their plane, and turns them flat. Where the photos insist, they win.
"""

import numpy as np
import quadrants as qd
from scipy.spatial import KDTree

from plumbsplat.device import Lanes, download, kernel
from plumbsplat.device.simd import block_of, has_bit, load_many, logarithm, piece_count, place
from plumbsplat.device.teams import in_chunks
from plumbsplat.render import Gaussians, Gradients
from plumbsplat.render.gaussians import cluster_count
from plumbsplat.stereo import Kind, Survey
from plumbsplat.train.layout import Held
from plumbsplat.train.optim.flat import pull_to_plane
from plumbsplat.train.optim.tables import Inherit, TrainedGaussians
from plumbsplat.train.parts import Update

_TEXTURED = 0.3
"""A plane with texture of its own is held with this share of the stiffness."""
_FADE = 1.0
_SUNKEN = 4, 60
"""A Gaussian between so many of its 3D filters below a floor fades. Lower ones may be on the storey below."""


class PlanePrior:
    """Holds the Gaussians that start on the survey's planes, and their children."""

    def __init__(self, model: TrainedGaussians, survey: Survey, stiffness: float) -> None:
        self._model, self._floors, self._stiffness = model, survey.floors, stiffness
        self.table = model.add_table("planes", Held.WIDTH, Inherit.ALL)
        if len(survey.pixels.kinds):
            positions, filters = self._read()
            pixels = survey.pixels.take(
                KDTree(survey.pixels.points, balanced_tree=False).query(positions, eps=0.5, workers=-1)[1]
            )
            heights = np.vecdot(pixels.normals, pixels.points)
            is_held = pixels.normals.any(axis=1) & (np.abs(np.vecdot(pixels.normals, positions) - heights) < filters)
            shares = stiffness * np.where(pixels.kinds == Kind.BARE_PLANE, 1, _TEXTURED)
            model.write(self.table, 0, is_held[:, None] * np.column_stack([pixels.normals, heights, shares]))

    def fade_sunken(self) -> None:
        """Fade those that lie just under a floor, which would otherwise take its place."""
        if self._floors:
            (positions, filters), logits = self._read(), self._model.gaussians.read("opacity_logits")
            is_sunken = np.zeros(len(logits), bool)
            for floor in self._floors:
                depths = -(positions @ floor.plane[:3] + floor.plane[3]) / filters
                rows = np.flatnonzero((depths > _SUNKEN[0]) & (depths < _SUNKEN[1]))
                is_sunken[rows] |= floor.frames(positions[rows])
            self._model.gaussians.write("opacity_logits", logits - _FADE * is_sunken[:, None])

    def constrain(self, update: Update) -> None:
        _constrain(self._model.gaussians, update.gradients, self.table.array)

    def _read(self) -> tuple[np.ndarray, np.ndarray]:
        gaussians = self._model.gaussians
        return gaussians.read("positions"), download(gaussians.filters, gaussians.count) + 1e-30


@kernel
def _constrain(gaussians: Gaussians, gradients: Gradients, table: Lanes) -> None:
    in_chunks(256)
    for piece in range(piece_count(cluster_count(gaussians))):
        if gradients.touched[block_of(piece)] != 0:
            x, y, z, height, stiffness = load_many(table, place(piece, Held.WIDTH), 0, Held.WIDTH)
            share = qd.select(has_bit(gradients.touched[block_of(piece)], piece), stiffness, 0.0)
            pull_to_plane(
                gaussians, piece, [x, y, z], height, share, share, logarithm(0.5 * gaussians.filters[piece] + 1e-30)
            )
