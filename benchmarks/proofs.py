"""How long it takes to prove a global minimum, or to find a hard margin or a range of budgets.

Times are processor seconds on one core.
"""

import json
import statistics
import time

from benchmarks.common import prepared, print_header, print_row
from rampsvm import MaxMarginClassifier, NotSeparableError, solve_global
from rampsvm.searches.budget import BudgetError
from tests.shared_data import data_path


def global_minima():
    seconds, errors, proved = [], [], 0
    for known in json.loads(data_path("ramp_optima.json").read_text()):
        start = time.process_time()
        best = solve_global(known["X"], known["y"], C=known["C"], mu=known["mu"], max_time=None)
        seconds.append(time.process_time() - start)
        errors.append(abs(best.objective / known["objective"] - 1))
        proved += best.is_optimal
    print_header("Problems", "Proved", "Largest relative error", "Median seconds", "Most seconds")
    print_row(len(seconds), proved, max(errors), statistics.median(seconds), max(seconds))


def hard_margin(X, y, kernel):
    start = time.process_time()
    try:
        outcome = f"margin {MaxMarginClassifier(kernel=kernel, n_jobs=1).fit(X, y).margin_:.2g}"
    except NotSeparableError as error:
        outcome = f"witness of {len(error.rows):,} rows"
    return outcome, time.process_time() - start


def budget_range():
    print_header("Data", "Kernel", "Least budget", "Most", "Seconds")
    X, y = prepared("magic")
    for kernel in ("linear", "rbf"):
        start = time.process_time()
        try:
            MaxMarginClassifier(budget=1, kernel=kernel, n_jobs=1).fit(X, y)
        except BudgetError as error:
            print_row("magic", kernel, error.least, error.most, time.process_time() - start)


def hard_margins():
    print_header("Data", "Rows", "Kernel", "Result", "Seconds")
    for name in ("sonar", "pima", "magic"):
        X, y = prepared(name)
        for kernel in ("linear", "rbf"):
            hard_margin(X, y, kernel)  # loads the compiled code
            print_row(name, f"{len(y):,}", kernel, *hard_margin(X, y, kernel))


if __name__ == "__main__":
    hard_margins()
    budget_range()
    global_minima()
