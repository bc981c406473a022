"""What wrong labels cost by default. Models see the noisy labels alone; test labels are clean."""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
import sklearn.svm
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from benchmarks.common import flipped, flipped_one_way, print_header, print_row
from benchmarks.real_tables import cleaned_by_cleanlab, split, tuned_lightgbm
from rampsvm import SVC, RampSVCCV, TableClassifier, find_label_issues
from rampsvm.encoding.encoders import TableEncoding
from tests.shared_data import load_set

# Screening was designed on the first list. The second was first run when the design was fixed.
SEEN = [
    *("adult", "australian", "breast_cancer_wisconsin", "churn", "cod_rna", "magic", "phoneme"),
    *("puma", "spambase", "covertype_15k", "hpc", "letter", "satellite", "splice"),
]
UNSEEN = ["credit", "pima", "skin", "wine", "diamonds", "shuttle"]
TOO_SLOW_OR_RARE = ["letter", "shuttle"]  # for LightGBM with cleanlab
RANDOM = ["20% even", "30% one way"]
BY_FEATURES = ["10% near the boundary", "a confused pair"]
ROWS, TESTED = 2000, 4000


def with_noise(X, y, noise, seed):
    if noise == "clean":
        return y
    if noise in RANDOM:
        return flipped(y, 0.2, seed) if noise == "20% even" else flipped_one_way(y, 0.3, seed)
    rng = np.random.default_rng(seed)
    forest = ExtraTreesClassifier(min_samples_leaf=3, bootstrap=True, oob_score=True)
    chances = forest.set_params(random_state=seed).fit(X, y).oob_decision_function_.copy()
    if noise == "a confused pair":  # the two that are mixed up most swap a quarter of their labels
        mixed = confusion_matrix(y, chances.argmax(axis=1))
        a, b = np.unravel_index(np.triu(mixed + mixed.T, 1).argmax(), mixed.shape)
        return np.where(np.isin(y, (a, b)) & (rng.random(len(y)) < 0.25), a + b - y, y)
    # A third of the hardest 30% of the rows get the label that they most resemble.
    own = chances[np.arange(len(y)), y]
    chances[np.arange(len(y)), y] = -1
    hardest = np.argsort(np.abs(own - chances.max(axis=1)))[: len(y) * 3 // 10]
    moved = np.isin(np.arange(len(y)), rng.choice(hardest, len(y) // 10, replace=False))
    return np.where(moved, chances.argmax(axis=1), y)


def encoded(table, test):
    encoding = TableEncoding.fit(table)
    return [X.toarray() if sp.issparse(X) else X for X in map(encoding.transform, (table, test))]


def tuned(table, test, y, truth, y_test):
    X, X_test = encoded(table, test)
    hinge = RampSVCCV(mus=[np.inf], n_jobs=1)
    return {
        "hinge": 100 * hinge.fit(X, y).score(X_test, y_test),
        "limit": 100 * hinge.fit(X[y == truth], y[y == truth]).score(X_test, y_test),
        "ours": 100 * RampSVCCV(n_jobs=1).fit(X, y).score(X_test, y_test),
    }


def calibrated(table, test, y, truth, y_test):
    X, X_test = encoded(table, test)
    votes, ours = SVC(n_jobs=1).fit(X, y), SVC(probability=True, n_jobs=1).fit(X, y)
    result = {"change": 100 * (ours.score(X_test, y_test) - votes.score(X_test, y_test))}
    if (y != truth).any():
        return result

    def loss(model, rows=X_test):
        return log_loss(y_test, model.predict_proba(rows), labels=np.unique(y))

    tuning = {"probability": True, "n_jobs": 1}
    screened, unscreened = (RampSVCCV(screen=s, **tuning).fit(X, y) for s in (True, False))
    default, plain = (
        TableClassifier(audit=False, n_jobs=1, **options).fit(table, y, test=(test, y_test))
        for options in ({}, {"screen": False})
    )
    result |= {
        "RampSVCCV": loss(screened) / loss(unscreened),
        "TableClassifier": loss(default, test) / loss(plain, test),
        "points": 100 * (default.score(test, y_test) - plain.score(test, y_test)),
    }
    if np.bincount(y).min() >= 5:
        result["SVC"] = loss(ours) / loss(
            CalibratedClassifierCV(sklearn.svm.SVC(), ensemble=False).fit(X, y)
        )
    return result


def against_cleanlab(table, test, y, truth, y_test):
    from cleanlab.rank import get_label_quality_scores

    ours = TableClassifier(audit=False, n_jobs=1).fit(table, y, test=(test, y_test))
    X, folds = encoded(table, test)[0], StratifiedKFold(5, shuffle=True, random_state=0)
    peers = [
        (tuned_lightgbm(table, y), table),
        (LogisticRegression(max_iter=1000), X),
        (CalibratedClassifierCV(sklearn.svm.SVC(), ensemble=False), X),
    ]
    chances = [cross_val_predict(*peer, y, cv=folds, method="predict_proba") for peer in peers]
    precisions = {
        f"AP {k} {rule}": average_precision_score(
            y != truth, -get_label_quality_scores(y, own, method=rule)
        )
        for (k, own), rule in product(enumerate(chances), ("self_confidence", "normalized_margin"))
    }
    return {
        "ours": 1 - ours.score(test, y_test),
        "theirs": 1 - cleaned_by_cleanlab(table, y, chances[0]).score(test, y_test),
        "our AP": average_precision_score(y != truth, find_label_issues(table, y, n_jobs=1).scores),
        **precisions,
    }


def measure(compare, names, noises, seeds):
    """The means over the seeds, by noise and set."""

    def one(name, noise, seed):
        warnings.simplefilter("ignore")
        table, test, truth, y_test = split(name, seed, ROWS, TESTED)
        classes, truth = np.unique(truth, return_inverse=True)
        known = np.isin(y_test, classes)  # a class of a few rows may have missed the training set
        test, y_test = test[known], np.searchsorted(classes, y_test[known])
        y = with_noise(encoded(table, test)[0], truth, noise, seed)
        result = compare(table, test, y, truth, y_test)
        return {"noise": noise, "set": name, "classes": truth.max() + 1, **result}

    records = Parallel(n_jobs=-1)(delayed(one)(*case) for case in product(names, noises, seeds))
    return pd.DataFrame(records).groupby(["noise", "set"], sort=False).mean()


def report_tuned(names, seeds):
    noises = ["clean", *RANDOM, *BY_FEATURES]
    results = measure(tuned, names, noises, seeds)
    random = results.loc[RANDOM]
    lines = {noise: results.loc[noise] for noise in noises} | {
        "Even and one way, two classes": random[random.classes == 2],
        "Even and one way, many classes": random[random.classes > 2],
        "Even and one way, unseen sets": random[random.index.isin(UNSEEN, "set")],
    }
    print_header("Labels", "Hinge", "Default", "Hinge without the wrong rows", "Gap closed")
    for title, rows in lines.items():
        hinge, ours, limit = rows[["hinge", "ours", "limit"]].mean()
        closed = "" if title == "clean" else f"{(ours - hinge) / (limit - hinge):.0%}"
        print_row(title, f"{hinge:.2f}", f"{ours:.2f}", f"{limit:.2f}", closed)
    print_header("Points over hinge", *noises)
    for name in names:
        gains = (results.ours - results.hinge).xs(name, level="set")
        print_row(name, *(f"{gains[noise]:+.1f}" for noise in noises))


def report_calibrated(names, seeds):
    results = measure(calibrated, names, ["clean", *RANDOM], seeds)
    print_header("Points from `probability=True`", "Mean", "Worst set")
    for noise, change in results.change.droplevel("set").groupby("noise", sort=False):
        worst = results.change[noise].idxmin()
        print_row(noise, f"{change.mean():+.2f}", f"{change.min():+.2f} ({worst})")
    clean = results.loc["clean"]
    print_header("Log loss on clean labels", "Mean ratio", "Worst set", "churn")
    for model in ("SVC", "RampSVCCV", "TableClassifier"):
        ratios = clean[model].dropna()
        cells = gmean(ratios), ratios.max(), ratios.get("churn", np.nan)
        print_row(
            model, f"{cells[0]:.3f}", f"{cells[1]:.3f} ({ratios.idxmax()})", f"{cells[2]:.3f}"
        )
    print(f"\nScreening changes a clean table's accuracy by {clean.points.mean():+.2f} points.")


def report_tables(names, seeds):
    names = [name for name in names if name not in TOO_SLOW_OR_RARE]
    results = measure(against_cleanlab, names, RANDOM, seeds)
    results["ratio"] = results.ours / results.theirs
    results["their AP"] = results.filter(regex="^AP").max(axis=1)
    figures = "errors / theirs", "average precision"
    print_header("Table", *(f"{noise}: {figure}" for figure in figures for noise in RANDOM))
    groups = {name: [name] for name in names} | {"**Unseen**": UNSEEN, "**All**": names}
    for title, some in groups.items():
        parts = [results.loc[noise].filter(some, axis=0) for noise in RANDOM]
        precisions = (f"{p['our AP'].mean():.2f} / {p['their AP'].mean():.2f}" for p in parts)
        print_row(title, *(f"{gmean(part.ratio):.2f}" for part in parts), *precisions)
    print(f"\nOver both kinds of noise, the errors are {gmean(results.ratio):.3f} of theirs.")


def report_crowds(names, seeds):
    print_header("Labelled by a crowd", "Hinge", "Default", "Hinge without the wrong rows")
    for name in ("music_crowd", "amazon_book_crowd"):
        (X, y), (X_test, y_test) = load_set(name), load_set(name, "X_test", "y_test")
        scaler = (TfidfTransformer() if sp.issparse(X) else StandardScaler()).fit(X)
        X, X_test, right = (
            scaler.transform(X),
            scaler.transform(X_test),
            y == load_set(name, y="y_true")[1],
        )
        fits = ([np.inf], slice(None)), (None, slice(None)), ([np.inf], right)
        scores = [
            [
                RampSVCCV(mus=mus, random_state=seed).fit(X[rows], y[rows]).score(X_test, y_test)
                for mus, rows in fits
            ]
            for seed in seeds
        ]
        print_row(name, *(f"{100 * score:.2f}" for score in np.mean(scores, axis=0)))


def main():
    parts = {
        "tuned": report_tuned,
        "crowds": report_crowds,
        "probabilities": report_calibrated,
        "tables": report_tables,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=SEEN + UNSEEN, default=SEEN + UNSEEN)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments.sets, range(arguments.seeds))


if __name__ == "__main__":
    main()
