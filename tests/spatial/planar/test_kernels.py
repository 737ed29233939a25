"""The planar kernels against SciPy and brute force."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hypermargin.spatial.planar.layout import get_pixel_view, make_image, run_kernel
from hypermargin.spatial.planar.morphology import compute_profile
from hypermargin.spatial.planar.pixelwise import compute_softmax
from hypermargin.spatial.planar.pooling import EdgeMap
from hypermargin.spatial.planar.products import Expansion, add_expansion


def pool_block(values, guide, valid_mask, *arguments):
    edges = EdgeMap(make_image(guide), make_image(valid_mask[..., None]))
    return get_pixel_view(edges.pool(make_image(values), *arguments), values.shape[1])


@given(st.integers(1, 20), st.integers(1, 70), st.integers(0, 99))
def test_profile_matches_scipy(rows, cols, seed):
    values = np.random.default_rng(seed).random((rows, cols, 2), np.float32)
    profile = compute_profile(make_image(values), make_image(np.ones((rows, cols, 1))), 6)
    openings = [
        scipy.ndimage.grey_opening(signed, size=(side, side, 1), mode="nearest")
        for side in (3, 7, 15, 31, 63, 127)
        for signed in (values, -values)
    ]
    np.testing.assert_array_equal(get_pixel_view(profile, cols), np.dstack([values, *openings]))


@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("spacing", [1, 2, 4, 32])
def test_pooling_matches_brute_force(spacing, power):
    rng, shape = np.random.default_rng(spacing), (5, 48) if spacing > 4 else (10, 11)
    guide, values = rng.random((2, *shape, 2), np.float32)
    valid_mask = rng.random(shape) > 0.3 / (2 + spacing)
    pooled = pool_block(values, guide, valid_mask, [spacing], 0.7, power)
    for pixel in np.argwhere(valid_mask):
        neighbours, weights = [], []
        for direction in np.argwhere(np.ones((3, 3))) - 1:
            path = pixel + np.arange(spacing + 1)[:, None] * direction
            if (path >= 0).all() and (path < valid_mask.shape).all() and valid_mask[*path.T].all():
                edge = np.linalg.norm(np.diff(guide[*path.T], axis=0), axis=1).max()
                neighbours.append(values[*path[-1]])
                weights.append(np.exp(-((edge / 0.7) ** power)))
        np.testing.assert_allclose(pooled[*pixel], np.average(neighbours, 0, weights), atol=1e-5)


@given(st.integers(1, 70), st.lists(st.sampled_from([1, 2, 4, 8, 16]), max_size=6))
def test_wavefront_equals_separate_steps(rows, spacings):
    guide, values = np.random.default_rng(rows).random((2, rows, 21, 3), np.float32)
    valid_mask, expected = np.ones((rows, 21), bool), values
    for spacing in spacings:
        expected = pool_block(expected, guide, valid_mask, [spacing], 1, 1)
    np.testing.assert_array_equal(pool_block(values, guide, valid_mask, spacings, 1, 1), expected)


def test_pooling_does_not_cross_thin_edge():
    guide = np.zeros((9, 17, 1), np.float32)
    guide[:, 8] = 100
    values = np.broadcast_to((np.arange(17) > 8)[:, None], guide.shape)
    pooled = pool_block(values, guide, np.ones((9, 17), bool), (1, 2, 4, 8), 1, 1)
    np.testing.assert_allclose(pooled, values, atol=1e-6)


@given(st.tuples(*[st.integers(1, 13)] * 4), st.booleans(), st.integers(0, 30))
def test_expansion_matches_formula(sizes, is_exponential, left):
    input_count, axis_count, centre_count, class_count = sizes
    rng = np.random.default_rng(left)
    X, start = rng.normal(size=(3, 40, input_count)), rng.normal(size=(3, 40, class_count))
    expansion = Expansion(
        rng.normal(size=input_count),
        rng.normal(size=(input_count, axis_count)) / 4,
        rng.normal(size=(centre_count, axis_count)),
        0.3,
        is_exponential,
        rng.normal(size=(centre_count, class_count)),
        rng.normal(size=class_count),
    )
    out = make_image(start)
    add_expansion(expansion, make_image(X), make_image(np.ones((3, 40, 1))), slice(left, 37), out)
    points = (X.reshape(120, -1) - expansion.origin) @ expansion.axes
    distances = cdist(points, expansion.centres, "euclidean" if is_exponential else "sqeuclidean")
    margins = np.exp(-0.3 * distances) @ expansion.coefficients + expansion.intercepts
    expected = start + margins.reshape(start.shape)
    np.testing.assert_allclose(get_pixel_view(out, 37)[:, left:], expected[:, left:37], atol=1e-3)


def test_softmax_matches_scipy():
    margins = np.random.default_rng(0).normal(0, 3, (2, 19, 5))
    image = make_image(margins)
    run_kernel(compute_softmax, image, np.float32(12), image)
    expected = scipy.special.softmax(12 * margins, axis=2)
    np.testing.assert_allclose(get_pixel_view(image, 19), expected, atol=1e-5)
