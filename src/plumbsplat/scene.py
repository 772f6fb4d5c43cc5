"""A reconstructed or loaded scene, and what can be asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plumbsplat.appearance import Appearance, Background, Optics, Picture, develop, light_of, meter, upload_background
from plumbsplat.capture.checks import is_rigid
from plumbsplat.device import current_device, exclusive, use_device
from plumbsplat.errors import InputError
from plumbsplat.mesh import Evidence, Mesh, extract_mesh
from plumbsplat.render import (
    Detail,
    Hierarchy,
    RenderOptions,
    Traced,
    Workspace,
    camera_rays,
    render,
    spatial_order,
    trace_orthographic,
    trace_rays,
    unpack_traced,
    upload_gaussians,
)
from plumbsplat.render.sphere import look_up_on_host
from plumbsplat.run_folder import Run, is_run, read_run, read_splat_file, write_run
from plumbsplat.sensors import Camera, Orthographic
from plumbsplat.splats import Splats

MOST_PIXELS = 1 << 27
_WHOLE = RenderOptions(detail=Detail.GEOMETRY)
_TO_THE_DEPTH = RenderOptions(detail=Detail.GEOMETRY, min_transmittance=0.5)


@dataclass(eq=False)
class Scene(Run):
    """Everything that goes in and out is in the input's frame and units.

    A bare splat file has an ideal camera, no cameras of its own, and a black background or an export's sky.
    """

    _loaded: "_Loaded | None" = field(default=None, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy leaves out what is on the device."""
        return vars(self) | {"_loaded": None}

    @property
    def cameras(self) -> tuple[Camera, ...]:
        return self.views.cameras

    def render(self, camera: Camera) -> Traced:
        """Images (H, W, ...) through any camera. Colours are from 0 to 1, and black where the lens has no ray.

        A lens of the capture keeps its image circle and its shading, at any size. A training photo keeps its exposure,
        and any other view through that lens gets the one that the camera would have chosen. Through an orthographic
        lens, depth is the distance from the camera's plane, and nothing behind that plane is drawn.
        """
        check_camera(camera)
        if not isinstance(camera.lens, Orthographic):
            with exclusive:
                picture = self._load().photograph(camera, self.appearance, _WHOLE)
                return unpack_traced(picture, clip=True).reshaped((camera.lens.height, camera.lens.width))
        if camera.shutter is not None or camera.blur is not None:
            raise InputError(
                f"{camera.name} is orthographic, which has no rolling shutter; leave `shutter` and `blur` out"
            )
        with exclusive:
            return self._load().draw_to_scale(camera.lens, camera, self.appearance)

    def colours(self, camera: Camera) -> np.ndarray:
        """The colours (H, W, 3) that `render` gives, but sooner and in less memory."""
        if isinstance(camera.lens, Orthographic):
            return self.render(camera).colour
        check_camera(camera)
        with exclusive:
            picture = self._load().photograph(camera, self.appearance, RenderOptions())
            colours = picture.rays.bundle.unpack(picture.outputs.colour, 3)
        return colours.clip(0, 1, out=colours).reshape(camera.lens.height, camera.lens.width, 3)

    def cast(self, origins: ArrayLike, directions: ArrayLike, *, far: ArrayLike = np.inf) -> Traced:
        """Rays (..., 3) and (..., 3), broadcast together, that end at `far` (...).

        Directions may have any length; depths are distances. Colours are the splats' alone, on black.
        """
        with exclusive:
            return self._load().trace(origins, directions, far, _WHOLE)

    def ranges(self, origins: ArrayLike, directions: ArrayLike, *, far: ArrayLike = np.inf) -> np.ndarray:
        """The depths that `cast` gives, but sooner, since nothing behind them is drawn."""
        with exclusive:
            return self._load().trace(origins, directions, far, _TO_THE_DEPTH).depth

    def mesh(self, *, on_progress: Callable[[float], None] = lambda done: None) -> Mesh:
        """The surface that the training views see, about the same origin as the splats."""
        with exclusive:
            loaded = self._load()
        cameras = [
            camera.about(loaded.splats.origin) for camera in self.cameras if camera.name not in self.views.withheld
        ]
        if not cameras:
            raise InputError("a mesh needs the cameras that trained the splats; give a run folder, not a splat file")
        stations = [station.about(loaded.splats.origin) for station in self.stations]
        evidence = Evidence(cameras, stations, self.returns - loaded.splats.origin)
        mesh = extract_mesh(loaded.splats, loaded.gaussians, evidence, on_progress)
        vertices = (mesh.vertices + (mesh.origin - self.splats.origin)).astype(np.float32)
        return replace(mesh, vertices=vertices, origin=self.splats.origin)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder, without a mesh. One that holds files already is refused, unless `overwrite`.

        That removes the mesh and the held-out renders of the run that was there.
        """
        write_run(Path(folder), self, overwrite=overwrite)

    def _load(self) -> "_Loaded":
        if (
            self._loaded is None
            or self._loaded.device is not current_device()
            or self._loaded.source is not self.splats
        ):
            self._loaded = _Loaded(self.splats)
        return self._loaded


def load_scene(path: str | Path, *, device: str = "auto") -> Scene:
    """A run folder, or a splat file."""
    path = Path(path)
    scene = Scene(**vars(read_run(path) if is_run(path) else read_splat_file(path)))
    use_device(device)
    return scene


def check_camera(camera: Camera) -> None:
    """Raise InputError if a camera cannot be rendered."""
    lens = camera.lens
    if not is_rigid(camera.world_from_camera):
        raise InputError(f"the pose of {camera.name} is not a 4x4 rotation and translation; fix world_from_camera")
    if lens.width * lens.height > MOST_PIXELS:
        raise InputError(f"{camera.name} is {lens.width}x{lens.height}; render at most {MOST_PIXELS:,} pixels")


def checked_rays(origins: ArrayLike, directions: ArrayLike, far: ArrayLike) -> tuple[np.ndarray, ...]:
    """Broadcast rays to origins (..., 3), unit directions (..., 3) and far ends (...), or raise InputError."""
    try:
        origins, directions = np.broadcast_arrays(np.asarray(origins, float), np.asarray(directions, float))
        far = np.broadcast_to(far, origins.shape[:-1])
        lengths = np.linalg.norm(directions.reshape(*far.shape, 3), axis=-1, keepdims=True)
    except ValueError as error:
        raise InputError("give origins and directions (..., 3) and `far` (...) that broadcast together") from error
    if not (np.isfinite(origins).all() and np.isfinite(lengths).all() and lengths.all() and (far >= 0).all()):
        raise InputError("some rays have no finite origin, no direction or a negative `far`; leave them out")
    return origins, directions / lengths, far


class _Loaded:
    """The splats on the device, about an origin in their midst."""

    def __init__(self, source: Splats) -> None:
        self.source, self.device = source, current_device()
        sample = source.positions[:: len(source) // 4096 + 1]
        middle = np.nanmedian(sample, axis=0) if len(source) else np.zeros(3)
        self.splats = source.take(spatial_order(source.positions)).about(source.origin + middle)
        self.gaussians, self._workspace = upload_gaussians(self.splats), Workspace()
        self._background: tuple[np.ndarray, Background] | None = None
        self._optics = lru_cache(maxsize=8)(Optics)
        self._hierarchy = cache(partial(Hierarchy, self.gaussians, _WHOLE.min_alpha))
        self._parallel_hierarchy = lru_cache(maxsize=1)(partial(Hierarchy, self.gaussians, _WHOLE.min_alpha))

    def photograph(self, camera: Camera, appearance: Appearance, options: RenderOptions) -> Picture:
        pool, lens, sensor = self._workspace.pool, camera.lens, appearance.sensor_of(camera.lens)
        if sensor:
            lens = replace(lens, circle=sensor.given.resized(lens.width, lens.height).circle)
        optics = self._optics(
            lens, sensor, rolling=camera.shutter is not None, pixel_variance=appearance.pixel_variance
        )
        rays = camera_rays(optics.bundle, camera.about(self.splats.origin), pool)
        if self._background is None or self._background[0] is not appearance.background:
            self._background = appearance.background, upload_background(appearance.background)
        frame = render(self.gaussians, rays, options, self._workspace)
        light = light_of(frame, self._background[1])
        exposure = appearance.exposure_of(camera.name, sensor, lambda: meter(light, frame).result())
        return develop(frame, light, optics.shading, exposure, optics.hinges)

    def draw_to_scale(self, lens: Orthographic, camera: Camera, appearance: Appearance) -> Traced:
        """An ideal camera's picture. All its rays have one direction, and so one colour of the background."""
        along = camera.rotation[:, 2] / np.linalg.norm(camera.rotation[:, 2])
        hierarchy = self._parallel_hierarchy(tuple(along), appearance.pixel_variance / min(lens.fx, lens.fy) ** 2)
        pose = camera.about(self.splats.origin).world_from_camera
        traced, valid = trace_orthographic(hierarchy, lens, pose, _WHOLE, self._workspace)
        behind = look_up_on_host(appearance.background, along[None])[0].astype(np.float32)
        np.clip(traced.colour + (valid * (1 - traced.opacity))[..., None] * behind, 0, 1, out=traced.colour)
        return traced

    def trace(self, origins: ArrayLike, directions: ArrayLike, far: ArrayLike, options: RenderOptions) -> Traced:
        origins, directions, far = checked_rays(origins, directions, far)
        rays = origins - self.splats.origin, directions, far
        kept = self._workspace, self._hierarchy
        return trace_rays(self.gaussians, *rays, options, *kept, depth_only=options is _TO_THE_DEPTH)
