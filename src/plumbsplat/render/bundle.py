"""Bundles: rays from one or many origins, packed for the kernels."""

from dataclasses import dataclass, field, replace

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download, lanes, upload
from plumbsplat.render.footprint import fold_cosine, footprint_table
from plumbsplat.render.layout import Foot, Limit, Ray, Size
from plumbsplat.render.sphere import unfold
from plumbsplat.render.tree import Tree, grow_tree, runs
from plumbsplat.sensors import Lens

_PACKET = (4, 8)
_TILE = (8, 4)
_REGION = (4, 8)
"""Rows and columns of pixels in a packet, of packets in a tile, and of tiles in a region."""
_BANDS = 8
_FEWEST_PACKETS = 64
"""A few scattered rays leave lanes empty, since one packet of them all would reach every Gaussian."""


@dataclass(frozen=True)
class Bundle:
    """Directions are in the sensor's frame, so one bundle serves every pose."""

    rays: Lanes
    """(packets, Ray.WIDTH, 32)."""
    tree: Tree
    sources: np.ndarray
    """(packets, 32): which of the caller's rays or pixels each lane holds, or -1."""
    count: int
    """Of the caller's rays or pixels."""
    origins: int
    footprints: Floats
    footprint_side: int
    fold_cosine: float
    widest_blur: float
    """The largest pixel, in radians, which is more than any footprint's standard deviation."""
    band_times: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """Of a lens's origins: when a rolling shutter reads each one's band of rows, from -½ to ½ of its readout."""

    @property
    def packets(self) -> int:
        return len(self.sources)

    @property
    def pixels(self) -> np.ndarray:
        """As `sources`, but a lane without a ray repeats one that its packet has."""
        return _filled(self.sources)

    def pack(self, values: np.ndarray) -> np.ndarray:
        """(count, C) in the caller's order to (packets, C, 32), with zero in empty lanes."""
        return np.where(self.sources[..., None] >= 0, values[self.sources], 0).transpose(0, 2, 1)

    def unpack(self, array: Lanes, width: int, channels: slice) -> np.ndarray:
        """Some channels of (packets, width, 32) to (count, C) in the caller's order, with zero where no ray is."""
        columns = slice(channels.start * Size.PACKET, channels.stop * Size.PACKET)
        packed = download(array, self.packets, width * Size.PACKET, columns=columns)
        values = np.zeros((self.count + 1, channels.stop - channels.start), np.float32)
        values[self.sources] = packed.reshape(self.packets, -1, Size.PACKET).transpose(0, 2, 1)
        return values[:-1]


