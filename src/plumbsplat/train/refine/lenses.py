"""A lens's parameters, whatever its family: all that `make_lens` takes."""

from dataclasses import replace

import numpy as np

from plumbsplat.appearance import Optics
from plumbsplat.sensors import Lens, make_lens
from plumbsplat.sensors.models import MODELS
from plumbsplat.train.refine.flow import Mover

_STEEPEST = 3.0
"""Near a fold, a pixel spans too wide an angle to be trusted. This is the most, in on-axis pixels."""


class LensFit:
    """Gradients gather over some photos, since every change costs new rays."""

    def __init__(self, given: Lens) -> None:
        self.given = self.lens = given
        side = np.linspace(0, 1, 41)[1::2]
        self._probes = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2) * (given.width, given.height)
        self._probes = self._probes[given.contains(self._probes) & given.unproject(self._probes)[1]]
        shifts = _pixel_slopes(given, given.unproject(self._probes)[0])
        self.mover = Mover(np.einsum("nia,nja->ij", shifts, shifts)[None] / max(len(shifts), 1))
        self.photos, self.since = 0, 0.0
        self._is_centre = np.isin(MODELS[given.model][1].split(), ["cx", "cy"])
        self._gradient, self._slopes = np.zeros(len(given.params)), np.zeros(0)
        self._optics: Optics | None = None

    def gather(self, optics: Optics, by_directions: np.ndarray) -> None:
        """`by_directions` is (packets, 3): the sums of their rays' gradients."""
        if optics is not self._optics:
            self._slopes, self._optics = self._direction_slopes(optics), optics
        self._gradient += self._slopes @ by_directions.ravel()
        self.photos += 1

    def step(self, rate: float, progress: float, *, centre_too: bool) -> None:
        """A step that would give the lens a fold inside its image, where it had none, is not taken."""
        before = self.mover.values.copy()
        self.mover.move(0, self._gradient * (centre_too | ~self._is_centre), rate)
        if _with_params(self.given, self.given.params + self.mover[0]).folds_in_image > self.given.folds_in_image:
            self.mover.values[:] = before
        self._gradient, self.photos, self.since = 0 * self._gradient, 0, progress
        self.follow()

    def forget(self) -> None:
        self.mover.values[:] = 0
        self.follow()

    def follow(self) -> None:
        """Bring `lens` up to date with the mover."""
        self.lens = _with_params(self.given, self.given.params + self.mover[0]) if self.mover[0].any() else self.given

    def largest_shift(self) -> float:
        """In pixels, of any direction's image."""
        pixels, ok = self.lens.project(self.given.unproject(self._probes)[0])
        return float(np.linalg.norm(pixels - self._probes, axis=1)[ok].max(initial=0))

    def _direction_slopes(self, optics: Optics) -> np.ndarray:
        """(P, packets × 3): how the ray through each packet's middle turns with each parameter."""
        lens, (rows, columns) = self.lens, np.divmod(optics.bundle.pixels, optics.lens.width)
        scale = lens.width / optics.lens.width, lens.height / optics.lens.height
        directions, ok = lens.unproject((np.column_stack([columns.mean(axis=1), rows.mean(axis=1)]) + 0.5) * scale)
        jacobians = lens.jacobian(directions)
        to_angles = np.linalg.solve(jacobians @ jacobians.mT + 1e-9 * np.eye(2), jacobians)
        ok &= np.linalg.norm(to_angles, axis=2).max(axis=1) * lens.focal < _STEEPEST
        slopes = (-_pixel_slopes(lens, directions) @ to_angles * ok[:, None, None]).transpose(1, 0, 2)
        return slopes.reshape(len(lens.params), -1).astype(np.float32)


def _with_params(lens: Lens, params: np.ndarray) -> Lens:
    return replace(make_lens(lens.model, lens.width, lens.height, params), circle=lens.circle)


def _pixel_slopes(lens: Lens, directions: np.ndarray) -> np.ndarray:
    """(N, P, 2): how each direction's pixel moves with each parameter."""
    params, pixels = np.array(lens.params), lens.project(directions)[0]
    steps = 1e-7 * np.maximum(np.abs(params), 1)
    moved = [_with_params(lens, params + step).project(directions)[0] for step in np.diag(steps)]
    return (np.stack(moved, axis=1) - pixels[:, None]) / steps[:, None]
