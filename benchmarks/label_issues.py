"""`find_label_issues` against cleanlab, on flipped labels and on natural errors.

python -m benchmarks.label_issues [flips] [natural] [stability]

For each figure of each row, cleanlab gets the best of its models and of two ranking rules.
"""

import statistics
import sys
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn.svm
import sklearnex.svm
from cleanlab.filter import find_label_issues as cleanlab_flags
from cleanlab.rank import get_label_quality_scores
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.common import flipped, flipped_one_way, prepared, print_header, print_row, timed
from rampsvm import find_label_issues
from tests.shared_data import data_path, load_set

SETS = {
    "breast_cancer_wisconsin": None,
    "pima": None,
    "spambase": 4000,
    "magic": 4000,
    "cod_rna": 4000,
    "adult": 4000,
    "satellite": 4000,
    "covertype_15k": 4000,
    "letter": 4000,
}
COLUMNS = "Data", "Average precision", "F1", "Suggestions right"
LOGISTIC = LogisticRegression(max_iter=1000)
TREES = HistGradientBoostingClassifier(early_stopping=True, random_state=0)


def calibrated(model):
    return CalibratedClassifierCV(model, ensemble=False)


class Figures(NamedTuple):
    average_precision: float
    f1: float
    suggestions: float  # the share of flagged rows whose suggested label is the true one
    seconds: float


def figures(wrong, truth, rankings, flagged, suggested, seconds):
    """`truth` is -1 for a wrong label with no known correction; "unsure" counts as a miss."""
    known = flagged & (truth >= 0)
    return Figures(
        max(average_precision_score(wrong, scores) for scores in rankings),
        f1_score(wrong, flagged),
        float(np.mean(suggested[known] == truth[known])) if known.any() else 0.0,
        seconds,
    )


def with_cleanlab(model, X, y, truth):
    def work():
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        chances = cross_val_predict(model, X, y, cv=folds, method="predict_proba", n_jobs=-1)
        return chances, cleanlab_flags(y, chances, n_jobs=1)

    seconds, (chances, flagged) = timed(work, seconds=0.3)
    rules = "self_confidence", "normalized_margin"
    rankings = [-get_label_quality_scores(y, chances, method=rule) for rule in rules]
    return figures(y != truth, truth, rankings, flagged, chances.argmax(axis=1), seconds)


def compare(raw, X, y, truth, models):
    """We get the `raw` features and cleanlab the prepared `X`. The first model is its SVC."""
    peers = [with_cleanlab(model, X, y, truth) for model in models]
    best = Figures(*np.max(peers, axis=0)[:3], peers[0].seconds)
    seconds, found = timed(lambda: find_label_issues(raw, y), seconds=0.3)
    ours = figures(y != truth, truth, [found.scores], found.flagged, found.suggested, seconds)
    return ours, best


def print_figures(name, ours, theirs, *timing):
    pairs = [f"{a:.2f} / {b:.2f}" for a, b in zip(ours[:3], theirs[:3], strict=True)]
    print_row(name, *pairs, *timing)


def flips():
    print_header(*COLUMNS, "Our seconds", "Speed-up")
    models = calibrated(sklearn.svm.SVC()), LOGISTIC, TREES
    results = {"even": [], "one way": []}
    for name, rows in SETS.items():
        X, truth = prepared(name, rows)
        for noise, y in zip(
            results, (flipped(truth, 0.1), flipped_one_way(truth, 0.2)), strict=True
        ):
            ours, theirs = compare(X, X, y, truth, models)
            results[noise].append((ours, theirs))
            speed = theirs.seconds / ours.seconds
            print_figures(f"{name}, {noise}", ours, theirs, ours.seconds, f"{speed:.1f}x")
    for noise, rows in {**results, "all": results["even"] + results["one way"]}.items():
        speed = statistics.geometric_mean(theirs.seconds / ours.seconds for ours, theirs in rows)
        ours, theirs = (Figures(*mean.tolist()) for mean in np.mean(rows, axis=0))
        print_figures(f"**Mean, {noise}**", ours, theirs, "", f"{speed:.1f}x")


def reviewed(name, prefix, given, corrected):
    arrays = np.load(data_path(f"{name}.npz"))
    truth, errors = arrays[corrected].astype(int), arrays[f"{prefix}error_index"]
    truth[errors[truth[errors] == given[errors]]] = -1
    return truth


def natural():
    """On the two large sets the SVC is the quickest that suits, and trees are left out."""
    print_header(*COLUMNS)
    svc, tf_idf = calibrated(sklearn.svm.SVC()), TfidfTransformer(sublinear_tf=True).fit_transform
    for name in ("music_crowd", "amazon_book_crowd"):
        (X, y), truth = load_set(name), load_set(name, y="y_true")[1]
        if sp.issparse(X):
            print_figures(name, *compare(X, tf_idf(X), y, truth, (svc, LogisticRegression(C=10))))
        else:
            print_figures(name, *compare(X, scale(X), y, truth, (svc, LOGISTIC, TREES)))
    X, y = load_set("mnist_test_errors")
    truth = reviewed("mnist_test_errors", "", y, "y_corrected")
    models = calibrated(sklearnex.svm.SVC()), LogisticRegression(C=0.1, max_iter=1000)
    print_figures("mnist_test_errors", *compare(X, (X / 255).astype(np.float32), y, truth, models))
    X, y = load_set("news20", "X_test", "y_test")
    truth = reviewed("news20", "test_", y, "y_test_corrected")
    models = calibrated(sklearn.svm.LinearSVC()), LogisticRegression(C=10)
    print_figures("news20", *compare(X, tf_idf(X), y, truth, models))


def stability():
    print_header("Data", "Of the top 100 rows, shared by two seeds")
    for name, rows in SETS.items():
        X, truth = prepared(name, rows)
        y = flipped(truth, 0.1)
        first, second = (find_label_issues(X, y, random_state=s).ranking[:100] for s in (1, 2))
        print_row(name, len(np.intersect1d(first, second)))


PARTS = {"flips": flips, "natural": natural, "stability": stability}

if __name__ == "__main__":
    X, y = prepared("satellite", 600)  # compile, and start the peer's worker processes
    find_label_issues(X, y)
    with_cleanlab(LOGISTIC, X, flipped(y, 0.1), y)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
