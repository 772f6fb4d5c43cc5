"""The light that reaches a lens: the splats' colours over the background. A camera meters it."""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.appearance.controller import FEATURES
from plumbsplat.device import Floats, Lanes, Pending, Vectors, kernel, lanes, upload, vectors
from plumbsplat.device.simd import Value, greater, lesser, load3, piece_count, store3, zeros
from plumbsplat.device.teams import in_teams, run_count, run_length, run_piece, team_add, team_max
from plumbsplat.render import Frame
from plumbsplat.render.algebra import plus_scaled, read3x3, times_transposed
from plumbsplat.render.context import Packets
from plumbsplat.render.image import PixelGrid, pixel_centres
from plumbsplat.render.sphere import look_up, look_up_once


@dataclass
class Light:
    colour: Lanes
    """(packets, 3, 32): the splats'."""
    opacity: Lanes
    behind: Lanes
    """(packets, 3, 32). Rays that are all but opaque share one of their neighbours'."""


@dataclass
class Background:
    table: Vectors
    """(side, side, 4): red, green and blue over the world's directions."""
    side: qd.i32


def upload_background(background: np.ndarray) -> Background:
    """From a table (side, side, 3)."""
    return Background(upload(np.pad(background, [(0, 0), (0, 0), (0, 1)]), vectors(4)), len(background))


def light_of(frame: Frame, background: Background) -> Light:
    """A camera's frame over a background."""
    packets = frame.rays.bundle.packets
    light = Light(
        frame.outputs.colour, frame.outputs.opacity, frame.workspace.pool("behind", lanes, 96 * packets.count)
    )
    _look_behind(light, packets, frame.context.projection.poses, background)
    return light


def meter(light: Light, frame: Frame) -> Pending:
    """The totals that `controller.features` takes."""
    totals = Pending(4 * FEATURES // 3)
    _meter(light, frame.rays.bundle.grid, frame.rays.bundle.packets.far, totals.array, totals.at)
    return totals


@qd.func
def load_light(light: Light, piece: Value) -> Value:
    return plus_scaled(load3(light.colour, piece), load3(light.behind, piece), 1 - light.opacity[piece])


@kernel
def _look_behind(light: Light, packets: Packets, poses: Floats, background: Background) -> None:
    in_teams(256)
    for piece in range(piece_count(packets.count)):
        direction = times_transposed(read3x3(poses, 0), load3(packets.directions, piece))
        if team_max(qd.select(packets.far[piece] < 0, 0.0, 1 - light.opacity[piece])) > 0.05:
            r, g, b, _ = look_up(background.table, background.side, direction)
            store3(light.behind, piece, [r, g, b])
        else:
            r, g, b, _ = look_up_once(background.table, background.side, direction)
            store3(light.behind, piece, [r, g, b])


@kernel
def _meter(light: Light, grid: PixelGrid, far: Lanes, totals: Floats, at: qd.i32) -> None:
    """The whole frame by channel, as it is and squared, which is about linear light; its middle; its upper half."""
    in_teams(1)
    for run in range(run_count(grid.packets)):
        sums = [zeros() for _ in qd.static(range(16))]
        for k in range(run_length(run, grid.packets)):
            piece = run_piece(run, k)
            r, g, b = load_light(light, piece)
            x, y = pixel_centres(grid, piece)
            side, whole = qd.max(grid.width, grid.height), qd.select(far[piece] < 0, 0.0, zeros() + 1)
            middle = whole * greater(1 - (x * x + y * y) * (8 / side / side), 0.0)
            upper, grey = qd.select(y < 0, whole, 0.0), (r + g + b) * (1 / 3)
            tones = [grey, grey * grey, lesser(grey, 0.3)]
            zones = [(whole, [r, g, b]), (whole, [r * r, g * g, b * b]), (middle, tones), (upper, tones)]
            for z in qd.static(range(4)):
                sums[4 * z] += zones[z][0]
                for c in qd.static(range(3)):
                    sums[4 * z + 1 + c] += zones[z][0] * zones[z][1][c]
        for k in qd.static(range(16)):
            team_add(totals, at + k, sums[k])
