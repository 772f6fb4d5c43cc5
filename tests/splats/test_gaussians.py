from dataclasses import replace

import numpy as np
import pytest

from plumbsplat.splats import SH_DC, Splats


@pytest.fixture
def splats():
    return Splats(
        positions=np.arange(9).reshape(3, 3),
        log_scales=np.log([[1, 2, 3]] * 3),
        wxyz=[[0, 0, 0, 0], [5, 0, 0, 5], [1e-30, 0, 0, 1e-30]],
        opacity_logits=[-1000, 0, 1000],
        harmonics=np.ones((3, 4, 3)),
        origin=[500_000.125, 4_500_000.001, 0],
    )


@pytest.mark.filterwarnings("error")
def test_stored_parameters_become_scales_opacities_and_rotations(splats):
    quarter_turn = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    np.testing.assert_allclose(splats.scales, [[1, 2, 3]] * 3, rtol=1e-6)
    np.testing.assert_allclose(splats.opacities, [0, 0.5, 1], atol=1e-7)
    np.testing.assert_allclose(splats.rotations, [np.eye(3), quarter_turn, quarter_turn], atol=1e-7)
    assert {a.dtype for a in (splats.positions, splats.scales, splats.opacities, splats.rotations)} == {np.dtype("f4")}


def test_low_degrees_are_padded(splats):
    np.testing.assert_array_equal(splats.harmonics[0, :, 0], [1] * 4 + [0] * 12)
    np.testing.assert_allclose(SH_DC, 0.5 / np.sqrt(np.pi))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("positions", (3, 2)),
        ("log_scales", (2, 3)),
        ("wxyz", (3, 3)),
        ("opacity_logits", (3, 1)),
        ("harmonics", (3, 3, 16)),
        ("origin", (2,)),
    ],
)
def test_a_wrong_shape_is_named(splats, name, shape):
    with pytest.raises(ValueError, match=name):
        replace(splats, **{name: np.zeros(shape)})


@pytest.mark.parametrize("rows", [[1, 2], np.array([False, True, True]), slice(1, None)])
def test_take_keeps_the_origin(splats, rows):
    taken = splats.take(rows)
    assert len(taken) == 2
    np.testing.assert_array_equal(taken.opacity_logits, [0, 1000])
    np.testing.assert_array_equal(taken.origin, splats.origin)


def test_another_origin_leaves_map_coordinates_in_place(splats):
    moved = splats.about([500_010, 4_499_990, 3])
    np.testing.assert_array_equal(moved.origin, [500_010, 4_499_990, 3])
    np.testing.assert_allclose(moved.positions + moved.origin, splats.positions + splats.origin, rtol=0, atol=1e-5)
