"""How much accuracy wrong labels cost a tuned hinge SVM, and how much the default wins back.

Both are tuned by `RampSVCCV` on the contaminated labels alone, with its default grids, and are
scored on clean test rows.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import flipped, print_header, print_row
from rampsvm import RampSVCCV
from rampsvm.estimators.ramp_svc import ConstantModelWarning
from tests.shared_data import load_set

SETS = {  # and the classes that count as positive
    "australian": [1],
    "breast_cancer_wisconsin": [1],
    "spambase": [1],
    "magic": [1],
    "cod_rna": [1],
    "skin": [1],
    "satellite": [1, 2, 5],  # the grey soils
    "shuttle": [6],
}
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 2000, 5000
CONDITIONS = [
    "clean",
    "20% flips",
    "30% of one class",
    "10% far flips",
    "farthest 10% flipped",
    "10% far cluster",
]
METHODS = {"hinge": [np.inf], "default": None}


def split(name, seed):
    X, y = load_set(name)
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [min(MOST_TRAINING_ROWS, 2 * len(y) // 3)])
    test, y = test[:MOST_TEST_ROWS], np.isin(y, SETS[name]).astype(int)
    scaler = StandardScaler().fit(X[train])
    return scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def contaminate(X, y, condition, seed):
    """The boundary that "far" refers to is that of logistic regression on the clean rows."""
    if condition == "clean":
        return X, y
    if condition == "20% flips":
        return X, flipped(y, 0.2, seed)
    rng = np.random.default_rng([seed, 1])
    X, y, count, victim = X.copy(), y.copy(), len(y) // 10, seed % 2
    if condition == "30% of one class":
        y[(y == victim) & (rng.random(len(y)) < 0.3)] = 1 - victim
        return X, y
    clean = LogisticRegression(max_iter=1000).fit(X, y)
    farthest_first = np.argsort((1 - 2 * y) * clean.decision_function(X))
    if condition == "10% far flips":  # scattered over the farther half of the rows
        y[rng.choice(farthest_first[: len(y) // 2], count, replace=False)] ^= 1
        return X, y
    if condition == "farthest 10% flipped":  # a whole region, with no right label left in it
        y[farthest_first[:count]] ^= 1
        return X, y
    # Three times the data's radius beyond one class's mean, with the label of the other.
    normal = (2 * victim - 1) * clean.coef_[0] / np.linalg.norm(clean.coef_)
    centre = X[y == victim].mean(axis=0) + 3 * np.sqrt(X.var(axis=0).sum()) * normal
    X[:count], y[:count] = centre + 0.3 * rng.normal(size=(count, X.shape[1])), 1 - victim
    return X, y


def measure(kernels, n_seeds):
    records = []
    for name, seed in product(SETS, range(n_seeds)):
        X, y, X_test, y_test = split(name, seed)
        for condition in CONDITIONS:
            training = contaminate(X, y, condition, seed)
            for kernel, method in product(kernels, METHODS):
                model = RampSVCCV(kernel=kernel, mus=METHODS[method]).fit(*training)
                accuracy = 100 * model.score(X_test, y_test)
                records.append(
                    (kernel, condition, name, seed, method, accuracy, len(model.support_))
                )
    columns = ["kernel", "condition", "set", "seed", "method", "accuracy", "support"]
    return pd.DataFrame(records, columns=columns)


def mean_by_set(records, kernel, figure):
    """A row for each condition and set, and a column for each method."""
    return records[records.kernel == kernel].pivot_table(
        figure, ["condition", "set"], "method", sort=False
    )


def report(records, kernel):
    accuracy, support = (mean_by_set(records, kernel, figure) for figure in ("accuracy", "support"))
    clean = accuracy.loc["clean"].hinge.mean()
    print_header(kernel, "Hinge, %", "Default, %", "Won back", "Support vectors, default / hinge")
    for condition in [*CONDITIONS, "all contaminated"]:
        chosen = [condition] if condition in CONDITIONS else CONDITIONS[1:]
        hinge, ours = accuracy.loc[chosen].mean()[["hinge", "default"]]
        won = f"{(ours - hinge) / (clean - hinge):.0%}" if condition != "clean" else ""
        size = np.exp(np.log(support["default"] / support.hinge).loc[chosen].mean())
        print_row(condition, f"{hinge:.2f}", f"{ours:.2f}", won, f"{size:.2f}")
    print_header(f"{kernel}, hinge / default", *CONDITIONS)
    for name in SETS:
        pairs = (accuracy.loc[condition, name] for condition in CONDITIONS)
        print_row(name, *(f"{pair.hinge:.1f} / {pair.default:.1f}" for pair in pairs))


def plot(records, path):
    import matplotlib.pyplot as plt

    kernels = records.kernel.unique()
    figure, axes = plt.subplots(
        1,
        len(kernels),
        figsize=(9, 3.6),
        sharex=True,
        sharey=True,
        layout="constrained",
        squeeze=False,
    )
    for axis, kernel in zip(axes[0], kernels, strict=True):
        accuracy = mean_by_set(records, kernel, "accuracy")
        change = accuracy.sub(accuracy.loc["clean"].hinge, axis=0, level="set")
        for method, shift, colour in (("hinge", -0.19, "#e69f00"), ("default", 0.19, "#0072b2")):
            values = np.array([change.loc[condition][method] for condition in CONDITIONS])
            heights = np.arange(len(CONDITIONS)) + shift
            axis.barh(heights, values.mean(axis=1), 0.36, color=colour, label=f"{method}, mean")
            dots = axis.plot(values, heights, "|", color="0.15", markersize=5)
        dots[0].set_label("one data set")
        axis.axvline(0, color="0.5", linewidth=0.8)
        axis.set_yticks(range(len(CONDITIONS)), CONDITIONS)
        axis.set(title=f"{kernel} kernel", ylim=(len(CONDITIONS) - 0.5, -0.5))
        axis.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "Test accuracy against a hinge SVM trained on clean labels, in points", fontsize="medium"
    )
    axes[0, -1].legend(loc="upper left", frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", default=["linear", "rbf"])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConstantModelWarning)
    records = measure(arguments.kernels, arguments.seeds)
    for kernel in arguments.kernels:
        report(records, kernel)
    if arguments.plot:
        plot(records, arguments.plot)


if __name__ == "__main__":
    main()
