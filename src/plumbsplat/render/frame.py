"""The renderer's one door: `render` gives a `Frame`, which owns all that its backward pass needs."""

from dataclasses import dataclass, field

import numpy as np
import quadrants as qd

from plumbsplat.device import (
    Floats,
    Ints,
    Pending,
    Pool,
    Vectors,
    current_device,
    exclusive,
    floats,
    int_lanes,
    ints,
    kernel,
    lanes,
    vectors,
)
from plumbsplat.device.simd import piece_count, pieces, store3, zeros
from plumbsplat.device.teams import in_chunks
from plumbsplat.render.admit import Intersections, Lists, admit
from plumbsplat.render.bundle import Rays
from plumbsplat.render.composite import composite
from plumbsplat.render.composite_backward import composite_backward
from plumbsplat.render.context import Context, Outputs, Scratch
from plumbsplat.render.gaussians import Gaussians
from plumbsplat.render.layout import Column, Detail, Intersection, Layer, Need, Splat, Sum, Support, Tile
from plumbsplat.render.project import Footprints, Projection, cull, project
from plumbsplat.render.project_backward import Gradients, Statistics, project_backward

_SUM_ROWS = vectors(Sum.WIDTH)
_SPARE = 1.25
"""Room that proved too small grows to this multiple of what was needed."""


@dataclass(frozen=True, kw_only=True)
class RenderOptions:
    detail: Detail = Detail.COLOUR
    min_transmittance: float = 1e-4
    """A ray may end where less light than this is left."""
    min_alpha: float = 1 / 255
    """Hits that are fainter are skipped."""
    by_centre: bool = False
    """Give all rays the order of the Gaussians' centres, as ordinary viewers do. Only colour and opacity then hold."""


@dataclass
class Workspace:
    """Memory that renders reuse, and how much of it they have needed. No result depends on it."""

    pool: Pool = field(default_factory=Pool)
    slots: int = 0
    intersections: int = 0
    hits: int = 256

    def scratch(self, packets: int) -> Scratch:
        blocks = self.hits * (Layer.WIDTH + 5)
        workers = current_device().workers(packets, scratch_bytes=128 * blocks)
        room = workers * self.hits
        return Scratch(
            alphas=self.pool("alphas", lanes, 32 * room),
            hits=self.pool("hits", ints, 3 * pieces() * room),
            layers=self.pool("layers", lanes, 32 * Layer.WIDTH * room),
            order=self.pool("order", ints, pieces() * room),
            capacity=self.hits,
            workers=workers,
        )

    def outputs(self, name: str, packets: int, detail: Detail) -> Outputs:
        count = 32 * packets
        colours, geometry = count * (detail >= Detail.COLOUR), count * (detail >= Detail.GEOMETRY)
        return Outputs(
            colour=self.pool(f"{name} colour", lanes, 3 * colours),
            opacity=self.pool(f"{name} opacity", lanes, count),
            depth=self.pool(f"{name} depth", lanes, geometry),
            normal=self.pool(f"{name} normal", lanes, 3 * geometry),
            transmittance=self.pool(f"{name} transmittance", lanes, geometry),
            first_moment=self.pool(f"{name} first moment", lanes, geometry),
            second_moment=self.pool(f"{name} second moment", lanes, geometry),
        )

    def fits(self, needs: np.ndarray, context: Context) -> bool:
        """Whether a render had the room that it needed. If not, the next one has."""
        slots, intersections = context.projection.room, context.intersections.room
        if needs[Need.SLOTS] > slots:  # the intersections were counted for only some of them
            self.slots = int(_SPARE * needs[Need.SLOTS])
            self.intersections = max(self.intersections, 3 * self.slots)
        if needs[Need.INTERSECTIONS] > intersections:
            self.intersections = max(self.intersections, int(_SPARE * needs[Need.INTERSECTIONS]))
        if needs[Need.MORE_HITS]:
            self.hits *= 2
        return bool(
            needs[Need.SLOTS] <= slots and needs[Need.INTERSECTIONS] <= intersections and not needs[Need.MORE_HITS]
        )


@dataclass(frozen=True, eq=False)
class Frame:
    """One render. Any number may be alive at once, but its Gaussians must not change before its backward pass."""

    outputs: Outputs
    gaussians: Gaussians
    rays: Rays
    options: RenderOptions
    workspace: Workspace
    context: Context
    sum_rows: int

    def zero_gradients(self) -> Outputs:
        """Arrays of zeros for the outputs' gradients, which losses add to."""
        packets, detail = self.rays.bundle.packets.count, self.options.detail
        grad_outputs = self.workspace.outputs("grad", packets, detail)
        _clear(grad_outputs, packets, int(detail))
        return grad_outputs

    def backward(self, grad_outputs: Outputs, *, to_rays: bool = False) -> tuple[Gradients, Statistics]:
        """From a loss's gradients for the outputs to those for the Gaussians and, with `to_rays`, for the rays."""
        if self.options.detail == Detail.OPACITY:
            raise ValueError("a render of opacity alone has no backward pass")
        pool, bundle, count = self.workspace.pool, self.rays.bundle, 32 * self.gaussians.clusters
        with exclusive:
            gradients = Gradients(
                parameters=pool("grad parameters", lanes, count * Column.WIDTH),
                touched=pool("touched", ints, self.gaussians.clusters),
                directions=pool("grad directions", lanes, to_rays * 96 * bundle.packets.count),
                origins=pool("grad origins", floats, 3 * bundle.origins + 1),
            )
            measured = count * bundle.packets.has_ranges
            statistics = Statistics(
                weight=pool("weight", lanes, count),
                absgrad=pool("absgrad", lanes, count),
                pixel_size=pool("pixel size", lanes, count),
                weight_before=pool("weight before", lanes, measured),
                weight_within=pool("weight within", lanes, measured),
            )
            sums = pool("sums", _SUM_ROWS, Sum.WIDTH * self.sum_rows)  # each pass leaves it at zero
            scratch, needs = self.workspace.scratch(bundle.packets.count), pool("needs", ints, Need.WIDTH)
            _backward(
                self.gaussians, self.context, scratch, grad_outputs, sums, gradients, statistics, needs, int(to_rays)
            )
        return gradients, statistics


