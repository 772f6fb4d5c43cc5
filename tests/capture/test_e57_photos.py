"""The photos inside E57 files, projected by the standard's formulas."""

import io
import shutil

import numpy as np
import pytest
from damage import check_survives_damage
from PIL import Image
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from plumbsplat.capture import load_capture, read_cameras
from plumbsplat.capture.e57 import unpack_e57
from plumbsplat.cli import app
from plumbsplat.prepare import prepare

pye57 = pytest.importorskip("pye57")

ROTATION, POSITION = Rotation.from_rotvec([0.2, -0.1, 0.7]), np.array([10, 20, 1.5])
PINHOLE = {
    "focalLength": 0.004,
    "pixelWidth": 1e-4,
    "pixelHeight": 2e-4,
    "principalPointX": 31.0,
    "principalPointY": 9.0,
}
BAND = {"pixelWidth": np.pi / 32, "pixelHeight": np.pi / 32}  # all round, but only 112° high


def structure(file, **fields):
    node = pye57.libe57.StructureNode(file)
    kinds = {int: pye57.libe57.IntegerNode, float: pye57.libe57.FloatNode, str: pye57.libe57.StringNode}
    for name, value in fields.items():
        node.set(name, kinds[type(value)](file, value) if type(value) in kinds else value)
    return node


def write_e57(path, representations):
    png = io.BytesIO()
    Image.fromarray(np.arange(20 * 64, dtype=np.uint16).reshape(20, 64).astype(np.uint8)).save(png, "PNG")
    with pye57.E57(str(path), mode="w") as e57:
        e57.write_scan_raw({f"cartesian{axis}": np.arange(1.0, 9) for axis in "XYZ"})
        file = e57.image_file
        for kind, fields in representations.items():
            rotation = structure(file, **dict(zip("xyzw", ROTATION.as_quat().tolist(), strict=True)))
            translation = structure(file, **dict(zip("xyz", POSITION.tolist(), strict=True)))
            blob = pye57.libe57.BlobNode(file, len(png.getvalue()))
            picture = {f"{kind}Representation": structure(file, imageWidth=64, imageHeight=20, pngImage=blob, **fields)}
            pose = structure(file, rotation=rotation, translation=translation)
            e57.root["images2D"].append(structure(file, pose=pose, associatedData3DGuid="station", **picture))
            blob.write(np.frombuffer(png.getvalue(), np.uint8).copy(), 0, len(png.getvalue()))
    return path


def test_pinhole_and_spherical_photos_become_a_capture(tmp_path):
    path = write_e57(tmp_path / "site.e57", {"pinhole": PINHOLE, "spherical": BAND, "cylindrical": {}})
    assert "2 of 3 photos" in unpack_e57([path], tmp_path / "out")
    capture = load_capture(tmp_path / "out")
    pinhole, panorama = capture.photos
    assert capture.units == "metres" and [file.read_bytes() for file in capture.scans.iterdir()] == [path.read_bytes()]

    x, y, z = local = np.array([0.3, 0.2, -1])
    pixel, _ = pinhole.camera.sees(ROTATION.apply(local) + POSITION)
    np.testing.assert_allclose(pixel, [31 - 40 * x / z, 9 + 20 * y / z])

    column, row = 40, 3
    azimuth, elevation = (32 - column - 0.5) * np.pi / 32, (10 - row - 0.5) * np.pi / 32
    local = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    u, v = panorama.camera.sees(ROTATION.apply(local) + POSITION)[0].astype(int)
    rgb, usable = panorama.read()
    assert rgb[v, u, 0] == 64 * row + column and usable.sum() == 20 * 64 and usable[v, u]


def test_a_folder_of_stations_becomes_one_capture(tmp_path, refused):
    (tmp_path / "site").mkdir()
    paths = [write_e57(tmp_path / f"site/{name}", {"pinhole": PINHOLE}) for name in ("9.e57", "10.E57")]
    refused("10.E57 is an E57 file.*plumbsplat prepare", load_capture, paths[1])
    prepare([tmp_path / "site", paths[0]], tmp_path / "out", quiet=True)
    capture = load_capture(tmp_path / "out")
    assert len(capture.photos) == 2
    assert [file.read_bytes() for file in sorted(capture.scans.iterdir())] == [path.read_bytes() for path in paths]


def test_a_file_without_posed_photos_is_refused(tmp_path, refused):
    refused("none of its 1 photos", unpack_e57, [write_e57(tmp_path / "site.e57", {"cylindrical": {}})], tmp_path / "o")


def test_damage(tmp_path):
    def unpack(path):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return unpack_e57([path], tmp_path / "out")

    check_survives_damage(write_e57(tmp_path / "site.e57", {"pinhole": PINHOLE, "spherical": BAND}), unpack, trials=20)


def test_the_prepare_command_that_check_advises_makes_the_capture(tmp_path, refused):
    path = write_e57(tmp_path / "site.e57", {"pinhole": PINHOLE, "spherical": BAND})
    refused("plumbsplat prepare FILE.e57", load_capture, tmp_path)
    command = ["prepare", str(path), "--out", str(tmp_path / "out")]
    for options in ([], ["--overwrite"]):
        assert CliRunner().invoke(app, command + options).exit_code == 0
        np.testing.assert_allclose([camera.position for camera in read_cameras(tmp_path / "out")], [POSITION] * 2)
