"""The image signal processor: from the light that reaches a lens to the colours that its camera records, and back.

pixel = response(mix(gain · shading · light))
"""

from dataclasses import dataclass, replace

import numpy as np
import quadrants as qd

from plumbsplat.appearance.layout import Exposure, Resolution, Shared
from plumbsplat.appearance.light import Light, load_light
from plumbsplat.appearance.ppisp import gain_and_mix
from plumbsplat.appearance.shading import ShadingMap, add_shading_gradient
from plumbsplat.device import Floats, Lanes, Pending, kernel, lanes
from plumbsplat.device.simd import (
    Value,
    block_of,
    filled,
    greater,
    load,
    load3,
    part_of,
    peek,
    peek3,
    piece_count,
    place,
    store3,
    zeros,
)
from plumbsplat.device.teams import in_chunks, in_teams, run_count, run_length, run_piece, team_add
from plumbsplat.render import Frame, Gradients, Outputs, Statistics
from plumbsplat.render.algebra import add_scaled, dot, product, read3x3, scaled, times, times_transposed

_TABLE_SAMPLES = 3000
"""The tables' gradients take atomics, so they are estimated from about so many rays."""
_CURVE_SAMPLES = 2000
"""The response curves' gradients are estimated from about so many packets."""


@dataclass
class Isp:
    """The ISP's parameters for one picture."""

    shading: ShadingMap
    exposure: Floats
    """(Exposure.WIDTH,)."""
    hinges: Floats
    """(3, Resolution.HINGES): see `ppisp.response_hinges`."""


@dataclass
class _Sampling:
    """Every n-th ray or packet, from a first one."""

    first: qd.i32
    every: qd.i32


@dataclass
class PictureGradients(Gradients):
    """Those of a `Frame`, and what the appearance's own are found from."""

    exposure: Pending
    """(Exposure.WIDTH,)."""
    picture: Lanes
    """(packets, 3, 32): for the recorded colours."""
    light: Lanes
    """(packets, 3, 32): for the light that reached the lens."""


@dataclass(frozen=True, eq=False)
class Picture(Frame):
    """A frame as a camera records it. Its `outputs.colour` are the recorded colours, not clipped."""

    light: Light
    isp: Isp

    def backward(self, grad_outputs: Outputs, *, to_rays: bool = False) -> tuple[PictureGradients, Statistics]:
        pool, packets, grad_exposure = self.workspace.pool, self.rays.bundle.packets.count, Pending(Exposure.WIDTH)
        grad_light = pool("grad light", lanes, 96 * packets)
        grad_frame = replace(grad_outputs, colour=grad_light, opacity=pool("grad frame opacity", lanes, 32 * packets))
        _develop_backward(self.light, self.isp, grad_outputs, grad_frame, grad_exposure.array, grad_exposure.at)
        gradients, statistics = super().backward(grad_frame, to_rays=to_rays)
        own = {"exposure": grad_exposure, "picture": grad_outputs.colour, "light": grad_light}
        return PictureGradients(**vars(gradients), **own), statistics

    def shared_gradients(self, gradients: PictureGradients, *, turn: int = 0) -> Pending:
        """(Shared.WIDTH,), estimated from every n-th ray. Each `turn` takes others."""
        packets, shared = self.rays.bundle.packets, Pending(Shared.WIDTH)
        strides = 32 * packets.count // _TABLE_SAMPLES | 1, packets.count // _CURVE_SAMPLES | 1
        samplings = [_Sampling(turn % every, every) for every in strides]
        grads = gradients.picture, gradients.light
        _shared_backward(self.light, self.isp, *grads, *samplings, shared.array, shared.at)
        return shared


def develop(frame: Frame, light: Light, shading: ShadingMap, exposure: np.ndarray, hinges: Floats) -> Picture:
    """The picture that a camera makes of a frame's light. `exposure` (9,) is its stops and colour latents."""
    pool = frame.workspace.pool
    isp = Isp(shading, pool.holding("exposure", gain_and_mix(exposure)), hinges)
    colours = pool("picture", lanes, 96 * shading.grid.packets)
    _develop(light, isp, colours)
    recorded = replace(frame, outputs=replace(frame.outputs, colour=colours))
    return Picture(**vars(recorded), light=light, isp=isp)


@qd.func
def _expose(light: Light, isp: Isp, piece: Value) -> Value:
    """The shaded light, that times the gain, that mixed, the factor that restores its intensity, and 1 over that."""
    shaded = product(load_light(light, piece), load3(isp.shading.gains, piece))
    exposed = scaled(shaded, filled(isp.exposure[Exposure.GAIN]))
    mixed = times(read3x3(isp.exposure, Exposure.MIX), exposed)
    inverse = 1 / greater(mixed[0] + mixed[1] + mixed[2] + 1e-5, 1e-5)
    return shaded, exposed, mixed, (exposed[0] + exposed[1] + exposed[2] + 1e-5) * inverse, inverse


@qd.func
def _hinge(k: Value) -> Value:
    return filled((k * k) * (1 / (Resolution.HINGES * Resolution.HINGES)))


