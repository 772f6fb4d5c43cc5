"""A camera's rays, also if it moves while its rows are read.

Each ray is turned for its own row's time. The camera's movement is followed in bands of rows, an origin each.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import quadrants as qd

from plumbsplat.device import Lanes, Pool, kernel, lanes
from plumbsplat.device.simd import filled, load3, piece_count, store3
from plumbsplat.device.teams import in_chunks
from plumbsplat.render.algebra import cross, plus_scaled
from plumbsplat.render.bundle import Bundle, Rays
from plumbsplat.render.image import PixelGrid, pixel_centres
from plumbsplat.render.tree import refitted
from plumbsplat.sensors import Camera


def camera_rays(bundle: Bundle, camera: Camera, pool: Pool) -> Rays:
    """The bundle of the camera's lens at its pose. With a rolling shutter, the bundle must be a banded one."""
    if camera.shutter is None:
        return Rays(bundle, np.broadcast_to(camera.world_from_camera, (bundle.origins, 4, 4)), camera.blur)
    poses = np.tile(camera.world_from_camera, (bundle.origins, 1, 1))
    poses[:, :3, 3] += bundle.band_times[:, None] * (camera.rotation @ camera.shutter[3:])
    turned = pool("turned directions", lanes, 96 * bundle.packets.count)
    _turn(bundle.grid, bundle.packets.directions, turned, *camera.shutter[:3].tolist())
    tree = refitted(bundle.tree, turned, partial(pool, "turned bounds", lanes))
    return Rays(replace(bundle, packets=replace(bundle.packets, directions=turned), tree=tree), poses, camera.blur)


@kernel
def _turn(grid: PixelGrid, still: Lanes, turned: Lanes, x: qd.f32, y: qd.f32, z: qd.f32) -> None:
    """Rodrigues' formula, in series that hold to 1e-7 for a turn of up to half a radian over the readout."""
    in_chunks(256)
    for piece in range(piece_count(grid.packets)):
        direction, axis = load3(still, piece), [filled(x), filled(y), filled(z)]
        time = pixel_centres(grid, piece)[1] * filled(1 / grid.height)
        angle2 = time * time * filled(x * x + y * y + z * z)
        sine = time * (1 + angle2 * (angle2 * (1 / 120) - 1 / 6))
        versine = time * time * (0.5 + angle2 * (angle2 * (1 / 720) - 1 / 24))
        once = cross(axis, direction)
        store3(turned, piece, plus_scaled(plus_scaled(direction, once, sine), cross(axis, once), versine))
