"""How good a minimum `RampSVC` finds, and how long it takes beside our own `SVC`."""

import argparse
import json
import time
import warnings
from itertools import product

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import f1_score

from benchmarks.common import flipped, prepared, print_header, print_row, timed
from rampsvm import SVC, RampSVC, solve_global
from rampsvm.estimators.ramp_svc import ConstantModelWarning
from tests.shared_data import data_path

LARGE = {  # C and the number of rows
    "spambase": (1, None),
    "satellite": (10, None),
    "magic": (10, None),
    "a9a": (1, None),
    "cod_rna": (1, None),
    "skin": (1, None),
    "shuttle": (1, 20000),
    "letter": (10, None),
    "covertype_15k": (10, None),
    "fashion_mnist": (10, 10000),
}


def small_problem(seed):
    """Two Gaussian classes with a seventh of the rows flipped, clustered far away or scattered."""
    rng = np.random.default_rng([seed, 7])
    n, d = [(40, 2), (36, 5)][seed % 2]
    y, normal, wrong = rng.choice([-1, 1], n), rng.normal(size=d), slice(n // 7)
    normal /= np.linalg.norm(normal)
    X = rng.normal(size=(n, d)) + rng.uniform(0.8, 1.5) * y[:, None] * normal
    if seed % 3 == 0:
        y[wrong] *= -1
    elif seed % 3 == 1:
        X[wrong], y[wrong] = rng.uniform(4, 8) * normal + X[wrong] / 2, -1
    else:
        X[wrong] = 5 * rng.normal(size=X[wrong].shape)
    return {"X": X, "y": y, "C": rng.choice([0.3, 1.0, 10.0]), "mu": rng.choice([1.0, 2.0])}


def optima(n_fresh):
    """Small linear problems whose global minimum SCIP has proved."""
    fresh = []
    for problem in map(small_problem, range(n_fresh)):
        solution = solve_global(**problem, max_time=300)
        if solution.is_optimal:
            fresh.append({**problem, "objective": solution.objective})
    groups = {
        "ramp_optima.json": json.loads(data_path("ramp_optima.json").read_text()),
        f"fresh ({n_fresh - len(fresh)} more unproved)": fresh,
    }
    print_header("Problems", "Effort", "Within 0.1%", "Mean CPU ms", "Most CPU ms")
    for (title, problems), effort in product(groups.items(), (0, 1)):
        reached, times = 0, []
        for problem in problems:
            model = RampSVC(kernel="linear", C=problem["C"], mu=problem["mu"], effort=effort)
            start = time.process_time()
            model.fit(np.array(problem["X"]), problem["y"])
            times.append(1e3 * (time.process_time() - start))
            reached += model.certificate_.objective <= 1.001 * problem["objective"]
        print_row(title, effort, f"{reached} of {len(problems)}", np.mean(times), max(times))


def large(kernel):
    """With 20% of the labels flipped."""
    print_header(
        kernel, "Rows", "SVC, s", "RampSVC / SVC", "Textbook / SVC", "Objective against textbook"
    )
    ratios = []
    for name, (C, rows) in LARGE.items():
        if kernel == "linear" and name == "fashion_mnist":
            continue
        X, y = prepared(name, rows)
        y, options = flipped(y, 0.2), {"kernel": kernel, "C": C if kernel == "rbf" else 1}
        models = SVC(**options), RampSVC(**options), RampSVC(effort=0, **options)
        hinge, ramp, textbook = (timed(lambda m=m, X=X, y=y: m.fit(X, y), 0.4)[0] for m in models)
        change = models[1].certificate_.objective / models[2].certificate_.objective - 1
        ratios.append((ramp / hinge, textbook / hinge))
        print_row(name, f"{len(y):,}", hinge, *ratios[-1], f"{change:+.3%}")
    print_row("Geometric mean", "", "", *gmean(ratios), "")


def imbalance():
    """F1 of the rare class on clean test rows."""
    X, y = prepared("letter")
    families = {"w8a": [prepared("w8a", 25000)], "each letter": [(X, y == k) for k in range(26)]}
    print_header(
        "Rare class", "Kernel", "Flips", "Hinge F1", "Ramp F1", "Worst change", "Only ramp constant"
    )
    for name, kernel, flips in product(families, ("rbf", "linear"), (0.0, 0.1)):
        scores, n_constant = [], 0
        for X, y in families[name]:
            n = 3 * len(y) // 4
            labels = flipped(y[:n].astype(int), flips)
            guesses = [M(kernel=kernel).fit(X[:n], labels).predict(X[n:]) for M in (SVC, RampSVC)]
            scores.append([f1_score(y[n:], guess) for guess in guesses])
            n_constant += guesses[0].any() and not guesses[1].any()
        means = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        print_row(name, kernel, f"{flips:.0%}", *means, f"{np.diff(scores).min():+.3f}", n_constant)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "optima": lambda: optima(arguments.fresh),
        "rbf": lambda: large("rbf"),
        "linear": lambda: large("linear"),
        "imbalance": imbalance,
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--fresh", type=int, default=60, help="small problems to prove")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConstantModelWarning)
    for part in arguments.only:
        parts[part]()


if __name__ == "__main__":
    main()