@kernel
def _develop(light: Light, isp: Isp, colours: Lanes) -> None:
    in_chunks(512)
    for piece in range(piece_count(isp.shading.grid.packets)):
        _shaded, _exposed, mixed, restore, _inverse = _expose(light, isp, piece)
        values = scaled(mixed, restore)
        recorded = [filled(isp.hinges[c * Resolution.HINGES]) * values[c] for c in qd.static(range(3))]
        for k in range(1, Resolution.HINGES):
            hinge = _hinge(k)
            for c in qd.static(range(3)):
                recorded[c] += filled(isp.hinges[c * Resolution.HINGES + k]) * greater(values[c] - hinge, 0.0)
        store3(colours, piece, recorded)


@kernel
def _develop_backward(
    light: Light, isp: Isp, grad_picture: Outputs, grad_frame: Outputs, grad_exposure: Floats, at: qd.i32
) -> None:
    in_teams(4)
    for run in range(run_count(isp.shading.grid.packets)):
        sums = [zeros() for _ in qd.static(range(Exposure.WIDTH))]
        for turn in range(run_length(run, isp.shading.grid.packets)):
            piece = run_piece(run, turn)
            shaded, exposed, mixed, restore, inverse = _expose(light, isp, piece)
            values, slopes = (
                scaled(mixed, restore),
                [filled(isp.hinges[c * Resolution.HINGES]) for c in qd.static(range(3))],
            )
            for k in range(1, Resolution.HINGES):
                hinge = _hinge(k)
                for c in qd.static(range(3)):
                    steeper = slopes[c] + filled(isp.hinges[c * Resolution.HINGES + k])
                    slopes[c] = qd.select(values[c] > hinge, steeper, slopes[c])
            grad_values = product(load3(grad_picture.colour, piece), slopes)
            grad_intensity = dot(grad_values, mixed) * inverse
            grad_mixed = [restore * (grad_value - grad_intensity) for grad_value in qd.static(grad_values)]
            through = times_transposed(read3x3(isp.exposure, Exposure.MIX), grad_mixed)
            grad_exposed = [value + grad_intensity for value in qd.static(through)]
            grad_light = scaled(
                product(grad_exposed, load3(isp.shading.gains, piece)), filled(isp.exposure[Exposure.GAIN])
            )
            store3(grad_frame.colour, piece, grad_light)
            grad_frame.opacity[piece] = grad_picture.opacity[piece] - dot(grad_light, load3(light.behind, piece))
            sums[Exposure.GAIN] += dot(grad_exposed, shaded)
            for i, j in qd.static(qd.ndrange(3, 3)):
                sums[Exposure.MIX + 3 * i + j] += grad_mixed[i] * exposed[j]
        for k in qd.static(range(Exposure.WIDTH)):
            team_add(grad_exposure, at + k, sums[k])


@kernel
def _shared_backward(
    light: Light,
    isp: Isp,
    grad_picture: Lanes,
    grad_light: Lanes,
    of_rays: _Sampling,
    of_packets: _Sampling,
    out: Floats,
    at: qd.i32,
) -> None:
    in_teams(1)
    for job in range(3 * run_count(_samples(isp.shading.grid.packets, of_packets))):
        packets = _samples(isp.shading.grid.packets, of_packets)
        run, c, sums = job % run_count(packets), job // run_count(packets), [zeros() for _ in qd.static(range(16))]
        for k in range(run_length(run, packets)):
            sample = run_piece(run, k)
            piece = piece_count(block_of(sample) * of_packets.every + of_packets.first) + part_of(sample)
            _shaded, _exposed, mixed, restore, _inverse = _expose(light, isp, piece)
            value = mixed[0] * restore
            for other in qd.static((1, 2)):
                if c == other:
                    value = mixed[other] * restore
            gradient = load(grad_picture, place(piece, 3), c) * filled(1.0 * of_packets.every)
            sums[0] += gradient * value
            for hinge in qd.static(range(1, Resolution.HINGES)):
                sums[hinge] += gradient * greater(value - qd.static((hinge / Resolution.HINGES) ** 2), 0.0)
        for hinge in qd.static(range(Resolution.HINGES)):
            team_add(out, at + Shared.HINGES + c * Resolution.HINGES + hinge, sums[hinge])
    in_chunks(256)
    for sample in range(_samples(32 * isp.shading.grid.packets, of_rays)):
        ray = sample * of_rays.every + of_rays.first
        packet, lane = ray >> 5, ray & 31
        gradient, arriving = scaled(peek3(grad_light, packet, lane), of_rays.every), peek3(light.colour, packet, lane)
        add_scaled(arriving, peek3(light.behind, packet, lane), 1 - peek(light.opacity, packet, lane))
        add_shading_gradient(isp.shading, packet, lane, product(gradient, arriving), out, at)


@qd.func
def _samples(count: Value, sampling: _Sampling) -> Value:
    return (count - sampling.first + sampling.every - 1) // sampling.every
