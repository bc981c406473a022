"""A warp is the interpolation that it states, and what is learnt follows the true derivatives."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.warping.evidence import Block, likelihood_terms
from rampsvm.warping.learning import learn_warp
from rampsvm.warping.warp import Warp


def mixed(rng, n):
    rare = rng.lognormal(size=n) * (rng.random(n) < 0.2)
    return np.c_[rng.normal(size=n), rare, rng.random(n) < 0.3, np.ones(n), rng.integers(-2, 3, n)]


@pytest.mark.parametrize("seed", range(5))
def test_it_interpolates_dense_and_sparse_rows_alike(seed):
    rng = np.random.default_rng(seed)
    warp = Warp.even(mixed(rng, 200))
    warp = warp.with_lengths(warp.lengths * rng.random(len(warp.knots))).only(
        np.array([0, 1, 3, 4])
    )
    new = 2 * mixed(rng, 50)
    spans = map(slice, warp.starts, warp.starts[1:])
    lines = zip(new.T[warp.kept], spans, strict=True)
    expected = np.array([np.interp(x, warp.knots[at], warp.values[at]) for x, at in lines]).T
    assert_allclose(warp(new), expected, atol=1e-12)
    assert_allclose(warp(sp.csr_matrix(new)).toarray(), expected, atol=1e-12)
    assert (warp.lengths >= 0).all()


def test_the_likelihood_terms_are_its_derivatives():
    rng = np.random.default_rng(0)
    X, y, weights = mixed(rng, 25), rng.normal(size=25), rng.uniform(0.5, 2, 25)
    warp = Warp.even(X)  # with so few rows every value is a knot, and the sums are exact

    def likelihood(lengths, ridge):
        Z = warp.with_lengths(lengths)(X)
        covariance = np.exp(-cdist(Z, Z, "cityblock")) + 1 + np.diag(ridge / weights)
        return multivariate_normal(cov=covariance).logpdf(y)

    terms = likelihood_terms(Block.of(X, warp, np.float32(y[:, None]), weights), warp, 0.3)
    segments, start = np.flatnonzero(warp.lengths), likelihood(warp.lengths, 0.3)
    steps = np.eye(len(warp.knots))[segments] * 1e-6
    slopes = [(likelihood(warp.lengths + step, 0.3) - start) / 1e-6 for step in steps]
    assert_allclose((terms.fit - terms.complexity)[segments], slopes, atol=1e-3)
    slope = (likelihood(warp.lengths, 0.3 + 1e-6) - start) / 1e-6
    assert (terms.ridge_fit - terms.ridge_complexity) / 2 == pytest.approx(slope, abs=1e-3)


def learnt(X, labels):
    return learn_warp(Warp.even(X), X, labels.astype(int), np.ones(len(X)), Clock(), Workers())


def test_features_that_matter_only_together_outgrow_the_rest():
    X = np.random.default_rng(0).normal(size=(1200, 12))
    spreads = learnt(X, X[:, 3] * X[:, 7] > 0)(X).std(axis=0)
    assert spreads[[3, 7]].min() > 5 * np.delete(spreads, [3, 7]).max()


def test_a_threshold_is_stretched():
    X = np.random.default_rng(0).random((1200, 3))
    at = learnt(X, X[:, 0] > 0.6)(np.outer([0.0, 0.5, 0.7, 1.0], [1, 0, 0]))[:, 0]
    assert at[2] - at[1] > 0.6 * (at[3] - at[0])
