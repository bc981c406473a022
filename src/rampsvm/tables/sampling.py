"""Which of a large table's rows to tune and train on."""

import math
from dataclasses import replace

import numpy as np

from rampsvm.runtime.arrays import Indices, Mask
from rampsvm.tables.examples import Examples

FEWEST_OF_A_CLASS = 50  # in a sample
# A kernel fit's time follows its rows × support vectors. By default that is kept to so many for
# each row of the table, and to so many in all where a row has no more than `_USUAL_TERMS` values.
_VALUES_PER_ROW, _MOST_VALUES, _USUAL_TERMS = 25_000, 1.2e9, 30
_ALWAYS_AFFORDABLE = 6000  # rows
NEARLY_ALL = 0.9  # so large a sample saves too little
_MOST_FAVOURED = 0.4  # of a sample
_RARE_QUOTA = 0.25  # of an equal share, that any class may fill


def affordable_rows(table: Examples, support_share: float, effort: float) -> int:
    """How many of the rows that have weight a kernel may be fitted to."""
    terms = max(table.X.size / len(table) / _USUAL_TERMS, 1)
    values = min(_VALUES_PER_ROW * len(table), _MOST_VALUES / terms)
    size = max(effort * math.sqrt(values / support_share), _ALWAYS_AFFORDABLE)
    return table.n_trainable if size > NEARLY_ALL * table.n_trainable else int(size)


def sample(examples: Examples, size: int, seed: int, favoured: Mask | None = None) -> Examples:
    """About `size` of the rows that have weight, with as many of the `favoured` as is fair.

    Rare classes get more than their share of the rows, and weights that make up for it.
    """
    if size >= examples.n_trainable:
        return examples.trainable()
    rows, labels = np.flatnonzero(examples.emphasis), examples.labels
    strata = [(rows, size)]
    if favoured is not None:
        first, others = rows[favoured[rows]], rows[~favoured[rows]]
        count = max(min(len(first), int(_MOST_FAVOURED * size)), size - len(others))
        strata = [(first, count), (others, size - count)]
    shares, factors = np.bincount(labels[rows]) / len(rows), np.zeros(len(examples))
    for some, count in strata:
        floor = max(FEWEST_OF_A_CLASS, int(_RARE_QUOTA * count / len(shares)))
        own = some[sample_by_class(labels[some], count, seed, floor)]
        factors[own] = shares[labels[own]] * len(own) / np.bincount(labels[own])[labels[own]]
    weights = {"weights": examples.weights * factors, "emphasis": examples.emphasis * factors}
    return replace(examples, **weights)[factors > 0]  # type: ignore[arg-type]


def sample_by_class(
    labels: Indices, size: int, seed: int, floor: int = FEWEST_OF_A_CLASS
) -> Indices:
    """About `size` sorted positions, in proportion but never thinning a class below `floor`."""
    if len(labels) <= size:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(counts * size // len(labels), min(floor, size // len(counts) + 1))
    picks = [order[labels[order] == label][:quota] for label, quota in enumerate(quotas)]
    return np.sort(np.concatenate(picks))
