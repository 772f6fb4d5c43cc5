"""The `check` command."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Device, Overwrite, app
from plumbsplat.errors import InputError


@app.command()
def check(
    capture: Annotated[Path, typer.Argument(help="A folder of posed photos, and perhaps scans.")],
    picture: Annotated[
        Path | None, typer.Option(help="A PNG file for the scans over a photo. By default, a new temporary one.")
    ] = None,
    photo: Annotated[str | None, typer.Option(help="The name of the photo to draw them over.")] = None,
    downscale: Annotated[int, typer.Option(help="As it will be given to reconstruct.")] = 1,
    lidar: Annotated[bool, typer.Option(help="Whether to read the scans.")] = True,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Say what a capture holds, what is wrong with it and what memory it needs, and draw its scans over a photo."""
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"--picture {picture} is not a PNG file; end its name with .png")
    import tempfile

    from plumbsplat.capture import load_capture
    from plumbsplat.check import check_capture, draw_points, nearest_returns
    from plumbsplat.device import use_device
    from plumbsplat.files import Kind, writing
    from plumbsplat.lidar.read import ScanFolder
    from plumbsplat.registration import Riders, folder_drift

    use_device(device)
    whole = load_capture(capture, downscale=downscale)
    loaded, _ = whole.split(None)
    scans = None
    if lidar and loaded.scans:
        folder = ScanFolder.open(loaded.scans)
        drift = folder_drift(folder)
        scans = folder.read(corrected=drift.corrected if drift else None)
        loaded = Riders(whole.photos, drift).capture(loaded) if drift else loaded
    photos = {each.camera.name: each for each in loaded.photos}
    if photo is not None and photo not in photos:
        raise InputError(f"--photo {photo} is not a training photo; give a name such as {next(iter(photos))}")

    # The picture comes first: it is most wanted when the checks fail.
    shown = photos[photo] if photo else loaded.photos[len(photos) // 4]
    picture = picture or Path(tempfile.mkdtemp(prefix="plumbsplat-")) / "check.png"
    inputs = [path for each in whole.photos for path in (each.path, each.mask_path) if path]
    with writing(picture, Kind("check picture"), inputs=inputs, overwrite=overwrite) as path:
        draw_points(shown, nearest_returns(scans, shown) if scans else loaded.points).save(path, compress_level=1)
    drawn = "the nearest scan" if scans else "the sparse points"
    typer.echo(f"Picture {picture}: {drawn} over {shown.camera.name}, from red (near) to blue")
    findings = check_capture(loaded, scans)
    typer.echo(findings)
    typer.echo("Nothing stops a run, but read the notes." if findings.warnings else "Nothing stops a run.")
