"""Seeded awkward problems, and a check of each fit that shares no code with the solvers.

Run as a script for a long study: `python tests/random_problems.py FIRST_SEED END_SEED`.
"""

import math
import signal
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from rampsvm import SVC, RampSVC

WIDE = np.longdouble  # more digits than the solvers have, where the platform offers them
EPS = np.finfo(float).eps
REASONS_TO_STOP = ("stalled", "max_iter", "max_time")
CERTIFIED = ("optimal", "local-minimum", "p-stationary", "kkt")
# In 1,250 problems, 97% were certified, and none stalled whose rounding was under 2 tolerances.
LEAST_CERTIFIED_SHARE = 0.88
HARMLESS_ROUNDING = 0.01  # tolerances; five problems in six have less
NEAR_OVERFLOW = 1e130


@dataclass
class Case:
    model: SVC | RampSVC
    X: object
    y: np.ndarray
    weights: np.ndarray | None
    story: str


def draw_points(rng, seed):
    n = int(
        rng.choice(
            [2, 3, 5, 10, 30, 80, 200, 700], p=[0.03, 0.03, 0.07, 0.2, 0.3, 0.25, 0.11, 0.01]
        )
    )
    d = int(rng.choice([1, 2, 3, 8, 30, 120], p=[0.15, 0.25, 0.2, 0.22, 0.15, 0.03]))
    if seed % 200 == 199:  # the engines for many rows
        n, d = 2300, min(d, 8)
    elif seed % 25 == 12:  # and for many columns
        n, d = min(n, 80), 450
    n_classes = min(n, int(rng.choice([2, 3, 5], p=[0.75, 0.2, 0.05])))
    y = rng.choice(n_classes, n, p=rng.dirichlet(np.full(n_classes, rng.choice([1, 10]))))
    y[:n_classes] = np.arange(n_classes)
    X = rng.normal(size=(n, d)) + rng.choice([0, 1, 4]) * rng.normal(size=(n_classes, d))[y]
    shape = rng.choice(["normal", "grid", "copies", "heavy", "low rank", "mostly zero", "far"])
    if shape == "grid":
        X = np.round(X)
    elif shape == "copies":
        X = X[rng.integers(n // 2 + 1, size=n)]
    elif shape == "heavy":
        X *= np.exp(rng.normal(scale=1.5, size=(n, 1)))
    elif shape == "low rank":
        X = X[:, :1] * rng.integers(-2, 3, d)
    elif shape == "mostly zero":
        X *= rng.random((n, d)) < 0.15
    elif shape == "far":
        X[rng.random(n) < 0.1] += 50
    scale = 10.0 ** rng.choice([0, rng.uniform(-2, 2), rng.uniform(-8, 8)])
    X *= scale
    if uneven := rng.random() < 0.15:
        X *= 10.0 ** rng.uniform(-3, 3, d)
    offset = scale * 10.0 ** rng.uniform(0, 6) * (rng.random() < 0.1)
    return (
        X + offset,
        y,
        f"{n}x{d} {shape}, {n_classes} classes, {scale=:.1e} {uneven=} {offset=:.1e}",
    )


def draw_case(seed):
    rng = np.random.default_rng(seed)
    X, y, story = draw_points(rng, seed)
    kernels = ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid", "precomputed"]
    options = {
        "kernel": str(rng.choice(kernels, p=[0.21, 0.07, 0.07, 0.35, 0.15, 0.07, 0.08])),
        "C": 10.0 ** rng.choice([0, rng.uniform(-2, 3), rng.uniform(-6, 8)]),
        "tol": rng.choice([1e-3, 1e-3, 1e-3, 1e-6]),
        "gamma": ["scale", "scale", "auto", 10.0 ** rng.uniform(-3, 2)][rng.integers(4)],
        "degree": int(rng.integers(1, 5)),
        "coef0": rng.choice([0.0, 1.0]),
        "shrinking": bool(rng.random() < 0.8),
        "class_weight": [None, None, "balanced", {0: 7.0}][rng.integers(4)],
        "multi_class": str(rng.choice(["ovo", "ovr"])),
        "decision_function_shape": "ovo",
    }
    weights = [None, None, rng.integers(0, 4, len(y)), 10.0 ** rng.uniform(-3, 3, len(y))]
    weights = weights[rng.integers(4)]
    if weights is not None:
        weights[:2] = 1
    storage = rng.choice(["float64", "float32", "csr"], p=[0.6, 0.15, 0.25])
    if options["kernel"] == "precomputed":
        X = X @ X.T
    elif storage != "float64":
        X = sp.csr_array(X) if storage == "csr" else X.astype(np.float32)
    mu = rng.choice([0.5, 1.0, 2.0, 2.0, 2.0, rng.uniform(0.1, 6)])
    options = {name: np.asarray(value).item() for name, value in options.items()}
    model = SVC(**options) if rng.random() < 0.5 else RampSVC(mu=float(mu), **options)
    return Case(model, X, y, weights, f"{story} {storage} weighted={weights is not None}")


def dense(X):
    return (X.toarray() if sp.issparse(X) else X).astype(WIDE)


def gamma_for(case):
    X, gamma = dense(case.X), case.model.gamma
    weights = None if case.weights is None else np.broadcast_to(case.weights[:, None], X.shape)
    variance = np.average((X - np.average(X, weights=weights)) ** 2, weights=weights)
    return {"scale": 1 / (X.shape[1] * variance or 1), "auto": 1 / X.shape[1]}.get(gamma, gamma)


def kernel_size(case):
    """A kernel value's rounding error, in units of EPS."""
    model, X = case.model, dense(case.X)
    if model.kernel == "precomputed":
        return abs(X).max()
    longest = (X * X).sum(axis=1).max()
    if model.kernel == "poly":
        return (gamma_for(case) * longest + model.coef0) ** model.degree
    return longest if model.kernel == "linear" else 1 + np.sqrt(gamma_for(case) * longest)


def is_well_posed(case):
    """Whether the kernel is definite and float64 can resolve the tolerance: no excuse is left."""
    total_cost = case.model.C * (len(case.y) if case.weights is None else case.weights.sum())
    rounding = EPS * kernel_size(case) * total_cost / case.model.tol
    return case.model.kernel != "sigmoid" and rounding < HARMLESS_ROUNDING


def fits(model, case):
    """Whether it was fitted. Only a kernel that is about to overflow may be refused."""
    try:
        model.fit(case.X, case.y, case.weights)
    except ValueError as error:
        if "overflows" in str(error) and kernel_size(case) > NEAR_OVERFLOW:
            return False
        raise
    return True


def certified_share(outcomes):
    return sum(outcome in CERTIFIED for outcome in outcomes) / len(outcomes)


def gram(model, X, gamma):
    if model.kernel == "precomputed":
        return X
    if model.kernel == "rbf":
        return np.exp(-gamma * np.array([((X - x) ** 2).sum(axis=1) for x in X]))
    if model.kernel in ("laplacian", "blend"):
        l1 = gamma * np.array([abs(X - x).sum(axis=1) for x in X])
        l2 = gamma * np.sqrt([((X - x) ** 2).sum(axis=1) for x in X])
        blend = (np.exp(-l1 / 3) + np.exp(-l2) + np.exp(-(l2**2))) / 3
        return blend if model.kernel == "blend" else np.exp(-l1)
    inner = gamma * (X @ X.T) + model.coef0
    return np.tanh(inner) if model.kernel == "sigmoid" else inner**model.degree


def kkt_violations(u, alpha, cost, mu):
    """How far each row's violation is from the nearest value that its multiplier allows."""
    at_zero = np.where((u > 0) & (u < mu), np.minimum(u, mu - u), 0)
    at_cost = np.maximum(np.maximum(-u, u - mu), 0)
    between = np.minimum(abs(u), abs(u - mu))
    by_row = np.where(alpha == 0, at_zero, np.where(alpha >= cost * (1 - 1e-9), at_cost, between))
    return np.where(cost > 0, by_row, 0)


def confirm(model, X, y, weights=None):
    """Assert that all that a fitted model's certificates claim is so."""
    given, X = X, dense(X)
    labels = np.searchsorted(model.classes_, y)
    costs = model.C * model.class_weight_[labels] * (1 if weights is None else weights)
    scores = model.raw_decision_function(given).reshape(len(y), -1)
    assert np.isfinite(scores).all(), "scores are not finite"
    K = None if model.kernel == "linear" else gram(model, X, model.gamma_)
    for part, reported in zip(model.parts_, scores.T, strict=True):
        sign = np.where(labels == part.positive, 1, -1)
        cost = costs * ((sign > 0) | (labels == part.negative) | (part.negative < 0))
        alpha = np.zeros(len(y), WIDE)
        alpha[part.support] = part.multipliers
        assert ((alpha >= 0) & (alpha <= cost * (1 + 1e-9))).all(), "multipliers out of bounds"
        if part.certificate.is_kkt and cost[sign > 0].any() and cost[sign < 0].any():
            _confirm_part(part, X, K, sign, cost, alpha, reported)
        elif not part.certificate.is_kkt:
            cycled = part.certificate.definite is False  # the ramp's rounds need not descend then
            assert cycled or part.certificate.status in REASONS_TO_STOP, "stopped with no reason"
    if len(model.classes_) == 2 and not model.probability:
        predicted = model.classes_[(scores[:, 0] >= 0).astype(int)]
        clear = abs(scores[:, 0]) > 1e-9
        assert (model.predict(given) == predicted)[clear].all(), "predict contradicts the scores"


def _confirm_part(part, X, K, sign, cost, alpha, reported):
    claim = part.certificate
    mu, tol, beta = claim.mu, claim.tol, sign * alpha
    if K is None:
        w = part.coef.astype(WIDE)
        score, size, squared_norm = X @ w + part.intercept, abs(X) @ abs(w), w @ w
    else:
        score, size = K @ beta + part.intercept, abs(K) @ alpha
        squared_norm = beta @ (K @ beta)
    rounding = 16 * EPS * (size + abs(part.intercept) + 1)
    u = 1 - sign * score
    # Rounding may excuse a second tolerance and no more: past that, nothing can be claimed.
    allowed = tol + np.minimum(rounding + 1e-3 * tol, tol)
    worst = kkt_violations(u, alpha, cost, mu)
    assert (worst <= allowed).all(), f"claims KKT, but a row is off by {worst.max() / tol:.3g} tol"
    error = (abs(reported - score) - rounding)[cost > 0].max()
    assert error <= tol, f"decision_function is off by {error / tol:.3g} tol"
    assert abs(beta.sum()) <= tol * alpha.sum(), "the classes' multipliers are out of balance"

    objective = squared_norm / 2 + cost @ np.clip(u, 0, mu)
    slack = 1e-6 * abs(objective) + (cost * (u > -allowed) + alpha) @ (rounding + 0.1 * tol)
    assert abs(claim.objective - objective) <= slack, "the objective is not as claimed"
    if K is None:
        centred = X - np.median(X[cost > 0], axis=0)
        distance = np.linalg.norm(w - beta @ centred)
        noise = (
            16 * EPS * np.linalg.norm(alpha @ abs(X))
            + abs(beta.sum()) * np.linalg.norm(centred, axis=1).max()
        )
        assert distance <= 2 * tol * np.sqrt(2 * objective) + noise, "w is not Σ αyx"
    if mu < math.inf:
        dropped = np.isin(np.arange(len(u)), part.outliers)
        assert (u[dropped] >= mu - allowed[dropped]).all(), "an outlier is below the kink"
        assert dropped[(u > mu + allowed) & (cost > 0)].all(), "an outlier is not listed"
        if claim.is_p_stationary:
            assert (u[alpha > 0] < mu).all(), (
                "claims P-stationary with a support vector at the kink"
            )
            assert (u[dropped] > mu).all(), "claims P-stationary with an outlier at the kink"


def fit_and_confirm(case):
    """The certificate's status, or "refused". A well-posed problem must be certified."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*constant classifier")
        if not fits(case.model, case):
            return "refused"
        confirm(case.model, case.X, case.y, case.weights)
    expected = [] if case.model.certificate_.is_kkt else [ConvergenceWarning]
    assert [w.category for w in caught] == expected, f"warned {[str(w.message) for w in caught]}"
    status = case.model.certificate_.status
    assert status in CERTIFIED or not is_well_posed(case), f"{status} on a well-posed problem"
    return status


def study(seeds, seconds=30):
    """Print each problem that fails, stalls or is slow, and then the totals."""

    def give_up(*_):
        raise TimeoutError(f"no end after {seconds} s")

    signal.signal(signal.SIGPROF, give_up)
    totals = Counter()
    for seed in seeds:
        case, start = draw_case(seed), time.process_time()
        # The first problems wait for the compiler.
        signal.setitimer(signal.ITIMER_PROF, seconds * (1 if totals.total() > 100 else 4))
        try:
            outcome, detail = fit_and_confirm(case), ""
        except Exception as error:
            outcome, detail = "FAILED", f"{type(error).__name__}: {error}"
        signal.setitimer(signal.ITIMER_PROF, 0)
        totals[outcome] += 1
        if (spent := time.process_time() - start) > 2 or outcome in ("FAILED", "stalled"):
            model = " ".join(repr(case.model).split())
            print(seed, outcome, f"{spent:.1f}s", detail, "|", case.story, model, flush=True)
    print(dict(totals))
    return totals


if __name__ == "__main__":
    totals = study(range(int(sys.argv[1]), int(sys.argv[2])))
    share = certified_share(list(totals.elements()))
    sys.exit(totals["FAILED"] > 0 or share < LEAST_CERTIFIED_SHARE)
