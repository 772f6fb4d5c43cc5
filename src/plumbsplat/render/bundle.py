"""Bundles: rays from one or many origins, packed for the kernels."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import quadrants as qd

from plumbsplat.device import Ints, Lanes, int_lanes, ints, lanes, transfer_kernel, upload, vectors
from plumbsplat.device.simd import peek, poke
from plumbsplat.device.teams import in_chunks
from plumbsplat.errors import InputError
from plumbsplat.render.context import Packets
from plumbsplat.render.footprint import PIXEL_VARIANCE, fold_cosine, footprint_table
from plumbsplat.render.image import PixelGrid, make_grid
from plumbsplat.render.layout import Footprint, Limit, Packet
from plumbsplat.render.project import Footprints
from plumbsplat.render.sphere import unfold
from plumbsplat.render.tree import Tree, grow_tree, refitted, runs
from plumbsplat.sensors import Lens, Orthographic

_Rows: TypeAlias = qd.types.NDArray[None, 2]
_PACKET = (int(Packet.ROWS), int(Packet.COLUMNS))
_TILE = (8, 4)
_REGION = (4, 8)
"""The rows and columns of pixels in a packet, of packets in a tile, and of tiles in a region."""
_BANDS = 8
_FEWEST_PACKETS = 64
"""A few scattered rays leave lanes empty, since one packet of them all would reach every Gaussian."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """Rays in their sensors' own frames, so that one bundle serves every pose."""

    packets: Packets
    tree: Tree
    footprints: Footprints
    sources: Ints
    """(packets, 32): the caller's ray in each lane. A lane without one has ~i, for a ray i of its packet."""
    count: int
    """The number of the caller's rays or pixels."""
    origins: int
    grid: PixelGrid | None = None
    """For a lens: where its packets lie in the image."""
    centres: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    """For a lens, (packets, 2): the x and y of each packet's middle, in pixels."""
    band_times: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """For a lens, (origins,): when a rolling shutter reads each one's band of rows, from -½ to ½ of its readout."""

    def pack(self, values: Any, *, out: Lanes | None = None) -> Lanes:
        """From (count, C) in the caller's order, as a NumPy array or a tensor, to (packets, C, 32).

        Lanes without a ray get zero. int32 stays int32, and all else becomes float32.
        """
        return _pack(self.sources, self.packets.count, values, out=out)

    def pack_flags(self, flags: np.ndarray) -> Ints:
        """From booleans (count,) to (packets,), with a bit for each lane that has a ray whose flag is set."""
        masks = ints(self.packets.count)
        words = np.packbits(np.pad(flags, (0, -self.count % 32)), bitorder="little").view(np.int32)
        _pack_flags(self.sources, self.packets.count, words, masks)
        return masks

    def with_directions(self, directions: np.ndarray) -> Self:
        """The same rays in slightly different unit directions (count, 3)."""
        packets = replace(self.packets, directions=_pack(self.sources, self.packets.count, directions, empty=None))
        return replace(self, packets=packets, tree=refitted(self.tree, packets.directions, lanes))

    def unpack(self, array: Lanes, channels: int = 1, *, out: Any = None) -> Any:
        """From (packets, channels, 32) to (count, channels) in the caller's order, with zero where no ray is."""
        values = np.zeros((self.count, channels), np.float32) if out is None else out
        _unpack_rows(self.sources, self.packets.count, array, values)
        return values


class Rays(NamedTuple):
    """A bundle in the world. `world_from_sensors` is (origins, 4, 4), or (4, 4), in the Gaussians' frame."""

    bundle: Bundle
    world_from_sensors: np.ndarray
    motion: np.ndarray | None = None
    """The sensors' twist (6,) per unit of time. What they see is blurred by it for the `exposure`."""
    exposure: float = 1.0