def render(
    gaussians: Gaussians, rays: Rays, options: RenderOptions | None = None, workspace: Workspace | None = None
) -> Frame:
    """Trace rays through Gaussians. A loop should give the same `workspace` each time, to spare allocations."""
    options, workspace, bundle = options or RenderOptions(), workspace or Workspace(), rays.bundle
    with exclusive:
        outputs = workspace.outputs("", bundle.packets.count, options.detail)
        while True:
            context = _context(gaussians, rays, options, workspace)
            scratch, needs = workspace.scratch(bundle.packets.count), workspace.pool("needs", ints, Need.WIDTH)
            needed = Pending(Need.WIDTH)
            _forward(gaussians, bundle.footprints, context, scratch, outputs, needs, needed.array, needed.at)
            if workspace.fits(needed.result(), context):
                sum_rows = int(1.001 * needed.result()[Need.SUMS])  # a float holds a large count only nearly
                return Frame(outputs, gaussians, rays, options, workspace, context, sum_rows)
            del context, scratch, needs


def _context(gaussians: Gaussians, rays: Rays, options: RenderOptions, workspace: Workspace) -> Context:
    pool, bundle = workspace.pool, rays.bundle
    poses = rays.world_from_sensors.reshape(-1, 4, 4)[: bundle.origins]
    rows = np.concatenate([poses[:, :3, :3].mT.reshape(-1, 9), poses[:, :3, 3]], axis=1)
    motion = np.zeros(6) if rays.motion is None else rays.motion
    pairs = bundle.origins * gaussians.clusters
    slots = min(max(workspace.slots, gaussians.clusters // 2, 64), pairs)
    found = max(workspace.intersections, 3 * slots, 16 * bundle.tree.tiles)
    listed = found + 32 * bundle.tree.tiles
    projection = Projection(
        poses=pool.holding("poses", np.append(rows, [*motion, rays.exposure / 12**0.5])),
        slots=pool("slots", ints, pairs),
        pairs=pool("pairs", ints, slots),
        splats=pool("splats", lanes, 32 * Splat.WIDTH * slots),
        supports=pool("supports", lanes, 32 * Support.WIDTH * slots),
        origins=bundle.origins,
        room=slots,
        min_alpha=options.min_alpha,
        by_centre=int(options.by_centre),
    )
    intersections = Intersections(
        records=pool("intersections", ints, Intersection.WIDTH * found),
        first=pool("first intersections", ints, slots),
        admitted=pool("admitted", int_lanes, 32 * found),
        contributing=pool("contributing", ints, 32 * found),
        room=found,
    )
    lists = Lists(
        tiles=pool("tiles", ints, Tile.WIDTH * bundle.tree.tiles),
        intersections=pool("listed intersections", ints, listed),
        packets=pool("listed packets", int_lanes, listed),
        nears=pool("listed nears", floats, listed),
        unsorted_nears=pool("unsorted nears", floats, listed),
        unsorted_pairs=pool("unsorted pairs", ints, listed),
    )
    ends, detail = pool("ray ends", lanes, 32 * bundle.packets.count), int(options.detail)
    return Context(
        bundle.packets, bundle.tree, projection, intersections, lists, ends, options.min_transmittance, detail
    )


@kernel
def _forward(
    gaussians: Gaussians,
    footprints: Footprints,
    context: Context,
    scratch: Scratch,
    outputs: Outputs,
    needs: Ints,
    results: Floats,
    at: qd.i32,
) -> None:
    in_chunks(1024)
    for i in range(qd.max(context.tree.tiles * Tile.WIDTH, Need.WIDTH)):
        if i < Need.WIDTH:
            needs[i] = 0
        context.lists.tiles[qd.min(i, context.tree.tiles * Tile.WIDTH - 1)] = 0
    cull(gaussians, context.tree, footprints, context.projection, needs)
    project(gaussians, footprints, context.projection, needs)
    admit(gaussians, context.tree, footprints, context.projection, context.intersections, context.lists, needs)
    composite(context, scratch, outputs, needs)
    for k in qd.static(range(Need.WIDTH)):
        results[at + k] = qd.f32(needs[k])


@kernel
def _backward(
    gaussians: Gaussians,
    context: Context,
    scratch: Scratch,
    grad_outputs: Outputs,
    sums: Vectors,
    gradients: Gradients,
    statistics: Statistics,
    needs: Ints,
    to_rays: qd.i32,
) -> None:
    in_chunks(1024)
    for i in range((3 * context.projection.origins + 1) * to_rays):
        gradients.origins[i] = 0.0
    composite_backward(context, scratch, grad_outputs, sums, gradients.directions, to_rays, needs)
    project_backward(gaussians, context, sums, gradients, statistics, to_rays)


@kernel
def _clear(outputs: Outputs, packets: qd.i32, detail: qd.i32) -> None:
    in_chunks(1024)
    for piece in range(piece_count(packets)):
        nothing = [zeros(), zeros(), zeros()]
        store3(outputs.colour, piece, nothing)
        outputs.opacity[piece] = zeros()
        if detail >= Detail.GEOMETRY:
            store3(outputs.normal, piece, nothing)
            outputs.depth[piece], outputs.transmittance[piece] = zeros(), zeros()
            outputs.first_moment[piece], outputs.second_moment[piece] = zeros(), zeros()
