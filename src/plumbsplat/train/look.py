"""Fitting the appearance. Its few thousand numbers stay on the host."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from plumbsplat.appearance import Appearance, Darkroom, Film, Sensor, shade_film
from plumbsplat.appearance.controller import FEATURES, fit_controllers
from plumbsplat.appearance.layout import Look
from plumbsplat.appearance.model import look_of
from plumbsplat.appearance.ppisp import gain_and_mix
from plumbsplat.device import download, floats, write
from plumbsplat.sensors import Camera
from plumbsplat.train.adam import Adam, slopes_of
from plumbsplat.train.sensor_fit import SensorFit
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky

_PHOTOS_A_STEP = 4
"""Over which a sensor's and the background's gradients gather."""
METERED_FROM = 0.7


class AppearanceFit:
    """Keeps `appearance` at the current estimate, which for a `settled` one is what it already is."""

    def __init__(self, cameras: Sequence[Camera], sky: Sky, settings: Settings, settled: Appearance | None) -> None:
        lenses = Counter(camera.lens for camera in cameras)
        rows = {lens: row for row, lens in enumerate(lenses)}
        self.sensor_of, self._settings = np.array([rows[camera.lens] for camera in cameras]), settings
        self.is_settled, known = settled is not None, settled or Appearance()
        self.fits = [SensorFit(known.sensor_of(lens) or Sensor(lens, lens), n, settings) for lens, n in lenses.items()]
        self.exposures = Adam(np.array([known.exposures.get(camera.name, np.zeros(9)) for camera in cameras]))
        self.background = Adam(sky.background[None].copy())
        self.readings = np.full((len(cameras), FEATURES), np.nan)
        self._by_background, self._is_open = floats(sky.background.size), sky.openness[..., None] > 0
        self._rates = np.array([settings.exposure_rate, *[settings.tint_rate] * 8])
        self.appearance = Appearance(  # of views into the tables above
            background=self.background.values[0],
            exposures={camera.name: row for camera, row in zip(cameras, self.exposures.values, strict=True)},
            sensors=tuple(fit.sensor for fit in self.fits),
        )

    def sensor(self, view: int) -> Sensor:
        return self.fits[self.sensor_of[view]].sensor

    def look(self, view: int) -> np.ndarray:
        return look_of(self.exposures.values[view], self.fits[self.sensor_of[view]].hinges)

    def step(self, view: int, film: Film, darkroom: Darkroom, by_look: np.ndarray, progress: float) -> None:
        """After the darkroom's `backward`."""
        if self.is_settled:
            return
        exposures, pace = self.exposures.values, self._settings.final_rates**progress
        self.exposures.step(view, slopes_of(gain_and_mix, exposures[view]) @ by_look[:10], pace * self._rates)
        exposures -= exposures.mean(axis=0)  # where PPISP's penalties on the means would hold them
        if progress > METERED_FROM:
            self.readings[view] = darkroom.meter()

        fit, turn = self.fits[self.sensor_of[view]], int(self.exposures.steps.sum())
        darkroom.add_by_tables(fit.by_shade, self._by_background, turn=turn)
        fit.by_hinges += by_look[Look.CURVES :].reshape(3, -1)
        fit.values, fit.photos = fit.values + 96 * film.packets, fit.photos + 1
        if fit.photos == _PHOTOS_A_STEP:
            fit.step(pace)
            shade_film(film, fit.sensor)
        if turn % _PHOTOS_A_STEP == 0 and self._is_open.any():
            self._fit_background(pace)

    def finish(self) -> None:
        """Fit the controllers to the photos that were metered."""
        metered = np.isfinite(self.readings).all(axis=1)
        controllers = fit_controllers(self.readings[metered], self.exposures.values[metered], self.sensor_of[metered])
        for fit, controller in zip(self.fits, controllers, strict=False):
            fit.sensor.controller = controller

    def _fit_background(self, pace: float) -> None:
        background = self.background.values[0]
        gradient = download(self._by_background, *background.shape)
        write(self._by_background, 0 * background)
        self.background.step(0, self._is_open * gradient, pace * self._settings.background_rate)
        np.maximum(background, 0, out=background)
