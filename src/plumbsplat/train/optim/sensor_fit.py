"""Fitting one camera's vignetting, rim, flat field and response curve, with their regularisers.

Gradients are for the mean loss over a photo's values, which is what the papers' weights are set against.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, laplace
from scipy.optimize import isotonic_regression

from plumbsplat.appearance import Sensor
from plumbsplat.appearance.layout import Resolution, Shared
from plumbsplat.appearance.ppisp import log_vignetting, response_hinges
from plumbsplat.appearance.sensor import CELL_X, CELL_Y, rim_frame
from plumbsplat.train.optim.host_adam import HostAdam, jacobian_of
from plumbsplat.train.settings import AppearanceSettings

_CELLS = (int(Resolution.FLAT_SIDE),) * 2
_FEWEST_PHOTOS = 8
"""With fewer, a flat field or a response curve cannot be told from the scene."""


class SensorFit:
    """Gradients gather over a few photos, and `step` then spends them."""

    def __init__(self, sensor: Sensor, photos: int, settings: AppearanceSettings) -> None:
        self.sensor, self._settings, self._has_enough = sensor, settings, photos >= _FEWEST_PHOTOS
        self.adams = {name: HostAdam(getattr(sensor, name)[None]) for name in ("vignetting", "response", "rim", "flat")}
        self.photos, self._values, self._gradients = 0, 0, np.zeros(Shared.WIDTH)
        x, y, radius = rim_frame(sensor.given)
        self._is_outer = np.hypot(CELL_X - x, CELL_Y - y) > radius / 2

    def gather(self, gradients: np.ndarray, *, values: int) -> None:
        """Take one photo's gradients (Shared.WIDTH,), which are summed over so many `values`."""
        self._gradients += gradients
        self.photos, self._values = self.photos + 1, self._values + values

    def step(self, pace: float) -> None:
        """`pace` is the share of the settings' rates to use."""
        settings = self._settings
        grad_hinges, grad_rim, grad_cells = np.split(self._gradients / self._values, [Shared.RIM, Shared.CELLS])
        grad_cells = grad_cells.reshape(-1, 3).T
        self._fit_vignetting(grad_cells, pace * settings.vignetting_rate)
        if self._has_enough:
            self._fit_response(grad_hinges.reshape(3, -1), pace * settings.response_rate)
        if self.sensor.given.has_rim:
            self._fit_rim(grad_rim, pace * settings.rim_rate)
            if self._has_enough:
                self._fit_flat(grad_cells.sum(axis=0), pace * settings.flat_field_rate)
        self.photos, self._values, self._gradients[:] = 0, 0, 0

    def _fit_vignetting(self, grad_cells: np.ndarray, rate: float) -> None:
        vignetting = self.sensor.vignetting
        # It is smooth, so blocks of 5 × 5 cells tell as much.
        x, y, *grad_blocks = np.vstack([CELL_X / 25, CELL_Y / 25, grad_cells]).reshape(5, 10, 5, 10, 5).sum(axis=(2, 4))
        jacobian = jacobian_of(lambda values: log_vignetting(values, x.ravel(), y.ravel()), vignetting)
        gradient = np.vecdot(jacobian, np.reshape(grad_blocks, (3, 1, -1))) + 0.1 * _variance_gradient(vignetting)
        gradient[:, :2] += 0.02 * 2 / 3 * vignetting[:, :2]
        self.adams["vignetting"].step(0, gradient, rate * np.array([0.1, 0.1, 1, 1, 1]))
        vignetting[:, 2:] = np.minimum(vignetting[:, 2:], 0)

    def _fit_response(self, grad_hinges: np.ndarray, rate: float) -> None:
        """The splats could undo any curve, so a prior holds it near the identity, where they look right without it."""
        response = self.sensor.response
        gradient = np.vecdot(jacobian_of(response_hinges, response), grad_hinges[:, None])
        self.adams["response"].step(0, gradient + 0.1 * _variance_gradient(response) + 0.03 * response, rate)

    def _fit_rim(self, grad_rim: np.ndarray, rate: float) -> None:
        rim = self.sensor.rim
        self.adams["rim"].step(0, grad_rim + 2e-4 * laplace(laplace(rim)), rate)
        rim[0] = 0
        rim[:] = np.minimum(isotonic_regression(rim, increasing=False).x, 0)

    def _fit_flat(self, grad_cells: np.ndarray, rate: float) -> None:
        """A cell sees only a few of the sampled rays, so it borrows from its neighbours."""
        flat = self.sensor.flat
        gradient = gaussian_filter(grad_cells.reshape(_CELLS), 1) - 2e-4 * laplace(flat.reshape(_CELLS))
        self.adams["flat"].step(0, gradient.ravel() + 1e-3 * flat, rate)
        flat[:] = np.minimum(flat, 0) * self._is_outer


def _variance_gradient(values: np.ndarray) -> np.ndarray:
    """The gradient of the mean variance across channels."""
    return 2 * (values - values.mean(axis=0)) / values.size
