"""A small scene with known sizes: a floor, a far wall, and the two jambs of a doorway 1 m wide at x = 0."""

from dataclasses import replace

import numpy as np
from scenes import discs
from scipy.spatial.transform import Rotation

from plumbsplat.capture import CameraFile
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera, make_lens
from plumbsplat.simulate.filming import BODY_FROM_CAMERA
from plumbsplat.splats import Splats

FAR_WALL, EYE = 2.0, np.array([-1.0, 0, 1.2])


def doorway(*, units="metres", up=(0, 0, 1.0), step=0.2):
    """Its one camera stands at `EYE` and looks along x. The jambs are red, the wall blue and the floor green."""

    def sheet(x, y, z, normal, colour):
        axes = [np.arange(low, high + 1e-6, step) for low, high in (x, y, z)]
        return discs(np.stack(np.meshgrid(*axes), -1).reshape(-1, 3), normal, 0.7 * step, colour=colour)

    parts = [
        sheet((-2, 2), (-2, 2), (0, 0), (0, 0, 1), (0.1, 0.8, 0.1)),
        sheet((FAR_WALL, FAR_WALL), (-2, 2), (0, 2.4), (1, 0, 0), (0.1, 0.1, 0.9)),
        *(sheet((0, 0.2), (y, y), (0, 2.4), (0, 1, 0), (0.9, 0.1, 0.1)) for y in (-0.5, 0.5)),
    ]
    names = ("positions", "log_scales", "wxyz", "opacity_logits", "harmonics")
    splats = Splats(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))
    pose = BODY_FROM_CAMERA.copy()
    pose[:3, 3] = EYE
    camera = Camera("<b>one.png", make_lens("SIMPLE_PINHOLE", 64, 48, [40, 32, 24]), pose)
    return Scene(splats, views=CameraFile((camera,), units=units, up=None if up is None else np.array(up)))


def moved(scene, rotation, scale, shift=(0, 0, 0)):
    """A copy in another frame, which knows neither its units nor which way is up. Harmonics are not turned."""
    splats, cameras = scene.splats, []
    splats = replace(
        splats,
        positions=scale * rotation.apply(splats.positions.astype(float)),
        log_scales=splats.log_scales + np.log(scale),
        wxyz=(rotation * Rotation.from_quat(splats.wxyz, scalar_first=True)).as_quat(scalar_first=True),
        origin=shift,
    )
    for camera in scene.cameras:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = rotation.as_matrix() @ camera.rotation, scale * rotation.apply(camera.position)
        cameras.append(replace(camera, world_from_camera=pose).about(-np.array(shift)))
    return Scene(splats, views=CameraFile(tuple(cameras)))
