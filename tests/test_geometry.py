import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enface import geometry
from enface.geometry import ARCFACE_TEMPLATE, MIRRORED_ORDER
from enface.models.detector_grid import read_grids


@st.composite
def similarities(draw, largest=8.0):
    angle, scale = draw(st.floats(-3, 3)), draw(st.floats(0.1, largest))
    cosine, sine = scale * np.cos(angle), scale * np.sin(angle)
    return np.array([[cosine, -sine, draw(st.floats(-500, 500))], [sine, cosine, draw(st.floats(-500, 500))]])


@given(similarities())
def test_fitting_recovers_a_similarity(matrix):
    moved = geometry.transform_points(matrix, ARCFACE_TEMPLATE)
    assert np.allclose(geometry.fit_similarity(ARCFACE_TEMPLATE, moved), matrix, atol=1e-6)


@given(similarities(), st.floats(-25, 25))
def test_yaw_ignores_roll_and_size_and_flips_in_a_mirror(matrix, nose_shift):
    points = ARCFACE_TEMPLATE + np.outer([0, 0, 1, 0, 0], [nose_shift, 0])
    yaw = geometry.estimate_yaw(points)
    assert geometry.estimate_yaw(geometry.transform_points(matrix, points)) == pytest.approx(yaw, abs=1e-6)
    assert geometry.estimate_yaw((points * [-1, 1])[MIRRORED_ORDER]) == pytest.approx(-yaw, abs=1e-6)
    assert abs(yaw) < 4 if abs(nose_shift) < 1 else np.sign(yaw) == np.sign(nose_shift)


@given(st.floats(0.06, 2), st.floats(-3, 3))
def test_a_warp_puts_a_spot_where_its_matrix_says(scale, angle):
    y, x = np.mgrid[:601, :703]
    spot = np.array([351.3, 290.6])
    image = (255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) * scale**2 / 18)).astype(np.uint8)
    turn = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    result = geometry.warp(image, np.column_stack([turn, [20.2, 17.7] - turn @ spot]), 40).astype(float)
    centre = [(result * axis).sum() / result.sum() for axis in np.mgrid[:40, :40][::-1]]
    assert np.allclose(centre, [20.2, 17.7], atol=0.15)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (800, 400))
    assert np.ptp(geometry.warp(stripes, np.array([[0.11, 0, -5], [0, 0.11, -5]]), 60)) < 10


def test_overlap_is_a_share_of_the_smaller_box():
    others = np.array([[0, 0, 5, 5], [5, 0, 15, 10], [20, 20, 30, 30]], float)
    assert np.allclose(geometry.overlap(np.array([0, 0, 10, 10.0]), others), [1, 0.5, 0])


def test_a_grid_cell_decodes_as_yunet_defines_it():
    outputs = [np.zeros((cells, values)) for values in (1, 1, 4, 10) for cells in (32, 8, 2)]
    cell = 1 * 4 + 2  # Row 1, column 2 of stride 16, in a picture 64 wide.
    outputs[1][cell], outputs[4][cell], outputs[7][cell], outputs[10][cell] = (
        0.9,
        0.4,
        [0.5, 0.25, np.log(2), 0],
        0.5,
    )
    [[found]] = read_grids([output[None] for output in outputs], 64, 32, 0.5)
    assert np.allclose([found.score, *found.box], [0.6, 24, 12, 56, 28])
    assert np.allclose(found.points[2:], [40, 24])


def test_merging_keeps_one_detection_a_face():
    outputs = [np.zeros((1, cells, values)) for values in (1, 1, 4, 10) for cells in (256, 64, 16)]
    for cell, score, centre in [(15, 0.7, 0), (0, 0.8, 0), (1, 0.8, -31 / 32)]:
        outputs[2][0, cell], outputs[5][0, cell], outputs[8][0, cell, 0] = score, score, centre
    assert np.allclose(
        [one.box for one in read_grids(outputs, 128, 128, 0.5)[0]], [[-15.5, -16, 16.5, 16], [80, 80, 112, 112]]
    )
