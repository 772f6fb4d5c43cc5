"""Turning a bundle's rays in place: to follow a refined lens, or a camera that moves while its rows are read.

Each ray is turned for its own row's time. The camera's movement is followed in bands of rows, an origin each.
"""

import numpy as np
import quadrants as qd

from plumbsplat.device import Lanes, lanes, upload
from plumbsplat.device.simd import load, pieces, store
from plumbsplat.render.algebra import cross, load3
from plumbsplat.render.bundle import Bundle
from plumbsplat.render.layout import Ray
from plumbsplat.render.tree import bound
from plumbsplat.sensors import Camera, Lens


def still_rays(lens: Lens, bundle: Bundle) -> Lanes:
    """(packets, 4, 32): each lane's direction through the lens, and its row's time from -½ to ½ of the readout."""
    rows, columns = np.divmod(bundle.pixels, lens.width)
    directions, _ = lens.unproject(np.stack([columns, rows], axis=-1) + 0.5)
    return upload(np.concatenate([directions.mT, (rows[:, None] + 0.5) / lens.height - 0.5], axis=1), lanes)


def turn_rays(bundle: Bundle, still: Lanes, turn: np.ndarray) -> None:
    """`turn` is the camera's rotation vector over the readout."""
    _turn(still, bundle.rays, bundle.packets, *turn.tolist())
    bound(bundle.tree, bundle.rays)


def band_poses(camera: Camera, bundle: Bundle) -> np.ndarray:
    """(origins, 4, 4), all with the middle row's rotation."""
    poses = np.tile(camera.world_from_camera, (bundle.origins, 1, 1))
    if camera.shutter is not None:
        poses[:, :3, 3] += bundle.band_times[:, None] * (camera.rotation @ camera.shutter[3:])
    return poses


@qd.kernel(fastcache=True)
def _turn(still: Lanes, rays: Lanes, packets: qd.i32, x: qd.f32, y: qd.f32, z: qd.f32) -> None:
    """Rodrigues' formula, in series that hold to 1e-7 for a turn of up to half a radian."""
    qd.loop_config(block_dim=256)
    for piece in range(packets * pieces(rays)):
        packet, part, axis = piece // pieces(rays), piece % pieces(rays), qd.Vector([x, y, z])
        direction, time = load3(still, 4 * packet, part), load(still, 4 * packet + 3, part)
        angle2 = time * time * (x * x + y * y + z * z)
        sine = time * (1 + angle2 * (angle2 * (1 / 120) - 1 / 6))
        versine = time * time * (0.5 + angle2 * (angle2 * (1 / 720) - 1 / 24))
        once = cross(axis, direction)
        twice = cross(axis, once)
        for c in qd.static(range(3)):
            store(rays, packet * Ray.WIDTH + c, part, direction[c] + sine * once[c] + versine * twice[c])
