"""Bending a trajectory so that matched patches meet.

Each of a few *knots* in time gets a small rigid motion: a turn about the sensor's place at that knot, and a shift,
both in the world's axes. A pose between two knots is moved by a blend of their motions, so whatever the trajectory
knows of faster movement is kept.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.ndimage import uniform_filter1d
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.registration.matching import OUTLYING, Matches

# How far odometry is expected to be off from one knot to the next. It decides only what the scans leave open.
_SHIFT_ERROR, _SHIFT_ERROR_PER_METRE = 0.002, 0.02
_TURN_ERROR, _TURN_ERROR_PER_METRE, _TURN_ERROR_PER_RADIAN = 0.001, 0.002, 0.02
# Every stretch of so many metres is held, weakly, within so many metres of where it was given. A long path without
# loops would otherwise take on the scans' own drift, and leave the place that GNSS gave it.
_HELD_STRETCH, _HELD_WITHIN = 10.0, 0.5
_STEADY_KNOTS = 21  # over which it is measured how steadily the platform moves
_MIN_SWERVE = np.repeat([1e-4, 1e-3], 3)  # radians and metres, for a given path that is perfectly steady
_SELDOM_FACED = 0.05  # the mean square of the normals along a direction; it is a third if they face all ways alike
_SLIGHT_LEAN = 0.2  # of a normal along such a direction
_DAMPING = 1.0
_BAND, _MOST_ITERATIONS = 60, 3000  # unknowns, six a knot; a long walk takes a few hundred iterations

Terms = tuple[sparse.bsr_array, np.ndarray]
"""A Jacobian by the knots' motions, and its residuals, both in standard deviations."""


def bend(
    trajectory: Trajectory, given: Trajectory, knots: np.ndarray, matches: Matches, times: np.ndarray, slack: np.ndarray
) -> Trajectory:
    """Take one Gauss-Newton step towards closing the matches' gaps, while keeping the steps of the `given` trajectory.

    `times` (P,) are those of all patches. A gap within about its `slack` (M,) in metres is still believed.
    """
    poses, given_poses = trajectory.at(knots), given.at(knots)
    places = poses[:, :3, 3]
    terms = (
        _gap_terms(matches, times, slack, knots, places),
        _step_terms(poses, given_poses, float(slack.min())),
        _swerve_terms(poses, given_poses, knots),
        _place_terms(places, given_poses[:, :3, 3]),
    )
    hessian = sum(
        ((jacobian.T @ jacobian).tocsr() for jacobian, _ in terms), _DAMPING * sparse.eye_array(6 * len(knots))
    )
    gradient = np.sum([jacobian.T @ residuals for jacobian, residuals in terms], axis=0)
    return moved(trajectory, knots, places, -_solve(hessian.tocsr(), gradient).reshape(-1, 6))


def _solve(hessian: sparse.csr_array, gradient: np.ndarray) -> np.ndarray:
    """Solve by conjugate gradients, since a place that was often revisited would fill in a factorisation.

    The preconditioner is the band that ties neighbouring knots, tapered so that it stays positive definite.
    """
    width = min(_BAND, len(gradient))
    band = [(1 - offset / width) * np.pad(hessian.diagonal(offset), (0, offset)) for offset in range(width)]
    factor = cholesky_banded(band, lower=True), True
    inverse = LinearOperator(hessian.shape, lambda vector: cho_solve_banded(factor, vector, check_finite=False))
    return cg(hessian, gradient, rtol=1e-5, maxiter=_MOST_ITERATIONS, M=inverse)[0]


