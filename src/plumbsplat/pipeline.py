"""From a capture to a scene, and to a run folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from plumbsplat.capture import CameraFile, Capture, load_capture
from plumbsplat.device import use_device
from plumbsplat.evaluate.ranges import range_errors
from plumbsplat.lidar import Scans, check_scans, drop_transients, read_scans, withhold
from plumbsplat.lidar.scans import thinned
from plumbsplat.mesh.stations import find_stations
from plumbsplat.progress import Reporter
from plumbsplat.render import download_splats
from plumbsplat.run_folder import HELD_OUT, MESH, claim_folder, picture_paths, write_metrics, write_picture
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera
from plumbsplat.train import Length, Settings, start, train

_KEPT_RETURNS = 1_000_000
_FLOAT32_HOLDS = 4096
"""Coordinates up to this keep a quarter of a millimetre, if the units are metres."""


def reconstruct(
    capture: Capture | str | Path,
    out: str | Path | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    hold_out: int | None = None,
    lidar: bool = True,
    mesh: bool = True,
    seed: int = 0,
    device: str = "auto",
    settings: Settings | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Scene:
    """Train splats on a capture. With `out`, also write the run folder: splats, held-out renders and the `mesh`.

    `minutes` or `steps` is the length of the training loop; by default it suits the capture and the device.
    `hold_out` withholds every n-th photo in name order, starting with the first. Scans in the capture's `lidar/` are
    used unless `lidar` is false.
    """
    report, length, rng = Reporter(quiet=quiet), Length(steps, minutes), np.random.default_rng(seed)
    capture = capture if isinstance(capture, Capture) else load_capture(capture)
    chosen = use_device(device)
    training, withheld = capture.split(hold_out)
    if out is not None:
        picture_paths(Path(out) / HELD_OUT, withheld)
        claim_folder(Path(out), overwrite=overwrite)
    cameras, settings = [photo.camera for photo in training.photos], settings or Settings()
    scans = unseen_scans = None
    if lidar and (capture.path / "lidar").exists():
        scans, unseen_scans = _load_scans(training, settings)
    length = length.or_default(cameras)
    for note in (*training.notes, *(scans.notes if scans else ())):
        report.say(note)
    beams = f" and {scans.count:,} returns (noise {100 * scans.noise:.1f} cm)" if scans else ""
    report.say(f"Training on {len(cameras)} photos{beams} for {length}, on {chosen}.")

    origin = np.median([camera.position for camera in cameras], axis=0)
    photos = [replace(photo, camera=photo.camera.about(origin)) for photo in training.photos]
    with report.task("Training") as advance:
        trainer = start(photos, training.points - origin, scans and scans.about(origin), settings, rng)
        seconds = train(trainer, length, rng, advance)
    views = CameraFile(
        cameras=tuple(sorted([*cameras, *withheld], key=lambda camera: camera.name)),
        origin=_file_origin(origin, cameras),
        units="metres" if scans else capture.units,
        up=capture.up,
        withheld=tuple(camera.name for camera in withheld),
    )
    scene = Scene(download_splats(trainer.table.gaussians, origin).about(views.origin), trainer.fit.appearance, views)
    scene.metrics = {"train_seconds": round(seconds, 2), "steps": trainer.steps}
    scene.metrics |= {"gaussians": len(scene.splats), "device": chosen.name}
    del trainer
    if scans and unseen_scans:
        scene.stations = find_stations(scans)
        scene.returns = np.concatenate([sweep.points for sweep in thinned(scans.sweeps, most=_KEPT_RETURNS, rng=rng)])
        scene.metrics |= {"range_noise_cm": round(100 * scans.noise, 2)} | range_errors(scene, unseen_scans)

    if out is not None:
        scene.save(out, overwrite=overwrite)
        for camera, path in zip(withheld, picture_paths(Path(out) / HELD_OUT, withheld), strict=True):
            write_picture(path, scene.render(camera).colour)
        if mesh:
            mesh_run(scene, Path(out), report)
    return scene


def mesh_run(scene: Scene, folder: Path, report: Reporter) -> None:
    """Write the mesh of a scene into its run folder."""
    began = time.perf_counter()
    with report.task("Meshing") as advance:
        mesh = scene.mesh(on_progress=advance)
        mesh.save(folder / MESH)
    scene.metrics |= {"mesh_seconds": round(time.perf_counter() - began, 2), "triangles": len(mesh.faces)}
    write_metrics(folder, scene.metrics)
    if not len(mesh.faces):
        report.say("The mesh is empty, because no surface is opaque yet. Train for longer.")


def _load_scans(capture: Capture, settings: Settings) -> tuple[Scans, Scans]:
    """Those to train on, and the sectors that are withheld to score the ranges."""
    scans = read_scans(capture.path / "lidar", noise=settings.range_noise or None)
    check_scans(scans, [photo.camera for photo in capture.photos], capture.points)
    scans, withheld = withhold(scans)
    return drop_transients(scans), withheld


def _file_origin(centre: np.ndarray, cameras: Sequence[Camera]) -> np.ndarray:
    """Zero, unless the site is so far out that float32 would blur it; then a round point in its midst."""
    size = np.ptp([camera.position for camera in cameras], axis=0).max() or 1.0
    if np.abs(centre).max() < max(_FLOAT32_HOLDS * min(size, 1), 2 * size):
        return np.zeros(3)
    return centre.round(max(-int(np.floor(np.log10(size))), 0))
