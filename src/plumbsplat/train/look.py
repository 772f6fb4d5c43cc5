"""Fitting the appearance. Its few thousand numbers stay on the host."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from plumbsplat.appearance import Appearance
from plumbsplat.appearance.layout import Look, Table
from plumbsplat.sensors import Camera
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky


class _Adam:
    """For a table whose rows take their steps separately."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self._steps = values, np.zeros(len(values))
        self._means, self._squares = np.zeros_like(values), np.zeros_like(values)

    def step(self, row: int, gradient: np.ndarray, rate: float) -> None:
        self._steps[row] += 1
        self._means[row] += 0.2 * (gradient - self._means[row])
        self._squares[row] += 0.01 * (gradient**2 - self._squares[row])
        spread = np.sqrt(self._squares[row] / (1 - 0.99 ** self._steps[row]))
        self.values[row] -= rate * self._means[row] / (1 - 0.8 ** self._steps[row]) / (spread + 1e-8)


class AppearanceFit:
    """Keeps `appearance` at the current estimate."""

    def __init__(self, cameras: Sequence[Camera], sky: Sky, settings: Settings) -> None:
        self._cameras, self._settings = cameras, settings
        self._lenses = {lens: row for row, lens in enumerate(dict.fromkeys(c.lens for c in cameras if c.lens.has_rim))}
        self._exposures = _Adam(np.zeros((len(cameras), 3)))
        self._rims = _Adam(np.zeros((len(self._lenses), Table.RIM_KNOTS)))
        self._background = _Adam(sky.background[None].copy())
        self._is_open = sky.openness[..., None] > 0
        self.appearance = Appearance(  # of views into the tables above
            background=self._background.values[0],
            exposures={camera.name: row for camera, row in zip(cameras, self._exposures.values, strict=True)},
            rims=dict(zip(self._lenses, self._rims.values, strict=True)),
        )

    def look(self, view: int) -> np.ndarray:
        camera = self._cameras[view]
        return self.appearance.look(camera, camera.lens if camera.lens.has_rim else None)

    def step(self, view: int, by_look: np.ndarray, pace: float) -> None:
        settings, background = self._settings, self._background.values[0]
        by_logs = by_look * self.look(view)
        self._background.step(
            0, self._is_open * by_look[: Look.ROTATION].reshape(background.shape), pace * settings.background_rate
        )
        np.maximum(background, 0, out=background)
        self._exposures.step(view, by_logs[Look.GAIN : Look.RIM], pace * settings.exposure_rate)
        self._exposures.values -= self._exposures.values.mean(axis=0)
        if (row := self._lenses.get(self._cameras[view].lens)) is not None:
            self._rims.step(row, by_logs[Look.RIM :], pace * settings.rim_rate)
            rim = self._rims.values[row]
            rim[:] = np.minimum(isotonic_regression(rim, increasing=False).x, 0)
            rim[: Table.RIM_KNOTS // 4] = 0
