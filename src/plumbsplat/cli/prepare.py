"""The `prepare` command."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from plumbsplat.cli.app import Overwrite, app


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@app.command()
def prepare(
    sources: Annotated[list[Path], typer.Argument(help="Photos, videos, ROS bags, or folders of timed files.")],
    out: Annotated[Path, typer.Option(help="The capture folder to write.")],
    overwrite: Overwrite = False,
    frames: Annotated[int | None, _option("N", "Video: the most frames to take.")] = None,
    lens: Annotated[str | None, _option("auto|fisheye|pinhole|panorama", "Photos and video: the lens.")] = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Keep what moves with the camera.")] = False,
    calibration: Annotated[
        list[Path] | None, _option("FILE", "Robot: Kalibr's, ROS's or another tool's. Repeatable.")
    ] = None,
    camera: Annotated[list[str] | None, _option("NAME[=TOPIC]", "Robot: a camera to use. Repeatable.")] = None,
    lidar: Annotated[str | None, _option("TOPIC|none", "Robot: the scans, if there are several.")] = None,
    clouds: Annotated[str | None, _option("raw|deskewed|registered", "Robot: what was done to the scans.")] = None,
    imu: Annotated[str | None, _option("TOPIC|none", "Robot: the calibrated IMU, if there are several.")] = None,
    poses: Annotated[str | None, _option("TOPIC|tf|FILE|kiss-icp", "Robot: the trajectory. A file is TUM's.")] = None,
    poses_of: Annotated[str | None, _option("FRAME", "Robot: whose poses they are: imu, lidar, ...")] = None,
    mount: Annotated[
        list[str] | None, _option("'PARENT CHILD x y z qx qy qz qw'", "Robot: a frame's pose in another. Repeatable.")
    ] = None,
    model: Annotated[Path | None, _option("FOLDER", "Robot: COLMAP poses, to align to the trajectory.")] = None,
    spacing: Annotated[float | None, _option("METRES", "Robot: between the photos and scans kept (0.2).")] = None,
) -> None:
    """Make a capture from photos, video or a robot's recording."""
    import plumbsplat.prepare as preparing

    robot = _given(calibration=calibration, cameras=camera, lidar=lidar, clouds=clouds, imu=imu, poses=poses)
    robot |= _given(poses_of=poses_of, mounts=mount, model=model, spacing=spacing)
    options = _given(
        frames=frames, lens=lens, mask=False if no_mask else None, robot=preparing.Robot(**robot) if robot else None
    )
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that it cleans up
    try:
        preparing.prepare(sources, out, overwrite=overwrite, **options)
    finally:
        signal.signal(signal.SIGTERM, before)
    typer.echo(out)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}
