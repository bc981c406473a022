"""Data sets, timing and tables for the benchmarks."""

import statistics
import time

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from tests.shared_data import load_set

RAW = {"a9a"}  # binary columns
PIXELS = {"fashion_mnist", "mnist_test_errors"}


def prepared(name, rows=None, seed=0):
    """A shared set, shuffled and scaled as a user would: standardised, pixels in [0, 1], TF-IDF."""
    X, y = load_set(name)
    order = np.random.default_rng(seed).permutation(len(y))[:rows]
    X, y = X[order], y[order]
    if name in {"news20", "amazon_book_crowd"}:
        from sklearn.feature_extraction.text import TfidfTransformer

        return TfidfTransformer().fit_transform(X), y
    if name in PIXELS:
        return X / 255, y
    if name in RAW or sp.issparse(X):
        return X, y
    return StandardScaler().fit_transform(X), y


def flipped(y, fraction, seed=0):
    """Labels with a fraction moved to another class, chosen evenly."""
    rng = np.random.default_rng(seed)
    n_classes = y.max() + 1
    shift = rng.integers(1, n_classes, len(y)) * (rng.random(len(y)) < fraction)
    return (y + shift) % n_classes


def flipped_one_way(y, fraction, seed=0):
    """In every second class, a fraction of the labels moves to the next. Seeds take turns."""
    moves = (y % 2 == seed % 2) & (np.random.default_rng(seed).random(len(y)) < fraction)
    return (y + moves) % (y.max() + 1)


def timed(work, seconds=1.0, most=15):
    """The median time of `work` and its result.

    Quick work is repeated for about `seconds` and its first run dropped; slow work runs once.
    """
    times = []
    while sum(times) < seconds and len(times) < most:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


def print_row(*cells):
    """One line of a Markdown table, shown as soon as it is known."""
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
