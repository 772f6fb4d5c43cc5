"""From the gradients of a photo's rays to those of its camera."""

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Pending, Vectors, kernel, vectors
from plumbsplat.device.simd import block_of, filled, load3, zeros
from plumbsplat.device.teams import in_teams, run_count, run_length, run_piece, team_add, total
from plumbsplat.render import Frame, Gradients
from plumbsplat.render.algebra import add_scaled, cross
from plumbsplat.render.context import Packets
from plumbsplat.render.image import PixelGrid, pixel_centres
from plumbsplat.train.optim.refine.lenses import MOST_PARAMETERS

_ORIGINS = 6 + MOST_PARAMETERS


class CameraGradients:
    """They are fetched when first asked for. With a lens's `jacobian`, that lens has some too."""

    def __init__(self, frame: Frame, gradients: Gradients, jacobian: Vectors | None) -> None:
        bundle, has_lens = frame.rays.bundle, jacobian is not None
        self._sums, self._band_times = Pending(_ORIGINS + 3 * bundle.origins + 1), bundle.band_times
        self._rotation = frame.rays.world_from_sensors[0, :3, :3]
        jacobian = jacobian if has_lens else frame.workspace.pool("no jacobian", vectors(MOST_PARAMETERS), 0)
        _sum(
            bundle.packets,
            bundle.grid,
            bundle.origins,
            gradients,
            jacobian,
            int(has_lens),
            self._sums.array,
            self._sums.at,
        )

    @property
    def pose(self) -> np.ndarray:
        """(6,) for a twist."""
        return np.append(self._sums.result()[:3], self._forces().sum(axis=0))

    @property
    def shutter(self) -> np.ndarray:
        """(6,) for the twist from the first row to the last."""
        return np.append(self._sums.result()[3:6], self._band_times @ self._forces())

    @property
    def lens(self) -> np.ndarray:
        return self._sums.result()[6:_ORIGINS]

    @property
    def blur(self) -> float:
        """For the variance of time within an exposure."""
        return float(self._sums.result()[-1])

    def _forces(self) -> np.ndarray:
        return self._sums.result()[_ORIGINS:-1].reshape(-1, 3) @ self._rotation


@kernel
def _sum(
    packets: Packets,
    grid: PixelGrid,
    origins: qd.i32,
    gradients: Gradients,
    jacobian: Vectors,
    has_lens: qd.i32,
    sums: Floats,
    at: qd.i32,
) -> None:
    in_teams(8)
    for run in range(run_count(packets.count)):
        torque, grad_lens = [zeros(), zeros(), zeros()], qd.Vector.zero(qd.f32, jacobian.element_shape()[0])
        skew = [zeros(), zeros(), zeros()]
        for k in range(run_length(run, packets.count)):
            piece = run_piece(run, k)
            gradient = load3(gradients.directions, piece)
            turn = cross(load3(packets.directions, piece), gradient)
            add_scaled(torque, turn, 1.0)
            add_scaled(skew, turn, pixel_centres(grid, piece)[1] * filled(1 / grid.height))
            if has_lens:
                for c in qd.static(range(3)):
                    grad_lens += jacobian[3 * block_of(piece) + c] * total(gradient[c])
        for c in qd.static(range(3)):
            team_add(sums, at + c, torque[c])
            team_add(sums, at + 3 + c, skew[c])
        for k in qd.static(range(grad_lens.n)):
            team_add(sums, at + 6 + k, qd.Vector([grad_lens[k]]))
        if run == 0:
            for i in range(3 * origins + 1):
                sums[at + 6 + grad_lens.n + i] = gradients.origins[i]
