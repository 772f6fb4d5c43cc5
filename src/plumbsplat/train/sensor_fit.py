"""Fitting one camera's vignetting, rim, flat field and response curve, with their regularisers.

Gradients are for the mean loss over a photo's values, which is what the papers' weights are set against.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, laplace
from scipy.optimize import isotonic_regression

from plumbsplat.appearance import Sensor
from plumbsplat.appearance.layout import Shade, Table
from plumbsplat.appearance.ppisp import log_vignetting, response_hinges
from plumbsplat.appearance.sensor import CELL_X, CELL_Y, knots_at
from plumbsplat.device import download, floats, write
from plumbsplat.train.adam import Adam, slopes_of
from plumbsplat.train.settings import Settings

_CELLS = (int(Table.FLAT_SIDE),) * 2
_FEWEST_PHOTOS = 8
"""With fewer, a flat field or a response curve cannot be told from the scene."""


class SensorFit:
    """Gradients gather in `by_shade` and `by_hinges` over a few photos, and `step` then spends them."""

    def __init__(self, sensor: Sensor, photos: int, settings: Settings) -> None:
        self.sensor, self._settings, self._enough = sensor, settings, photos >= _FEWEST_PHOTOS
        self.adams = {name: Adam(getattr(sensor, name)[None]) for name in ("vignetting", "response", "rim", "flat")}
        self.hinges = response_hinges(sensor.response)
        self.by_shade, self.by_hinges, self.values, self.photos = floats(Shade.WIDTH), 0 * self.hinges, 0, 0
        self._is_outer = knots_at(sensor.given, CELL_X, CELL_Y) > 0

    def step(self, pace: float) -> None:
        sensor, settings, by_shade = self.sensor, self._settings, download(self.by_shade, Shade.WIDTH) / self.values
        by_cells = by_shade[Shade.CELLS :].reshape(-1, 3).T
        self._fit_vignetting(by_cells, pace * settings.vignetting_rate)
        if self._enough:
            self._fit_response(self.by_hinges / self.values, pace * settings.response_rate)
        if sensor.given.has_rim:
            self._fit_rim(by_shade[: Shade.CELLS], pace * settings.rim_rate)
            if self._enough:
                self._fit_flat(by_cells.sum(axis=0), pace * settings.flat_field_rate)
        write(self.by_shade, np.zeros(Shade.WIDTH))
        self.hinges = response_hinges(sensor.response)
        self.by_hinges, self.values, self.photos = 0 * self.hinges, 0, 0

    def _fit_vignetting(self, by_cells: np.ndarray, rate: float) -> None:
        vignetting = self.sensor.vignetting
        # It is smooth, so blocks of 5 × 5 cells tell as much.
        x, y, *by_blocks = np.vstack([CELL_X / 25, CELL_Y / 25, by_cells]).reshape(5, 10, 5, 10, 5).sum(axis=(2, 4))
        slopes = slopes_of(lambda values: log_vignetting(values, x.ravel(), y.ravel()), vignetting)
        gradient = np.vecdot(slopes, np.reshape(by_blocks, (3, 1, -1))) + 0.1 * _by_variance(vignetting)
        gradient[:, :2] += 0.02 * 2 / 3 * vignetting[:, :2]
        self.adams["vignetting"].step(0, gradient, rate * np.array([0.1, 0.1, 1, 1, 1]))
        vignetting[:, 2:] = np.minimum(vignetting[:, 2:], 0)

    def _fit_response(self, by_hinges: np.ndarray, rate: float) -> None:
        """The splats could undo any curve, so a prior holds it near the identity, where they look right without it."""
        response = self.sensor.response
        gradient = np.vecdot(slopes_of(response_hinges, response), by_hinges[:, None])
        self.adams["response"].step(0, gradient + 0.1 * _by_variance(response) + 0.003 * response, rate)

    def _fit_rim(self, by_rim: np.ndarray, rate: float) -> None:
        rim = self.sensor.rim
        self.adams["rim"].step(0, by_rim + 2e-4 * laplace(laplace(rim)), rate)
        rim[0] = 0
        rim[:] = np.minimum(isotonic_regression(rim, increasing=False).x, 0)

    def _fit_flat(self, by_cells: np.ndarray, rate: float) -> None:
        """A cell sees only a few of the sampled rays, so it borrows from its neighbours."""
        flat = self.sensor.flat
        gradient = gaussian_filter(by_cells.reshape(_CELLS), 1) - 2e-4 * laplace(flat.reshape(_CELLS))
        self.adams["flat"].step(0, gradient.ravel() + 1e-3 * flat, rate)
        flat[:] = np.minimum(flat, 0) * self._is_outer


def _by_variance(values: np.ndarray) -> np.ndarray:
    """The gradient of the mean variance across channels."""
    return 2 * (values - values.mean(axis=0)) / values.size
