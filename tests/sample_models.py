"""A small fitted model of each kind, with rows to apply it to."""

from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp

import rampsvm


def blobs(n_classes, n_rows=60):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, 4)) + 2.5 * np.eye(4)[y]
    y[:3] = y[1:4]
    return X.round(3), y


def table(n_classes=3, n_rows=120):
    X, y = blobs(n_classes, n_rows)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "length": np.where(rng.random(n_rows) < 0.1, np.nan, X[:, 0]),
            "income": np.exp(2 * X[:, 1]).round(2),
            "width": X[:, 2] + 100,
            "colour": np.where(
                X[:, 3] > 0, "Dark red", rng.choice(["blau (ß)", "7", None], n_rows)
            ),
        }
    )
    return frame, np.array(["cat", "dog", "éland"])[y]


def table_with_text_and_dates():
    frame, labels = table()
    rng = np.random.default_rng(2)
    words = [
        "the",
        "quick",
        "brown",
        "fox",
        "jumps",
        "over",
        "a",
        "lazy",
        "dog",
        "and",
        "runs",
        "far",
        "away",
        "from",
        "home",
    ]
    return frame.assign(
        remark=[" ".join(rng.choice(words, 9)) for _ in labels],
        born=[
            f"20{rng.integers(10, 24)}-0{rng.integers(1, 10)}-{rng.integers(10, 28)}"
            for _ in labels
        ],
        serial=[f"A{row:04}" for row in range(len(labels))],
    ), labels


def _recipes():
    (X2, y2), (X, y) = blobs(2), blobs(3)
    words = np.array(["no", "perhaps", "yes"])
    by_hand = {"C": 1.0, "mu": 2.0, "audit": False}
    costs = {("cat", "dog"): 5.0}
    return {
        "svc": ("SVC", {"class_weight": {0: 2.0}}, X, y),
        "svc-sparse-poly": ("SVC", {"kernel": "poly", "coef0": 1}, sp.csr_matrix(X * (X > 0)), y),
        "svc-precomputed": ("SVC", {"kernel": "precomputed"}, X2 @ X2.T, y2 > 0),
        "svc-calibrated": ("SVC", {"probability": True}, X2.astype(np.float32), y2 * 2.0 - 1),
        "ramp": (
            "RampSVC",
            {"mu": 1.5},
            pd.DataFrame(X, columns=list("abcd")),
            pd.Series(words[y]),
        ),
        "ramp-linear": ("RampSVC", {"kernel": "linear", "multi_class": "ovr"}, X, words[y]),
        "ramp-calibrated": ("RampSVC", {"probability": True}, X, y),
        "ramp-low-rank": ("RampSVC", {"n_components": 12}, X, y),
        "max-margin": ("MaxMarginClassifier", {"budget_per_row": 0.4}, X2, y2),
        "tuned": ("RampSVCCV", {"Cs": [1, 10], "gammas": [0.1], "cv": 3}, X, y),
        "table": ("TableClassifier", by_hand | {"costs": costs}, *table_with_text_and_dates()),
        "table-sparse": ("TableClassifier", by_hand, sp.csr_matrix(X2), y2),
    }


KINDS = list(_recipes())


def rows_for(kind):
    return _recipes()[kind][2]


@cache
def fitted(kind):
    name, options, X, y = _recipes()[kind]
    return getattr(rampsvm, name)(**options).fit(X, y)
