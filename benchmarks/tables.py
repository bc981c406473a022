"""The default `TableClassifier`, with its score and suspects, beside gradient boosting."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import real_tables
from benchmarks.common import print_header, print_row
from benchmarks.real_tables import SEEN, UNSEEN, split
from rampsvm import TableClassifier

RARE = ["default", "hypothyroid", "lending", "stroke"]
LARGE = ["adult", "cod_rna", "diamonds", "flights"]


def ours(X, y):
    return TableClassifier().fit(X, y)


def logistic(X, y):
    categories = make_column_selector(dtype_include="category")
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)


def measure(name, fits, seeds, rows):
    """Each model's means over the splits."""
    results = []
    for seed in seeds:
        X, X_test, y, y_test = split(name, seed, rows)
        for model, fit in fits.items():
            cpu, wall = time.process_time(), time.perf_counter()
            fitted = fit(X, y)
            times = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
            p = fitted.predict_proba(X_test)
            auc = roc_auc_score(y_test, p[:, 1]) if p.shape[1] == 2 else np.nan
            scores = {"errors": np.mean(p.argmax(axis=1) != y_test), "loss": log_loss(y_test, p)}
            results.append({"model": model, "rows": len(y), "auc": auc, **scores, **times})
    return pd.DataFrame(results).groupby("model").mean()


def small(names, seeds):
    fits = {"ours": ours, "LightGBM": real_tables.tuned_lightgbm, "CatBoost": real_tables.catboost}
    ratios = [(rival, what) for what in ("errors", "loss", "cpu") for rival in list(fits)[1:]]
    print_header("Table", "Rows", "Errors", "CPU s", *(f"{w} / {r}'s" for r, w in ratios))
    lines = {}
    for name in names:
        result = measure(name, fits, seeds, 3000)
        own = result.loc["ours"]
        lines[name] = [own[what] / result.loc[rival, what] for rival, what in ratios]
        cells = f"{own.rows:,.0f}", f"{own.errors:.1%}", f"{own.cpu:.1f}"
        print_row(name, *cells, *(f"{ratio:.2f}" for ratio in lines[name]))
    for title, some in {"Seen": SEEN, "Unseen": UNSEEN, "All": names}.items():
        if chosen := [lines[name] for name in some if name in lines]:
            print_row(f"**{title}**", "", "", "", *(f"**{x:.3f}**" for x in gmean(chosen)))


def rare(names, seeds):
    fits = {"ours": ours, "LightGBM": real_tables.tuned_lightgbm, "Logistic regression": logistic}
    print_header("AUC", *fits)
    lines = [measure(name, fits, seeds, 3000).auc[list(fits)] for name in names]
    for name, line in zip([*names, "Mean"], [*lines, np.mean(lines, axis=0)], strict=True):
        print_row(name, *(f"{auc:.3f}" for auc in line))


def large(names, seeds):
    fits = {"ours": ours, "LightGBM": real_tables.lightgbm_500}
    print_header("Table", "Rows", "Accuracy", "LightGBM's", "Seconds", "Times its", "In CPU time")
    for name in names:
        own, rival = (
            line for _, line in measure(name, fits, seeds, 300_000).loc[list(fits)].iterrows()
        )
        scores = f"{1 - own.errors:.1%}", f"{1 - rival.errors:.1%}"
        times = own.wall, own.wall / rival.wall, own.cpu / rival.cpu
        print_row(name, f"{own.rows:,.0f}", *scores, *(f"{x:.1f}" for x in times))


def main():
    parts = {"small": (small, SEEN + UNSEEN), "rare": (rare, RARE), "large": (large, LARGE)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+", choices=SEEN + UNSEEN)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in ("adult", "hpc"):  # compiles the sparse and the dense loops
        ours(*split(name, 0)[::2])
    for part in arguments.only:
        run, names = parts[part]
        run(arguments.tables or names, range(arguments.splits))


if __name__ == "__main__":
    main()
