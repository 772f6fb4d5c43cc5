"""The backward pass against central differences of the float64 reference, with the footprint and filter frozen."""

from types import SimpleNamespace

import numpy as np
import pytest
import reference
from scenes import (
    CHANNELS,
    LENSES,
    backward,
    discs,
    gradients,
    random_camera,
    random_outputs,
    random_splats,
    run,
    tabulated_footprints,
    unit,
)

from plumbsplat import make_lens
from plumbsplat.render import Detail, Rays, RenderOptions, Workspace, lens_bundle, ray_bundle, render, upload_gaussians
from plumbsplat.render.gaussians import COLUMNS

STEP = 1e-8  # small enough that no hit crosses a cut-off or another hit


def check(splats, camera, bundle, directions, rays, outputs, *, tolerance, by_centre=False, **options):
    """Compare directional derivatives, along random directions, for each group of inputs."""
    rng = np.random.default_rng(0)
    filters = np.float32(rng.uniform(0, 0.03, len(splats)))
    grad_outputs = random_outputs(rng, bundle.count, outputs)
    inputs = {name: np.float64(getattr(splats, name)) for name in COLUMNS}
    inputs |= {"origin": camera.position, "directions": np.float64(directions)}

    def trace(origin, directions, **parameters):
        gaussians = SimpleNamespace(filters=filters, **parameters)
        traced = reference.trace(gaussians, origin, directions @ camera.rotation.T, by_centre=by_centre, **options)
        traced["normal"], traced["depth"] = traced["normal"] @ camera.rotation, np.nan_to_num(traced["depth"], posinf=0)
        return traced

    def loss(**inputs):
        traced = trace(**inputs)
        return sum(np.sum(traced[name] * grad_outputs[name][rays]) for name in outputs)

    # Where the light lands within rounding of a half, either of two Gaussians may stop the ray.
    depths = run(splats, bundle, camera.world_from_camera, filters=filters)["depth"][rays]
    undecided = ~np.isclose(np.nan_to_num(depths, posinf=0), trace(**inputs)["depth"], atol=1e-4) & (not by_centre)
    assert undecided.sum() <= 2
    for values in grad_outputs.values():
        values[np.arange(bundle.count)[rays][undecided]] = 0

    rows, grad_origin, grad_direction = gradients(
        splats, bundle, camera.world_from_camera, grad_outputs, filters=filters, by_centre=by_centre
    )
    ours = {name: rows[:, columns].reshape(inputs[name].shape) for name, columns in COLUMNS.items()}
    ours |= {"origin": grad_origin[0], "directions": grad_direction[rays]}
    for name, gradient in ours.items():
        for _ in range(3):
            nudge = rng.normal(size=gradient.shape)
            after, before = (loss(**inputs | {name: inputs[name] + sign * STEP * nudge}) for sign in (1, -1))
            expected = (after - before) / (2 * STEP)
            assert np.sum(gradient * nudge) == pytest.approx(
                expected, abs=tolerance * float(np.linalg.norm(gradient)) + 1e-4
            ), name


@pytest.mark.parametrize("output", CHANNELS)
def test_each_output_has_the_right_gradient_for_gaussians_and_rays(output):
    rng = np.random.default_rng(1)
    splats = random_splats(rng, 60, scales=(0.03, 0.9), ranges=(0.3, 3), logits=(-2, 2))
    directions = np.float32(unit(rng.normal(size=(300, 3))))
    far, ranges = np.float32(rng.uniform(0.5, 6, 300)), np.float32(rng.uniform(0.5, 3, 300))
    bundle, camera = ray_bundle(directions, far=far, ranges=ranges), random_camera(rng, LENSES["pinhole"])
    check(splats, camera, bundle, directions, slice(None), [output], far=far, ranges=ranges, tolerance=2e-3)


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("outputs", [("colour", "opacity"), ("depth", "normal")])
def test_gradients_through_a_lens_and_its_footprint(lens, outputs):
    rng = np.random.default_rng(2)
    splats, camera = random_splats(rng, 80, scales=(0.01, 0.5), logits=(-2, 2)), random_camera(rng, LENSES[lens])
    directions, valid = camera.lens.rays()
    footprint = tabulated_footprints(splats.positions, camera)
    check(
        splats,
        camera,
        lens_bundle(camera.lens),
        directions[valid],
        valid.ravel(),
        outputs,
        footprint=footprint,
        tolerance=2e-3,
    )


