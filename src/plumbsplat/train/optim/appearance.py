"""Fitting the appearance. Its few thousand numbers stay on the host."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plumbsplat.appearance import (
    Appearance,
    Optics,
    Picture,
    PictureGradients,
    Sensor,
    develop,
    light_of,
    meter,
)
from plumbsplat.appearance.controller import FEATURES, features, fit_controllers
from plumbsplat.appearance.ppisp import gain_and_mix
from plumbsplat.device import Pending
from plumbsplat.render import Frame, Gaussians, Workspace
from plumbsplat.sensors import Camera
from plumbsplat.train.optim.background import BackgroundFit
from plumbsplat.train.optim.balance import MOST_SAMPLES, balance, sample_picture
from plumbsplat.train.optim.host_adam import HostAdam, jacobian_of
from plumbsplat.train.optim.sensor_fit import SensorFit
from plumbsplat.train.parts import Later, StateDict, Stateful, Update, joined_state, load_joined_state
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky
from plumbsplat.train.sources.photo_batch import PhotoBatch

_PHOTOS_A_STEP = 4
"""A sensor's gradients gather over so many photos."""
METERED_FROM = 0.7
"""The progress from which photos are metered, to fit the controller that exposes new views."""


class AppearanceOptimiser:
    """Keeps `appearance` at the current estimate, but for its background. A `settled` one is used as it is."""

    def __init__(self, cameras: Sequence[Camera], sky: Sky, settings: Settings, settled: Appearance | None) -> None:
        lenses = Counter(camera.lens for camera in cameras)
        rows = {lens: row for row, lens in enumerate(lenses)}
        self.sensor_of, self.sky, self._settings = np.array([rows[camera.lens] for camera in cameras]), sky, settings
        self.is_settled, known = settled is not None, settled or Appearance()
        self._fits = [SensorFit(known.sensor_of(lens) or Sensor(lens, lens), n, settings) for lens, n in lenses.items()]
        self._exposures = HostAdam(np.array([known.exposures.get(camera.name, np.zeros(9)) for camera in cameras]))
        self._background = BackgroundFit(sky)
        self._readings = np.full((len(cameras), FEATURES), np.nan)
        self._rates, self._turn = np.array([settings.exposure_rate, *[settings.tint_rate] * 8]), 0
        self.appearance = Appearance(  # of views into the tables above
            background=sky.background,
            exposures={camera.name: row for camera, row in zip(cameras, self._exposures.values, strict=True)},
            sensors=tuple(fit.sensor for fit in self._fits),
            pixel_variance=settings.pixel_variance,
        )

    def sensor(self, index: int) -> Sensor:
        """That of a photo."""
        return self._fits[self.sensor_of[index]].sensor

    def picture(self, index: int, optics: Optics, frame: Frame) -> Picture:
        """A frame as the photo with this index would have recorded it."""
        light = light_of(frame, self._background.on_device)
        return develop(frame, light, optics.shading, self._exposures.values[index], optics.hinges)

    def step(self, update: Update) -> Later | None:
        if self.is_settled:
            return None
        batch, picture, gradients, _, progress = update
        assert (
            isinstance(batch, PhotoBatch) and isinstance(picture, Picture) and isinstance(gradients, PictureGradients)
        )
        self._turn += 1
        shared = picture.shared_gradients(gradients, turn=self._turn)
        totals = meter(picture.light, picture) if progress > METERED_FROM else None
        pace = self._settings.final_rates**progress
        rate, focal = pace**2 * self._settings.background_rate, batch.optics.lens.focal
        self._background.step(picture, gradients, focal=focal, rate=rate, turn=self._turn)
        return partial(self._learn, batch.index, batch.optics, gradients.exposure, shared, totals, pace)

    def _learn(
        self, index: int, optics: Optics, grad_exposure: Pending, shared: Pending, totals: Pending | None, pace: float
    ) -> None:
        exposures = self._exposures.values
        gradient = jacobian_of(gain_and_mix, exposures[index]) @ grad_exposure.result()
        self._exposures.step(index, gradient, pace * self._rates)
        exposures -= exposures.mean(axis=0)  # where PPISP's penalties on the means would hold them
        if totals:
            self._readings[index] = features(totals.result())

        fit = self._fits[self.sensor_of[index]]
        fit.gather(shared.result(), values=96 * optics.bundle.packets.count)
        if fit.photos == _PHOTOS_A_STEP:
            fit.step(pace)
            optics.follow_sensor()

    def balance(self, gaussians: Gaussians, batches: Iterable[PhotoBatch], workspace: Workspace) -> None:
        """Correct all exposures at once, and the Gaussians' colours with them, from a batch for each photo."""
        if not self.is_settled and self._settings.exposure_rate:
            most = MOST_SAMPLES // len(self.sensor_of)
            samples = [sample_picture(batch.render(gaussians, workspace), batch.target, most) for batch in batches]
            self._exposures.values[:, 0] += balance(gaussians, samples)

    def finish(self) -> Appearance:
        """The appearance with its background as learnt so far, and its controllers fitted to the metered photos."""
        metered = np.isfinite(self._readings).all(axis=1)
        controllers = fit_controllers(self._readings[metered], self._exposures.values[metered], self.sensor_of[metered])
        for fit, controller in zip(self._fits, controllers, strict=False):
            fit.sensor.controller = controller
        return replace(self.appearance, background=self._background.finished())

    def _parts(self) -> dict[str, Stateful]:
        sensors = {f"{name} {k}": adam for k, fit in enumerate(self._fits) for name, adam in fit.adams.items()}
        return {"exposures": self._exposures, "background": self._background, **sensors}

    def state_dict(self) -> StateDict:
        return joined_state(self._parts()) | {"readings": self._readings}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        load_joined_state(self._parts(), state)
        self._readings[...], self._turn = (
            state["readings"].reshape(self._readings.shape),
            int(self._exposures.steps.sum()),
        )
