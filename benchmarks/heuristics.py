"""What each of the solvers' heuristics is worth: the same fits with it switched off.

None of these tables was used to set a threshold. Run `python -m benchmarks.heuristics`.
"""

import math
import warnings
from contextlib import nullcontext
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import gmean

from benchmarks.common import flipped, print_header, print_row, timed
from rampsvm import SVC, RampSVC, RampSVCCV
from rampsvm.audit.features import as_numbers
from rampsvm.searches.ramp import descent, search
from rampsvm.searches.ramp.search import _MultiStart
from rampsvm.solvers.kernel import coarse, dual
from rampsvm.solvers.linear import setup
from rampsvm.solvers.linear.solver import NewtonSolver
from tests.shared_data import data_path

SMALL = ["churn", "credit", "phoneme", "telco", "wine", "puma"]


@cache
def encoded(name, rows, noise):
    table = pd.read_parquet(data_path(f"tables/{name}.parquet"))[:rows]
    labels = pd.factorize(table.pop("target"))[0]
    X = as_numbers(table, True)[0]
    return X.toarray() if sp.issparse(X) else X, flipped((labels == labels[0]).astype(int), noise)


def fits(model, names, rows, noise=0.0):
    return [(model, name, rows, noise) for name in names]


def nothing(*_, **__):
    pass


def without_start(name):
    def starts(self, all_starts=_MultiStart._starts):
        return (s for s in all_starts(self) if getattr(s, "func", s).__name__ != name)

    return _MultiStart, "_starts", starts


LINEAR_RAMP, RAMP = RampSVC(kernel="linear"), RampSVC(C=10)
RAMPS = fits(RAMP, SMALL, 4000, 0.2) + fits(LINEAR_RAMP, SMALL, 4000, 0.2)
SMALL_RAMPS = fits(RAMP, SMALL, 250, 0.2) + fits(LINEAR_RAMP, SMALL, 250, 0.2)
LINEAR_RAMPS = fits(LINEAR_RAMP, SMALL, 1000, 0.2)
LARGE = ["diamonds", "flights"]
HEURISTICS = {
    "Flips near the kink": ((_MultiStart, "_flip_near_kink", nothing), RAMPS),
    "Momentum in a descent": ((descent, "_MOMENTUM", 0.0), RAMPS),
    "Restarts": ((search, "_MOST_RESTARTS", 0), SMALL_RAMPS),
    "The start from central rows": (without_start("_from_central"), LINEAR_RAMPS),
    "The start from the means": (without_start("_from_means"), LINEAR_RAMPS),
    "The start from a falling level": (
        without_start("_from_falling_level"),
        LINEAR_RAMPS + fits(RAMP, SMALL, 600, 0.2),
    ),
    "The population search": ((_MultiStart, "_search_population", nothing), SMALL_RAMPS),
    "Dropping outliers by a sample": (
        (search, "_ROWS_WORTH_SAMPLING", math.inf),
        fits(RampSVC(), LARGE, 30_000, 0.2),
    ),
    "The kernel engine's coarse start": (
        (coarse, "FEWEST_ROWS", math.inf),
        fits(SVC(), LARGE, 30_000),
    ),
    "Newton steps in the kernel engine": (
        (dual, "newton_step", nothing),
        fits(SVC(C=1000), SMALL, 2000),
    ),
    "Scaling α along a path of C": (
        (dual.KernelSolver, "expect_higher_costs", nothing),
        fits(RampSVCCV(mus=[math.inf], refit=False), SMALL, 2000),
    ),
    "The linear engine's samples": (
        (NewtonSolver, "_sample_shares", lambda self: [1.0]),
        fits(SVC(kernel="linear"), [*LARGE, "default", "puma"], 300_000),
    ),
    "Skipping the zeros of dense rows": (
        (setup, "_THIN", 0.0),
        fits(SVC(kernel="linear"), ["lending", "flights"], 100_000),
    ),
}


def compare(switch, model, *data):
    """The ratios of time and objective. Runs take turns, and the quickest counts."""
    X, y = encoded(*data)
    results = {False: [], True: []}
    for is_off in (False, True) * 3:
        with mock.patch.object(*switch) if is_off else nullcontext():
            seconds, _ = timed(lambda: model.fit(X, y), seconds=0.05)
        tunes = isinstance(model, RampSVCCV)
        value = 1 - model.best_score_ if tunes else model.certificate_.objective
        results[is_off].append((seconds, value))
    return np.divide(min(results[True]), min(results[False]))


def main():
    warnings.simplefilter("ignore")
    print_header("Switched off", "Fits", "Time", "Objective", "Worst objective")
    for name, (switch, cases) in HEURISTICS.items():
        time, objective = np.array([compare(switch, *case) for case in cases]).T
        changes = (f"{ratio - 1:+.2%}" for ratio in (gmean(objective), objective.max()))
        print_row(name, len(cases), f"{gmean(time):.2f}x", *changes)


if __name__ == "__main__":
    main()
