"""The linear engine beside LIBLINEAR, Snap ML and ReHLine: `python -m benchmarks.linear [part]`.

The parts are `dense`, `sparse` and `rows`. Each peer is timed at the loosest tolerance that brings
it within 1e-3 of the optimum of its own objective, whose intercept is penalised.
"""

import sys
import time
import tracemalloc
import warnings
from statistics import geometric_mean

import numpy as np
import rehline
import scipy.sparse as sp
import snapml
from sklearn.svm import LinearSVC

from benchmarks.common import prepared, print_header, print_row, timed
from rampsvm import SVC

WITHIN = 1e-3
PATIENCE = 4.0  # seconds; after a fit this slow a peer is given no tighter tolerance


def simulated(n_rows, n_columns, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype)
    score = X @ rng.standard_normal(n_columns, dtype) / np.sqrt(n_columns)
    return X, (score + 0.5 * rng.standard_normal(n_rows) > 0.3).astype(int)


def two_classes(name, first, second):
    X, y = prepared(name)
    chosen = (y == first) | (y == second)
    return X[chosen], (y[chosen] == second).astype(int)


def as_sparse(name):
    X, y = prepared(name)
    return sp.csr_matrix(X), y


SETS = {
    "dense": {
        "spambase": lambda: prepared("spambase"),
        "magic": lambda: prepared("magic"),
        "cod_rna": lambda: prepared("cod_rna"),
        "skin": lambda: prepared("skin"),
        "adult": lambda: prepared("adult"),
        "satellite, 6 classes": lambda: prepared("satellite"),
        "covertype_15k, 7 classes": lambda: prepared("covertype_15k"),
        "fashion_mnist, shirts": lambda: two_classes("fashion_mnist", 0, 6),
        "simulated 100,000 × 50": lambda: simulated(100_000, 50),
    },
    "sparse": {
        "a9a": lambda: as_sparse("a9a"),
        "w8a": lambda: prepared("w8a"),
        "news20, 20 classes": lambda: prepared("news20"),
    },
}


def signs_of(y):
    """One line for each problem; several classes are fitted one against the rest."""
    return np.where(y == np.arange(y.max() + 1)[:, None], 1.0, -1.0)[int(y.max() == 1) :]


def objective(X, y, coef, intercept, penalised):
    coef = coef.toarray() if sp.issparse(coef) else np.atleast_2d(coef)
    intercept = np.ravel(intercept)
    losses = np.maximum(1 - signs_of(y) * (X @ coef.T + intercept).T, 0)
    return ((coef**2).sum() + penalised * (intercept**2).sum()) / 2 + losses.sum()


def optimum_with_penalty(X, y):
    """Mirrored rows with a constant column turn the free intercept's problem into the peers'."""
    wider = sp.hstack([sp.csr_matrix(X), np.ones((len(y), 1))], format="csr")
    mirrored = sp.vstack([wider, -wider], format="csr")
    mirrored = mirrored if sp.issparse(X) else mirrored.toarray()
    model = SVC(kernel="linear", C=0.5, tol=1e-4)
    return sum(model.fit(mirrored, np.r_[s, -s]).certificate_.objective for s in signs_of(y))


def fit_ours(X, y, tol):
    model = SVC(kernel="linear", multi_class="ovr", tol=tol).fit(X, y)
    return model.coef_, model.intercept_


def fit_liblinear(X, y, tol):
    model = LinearSVC(loss="hinge", tol=tol, max_iter=10**6, random_state=0).fit(X, y)
    return model.coef_, model.intercept_


def fit_snapml(X, y, tol):
    options = {"regularizer": 1.0, "fit_intercept": True, "max_iter": 10**5, "random_state": 0}
    model = snapml.SupportVectorMachine(tol=tol, n_jobs=2, **options).fit(X, y)
    return model.coef_, model.intercept_


def fit_rehline(X, y, tol):
    wider, lines = np.c_[X, np.ones(len(X))], []
    for sign in signs_of(y):
        model = rehline.ReHLine(U=-sign[None], V=np.ones((1, len(X))), tol=tol, max_iter=10**5)
        lines.append(model.fit(wider).coef_)
    return np.array(lines)[:, :-1], np.array(lines)[:, -1]


PEERS = {
    "LIBLINEAR": (fit_liblinear, [3, 1, 0.5, 0.3, 0.1, 0.03, 0.01, 1e-3]),
    "Snap ML": (fit_snapml, [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7]),
    "ReHLine": (fit_rehline, [3, 1, 0.5, 0.3, 0.1, 0.03, 0.01, 1e-3]),
}


def time_to_reach(fit, tolerances, X, y, best, penalised):
    """Seconds and whether it got there. If not, the seconds are those of its last try."""
    for tol in tolerances:
        start = time.perf_counter()
        solution = fit(X, y, tol)
        seconds = time.perf_counter() - start
        if objective(X, y, *solution, penalised) <= best * (1 + WITHIN):
            if seconds < 0.5:
                seconds = timed(lambda tol=tol: fit(X, y, tol), seconds=0.3)[0]
            return seconds, True
        if seconds > PATIENCE:
            break
    return seconds, False


def compare(kind, only):
    print_header("Data", "Default tol", "Ours", *PEERS, "Speed-up")
    ratios = []
    for name, load in SETS[kind].items():
        if only and not name.startswith(only):
            continue
        X, y = load()
        best, penalised = objective(X, y, *fit_ours(X, y, 1e-4), False), optimum_with_penalty(X, y)
        default = timed(lambda X=X, y=y: fit_ours(X, y, 1e-3), seconds=0.3)[0]
        ours, _ = time_to_reach(fit_ours, [1, 0.3, 0.1, 0.03, 0.01], X, y, best, False)
        cells, fastest = [], np.inf
        for peer, (fit, tolerances) in PEERS.items():
            if peer == "ReHLine" and kind == "sparse":
                cells.append("dense only")
                continue
            seconds, there = time_to_reach(fit, tolerances, X, y, penalised, True)
            cells.append(seconds if there else f"not in {seconds:.2g}")
            fastest = min(fastest, seconds) if there else fastest
        ratios.append(fastest / ours)
        print_row(name, default, ours, *cells, ratios[-1])
    print(f"\nGeometric mean speed-up: {geometric_mean(r for r in ratios if r < np.inf):.3g}")


def many_rows():
    print_header("Rows × 50", "Type", "Seconds", "Data (MB)", "Extra memory (MB)")
    for dtype in (np.float64, np.float32):
        for n_rows in (500_000, 5_000_000):
            X, y = simulated(n_rows, 50, dtype)
            seconds, _ = timed(lambda X=X, y=y: SVC(kernel="linear").fit(X, y), 5.0, most=4)
            tracemalloc.start()
            SVC(kernel="linear").fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print_row(f"{n_rows:,}", dtype.__name__, seconds, X.nbytes // 10**6, peak // 10**6)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:2] or ["dense", "sparse", "rows"]:
        many_rows() if part == "rows" else compare(part, tuple(sys.argv[2:]))
