"""What a fit on Dask input does to each partition, on the worker that holds it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from rampsvm.cluster.worker import Shard
from rampsvm.kernels.distinct import weighted_variance
from rampsvm.models.inputs import check_features, check_labels, check_sample_weight
from rampsvm.models.training import BinaryProblem, ClassPair, TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.searches.ramp.state import conditions_at, dropped_rows
from rampsvm.solvers.rows import Rows

_NEAR_BREAKPOINT = 1e-5  # a violation this near may cross it when it is computed again


@dataclass
class Partition:
    X: Matrix
    classes: Any  # those that occur here
    labels: Indices
    weights: Floats
    first_row: int = 0
    training: TrainingSet | None = None
    problem: BinaryProblem | None = None


class PartitionSummary(NamedTuple):
    n_rows: int
    classes: Any
    totals: Floats  # each class's sample weight


class Listed(NamedTuple):
    """Rows, numbered as the caller's, whose part in a solution their score alone does not tell."""

    rows: Indices
    alpha: Floats
    dropped: Mask


def read(X: Any, y: Any, weights: Any) -> tuple[Partition | None, PartitionSummary]:
    """Check one partition. Unlike the whole, it may be empty, of one class or without weight."""
    y, n_rows = column_or_1d(y, warn=True), X.shape[0]
    if len(y) != n_rows:
        raise ValueError(
            f"A partition has {n_rows} rows of X and {len(y)} of y; partition the two alike."
        )
    if n_rows == 0:
        return None, PartitionSummary(0, y, np.zeros(0))
    classes, labels = y[:1], np.zeros(n_rows, np.intp)
    if len(set(y[:100].tolist())) > 1 or (y != y[0]).any():
        classes, labels = check_labels(y, n_rows)
    weightless = weights is not None and np.shape(weights) == (n_rows,) and not np.any(weights)
    weights = np.zeros(n_rows) if weightless else check_sample_weight(weights, n_rows)
    X = check_features(BaseEstimator(), X, reset=True)
    summary = PartitionSummary(n_rows, classes, np.bincount(labels, weights))  # type: ignore[arg-type]
    return Partition(X, classes, labels, weights), summary


def merge_rows(shard: Shard, classes: Any, class_weight: Floats, first_rows: Indices) -> None:
    data: Partition | None = shard.data
    if data is not None and data.weights.any():
        data.first_row = int(first_rows[shard.number])
        data.labels = classes.searchsorted(data.classes)[data.labels]
        data.training = TrainingSet(data.X, classes, data.labels, data.weights, class_weight)


def moments(shard: Shard) -> tuple[float, float, float] | None:
    """The weight of the rows, and the mean and variance of their entries."""
    if shard.data is None or (training := shard.data.training) is None:
        return None
    X, weight = training.X, training.entry_weight.sum()
    means = np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()[training.entry_row] / X.shape[1]
    variance = weighted_variance(X, training.entry_row, training.entry_weight)
    return weight, training.entry_weight @ means / weight, variance


def pose(shard: Shard, pair: ClassPair, C: float) -> int:
    """Set up one binary problem. Returns how many of its rows here have a cost."""
    data: Partition | None = shard.data
    shard.rows = None
    if data is None or data.training is None or not data.training.size(pair):
        return 0
    data.problem = data.training.problem(pair)
    shard.rows = Rows(data.problem.dual(C), data.first_row)
    shard.rows.attach(data.problem.duplicates)
    return int(np.count_nonzero(shard.rows.cost))


def offer_landmarks(shard: Shard, share: float) -> tuple[Indices, Indices, Matrix] | None:
    """The first rows in hash order, with ample to spare: their numbers, labels and features."""
    if (rows := shard.rows) is None:
        return None
    in_play = np.flatnonzero(rows.cost)
    expected = share * len(in_play)
    index = rows.index[in_play[: math.ceil(expected + 4 * math.sqrt(expected) + 2)]]
    return shard.data.first_row + index, shard.data.labels[index], shard.data.X[index]


def callers_rows(shard: Shard, entries: Indices) -> Indices | None:
    """The caller's rows behind those of the solver's rows that are here."""
    if (rows := shard.rows) is None:
        return None
    return rows.first_row + shard.data.problem.expand(rows.own(entries))[0]  # type: ignore[no-any-return]


def presume(violation: Floats, cost: Floats, mu: float) -> tuple[Floats, Mask]:
    """The multipliers and the dropped rows, as far as the violations tell."""
    return np.where((violation > 0) & (violation < mu), cost, 0.0), (violation >= mu) & (cost > 0)


def list_exceptions(shard: Shard, mu: float, tol: float) -> Listed | None:
    if (rows := shard.rows) is None:
        return None
    conditions, dropped = conditions_at(mu), np.zeros(len(rows.sign), dtype=bool)
    violation, alpha = rows.violation, conditions.multipliers(rows)
    dropped[dropped_rows(rows, mu, tol)] = True
    usual_alpha, usually_dropped = presume(violation, conditions.cost(rows), mu)
    unsure = np.minimum(np.abs(violation), np.abs(violation - mu)) < _NEAR_BREAKPOINT
    chosen = np.flatnonzero(unsure | (alpha != usual_alpha) | (dropped != usually_dropped))
    problem: BinaryProblem = shard.data.problem
    members, shares = problem.share_out(chosen, alpha[chosen])
    return Listed(rows.first_row + members, shares, dropped[chosen][problem.expand(chosen)[1]])
