"""The sky in training: a first guess of the background, and which pixels are to stay clear of Gaussians.

Photos alone do not mind whether a patch of sky is background or a blue Gaussian, nor whether a grey road is half clear.
So each pixel gets a prior on its opacity. It counts as sky if stereo found sky in its direction, it matches the
background there, and no measured surface is in the way. Where every photo shows sky, it need hardly match.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

from plumbsplat.appearance import Picture
from plumbsplat.capture import Photo
from plumbsplat.device import Floats, Lanes, Vectors, kernel, lanes, upload, vectors
from plumbsplat.device.simd import Value, greater, lesser, load3, magnitude, zeros
from plumbsplat.device.teams import in_teams, rounds, team_bits, team_item, team_piece, team_threads
from plumbsplat.render import Bundle, Detail, Frame, RenderOptions, Workspace, camera_rays, render
from plumbsplat.render.algebra import read3x3, times_transposed
from plumbsplat.render.gaussians import make_gaussians, spatial_order, upload_gaussians
from plumbsplat.render.sphere import grid_directions, look_up, look_up_on_host, nearest_nodes, resampled
from plumbsplat.splats import Splats
from plumbsplat.stereo import Kind, PixelSamples
from plumbsplat.train.layout import Openness, SkyBits
from plumbsplat.train.sources.target import Pixels, load_colours

_COARSE_SIDE, _GUESSED_SIDE, _FINEST_SIDE = 25, 129, 513
_NODE_PIXELS, _NODE_RADIANS = 1.5, 3.55
"""A sky's nodes are about so many pixels apart. On a table of n + 1 nodes a side, they are the second over n apart."""
_FILL_RADIANS = 0.1
_LIKE = 0.12
"""A colour whose channels are all this close to the background's matches it."""


@dataclass(frozen=True)
class Sky:
    background: np.ndarray
    """(side, side, 3): a first guess."""
    openness: np.ndarray
    """(Openness.SIDE, Openness.SIDE): 0 where no photo shows sky, 1 where some do, and 2 where all do."""

    def shows_in(self, pixels: PixelSamples) -> np.ndarray:
        """(N,): the pixels that are probably sky."""
        openness = look_up_on_host(self.openness[..., None], pixels.directions)[:, 0]
        unlike = _unlike(self.background, pixels)
        is_like = (unlike < np.where(openness > 1.5, 3 * _LIKE, _LIKE)) & (openness > 0.5)
        return (pixels.kinds == Kind.SKY) | (is_like & (pixels.kinds < Kind.TEXTURED_PLANE))


def find_sky(pixels: PixelSamples, up: np.ndarray, focal: float) -> Sky:
    """From stereo's pixels, for photos with this focal length in pixels."""
    background, sky = _farthest_colours(pixels), pixels.take(pixels.kinds == Kind.SKY)
    if not len(sky.kinds):
        return Sky(background, np.zeros((Openness.SIDE, Openness.SIDE)))
    above = (0.5 + 10 * grid_directions(_COARSE_SIDE) @ up).clip(0, 1)[..., None]
    background += above * (_farthest_colours(sky) - background)
    sums = gaussian_filter(
        _sums(sky, _GUESSED_SIDE, np.column_stack([sky.colours, np.ones(len(sky.kinds))])), (1, 1, 0)
    )
    background = (sums[..., :3] + 0.05 * resampled(background, _GUESSED_SIDE)) / (sums[..., 3:] + 0.05)

    is_solid = (pixels.kinds != Kind.SKY) & ((pixels.kinds != Kind.GUESSED) | (_unlike(background, pixels) > 2 * _LIKE))
    counts = np.column_stack([pixels.kinds == Kind.SKY, is_solid])
    skies, solids = _sums(pixels, Openness.SIDE, counts).transpose(2, 0, 1)
    openness = maximum_filter(1.0 * (skies > 0), 3) + minimum_filter(skies >= 10 * solids, 3) * (skies > 2)
    side = int(np.clip(_NODE_RADIANS * focal / _NODE_PIXELS, _GUESSED_SIDE, _FINEST_SIDE)) | 1
    return Sky(resampled(background, side), resampled(openness[..., None], Openness.SIDE)[..., 0])