def lens_bundle(
    lens: Lens, *, banded: bool = False, also: np.ndarray | bool = False, pixel_variance: float = PIXEL_VARIANCE
) -> Bundle:
    """A ray for each valid pixel, with the lens's footprint. The caller's order is the image's, row by row.

    A `banded` one has an origin for each of a few bands of rows. `also` (H, W) marks pixels past the fold that are
    to have the ray of the fold.
    """
    if isinstance(lens, Orthographic):
        raise InputError(
            "an ORTHOGRAPHIC lens has no gradients and cannot be trained on; render it with `scene.render`"
        )
    directions, valid = lens.rays()
    pixels = np.where(valid | also, np.arange(valid.size, dtype=np.int32).reshape(valid.shape), -1)
    cell = np.prod([_PACKET, _TILE, _REGION], axis=0)
    pixels = np.pad(pixels, [(0, -lens.height % cell[0]), (0, -lens.width % cell[1])], constant_values=-1)
    shape = (-1, _REGION[0], _TILE[0], _PACKET[0], pixels.shape[1] // cell[1], _REGION[1], _TILE[1], _PACKET[1])
    sources = pixels.reshape(shape).transpose(0, 4, 1, 5, 2, 6, 3, 7).reshape(-1, 32)
    lasts = sources.max(axis=1)
    used = np.flatnonzero(lasts >= 0) if (lasts >= 0).any() else np.zeros(1, int)
    corners = np.column_stack(np.divmod(lasts[used].clip(0), lens.width)) // _PACKET * _PACKET

    band_rows = _PACKET[0] * _TILE[0] * -(-lens.height // (_BANDS * _PACKET[0] * _TILE[0]))
    _, bands = np.unique(banded * corners[:, 0] // band_rows, return_inverse=True)
    band_times = banded * (np.bincount(bands, corners[:, 0] + _PACKET[0] / 2) / np.bincount(bands) / lens.height - 0.5)
    order = np.argsort(bands, kind="stable")
    used, corners, bands = used[order], corners[order], bands[order]
    tile_starts = runs(used // 32)
    firsts = tile_starts[:-1]

    on_device = _upload_sources(sources[used])
    packets = _packets(on_device, len(used), directions.reshape(-1, 3), np.full((1, 1), Limit.FAR))
    tree = grow_tree(packets.directions, tile_starts, used[firsts] // 32**2, bands[firsts])
    footprints = _footprints(lens, pixel_variance)
    grid, centres = make_grid(corners, lens.width, lens.height), (corners + np.divide(_PACKET, 2))[:, ::-1]
    return Bundle(packets, tree, footprints, on_device, valid.size, len(band_times), grid, centres, band_times)


def ray_bundle(
    directions: np.ndarray,
    *,
    origin_of: np.ndarray | None = None,
    far: np.ndarray | float = np.inf,
    ranges: np.ndarray | None = None,
    margins: np.ndarray | float = 0.0,
) -> Bundle:
    """Any rays: unit `directions` (R, 3), R ≥ 1, each from origin `origin_of` (R,), by default from the only one.

    A ray ends at `far`. It may have a measured range, and a margin round that: see `Outputs` and `Statistics`.
    """
    count, keys = len(directions), curve_places(directions)
    order = np.argsort(keys) if origin_of is None else np.argsort(origin_of.astype(np.int64) << 32 | keys)
    origins = np.zeros(count, np.int32) if origin_of is None else origin_of[order]
    starts = runs(origins, most=min(count // _FEWEST_PACKETS + 1, 32))
    places = starts[:-1, None] + np.arange(32)
    sources = _upload_sources(np.where(places < starts[1:, None], order[np.minimum(places, count - 1)], -1))
    packets = _packets(sources, len(places), directions, np.minimum(far, Limit.FAR).reshape(-1, 1))
    if ranges is not None:
        packets.ranges, packets.has_ranges = _pack(sources, packets.count, ranges.reshape(-1, 1)), 1
        packets.margins = _pack(sources, packets.count, np.reshape(margins, (-1, 1)))
    tile_starts = runs(origins[starts[:-1]])
    tile_origins = origins[starts[tile_starts[:-1]]]
    tree = grow_tree(packets.directions, tile_starts, tile_origins, tile_origins)
    return Bundle(packets, tree, _footprints(None, 0), sources, count, int(tile_origins[-1]) + 1)


def poses_at(origins: np.ndarray) -> np.ndarray:
    """(N, 4, 4): sensors at these origins (N, 3) that have the world's axes."""
    poses = np.tile(np.eye(4), (len(origins), 1, 1))
    poses[:, :3, 3] = origins
    return poses


def curve_places(directions: np.ndarray) -> np.ndarray:
    """(R,): each direction's place on a Hilbert curve over the sphere, so that 32 in a row make a narrow packet."""
    places = np.empty(len(directions), np.int32)
    _place_on_curve(np.ascontiguousarray(directions, np.float32), places)
    return places


def _upload_sources(sources: np.ndarray) -> Ints:
    return upload(np.where(sources < 0, ~sources.max(axis=1, keepdims=True).clip(0), sources), ints)


def _packets(sources: Ints, count: int, directions: np.ndarray, far: np.ndarray) -> Packets:
    packed = _pack(sources, count, directions, empty=None), _pack(sources, count, far, empty=-1)
    return Packets(*packed, lanes(0), lanes(0), has_ranges=0, may_end=int(far.min() < Limit.FAR), count=count)


def _footprints(lens: Lens | None, pixel_variance: float) -> Footprints:
    table = footprint_table(lens, pixel_variance)
    widest = float(table[..., Footprint.PIXEL_SIZE].max()) * max(pixel_variance, 1)
    return Footprints(upload(table, vectors(Footprint.WIDTH)), len(table), fold_cosine(lens), widest)


def _pack(sources: Ints, packets: int, values: Any, *, empty: int | None = 0, out: Lanes | None = None) -> Lanes:
    """One row of values serves all rays. Lanes without a ray get `empty`, or with None, another ray's values."""
    kind = int_lanes if values.dtype == np.int32 else lanes
    if isinstance(values, np.ndarray):
        values = np.ascontiguousarray(values, np.int32 if kind is int_lanes else np.float32)
    packed = kind(32 * packets * values.shape[1]) if out is None else out
    _pack_rows(sources, packets, values, packed, int(empty is None), empty or 0)
    return packed


@transfer_kernel
def _pack_rows(sources: Ints, packets: qd.i32, values: _Rows, packed: Lanes, repeats: qd.i32, empty: qd.i32) -> None:
    in_chunks(1024)
    for lane in range(32 * packets):
        source = sources[lane]
        row = qd.min(qd.select(source < 0, ~source, source), values.shape[0] - 1)
        for c in range(values.shape[1]):
            value = qd.select((source < 0) & (repeats == 0), empty, values[row, c])
            poke(packed, (lane >> 5) * values.shape[1] + c, lane & 31, value)


@transfer_kernel
def _pack_flags(sources: Ints, packets: qd.i32, words: Ints, masks: Ints) -> None:
    in_chunks(256)
    for packet in range(packets):
        mask = 0
        for lane in range(32):
            source = sources[32 * packet + lane]
            if source >= 0:
                mask |= ((words[source >> 5] >> (source & 31)) & 1) << lane
        masks[packet] = mask


@transfer_kernel
def _unpack_rows(sources: Ints, packets: qd.i32, packed: Lanes, values: _Rows) -> None:
    in_chunks(1024)
    for lane in range(32 * packets):
        if sources[lane] >= 0:
            for c in range(values.shape[1]):
                values[sources[lane], c] = peek(packed, (lane >> 5) * values.shape[1] + c, lane & 31)


@transfer_kernel
def _place_on_curve(directions: qd.types.NDArray[qd.f32, 2], places: Ints) -> None:
    in_chunks(1024)
    for ray in range(directions.shape[0]):
        u, v = unfold([directions[ray, c] for c in qd.static(range(3))])
        x, y, place = qd.i32(u * 4095), qd.i32(v * 4095), 0
        for level in qd.static(range(11, -1, -1)):
            right, up = (x >> level) & 1, (y >> level) & 1
            place = place << 2 | (3 * right) ^ up
            mirror = -(right & (1 - up))
            swap = (x ^ y) & (up - 1)
            x, y = x ^ swap ^ mirror, y ^ swap ^ mirror
        places[ray] = place
