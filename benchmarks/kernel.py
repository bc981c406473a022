"""Kernel fits and predictions beside scikit-learn and scikit-learn-intelex.

python -m benchmarks.kernel [core | small | large | fresh | ramp] [--only PATTERN] [--chart FILE]
"""

import argparse
import re
import statistics

import numpy as np

from benchmarks import cases
from benchmarks.common import flipped, print_header, print_row, timed
from benchmarks.peers import BATCH, as_sklearn, hinge_objective, peer_runs
from rampsvm import SVC, RampSVC


def race(kind, X, y, options):
    """Our fitted model and time, the peers' runs, and the first cells of the table's row."""
    model = kind(**options).fit(X, y)  # compiles, or loads what was compiled
    ours, _ = timed(lambda: model.fit(X, y), seconds=0.5)
    runs = sorted(peer_runs(X, y, options), key=lambda run: run.seconds)
    shape = f"{X.shape[0]:,} × {X.shape[1]:,}"
    return model, runs, [shape, runs[0].name, runs[0].seconds, ours, runs[0].seconds / ours]


def predict_seconds(model, X):
    model.predict(X[:100])
    return timed(lambda: model.predict(X), seconds=0.1, most=99)[0]


def fit_and_predict(case):
    """Prints a row, and returns the speed-ups of fitting, of a batch and of one row."""
    X, y, options = case.load()
    model, runs, cells = race(SVC, X, y, options)
    ours, theirs = (hinge_objective(m, X, y, options) for m in (model, runs[0].model))
    plain, batch = as_sklearn(model, X, y, options), X[:BATCH]
    peer_batch = min(run.batch_seconds for run in runs)
    if predict_seconds(plain, batch[:100]) * batch.shape[0] / 100 < 10 * peer_batch:
        peer_batch = min(peer_batch, predict_seconds(plain, batch))
    batch_ratio = peer_batch / predict_seconds(model, batch)
    row_ratio = predict_seconds(plain, X[:1]) / predict_seconds(model, X[:1])
    print_row(case.name, *cells, f"{ours / theirs - 1:+.0e}", batch_ratio, row_ratio)
    return cells[-1], batch_ratio, row_ratio


def fit_ramp(case):
    X, y, options = case.load()
    model, _, cells = race(RampSVC, X, flipped(y, 0.2), options)
    print_row(case.name, *cells, model.certificate_.status)
    return cells[-1:]


def draw_chart(cases, ratios, path):
    import matplotlib.pyplot as plt

    ratios, names = zip(
        *sorted(zip(ratios, (case.name for case in cases), strict=True)), strict=True
    )
    figure, ax = plt.subplots(figsize=(7.5, 0.8 + 0.24 * len(names)), layout="constrained")
    ax.bar_label(ax.barh(names, np.subtract(ratios, 1), left=1), [f" {r:.1f}" for r in ratios])
    ax.set(xscale="log", xlim=(min(1, *ratios), 1.6 * max(ratios)), ylim=(-0.7, len(names) - 0.3))
    ax.set_xlabel("Times as fast as the faster peer")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", default="core", choices=["core", "small", "large", "fresh", "ramp"]
    )
    parser.add_argument("--only", default="", help="run the cases whose name matches this pattern")
    parser.add_argument("--chart", help="draw the fits' speed-ups in this file")
    arguments = parser.parse_args()
    chosen = [
        case
        for case in getattr(cases, arguments.suite.upper())
        if re.search(arguments.only, case.name)
    ]
    columns = ["Case", "Rows × columns", "Faster peer", "Peer s", "Our s", "Fit ×"]
    if arguments.suite == "ramp":
        print_header(*columns, "Status")
        ratios, names = [fit_ramp(case) for case in chosen], ["fit"]
    else:
        print_header(*columns, "Objective", "Batch ×", "One row ×")
        ratios, names = [fit_and_predict(case) for case in chosen], ["fit", "batch", "one row"]
    if arguments.chart:
        draw_chart(chosen, [row[0] for row in ratios], arguments.chart)
    print()
    for name, values in zip(names, np.transpose(ratios), strict=True):
        mean = statistics.geometric_mean(values)
        print(f"{name}: geometric mean {mean:.1f}x, least {min(values):.1f}x")


if __name__ == "__main__":
    main()