def lens_bundle(lens: Lens, *, banded: bool = False, also: np.ndarray | bool = False) -> Bundle:
    """A ray for each valid pixel, with the lens's footprint. The caller's order is the image's, row by row.

    A `banded` one has an origin for each of a few bands of rows. `also` (H, W) marks pixels past the fold that are
    to have the ray of the fold.
    """
    directions, valid = lens.rays()
    pixels = np.where(valid | also, np.arange(valid.size, dtype=np.int32).reshape(valid.shape), -1)
    cell = np.prod([_PACKET, _TILE, _REGION], axis=0)
    pixels = np.pad(pixels, [(0, -lens.height % cell[0]), (0, -lens.width % cell[1])], constant_values=-1)
    shape = (-1, _REGION[0], _TILE[0], _PACKET[0], pixels.shape[1] // cell[1], _REGION[1], _TILE[1], _PACKET[1])
    sources = pixels.reshape(shape).transpose(0, 4, 1, 5, 2, 6, 3, 7).reshape(-1, Size.PACKET)
    used = sources.max(axis=1) >= 0
    used[0] |= not used.any()
    tiles, sources = np.flatnonzero(used) // Size.PACKET, sources[used]
    rows = sources.max(axis=1).clip(0) // lens.width
    band_rows = _PACKET[0] * _TILE[0] * -(-lens.height // (_BANDS * _PACKET[0] * _TILE[0]))
    _, bands = np.unique(banded * rows // band_rows, return_inverse=True)
    order = np.argsort(bands, kind="stable")
    tile_starts = runs(tiles[order])
    firsts = order[tile_starts[:-1]]
    rays = np.zeros((valid.size, Ray.WIDTH), np.float32)
    rays[:, : Ray.FAR], rays[:, Ray.FAR] = directions.reshape(-1, 3), Limit.FAR
    bundle = _bundle(rays, sources[order], (tile_starts, tiles[firsts] // Size.PACKET, bands[firsts]), lens)
    return replace(bundle, band_times=banded * (np.bincount(bands, rows - 1) / np.bincount(bands) / lens.height - 0.5))


def ray_bundle(
    directions: np.ndarray,
    *,
    origin_of: np.ndarray | None = None,
    far: np.ndarray | float = np.inf,
    mark: np.ndarray | float = 0.0,
    margin: np.ndarray | float = 0.0,
) -> Bundle:
    """Any rays: unit `directions` (R, 3), R ≥ 1, each from origin `origin_of` (R,), by default from the only one.

    A ray ends at `far`. Its moments are about `mark`, and its light is reported `margin` before that.
    """
    count = len(directions)
    rays = np.empty((count, Ray.WIDTH), np.float32)
    rays[:, : Ray.FAR], rays[:, Ray.FAR], rays[:, Ray.MARK] = directions, np.minimum(far, Limit.FAR), mark
    rays[:, Ray.MARGIN] = margin
    keys = curve_places(rays[:, : Ray.FAR])
    order = np.argsort(keys) if origin_of is None else np.argsort(origin_of.astype(np.int64) << 32 | keys)
    origins = np.zeros(count, np.int32) if origin_of is None else origin_of[order]
    starts = runs(origins, most=min(count // _FEWEST_PACKETS + 1, Size.PACKET))
    places = starts[:-1, None] + np.arange(Size.PACKET)
    sources = np.where(places < starts[1:, None], order[np.minimum(places, count - 1)], -1)
    tile_starts = runs(origins[starts[:-1]])
    tile_origins = origins[starts[tile_starts[:-1]]]
    return _bundle(rays, sources, (tile_starts, tile_origins, tile_origins), None)


def poses_at(origins: np.ndarray) -> np.ndarray:
    """(N, 4, 4): sensors at these origins (N, 3) that have the world's axes."""
    poses = np.tile(np.eye(4), (len(origins), 1, 1))
    poses[:, :3, 3] = origins
    return poses


def _filled(sources: np.ndarray) -> np.ndarray:
    return np.where(sources < 0, sources.max(axis=1, keepdims=True), sources)


def _bundle(rays: np.ndarray, sources: np.ndarray, tiles: tuple[np.ndarray, ...], lens: Lens | None) -> Bundle:
    packed = rays.take(_filled(sources), axis=0)
    packed[sources < 0, Ray.FAR] = -1
    on_device = upload(packed.transpose(0, 2, 1), lanes)
    table = footprint_table(lens)
    return Bundle(
        rays=on_device,
        tree=grow_tree(on_device, *tiles),
        sources=sources,
        count=len(rays),
        origins=int(tiles[2][-1]) + 1,
        footprints=upload(table),
        footprint_side=len(table),
        fold_cosine=fold_cosine(lens),
        widest_blur=float(table[..., Foot.PIXEL].max()),
    )


def curve_places(directions: np.ndarray) -> np.ndarray:
    """(R,): each direction's place on a Hilbert curve over the sphere, so that 32 in a row make a narrow packet."""
    places = np.empty(len(directions), np.int32)
    _place_on_curve(np.ascontiguousarray(directions, np.float32), places)
    return places


@qd.kernel(fastcache=True)
def _place_on_curve(directions: qd.types.NDArray[qd.f32, 2], places: Ints) -> None:
    qd.loop_config(block_dim=256)
    for ray in range(directions.shape[0]):
        u, v = unfold(qd.Vector([directions[ray, c] for c in qd.static(range(3))]))
        x, y, place = qd.i32(u * 4095), qd.i32(v * 4095), 0
        for level in qd.static(range(11, -1, -1)):
            right, up = (x >> level) & 1, (y >> level) & 1
            place = place << 2 | (3 * right) ^ up
            mirror = -(right & (1 - up))
            swap = (x ^ y) & (up - 1)
            x, y = x ^ swap ^ mirror, y ^ swap ^ mirror
        places[ray] = place
