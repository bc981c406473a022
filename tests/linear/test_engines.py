"""Each linear engine behind the seam, against an interior-point solver."""

import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import solve_qp
from shared_data import load_set
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import SVC as LibsvmSVC

from rampsvm import SVC, RampSVC
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear import blockwise, wide
from rampsvm.solvers.linear import solver as outer_loop
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.problem import DualProblem


def optimum(X, sign, cost):
    """The least objective, from the primal in (w, b, slack)."""
    (n, d), cost = X.shape, np.broadcast_to(cost, len(sign))
    signed = sp.diags(sign) @ sp.hstack([sp.csr_matrix(X, dtype=float), np.ones((n, 1))])
    below = sp.bmat([[-signed, -sp.eye(n)], [None, -sp.eye(n)]])
    P, q = sp.diags(np.r_[np.ones(d), np.zeros(n + 1)]), np.r_[np.zeros(d + 1), cost]
    limits = np.r_[-np.ones(n), np.zeros(n)]
    solution = np.array(solve_qp(P, q, np.zeros((0, len(q))), [], below, limits).x)
    return objective(X, sign, cost, solution[:d], solution[d])


def objective(X, sign, cost, coef, intercept):
    return coef @ coef / 2 + (cost * np.maximum(1 - sign * (X @ coef + intercept), 0)).sum()


def blobs(n, d, seed=0, noise=0.7):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    score = X @ rng.normal(size=d) / math.sqrt(d) + 0.4 + noise * rng.normal(size=n)
    return X, np.where(score > 0, 1.0, -1.0)


def one_hot(n, seed=0):
    """Standardised categories, some of them rare: dense, but sparse about its medians."""
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(20)[np.minimum(rng.geometric(0.25, n) - 1, 19)] for _ in range(4)])
    sign = np.where(X @ rng.normal(size=80) + rng.normal(size=n) > 0, 1.0, -1.0)
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-3), sign


