"""Kernel values and products, against scikit-learn's pairwise kernels."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from rampsvm.kernels.cache import CachedPanels
from rampsvm.kernels.gram import FormulaGram
from rampsvm.kernels.kernel import Kernel
from rampsvm.runtime.threads import Workers


def features(storage, rng, n=203):
    if storage == "dense":
        return rng.normal(size=(n, 7))
    if storage == "one-hot":
        return 3.0 * np.eye(40)[rng.integers(40, size=n)] - 0.5
    X = sp.random(n, 300, density=0.03, format="csr", random_state=rng)
    if storage == "mostly ones":  # with pairs of equal rows
        X = sp.hstack([X, rng.random((n, 5)) < 0.8], format="csr")[np.arange(n) // 2]
    if storage == "hashed":
        X = sp.csr_matrix((X.data, X.indices * 1_000_003, X.indptr), shape=(n, 2**30))
    return X


def reference(kernel, X):
    if sp.issparse(X):
        X = sp.csr_matrix((X.data, np.unique(X.indices, return_inverse=True)[1], X.indptr))
    if kernel.function == "blend":
        X = X.toarray() if sp.issparse(X) else X
        l1, l2 = (kernel.gamma * cdist(X, X, norm) for norm in ("cityblock", "euclidean"))
        return (np.exp(-l1 / 3) + np.exp(-l2) + np.exp(-(l2**2))) / 3
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(X, metric=kernel.function, filter_params=True, **options)


@pytest.mark.parametrize("storage", ["dense", "one-hot", "sparse", "mostly ones", "hashed"])
@pytest.mark.parametrize(
    "kernel",
    [
        Kernel("rbf", 0.2),
        Kernel("laplacian", 0.2),
        Kernel("blend", 0.4),
        Kernel("poly", 0.2, 5, -0.5),
        Kernel("poly", 1, 0),
        Kernel("sigmoid", 0.3, 3, 0.4),
    ],
    ids=repr,
)
def test_values_and_products(storage, kernel):
    rng = np.random.default_rng(0)
    X = features(storage, rng)
    K, gram = reference(kernel, X), FormulaGram(kernel, X, np.arange(203))
    rows, sources, weights = (
        rng.permutation(203)[:131],
        rng.permutation(203)[:101],
        rng.normal(size=101),
    )
    scale = np.abs(K).max()
    np.testing.assert_allclose(
        gram.values(sources, rows), K[np.ix_(sources, rows)], atol=1e-13 * scale
    )
    np.testing.assert_allclose(gram.points.diagonal, K.diagonal(), atol=1e-13 * scale)
    exact = weights @ K[np.ix_(sources, rows)]
    double = gram.product(rows, sources, weights, np.float64, Workers())
    np.testing.assert_allclose(double, exact, atol=1e-12 * scale)
    single = gram.product(rows, sources, weights, np.float32, Workers())
    assert (np.abs(single - exact) <= gram.rounding(sources, weights) * gram.magnitude[rows]).all()


@pytest.mark.parametrize("seed", range(30))
def test_float32_error_stays_within_half_its_estimate(seed):
    rng = np.random.default_rng(seed)
    n_columns = int(rng.choice([1, 3, 20, 300]))
    X = rng.standard_t(rng.choice([2, 30]), size=(1500, n_columns))
    X = np.round(X) if seed % 3 == 0 else X  # few distinct values make roundings lean together
    kernel = Kernel(["rbf", "poly"][seed % 2], 10 ** rng.uniform(-3, 1) / n_columns, 2, 1.0)
    rows = np.arange(len(X))
    gram, weights = FormulaGram(kernel, X, rows), np.where(X[:, 0] > 0, 10.0, -10.0)
    single, double = (
        gram.product(rows, rows, weights, t, Workers()) for t in (np.float32, np.float64)
    )
    assert (np.abs(single - double) <= gram.rounding(rows, weights) * gram.magnitude / 2).all()
    cached = CachedPanels(gram.targets(rows, np.float32), len(rows), 1e8)
    single = cached.product(rows, weights, Workers())
    sharper = gram.rounding(rows, weights, cached.mass(rows, weights, Workers()))
    assert (np.abs(single - double) <= sharper * gram.magnitude / 2).all()


def test_near_rows_far_from_the_centre_keep_their_distance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3)) + 1e7 * rng.integers(3, size=(90, 1))
    rows = np.arange(90)
    values = FormulaGram(Kernel("rbf", 0.5), X, rows).values(rows, rows)
    np.testing.assert_allclose(values, np.exp(-0.5 * cdist(X, X, "sqeuclidean")), atol=1e-7)


@pytest.mark.parametrize("capacity", [0, 30, 1000])
def test_the_cache_changes_no_value(capacity):
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(200, 90)), Kernel("rbf", 0.01)
    K, rows = reference(kernel, X), rng.permutation(200)[:150]
    panels = FormulaGram(kernel, X, np.arange(200)).targets(rows, np.float64)
    cached = CachedPanels(panels, 150, capacity * panels.width * 8)
    for _ in range(4):
        chosen, weights = np.sort(rng.permutation(150)[:50]), rng.normal(size=50)
        some = rows[chosen]
        np.testing.assert_allclose(cached.block(chosen, Workers())[:, :50], K[np.ix_(some, some)])
        np.testing.assert_allclose(
            cached.product(some, weights, Workers()), weights @ K[np.ix_(some, rows)]
        )


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    rows, weights = np.arange(3000), rng.normal(size=3000)
    gram = FormulaGram(Kernel("rbf", 0.1), rng.normal(size=(3000, 9)), rows)
    with Workers(3) as workers:
        threaded = gram.product(rows, rows, weights, np.float32, workers)
    assert np.array_equal(threaded, gram.product(rows, rows, weights, np.float32, Workers()))
