"""Operators against SciPy and brute force, and the sizes of pipelines."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hypermargin.spatial.spatialboost.operators import (
    EdgeAwareMean,
    FourierFeatures,
    LeadingChannels,
    LocalMoments,
    Logarithm,
    MorphologicalProfile,
    Projection,
    Rescale,
    UnitNorm,
)
from hypermargin.spatial.spatialboost.pipelines import (
    FeatureBlock,
    Pipeline,
    apply_pixel_operators,
    measure_pipelines,
    select_pipelines,
)

OPERATORS = [
    LeadingChannels(2),
    MorphologicalProfile(1),
    MorphologicalProfile(2),
    EdgeAwareMean("guide", 1.0, 1, (1, 2)),
    EdgeAwareMean("pooled guide", 0.5, 2, (4, 1)),
    LocalMoments(EdgeAwareMean("guide", 2.0, 1, (1,)), 2.0),
]
GUIDES = {
    "guide": Pipeline("bands", [LeadingChannels(2)]),
    "pooled guide": Pipeline("guide", [EdgeAwareMean("guide", 1.0, 1, (2,))]),
}


@given(st.integers(1, 600), st.integers(1, 11), st.integers(1, 11), st.integers(0, 99))
def test_pixel_operators_match_numpy(pixel_count, input_count, output_count, seed):
    rng = np.random.default_rng(seed)
    X, axes = (
        rng.normal(size=(pixel_count, input_count)),
        rng.normal(size=(input_count, output_count)),
    )
    origin, gain = rng.normal(size=(2, input_count))
    for operator, expected in [
        (Rescale(origin, gain), (X - origin) * gain),
        (Projection(origin, axes), (X - origin) @ axes),
        (LeadingChannels(3), X[:, :3]),
        (Logarithm(0.1), np.log(X.clip(min=0) + 0.1)),
        (UnitNorm(0.5), X / np.hypot(np.linalg.norm(X, axis=1, keepdims=True), 0.5)),
        (FourierFeatures(axes), np.c_[np.cos(X @ axes), np.sin(X @ axes)]),
    ]:
        np.testing.assert_allclose(apply_pixel_operators([operator], X), expected, atol=2e-5)


def test_local_moments_without_edges_match_scipy():
    block = np.random.default_rng(0).normal(size=(9, 9, 1)).astype(np.float32)
    operator = LocalMoments(EdgeAwareMean("guide", 1e9, 1, (1,)), 2.0)
    features = FeatureBlock(GUIDES | {"out": Pipeline("guide", [operator])}, block)
    expected = [scipy.ndimage.generic_filter(block, f, (3, 3, 1)) for f in (np.mean, np.std)]
    np.testing.assert_allclose(
        features.compute_features("out")[1:-1, 1:-1],
        (np.dstack(expected) * [1, 2])[1:-1, 1:-1],
        atol=1e-3,
    )


def test_fourier_features_approximate_rbf_kernel():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20, 3))
    features = apply_pixel_operators([FourierFeatures(rng.normal(size=(3, 20_000)))], points)
    expected = np.exp(-cdist(points, points, "sqeuclidean") / 2)
    np.testing.assert_allclose(features @ features.T / 20_000, expected, atol=0.03)


@given(st.lists(st.sampled_from(OPERATORS), min_size=1, max_size=3), st.integers(0, 99))
def test_measured_size_matches_output(operators, seed):
    pipelines = GUIDES | {"out": Pipeline("guide", operators)}
    size = measure_pipelines(pipelines, 3)["out"]
    rng, side = np.random.default_rng(seed), 2 * size.halo + 7
    block = rng.normal(size=(side, side, 3)).astype(np.float32)
    block[rng.random((side, side)) < 0.05] = np.nan
    whole = FeatureBlock(pipelines, block).compute_features("out")
    cropped = FeatureBlock(pipelines, block[3:-3, 3:-3].copy()).compute_features("out")
    assert whole.shape == (side, side, size.channel_count) and np.isfinite(whole).all()
    np.testing.assert_allclose(
        cropped[size.halo, size.halo], whole[side // 2, side // 2], rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (Pipeline("out", [LeadingChannels(1)]), "does not follow its inputs"),
        (Pipeline("guide", [EdgeAwareMean("absent", 1.0, 1, (1,))]), "does not follow its inputs"),
        (Pipeline("guide", [Rescale(np.zeros(3), np.ones(3))]), "3 channels receives 2"),
    ],
)
def test_inconsistent_pipeline_raises(pipeline, message):
    with pytest.raises(ValueError, match=message):
        measure_pipelines(GUIDES | {"out": pipeline}, 3)


def test_selection_keeps_sources_and_guides_only():
    pipelines = GUIDES | {
        "unused": Pipeline("guide", [LeadingChannels(1)]),
        "out": Pipeline("bands", [LeadingChannels(1), OPERATORS[4]]),
    }
    assert list(select_pipelines(pipelines, ["out"])) == ["guide", "pooled guide", "out"]