def words(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = sp.random_array((n, d), density=12 / d, random_state=rng, format="csr")
    return X, np.where(X @ rng.normal(size=d) + 0.5 * rng.normal(size=n) > 0.3, 1.0, -1.0)


@pytest.fixture(params=["newton", "in pieces", "among rows", "conjugate gradients", "coordinate"])
def engine(request, monkeypatch):
    if request.param in ("among rows", "conjugate gradients"):
        monkeypatch.setattr(outer_loop, "MOST_FACTORED_COLUMNS", 0)
    if request.param == "in pieces":
        monkeypatch.setattr(outer_loop, "_MOST_IN_ONE_STEP", 0)
        monkeypatch.setattr(blockwise, "_PRODUCTS_AT_A_TIME", 2e4)
    if request.param == "conjugate gradients":
        monkeypatch.setattr(wide, "MOST_FACTORED_ROWS", 0)
    kind = CoordinateSolver if request.param == "coordinate" else NewtonSolver

    def start(X, sign, cost):
        problem = DualProblem.hinge(X, np.arange(len(sign)), sign, cost * np.ones(len(sign)))
        return kind(problem, Clock(), Workers(), math.inf)

    return start


def reached(solver):
    rows = solver.problem
    return objective(rows.X, rows.sign, rows.cost, solver.coef, solver.intercept)


PROBLEMS = {
    "tall": lambda: blobs(3000, 4),
    "separable": lambda: blobs(150, 40, noise=0),
    "one-hot": lambda: one_hot(600),
    "sparse": lambda: words(300, 900),
    "unscaled": lambda: (blobs(400, 6)[0] * np.logspace(-2, 3, 6) + 50, blobs(400, 6)[1]),
}


@pytest.mark.parametrize("C", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("name", PROBLEMS)
def test_objective_matches_the_qp_solver(engine, name, C):
    X, sign = PROBLEMS[name]()
    best, solver = optimum(X, sign, C), engine(X, sign, C)
    for tol, within in (1e-3, 1e-4), (1e-7, 1e-6):
        certificate = solver.solve_and_certify(tol)
        assert certificate.status == "optimal"
        assert reached(solver) <= best * (1 + within)
        assert certificate.objective == pytest.approx(reached(solver), rel=1e-6)
    beta = sign * solver.alpha
    assert abs(beta.sum()) <= 1e-8 * np.abs(beta).sum()


def test_warm_solves_follow_every_change_of_cost(engine):
    X, sign = blobs(800, 5)
    solver, rng = engine(X, sign, 1.0), np.random.default_rng(1)
    cost = np.ones(len(sign))
    solver.solve(1e-5)
    solver.save("first")
    first = reached(solver)
    for dropped, factor in (0.003, 1), (0.4, 1), (0, 30), (0.1, 1e-3):
        kept, cost = rng.random(len(sign)) >= dropped, factor * cost
        solver.set_costs(kept * cost)
        assert solver.solve(1e-5)
        assert reached(solver) == pytest.approx(optimum(X, sign, kept * cost), rel=1e-5)
        assert not solver.alpha[~kept].any()
        np.testing.assert_allclose(solver.score, X @ solver.coef + solver.intercept, atol=1e-9)
    solver.set_costs(np.ones(len(sign)))
    solver.restore("first")
    steps = solver.n_iter
    assert solver.solve_and_certify(1e-5).objective == pytest.approx(first)
    assert solver.n_iter == steps


def test_a_small_change_visits_few_rows():
    X, sign = blobs(50_000, 10)
    problem = DualProblem.hinge(X, np.arange(len(sign)), sign, np.ones(len(sign)))
    solver = NewtonSolver(problem, Clock(), Workers(), math.inf)
    solver.solve(1e-3)
    cold = solver.work
    solver.set_costs(1.0 * ((sign * solver.score).argsort().argsort() >= 10))
    assert solver.solve(1e-3)
    assert 0 < solver.work - cold < cold / 10


def test_infinite_costs_give_the_widest_margin(engine):
    X, sign = blobs(200, 5, noise=0)
    X += 0.2 * sign[:, None] * np.linalg.lstsq(X, sign)[0]
    solver = engine(X, sign, math.inf)
    assert solver.solve_and_certify(1e-7).status == "optimal"
    assert solver.coef @ solver.coef / 2 == pytest.approx(optimum(X, sign, 1e5), rel=1e-5)


def test_infinite_costs_on_overlapping_classes_end(engine):
    solver = engine(*blobs(100, 2), math.inf)
    assert not solver.solve(1e-3)
    assert solver.stopped == "stalled"


def test_infeasible_start(engine):
    X, sign = blobs(300, 5)
    solver = engine(X, sign, 1.0)
    solver.start_from(np.random.default_rng(0).uniform(0, 3, len(sign)), 5.0)
    assert solver.solve_and_certify(1e-6).objective == pytest.approx(optimum(X, sign, 1), rel=1e-6)


def test_intercept_is_the_midpoint_of_its_interval(engine):
    X = blobs(100, 3)[0]
    sign = np.where(X[:, 0] > np.median(X[:, 0]), 1.0, -1.0)
    solver = engine(X, sign, 1e-3)
    solver.solve(1e-3)
    libsvm = LibsvmSVC(kernel="linear", C=1e-3, tol=1e-9).fit(X, sign)
    assert solver.intercept == pytest.approx(libsvm.intercept_[0], abs=1e-6)


def test_a_class_that_no_plane_helps_leaves_the_other_on_the_margin(engine):
    rng = np.random.default_rng(0)
    X, sign = rng.normal(size=(4000, 3)), np.where(rng.random(4000) < 0.1, 1.0, -1.0)
    certificate = engine(X, sign, 1.0).solve_and_certify(1e-3)
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(2 * (sign > 0).sum(), rel=1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e8), (1e-8, 0), (1e8, 0)])
def test_offsets_and_scales_change_nothing(storage, scale, offset):
    X, sign = blobs(500, 4)
    plain = SVC(kernel="linear", tol=1e-5).fit(X, sign).decision_function(X)
    moved = storage(X * scale + offset)
    model = SVC(kernel="linear", C=scale**-2, tol=1e-5).fit(moved, sign)
    np.testing.assert_allclose(model.decision_function(moved), plain, atol=1e-3)