def _farthest_colours(pixels: PixelSamples) -> np.ndarray:
    """A smooth table of the colours of the farthest things seen in and near each direction, the sky among them.

    It is what shows through a window from a place where no photo was taken.
    """
    is_sky, nodes = pixels.kinds == Kind.SKY, grid_directions(_COARSE_SIDE).reshape(-1, 3)
    weights = np.where(is_sky, 1, np.minimum(pixels.ranges / np.quantile(pixels.ranges, 0.998), 1) ** 4) + 1e-12
    moments = np.column_stack([weights[:, None] * pixels.colours, weights, weights**2])
    sums = _sums(pixels, _COARSE_SIDE, moments).reshape(len(nodes), -1)
    colours, strengths = sums[:, :3] / (sums[:, 3:4] + 1e-300), sums[:, 4] / (sums[:, 3] + 1e-300)
    shares = strengths / (2 - 2 * nodes @ nodes.T + _FILL_RADIANS**2) ** 2
    return (shares @ colours / shares.sum(axis=1, keepdims=True)).reshape(_COARSE_SIDE, _COARSE_SIDE, 3)


def _sums(pixels: PixelSamples, side: int, values: np.ndarray) -> np.ndarray:
    """(side, side, C): the pixels' values (N, C), each added to its nearest node."""
    nodes = nearest_nodes(side, pixels.directions)
    return np.column_stack([np.bincount(nodes, column, side**2) for column in values.T]).reshape(side, side, -1)


def _unlike(background: np.ndarray, pixels: PixelSamples) -> np.ndarray:
    return np.abs(pixels.colours - look_up_on_host(background, pixels.directions)).max(axis=1)


class SkyMarker:
    """Finds each pixel's probability of being sky. The `solids` are Gaussians on the surfaces that are known."""

    def __init__(self, openness: np.ndarray, solids: Splats | None) -> None:
        self._openness, self._workspace = upload(openness, vectors(1)), Workspace()
        self._nothing = make_gaussians(lanes(0), 0)
        self._solids = upload_gaussians(solids.take(spatial_order(solids.positions))) if solids else self._nothing

    def empty_frame(self, bundle: Bundle, photo: Photo) -> Frame:
        """A render of no Gaussians, whose picture shows the background alone."""
        return render(self._nothing, camera_rays(bundle, photo.camera, self._workspace.pool), None, self._workspace)

    def mark(self, pixels: Pixels, background: Picture) -> None:
        packets, poses = background.rays.bundle.packets, background.context.projection.poses
        options = RenderOptions(detail=Detail.OPACITY, min_transmittance=0.3, min_alpha=0.05)
        hidden = render(self._solids, background.rays, options, self._workspace).outputs.opacity
        _mark(pixels, packets.count, packets.directions, poses, self._openness, background.outputs.colour, hidden)


@qd.func
def _share(value: Value) -> Value:
    return lesser(greater(value, 0.0), 1.0)


@kernel
def _mark(
    pixels: Pixels, packets: qd.i32, directions: Lanes, poses: Floats, openness: Vectors, empty: Lanes, hidden: Lanes
) -> None:
    """The highest level is kept for where all photos show sky."""
    in_teams(256)
    for thread in range(team_threads(packets)):
        packet, masks = team_item(thread), [0 for _ in qd.static(range(SkyBits.COUNT))]
        for turn in range(qd.static(rounds())):
            piece, unlike = team_piece(thread, packet, turn), zeros()
            photo, background = load_colours(pixels, piece), load3(empty, piece)
            for c in qd.static(range(3)):
                unlike = greater(unlike, magnitude(photo[c] - lesser(background[c], 1.0)))
            direction = times_transposed(read3x3(poses, 0), load3(directions, piece))
            seen = look_up(openness, Openness.SIDE, direction)[0]
            sky = _share(seen) * _share(1.6 - 5 * unlike) * _share(2 - 3 * hidden[piece])
            level = qd.select((seen > 1.5) & (unlike < 0.45), 1.0, 0.93 * sky) * qd.static(2**SkyBits.COUNT - 1.0) + 0.5
            for k in qd.static(range(SkyBits.COUNT - 1, -1, -1)):
                is_set = level >= qd.static(2.0**k)
                masks[k] |= team_bits(is_set, turn)
                level = qd.select(is_set, level - qd.static(2.0**k), level)
        for k in qd.static(range(SkyBits.COUNT)):
            pixels.sky[packet * SkyBits.COUNT + k] = masks[k]
