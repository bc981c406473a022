"""`probability=True` against `CalibratedClassifierCV(SVC(), ensemble=False)`, and its cost.

python -m benchmarks.probabilities [SET ...]
"""

import sys

import numpy as np
import sklearn.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.common import prepared, print_header, print_row, timed
from rampsvm import SVC, RampSVC

# The rows to use, the number of splits to average over, and the kernel.
SETS = {
    "heart": (None, 20, "rbf"),
    "pima": (None, 10, "rbf"),
    "australian": (None, 10, "rbf"),
    "satellite small": (240, 20, "rbf"),
    "music_crowd": (None, 5, "rbf"),
    "spambase": (None, 2, "rbf"),
    "magic": (12_000, 1, "rbf"),
    "a9a": (9000, 1, "rbf"),
    "satellite": (None, 2, "rbf"),
    "covertype_15k": (6000, 1, "rbf"),
    "letter": (9000, 1, "rbf"),
    "fashion_mnist": (3000, 1, "rbf"),
    "oj linear": (None, 10, "linear"),
    "cod_rna linear": (9000, 1, "linear"),
    "satellite linear": (None, 2, "linear"),
}


def cost(model, X, y):
    """The time with probabilities, as a multiple of the time without."""
    plain, _ = timed(lambda: model.set_params(probability=False).fit(X, y), seconds=0.5)
    calibrated, _ = timed(lambda: model.set_params(probability=True).fit(X, y), seconds=0.5)
    return calibrated / plain


def compare(name, rows, n_splits, kernel):
    X, y = prepared(name.split()[0], rows)
    models = (
        CalibratedClassifierCV(sklearn.svm.SVC(kernel=kernel), ensemble=False, n_jobs=-1),
        SVC(kernel=kernel, probability=True),
        RampSVC(kernel=kernel, probability=True),
    )
    splits = list(StratifiedShuffleSplit(n_splits, test_size=1 / 3, random_state=0).split(X, y))
    losses = [
        [log_loss(y[test], m.fit(X[train], y[train]).predict_proba(X[test])) for m in models]
        for train, test in splits
    ]
    peer, hinge, ramp = np.mean(losses, axis=0).tolist()
    train = splits[0][0]
    costs = [cost(model, X[train], y[train]) for model in models[1:]]
    changes = [f"{loss:.3f} ({loss / peer - 1:+.1%})" for loss in (hinge, ramp)]
    print_row(name, len(train), f"{peer:.3f}", *changes, *(f"{c:.1f}x" for c in costs))


def main(names):
    print_header(
        "Data", "Rows", "Peer's log loss", "`SVC`", "`RampSVC`", "`SVC` cost", "`RampSVC` cost"
    )
    for name in names:
        compare(name, *SETS[name])


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
