"""Every engine, on random instances of the general dual, against an interior-point solver."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import solve_qp
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from rampsvm.kernels.gram import FormulaGram
from rampsvm.kernels.kernel import Kernel
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.kernel.decomposition import DecompositionSolver
from rampsvm.solvers.kernel.whole import WholeSolver
from rampsvm.solvers.linear import solver as outer_loop
from rampsvm.solvers.linear import wide
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.low_rank import LowRankSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.problem import DualProblem

RBF = Kernel("rbf", 0.1)
FORMS = ["classes", "regression", "one class", "squared hinge", "anything"]
PATCHES = {
    "in pieces": [(outer_loop, "_MOST_IN_ONE_STEP")],
    "among rows": [(outer_loop, "MOST_FACTORED_COLUMNS")],
    "conjugate gradients": [(outer_loop, "MOST_FACTORED_COLUMNS"), (wide, "MOST_FACTORED_ROWS")],
}
ENGINES = ["whole", "decomposition", "low rank", "newton", "coordinate", "wide linear", *PATCHES]


def draw(form, storage, rng, n=140, d=30):
    X = (rng.normal(size=(n, d)) + 0.5) * (rng.random((n, d)) < 0.15) + np.eye(1, d)
    truth = X @ rng.normal(size=d) / 2 + 0.3 * rng.normal(size=n)
    index, cost, margin = np.arange(n), rng.uniform(0.2, 3, n), np.ones(n)
    sign, diagonal, total = np.where(truth > np.median(truth), 1.0, -1.0), None, 0.0
    if form == "regression":
        index, sign = np.repeat(index[: n // 2], 2), np.tile([1.0, -1.0], n // 2)
        margin = sign * truth[index] - 0.1
    elif form == "one class":
        sign, margin, total = np.ones(n), np.zeros(n), 0.3 * cost.sum()
    elif form == "squared hinge":
        cost, diagonal = np.full(n, math.inf), 1 / (2 * cost)
    elif form == "anything":
        margin, diagonal = rng.normal(0.5, 1, n), rng.exponential(size=n) * (rng.random(n) < 0.5)
        cost[rng.random(n) < 0.1], total = 0.0, rng.normal(0, 10)
    return DualProblem(storage(X), index, sign, cost, margin, diagonal, total)


def optimum(problem, K):
    """The primal's least value, and the part of the scores that comes from the kernel."""
    live = np.flatnonzero(problem.cost)
    sign, cost, index = problem.sign[live], problem.cost[live], problem.index[live]
    P = K[np.ix_(index, index)] * np.outer(sign, sign)
    P += 0 if problem.diagonal is None else np.diag(problem.diagonal[live])
    box = sp.vstack([-sp.eye(len(live)), sp.eye(len(live)).tocsr()[np.isfinite(cost)]])
    limits = np.r_[np.zeros(len(live)), cost[np.isfinite(cost)]]
    found = solve_qp(P, -problem.margin[live], [sign], [problem.total], box, limits)
    return -found.obj_val, K[np.ix_(problem.index, index)] @ (sign * np.array(found.x))


def start(engine, problem, monkeypatch):
    """A solver, and the kernel whose problem it solves."""
    for module, name in PATCHES.get(engine, ()):
        monkeypatch.setattr(module, name, 0)
    limits, X = (Clock(), Workers(), math.inf), problem.X
    if engine in ("whole", "decomposition"):
        kind = WholeSolver if engine == "whole" else DecompositionSolver
        return kind(problem, FormulaGram(RBF, X, problem.index), *limits), rbf_kernel(X, gamma=0.1)
    if engine == "low rank":
        points = X[np.unique(problem.index[np.flatnonzero(problem.cost)[:20]])]
        across, among = (rbf_kernel(rows, points, gamma=0.1) for rows in (X, points))
        return LowRankSolver(problem, RBF, 20, *limits), across @ np.linalg.pinv(among) @ across.T
    if engine == "wide linear":
        monkeypatch.setattr(Engines, "_suits_primal", lambda *_: False)
        engines = Engines(kernel=Kernel("linear"), X=X, rows=problem.index, clock=Clock())
        return engines.solver(problem, Workers()), linear_kernel(X)
    kind = CoordinateSolver if engine == "coordinate" else NewtonSolver
    return kind(problem, *limits), linear_kernel(X)


def assert_optimal(solver, K):
    certificate, problem = solver.solve_and_certify(1e-6), solver.problem
    best, sums = optimum(problem, K)
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(best, rel=1e-5, abs=1e-5)
    assert certificate.gap <= 1e-5 * max(abs(best), 1)
    assert np.ptp(solver.score - sums) < 2e-3
    assert problem.sign @ solver.alpha == pytest.approx(problem.total, abs=1e-6)
    model = solver.solution()
    if model.coef is None:
        weights = problem.sign[model.support] * model.multipliers
        scores = K[np.ix_(problem.index, problem.index[model.support])] @ weights
    else:
        scores = problem.X[problem.index] @ model.coef
    # A row far from the margin may keep a score in float32.
    np.testing.assert_allclose(scores + model.intercept, solver.score, atol=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("engine", ENGINES)
def test_cold_and_warm_solves_match_the_qp_solver(engine, form, storage, seed, monkeypatch):
    rng = np.random.default_rng([seed, FORMS.index(form)])
    problem = draw(form, storage, rng)
    solver, K = start(engine, problem, monkeypatch)
    assert_optimal(solver, K)
    n = len(problem.sign)
    solver.set_costs(np.where(rng.random(n) < 0.2, 0.0, problem.cost * rng.uniform(0.5, 3, n)))
    assert_optimal(solver, K)
    solver.start_from(rng.uniform(0, 2, n), 1.0)
    assert_optimal(solver, K)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("engine", ["whole", "decomposition", "newton"])
def test_problems_large_enough_for_shrinking_and_bands(engine, form, monkeypatch):
    problem = draw(form, np.asarray, np.random.default_rng(0), n=900, d=12)
    assert_optimal(*start(engine, problem, monkeypatch))


def test_a_total_out_of_reach_is_refused(monkeypatch):
    problem = draw("one class", np.asarray, np.random.default_rng(0))
    problem.total = 1.1 * problem.cost.sum()
    with pytest.raises(ValueError, match="No multipliers"):
        start("whole", problem, monkeypatch)[0].solve(1e-3)
