"""Sources of tables, to see whether the reported interval holds the score on new rows.

`python tests/sampled_tables.py 200` runs the whole study on that many tables of each kind.
"""

import sys

import numpy as np
import pandas as pd

from rampsvm import TableClassifier

FRESH_ROWS = 4000


def _measured(rng, n, signal):
    X = rng.normal(size=(n, 4))
    label = signal * (X[:, 0] + X[:, 1] * X[:, 2]) + rng.normal(size=n) > 0
    return pd.DataFrame(X).add_prefix("x").assign(label=label)


def continuous(rng, n, variant):
    return _measured(rng, n, signal=(0.0, 1.0, 5.0)[variant])


def categorical(rng, n, variant):
    """Each combination has a class of its own, which no other combination betrays."""
    shape, noise = (((2, 2), 0.02), ((3, 4), 0.1), ((4, 4, 4), 0.1))[variant]
    classes = np.random.default_rng(1).permutation(np.prod(shape)).reshape(shape) % 2 == 0
    cells = rng.integers(shape, size=(n, len(shape)))
    label = classes[tuple(cells.T)] ^ (rng.random(n) < noise)
    return pd.DataFrame(np.array(list("abcd"))[cells]).add_prefix("c").assign(label=label)


def weighted(rng, n, variant):
    if variant == 0:  # equal weights, on yes/no columns and labels that are coin tosses
        table = pd.DataFrame(rng.integers(2, size=(n, 10))).add_prefix("q")
        return table.assign(label=rng.random(n) < 0.5, weight=10)
    return _measured(rng, n, 1.0).assign(weight=rng.lognormal(0, variant / 2, n))


def oversampled(rng, n, variant):
    if variant == 0:  # coin tosses, all repeated alike
        table = _measured(rng, n, 0.0)
        return table.iloc[np.repeat(np.arange(n), 5)]
    if variant == 1:  # one class, drawn again at random
        table = _measured(rng, n, 1.0)
        return table.iloc[np.repeat(np.arange(n), 1 + table["label"] * rng.poisson(3, n))]
    return categorical(rng, n, 2).iloc[np.repeat(np.arange(n), 4)]


def grouped(rng, n, variant):
    """Visits that resemble their patient's others, and share that patient's label."""
    patients = _measured(rng, n // (3, 3, 8)[variant], (0.0, 2.0, 1.0)[variant])
    who = np.repeat(np.arange(len(patients)), 1 + rng.poisson(4, len(patients)))
    visits = patients.iloc[who].assign(patient=who)
    columns = [name for name in visits if name.startswith("x")]
    visits[columns] += rng.normal(0, 0.1, (len(who), len(columns)))
    return visits


SOURCES = [continuous, categorical, weighted, oversampled, grouped]
N_VARIANTS = 3


def study(source, n_tables, n_rows=240, **options):
    """The shares of intervals that hold the procedure's mean score on new rows, and that hold
    their own model's; and the intervals' mean width."""
    results = []
    for seed in range(n_tables):
        rng, variant = np.random.default_rng([seed, SOURCES.index(source)]), seed % N_VARIANTS
        table, fresh = (
            source(rng, n, variant).reset_index(drop=True) for n in (n_rows, FRESH_ROWS)
        )
        roles = {"weight": "weight" if "weight" in table else None}
        roles["group"] = "patient" if "patient" in table else None
        model = TableClassifier(target="label", audit=False, n_jobs=1, **roles, **options)
        score = model.fit(table).assessment_.score
        results.append((variant, score.low, score.high, model.score(fresh)))
    variant, low, high, own = np.array(results).T
    mean = np.array([own[variant == k].mean() for k in variant])
    return *(np.mean((low <= true) & (true <= high)) for true in (mean, own)), np.mean(high - low)


if __name__ == "__main__":
    print("| Tables | Holds the procedure's score | Holds the model's | Mean width |")
    for source in SOURCES:
        figures = study(source, int(sys.argv[1]))
        print(f"| {source.__name__} |", " | ".join(f"{x:.1%}" for x in figures), "|", flush=True)
