"""Fitting the background. It has far more numbers than the rest of the appearance, so they stay on the device."""

from collections.abc import Mapping

import numpy as np
import quadrants as qd
from scipy.ndimage import distance_transform_edt, uniform_filter

from plumbsplat.appearance import Background, Picture, PictureGradients, upload_background
from plumbsplat.device import Floats, Lanes, Vectors, download, kernel, upload, vectors
from plumbsplat.device.simd import bilinear_at, bilinear_cell, peek, peek3
from plumbsplat.device.teams import in_chunks
from plumbsplat.render.algebra import times_transposed
from plumbsplat.render.sphere import resampled, unfold
from plumbsplat.train.layout import Openness
from plumbsplat.train.parts import StateDict
from plumbsplat.train.sky import Sky

_SAMPLES = 24_000
"""Of a photo's rays, for one step."""
_CARRIED = 0.1
"""How far what was learnt carries, as a share of the table's side."""


class BackgroundFit:
    """Descends by the gradients of some clear rays, where the sky is open. Under L1 they are of about one size."""

    def __init__(self, sky: Sky) -> None:
        self.on_device, self._openness = upload_background(sky.background), upload(sky.openness, vectors(1))
        self._first = sky.background
        self._is_learnt = bool(sky.openness.any())

    def read(self) -> np.ndarray:
        """(side, side, 3)."""
        side = self.on_device.side
        return download(self.on_device.table, side, side, 4)[..., :3].clip(0).astype(float)

    def finished(self) -> np.ndarray:
        """As `read`, but with what was learnt carried on into the directions beside it that no photo showed."""
        table = self.read()
        if table.shape != self._first.shape or not self._is_learnt:
            return table
        changes = table - self._first
        is_unseen = np.abs(changes).max(axis=2) < 1e-5
        distances, nearest = distance_transform_edt(is_unseen, return_indices=True)
        carried = uniform_filter(changes[*nearest], (len(table) // 32 | 1,) * 2 + (1,))
        carried *= (is_unseen * np.exp(-distances / (_CARRIED * len(table))))[..., None]
        return resampled(table + carried, len(table)).clip(0)

    def step(self, picture: Picture, gradients: PictureGradients, *, focal: float, rate: float, turn: int) -> None:
        """`focal` is the photo's, in pixels. Each `turn` takes other rays."""
        if self._is_learnt and rate:
            packets = picture.rays.bundle.packets
            every = 32 * packets.count // _SAMPLES | 1
            rays_a_node = 4 * np.pi * focal**2 / every / self.on_device.side**2
            rays = packets.directions, picture.context.projection.poses, picture.light.opacity, gradients.light
            samples = turn % every, every, (32 * packets.count - turn % every + every - 1) // every
            _descend(self.on_device, self._openness, *rays, *samples, rate / max(rays_a_node, 1))

    def state_dict(self) -> StateDict:
        return {"values": self.read()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        side = state["values"].shape[-2]
        self.on_device = upload_background(state["values"].reshape(side, side, 3))


@kernel
def _descend(
    background: Background,
    openness: Vectors,
    directions: Lanes,
    poses: Floats,
    opacity: Lanes,
    grad_light: Lanes,
    first: qd.i32,
    every: qd.i32,
    samples: qd.i32,
    rate: qd.f32,
) -> None:
    in_chunks(1024)
    for sample in range(samples):
        packet, lane = (sample * every + first) >> 5, (sample * every + first) & 31
        clear, last = 1 - peek(opacity, packet, lane), background.side - 1
        if clear > 0.5:
            rotation = [[poses[3 * i + j] for j in qd.static(range(3))] for i in qd.static(range(3))]
            x, y = unfold(times_transposed(rotation, peek3(directions, packet, lane)))
            if bilinear_at(openness, Openness.SIDE, x * (Openness.SIDE - 1), y * (Openness.SIDE - 1))[0] > 0.5:
                nodes, weights = bilinear_cell(x * last, y * last, background.side)
                for c in range(3):
                    step = -rate * clear * clear * qd.max(qd.min(peek(grad_light, 3 * packet + c, lane), 1.5), -1.5)
                    for k in qd.static(range(4)):
                        qd.atomic_add(background.table[nodes[k]][c], weights[k] * step)
                        # Each of the table's edges is folded about its middle.
                        row, column = nodes[k] // background.side, nodes[k] % background.side
                        twin = nodes[k]
                        if row % last == 0:
                            twin = nodes[k] + last - 2 * column
                        elif column % last == 0:
                            twin = (last - row) * background.side + column
                        if twin != nodes[k]:
                            qd.atomic_add(background.table[twin][c], weights[k] * step)
