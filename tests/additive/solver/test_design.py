import numpy as np


def test_products_match_dense_matrix(design_problem):
    design, matrix, _, weights = design_problem
    lower_triangular = np.tril(np.random.default_rng(1).normal(size=(9, 9)))
    np.testing.assert_allclose(
        design.compute_scores(lower_triangular[-1]), matrix @ lower_triangular[-1], atol=1e-9
    )
    np.testing.assert_allclose(design.compute_moments(weights), weights @ matrix, atol=1e-5)
    np.testing.assert_allclose(
        design.compute_gram(weights), (matrix.T * weights) @ matrix, atol=1e-3
    )
    squared_norms = ((matrix @ lower_triangular.T) ** 2).sum(axis=1)
    np.testing.assert_allclose(
        design.compute_squared_norms(lower_triangular), squared_norms, rtol=1e-4
    )