@pytest.mark.parametrize("tol", [0.5, 1e-3])
def test_noisy_duplicates_at_any_tolerance(tol):
    X, sign = blobs(100_000, 3)
    X, flipped = np.round(6 * X), np.random.default_rng(0).random(len(sign)) < 0.2
    model = SVC(kernel="linear", tol=tol).fit(X, np.where(flipped, -sign, sign))
    assert model.certificate_.gap <= 0.1 * tol * model.certificate_.objective


@pytest.mark.parametrize("kind", [SVC, RampSVC])
def test_threads_and_row_order_change_nothing(kind):
    X, sign = blobs(100_000, 45)
    order = np.random.default_rng(0).permutation(len(sign))
    one = kind(kernel="linear", n_jobs=1).fit(X, sign)
    three = kind(kernel="linear", n_jobs=3).fit(X[order], sign[order])
    assert one.certificate_.is_kkt
    np.testing.assert_array_equal(one.coef_, three.coef_)


def test_float32_is_solved_exactly_without_a_copy():
    X, sign = blobs(60_000, 100)
    X = X.astype(np.float32)
    SVC(kernel="linear").fit(X[:5000], sign[:5000])
    tracemalloc.start()
    model = SVC(kernel="linear", tol=1e-6).fit(X, sign)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    double = SVC(kernel="linear", tol=1e-6).fit(X.astype(float), sign)
    np.testing.assert_allclose(model.coef_, double.coef_, atol=1e-7)


@pytest.mark.parametrize("problem", [blobs(30_000, 5), words(4000, 2000)])
@pytest.mark.parametrize(("limit", "value"), [("max_iter", 2), ("max_time", 1e-9)])
def test_limits_leave_a_consistent_model(problem, limit, value):
    X, sign = problem
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="linear", C=100, tol=1e-12, **{limit: value}).fit(X, sign)
    coef = sp.csr_array(model.coef_).toarray()[0]
    assert model.certificate_.status == limit
    assert model.certificate_.objective == pytest.approx(
        objective(X, sign, 100, coef, model.intercept_[0])
    )
    assert abs(model.dual_coef_).max() <= 100 * (1 + 1e-12)


def real_set(name):
    X, y = load_set(name)
    if name == "news20":
        X, y = TfidfTransformer().fit_transform(X)[y < 3], y[y < 3]
    chosen = np.random.default_rng(0).permutation(len(y))[: 500 if name == "news20" else 2000]
    return sp.csr_array(X[chosen]) if name == "a9a" else X[chosen], y[chosen]


@pytest.mark.parametrize("C", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize(
    ("name", "multi_class"),
    [
        ("spambase", "ovo"),
        ("a9a", "ovo"),
        ("w8a", "ovo"),
        ("khan", "ovo"),
        ("news20", "ovo"),
        ("news20", "ovr"),
    ],
)
def test_real_sets_match_the_qp_solver(name, multi_class, C):
    X, y = real_set(name)
    models = [
        SVC(kernel="linear", C=C, tol=tol, multi_class=multi_class).fit(X, y)
        for tol in (1e-3, 1e-8)
    ]
    part = models[0].parts_[0]
    rows = np.isin(y, [part.positive, part.negative]) | (part.negative < 0)
    X, sign = X[rows], np.where(y[rows] == part.positive, 1.0, -1.0)
    best = optimum(X, sign, C)
    for model, within in zip(models, (1e-4, 1e-6), strict=True):
        coef = sp.csr_array(model.coef_).toarray()[0]
        assert objective(X, sign, C, coef, model.intercept_[0]) <= best * (1 + within)