def test_gradients_in_viewer_order():
    rng = np.random.default_rng(5)
    splats, camera = random_splats(rng, 80, scales=(0.05, 0.9), logits=(-2, 2)), random_camera(rng, LENSES["pinhole"])
    directions = np.float32(unit(rng.normal(size=(400, 3))))
    outputs = "colour", "opacity"
    check(splats, camera, ray_bundle(directions), directions, slice(None), outputs, by_centre=True, tolerance=2e-3)


def test_a_capped_alpha_passes_no_gradient():
    rng = np.random.default_rng(3)
    splats = random_splats(rng, 1, scales=(1, 2), logits=(9, 10))
    rows, _, _ = gradients(splats, ray_bundle(unit(splats.positions + 0.01)), np.eye(4), {"opacity": np.ones(1)})
    assert not rows.any()


def test_a_ray_that_has_ended_passes_no_gradient_to_what_its_neighbour_sees():
    """The first ray goes dark in a near disc. The second passes beside it to a wall, which lies in another cluster."""
    positions = np.repeat([[0, 0, 1.0], [0, 0, 9.0]], 32, axis=0)
    splats = discs(positions, np.tile([0, 0, 1.0], (64, 1)), 1.0, opacity_logit=-20.0)
    splats.log_scales[:32] -= 5
    splats.opacity_logits[[0, 32]] = 3.5
    rays = Rays(lens_bundle(make_lens("SIMPLE_PINHOLE", 2, 1, [20, 0.5, 0.5]), pixel_variance=1e-6), np.eye(4))
    frame = render(upload_gaussians(splats), rays, RenderOptions(min_transmittance=0.04))
    assert rays.bundle.packets.count == 1
    assert rays.bundle.unpack(frame.outputs.opacity)[0] == pytest.approx(0.97, abs=0.002)
    first, second = (backward(frame, {"colour": np.outer(ray, [1, 1, 1])})[0] for ray in np.eye(2))
    assert first[0].any()
    assert second[32].any()
    assert not first[32].any()


def test_gradients_from_many_origins_add_up():
    rng = np.random.default_rng(4)
    splats, directions = random_splats(rng, 200), np.float32(unit(rng.normal(size=(300, 3))))
    poses = np.stack([random_camera(rng, None).world_from_camera for _ in range(3)])
    origin_of, grad_outputs = np.arange(300) % 3, random_outputs(rng, 300)
    rows, grad_origins, _ = gradients(splats, ray_bundle(directions, origin_of=origin_of), poses, grad_outputs)
    parts = [
        gradients(splats, ray_bundle(directions[k::3]), poses[k], {name: v[k::3] for name, v in grad_outputs.items()})
        for k in range(3)
    ]
    np.testing.assert_allclose(rows, sum(part[0] for part in parts), rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(grad_origins, [part[1][0] for part in parts], rtol=1e-3, atol=2e-3)


def test_two_frames_that_share_a_workspace_each_keep_their_own_backward_pass():
    rng, workspace = np.random.default_rng(6), Workspace()
    splats, options = random_splats(rng, 300), RenderOptions(detail=Detail.GEOMETRY, min_transmittance=0.0)
    gaussians, cameras = upload_gaussians(splats), [random_camera(rng, LENSES[name]) for name in ("panorama", "opencv")]
    rays = [Rays(lens_bundle(camera.lens), camera.world_from_camera) for camera in cameras]
    frames = [render(gaussians, each, options, workspace) for each in rays]
    for frame in (*frames, frames[0]):  # the first one twice
        grad_outputs = random_outputs(rng, frame.rays.bundle.count)
        for ours, alone in zip(
            backward(frame, grad_outputs), gradients(splats, *frame.rays[:2], grad_outputs), strict=True
        ):
            assert np.linalg.norm(ours - alone) < 1e-5 * np.linalg.norm(alone)