def blend(knots: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two knots (N, 2) round each time, and their shares (N, 2)."""
    position = np.interp(times, knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    return before[:, None] + [0, 1], np.column_stack([before + 1 - position, position - before])


def moved(trajectory: Trajectory, knots: np.ndarray, places: np.ndarray, motions: np.ndarray) -> Trajectory:
    """Apply the motions (K, 6) of the knots (K,), which turn about their `places` (K, 3)."""
    which, shares = blend(knots, trajectory.times)
    arms = trajectory.positions[:, None] - places[which]
    turned = np.vecdot(Rotation.from_rotvec(motions[:, :3]).as_matrix()[which], arms[:, :, None])
    positions = trajectory.positions + np.sum(shares[..., None] * (turned - arms + motions[which, 3:]), axis=1)
    turns = Rotation.from_rotvec(np.sum(shares[..., None] * motions[which, :3], axis=1))
    return replace(trajectory, positions=positions, xyzw=(turns * Rotation.from_quat(trajectory.xyzw)).as_quat())


def _gap_terms(matches: Matches, times: np.ndarray, slack: np.ndarray, knots: np.ndarray, places: np.ndarray) -> Terms:
    (first, first_shares), (second, second_shares) = (
        blend(knots, times[rows]) for rows in (matches.first, matches.second)
    )
    which, shares = np.hstack([first, second]), np.hstack([first_shares, -second_shares])
    deviations = np.hypot(matches.deviations, slack / OUTLYING)
    scales = 1 / (1 + (matches.gaps / (OUTLYING * deviations)) ** 2) / deviations  # Geman and McClure's loss
    normals = (scales[:, None] * shares)[..., None] * _firm_normals(matches.normals, first[:, 0])[:, None]
    blocks = np.concatenate([np.cross(matches.middles[:, None] - places[which], normals), normals], axis=2)
    return _jacobian(blocks[:, :, None], which, len(knots)), scales * matches.gaps


def _firm_normals(normals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Take from the normals (M, 3) their slight leans along any direction that few in their group (M,) face.

    Such a lean comes from the LiDAR's noise and rings, which travel with it. Thousands of them on an open road would
    outweigh the odometry, and shorten the path.
    """
    moments = np.zeros((groups.max() + 1, 3, 3))
    np.add.at(moments, groups, normals[:, :, None] * normals[:, None] / np.bincount(groups)[groups, None, None])
    faced, axes = np.linalg.eigh(moments)
    leans = np.vecdot(axes[groups].mT, normals[:, None])
    leans[(faced[groups] < _SELDOM_FACED) & (np.abs(leans) < _SLIGHT_LEAN)] = 0
    return np.vecdot(axes[groups], leans[:, None])


def _step_terms(poses: np.ndarray, given: np.ndarray, slack: float) -> Terms:
    """Compare each step from a knot to the next with the given one. One that is far off was a jump, and is let go."""
    bends = Rotation.from_matrix(poses[:, :3, :3] @ given[:, :3, :3].mT)
    steps = bends[:-1].apply(np.diff(given[:, :3, 3], axis=0))
    errors = np.stack([(bends[1:] * bends[:-1].inv()).as_rotvec(), np.diff(poses[:, :3, 3], axis=0) - steps], axis=1)
    metres, radians = lengths(steps), Rotation.from_matrix(given[:-1, :3, :3].mT @ given[1:, :3, :3]).magnitude()
    deviations = np.column_stack(
        [
            _TURN_ERROR + _TURN_ERROR_PER_METRE * metres + _TURN_ERROR_PER_RADIAN * radians + slack / 30,
            _SHIFT_ERROR + _SHIFT_ERROR_PER_METRE * metres + slack / 10,
        ]
    )
    scales = (1 / np.hypot(deviations, lengths(errors) / OUTLYING)).repeat(3, axis=1)  # Cauchy's loss
    blocks = np.tile(np.stack([-np.eye(6), np.eye(6)]), (len(steps), 1, 1, 1))
    blocks[:, 0, 3:, :3] = np.cross(np.eye(3), steps[:, None])
    which = np.arange(len(steps))[:, None] + [0, 1]
    return _jacobian(scales[:, None, :, None] * blocks, which, len(poses)), scales.ravel() * errors.ravel()


def _swerve_terms(poses: np.ndarray, given: np.ndarray, knots: np.ndarray) -> Terms:
    """Keep the path about as steady as the given one is nearby, along and about each of the sensor's axes.

    The given path swerves by the platform's motion and by its own errors, so the true one hardly swerves more. That
    leaves a shaking hand free, and holds a car's heading where the scans show little but the road.
    """
    seconds = np.diff(knots)
    share = seconds[1:] / (seconds[:-1] + seconds[1:])
    weights = np.column_stack([share, -np.ones_like(share), 1 - share])
    usual = uniform_filter1d(_swerves(given, share) ** 2, _STEADY_KNOTS, axis=0)
    deviations = np.sqrt(usual + _MIN_SWERVE**2)
    swerves = _swerves(poses, share)
    scales = 1 / np.hypot(deviations, swerves / OUTLYING)  # Cauchy's loss
    axes = np.kron(np.eye(2), poses[1:-1, :3, :3].mT)
    blocks = weights[:, :, None, None] * axes[:, None]
    blocks[:, 1, 3:, :3] = np.cross(np.eye(3), swerves[:, None, 3:]) @ axes[:, :3, :3]
    which = np.arange(len(share))[:, None] + [0, 1, 2]
    return _jacobian(scales[:, None, :, None] * blocks, which, len(knots)), (scales * swerves).ravel()


def _swerves(poses: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the turn and the shift (K - 2, 6), in its own axes, from each inner pose to a blend of its neighbours.

    The earlier neighbour has that `share` (K - 2,) of the blend, as it would in a steady motion.
    """
    neighbours = np.linalg.solve(poses[1:-1], np.stack([poses[:-2], poses[2:]])).reshape(-1, 4, 4)
    turns = Rotation.from_matrix(neighbours[:, :3, :3]).as_rotvec()
    before, after = np.split(np.hstack([turns, neighbours[:, :3, 3]]), 2)
    return share[:, None] * before + (1 - share[:, None]) * after


def _place_terms(places: np.ndarray, given: np.ndarray) -> Terms:
    errors = places - given
    stretches = np.gradient(travelled(given)) / _HELD_STRETCH
    scales = np.sqrt(stretches) / np.hypot(_HELD_WITHIN, lengths(errors))
    blocks = scales[:, None, None, None] * np.eye(6)[3:]
    return _jacobian(blocks, np.arange(len(places))[:, None], len(places)), (scales[:, None] * errors).ravel()


def _jacobian(blocks: np.ndarray, which: np.ndarray, knots: int) -> sparse.bsr_array:
    """Lay out blocks (N, B, rows, 6) in N groups of rows, under the knots that `which` (N, B) names."""
    count, per_group, rows, _ = blocks.shape
    starts = per_group * np.arange(count + 1)
    return sparse.bsr_array((blocks.reshape(-1, rows, 6), which.ravel(), starts), shape=(count * rows, 6 * knots))


def travelled(places: np.ndarray) -> np.ndarray:
    """Return the metres (N,) along a path (N, 3) from its start."""
    return np.append(0, lengths(np.diff(places, axis=0)).cumsum())
