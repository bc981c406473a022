import numpy as np
import pytest
from oracles import hinge_optimum
from ramp_oracles import noisy_blobs

from rampsvm.theory.certificate import Certificate
from rampsvm.theory.kkt import KKTSums, examine


def judge(score, sign, alpha, cost, mu=2.0, intercept=0.0, twin=None, **options):
    arrays = (np.array(values, float) for values in (score, sign, alpha, cost))
    evidence = examine(*arrays, mu=mu, tol=1e-3, twin=twin)
    return Certificate.from_sums(evidence, intercept=intercept, mu=mu, tol=1e-3, **options)


@pytest.mark.parametrize("mu", [2.0, np.inf])
def test_blocks_merge_into_the_evidence_of_all_rows(mu):
    rng = np.random.default_rng(0)
    cost, sign = rng.choice([0, 0.5, 2], 90), rng.choice([-1.0, 1], 90)
    columns = np.array(
        [rng.integers(-6, 7, 90) / 2, sign, cost * rng.choice([0, 0.5, 1], 90), cost]
    )
    blocks = [
        examine(*columns[:, i : i + 40], mu=mu, tol=1e-3, first_row=i) for i in (0, 40, 80, 90)
    ]
    for merged, whole in zip(
        KKTSums.merge(blocks), examine(*columns, mu=mu, tol=1e-3), strict=True
    ):
        np.testing.assert_allclose(merged, whole)


def test_twins_and_row_numbers_reach_across_many_rows():
    score, sign, alpha = np.full(50_000, 3.0), np.ones(50_000), np.zeros(50_000)
    cost, twin = np.ones(50_000), np.full(50_000, -1)
    score[[7, 40_000, 45_000]], sign[[40_000, 45_000]], twin[[7, 40_000]] = 1, -1, (40_000, 7)
    found = examine(score, sign, alpha, cost, mu=2, tol=1e-3, twin=twin, share=cost, first_row=100)
    assert found.kink_rows.tolist() == [40_100, 45_100]
    assert found.unexplained_kink_rows.tolist() == [45_100]


def test_a_nan_score_in_any_block_fails_the_whole():
    ones = np.ones(1)
    blocks = [examine(s * ones, ones, 0 * ones, ones, mu=2, tol=1e-3) for s in (5, np.nan)]
    assert not Certificate.from_sums(KKTSums.merge(blocks), intercept=0, mu=2, tol=1e-3).is_kkt


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_is_primal_minus_dual_and_brackets_the_optimum(seed):
    X, y = noisy_blobs(seed, flips=0)
    alpha = np.repeat(np.random.default_rng(seed).uniform(0, 0.1, 20), 2)
    w = X.T @ (alpha * y)
    found = judge(X @ w + 0.3, y, alpha, np.ones(40), mu=np.inf, intercept=0.3)
    dual = alpha.sum() - w @ w / 2
    assert found.objective - found.gap == pytest.approx(dual)
    assert dual < hinge_optimum(X @ X.T, y, 1) < found.objective


def test_a_row_kept_in_part_on_the_kink_adds_no_gap():
    twin = np.array([-1, 2, 1])
    found = judge([-1, 1, 1], [-1, 1, -1], [0.5, 0.9, 0.4], [2, 2, 1], twin=twin)
    assert (found.status, found.gap) == ("local-minimum", pytest.approx(0))


def test_an_indefinite_kernel_proves_no_minimum():
    found = judge([-1, 1], [-1, 1], [0.5, 0.5], [1, 1], definite=False)
    assert found.status == "kkt"
    assert np.isnan(found.gap)


def test_parts_sum_up_to_the_weakest_claim():
    good = judge([-1, 1], [-1, 1], [0.5, 0.5], [1, 1])
    bad = judge([-1, 0.5], [-1, 1], [0.5, 0.5], [1, 1], stopped="max_time")
    both = Certificate.from_parts([good, bad])
    assert (good.status, both.status, both.rows_at_fault) == ("p-stationary", "max_time", (1,))
    assert both.objective == good.objective + bad.objective
    assert "weakest of 2" in str(both)
