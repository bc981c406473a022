"""A warp, learnt in folds so that some rows are left to judge, tune and calibrate on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.selection.copies import observation_of_rows, units_of_rows
from rampsvm.selection.splitting import Fold, can_be_split, deal_folds
from rampsvm.warping.learning import at_unit_distance, learn_warp
from rampsvm.warping.warp import Warp

NORMS = {"blend": "euclidean", "laplacian": "cityblock"}  # of the kernels that get a warp
_MOST_FEATURES = 4000  # the blocks that a warp is learnt on are dense
_FOLDS = 3
# Held out over all the folds: rows, groups, groups of each class, and the most rows to reach that.
_ENOUGH_ROWS, _ENOUGH_UNITS, _ENOUGH_OF_A_CLASS, _MOST_ROWS = 2500, 200, 100, 10_000
_ROWS_PER_VALUE = 40  # with so many rows for each value in a row, learning seldom does harm
_ROWS_FOR_KNOTS = 20_000
_NEGLIGIBLE = 0.03  # the shortest features are left out, up to this share of the total length


@dataclass(frozen=True)
class Warps:
    """`mean` is the mean of those `by_fold`, each of which never saw its `held_out` rows."""

    mean: Warp | None = None  # None leaves the features as they are
    by_fold: tuple[Warp, ...] = ()
    held_out: tuple[Indices, ...] = ()  # by the numbers of the rows

    def features(self, X: Matrix) -> Matrix:
        return X if self.mean is None else self.mean(X)

    def renumbered(self, numbers: Indices) -> "Warps":
        return replace(self, held_out=tuple(numbers[rows] for rows in self.held_out))

    def scarce_rows(self, numbers: Indices) -> Mask | None:
        """Where few rows were held out, those: a sample needs them to be tested on."""
        return np.isin(numbers, self.held_out[0]) if len(self.held_out) == 1 else None

    def folds(self, X: Matrix, numbers: Indices, weights: Floats) -> list[Fold]:
        """Of any of the same rows, each fold with its own features."""
        rows, folds = np.flatnonzero(weights), []
        for warp, held_out in zip(self.by_fold, self.held_out, strict=True):
            tested = np.isin(numbers[rows], held_out)
            if tested.any() and not tested.all():
                features = warp(X) if len(self.by_fold) > 1 else None  # one is the mean
                folds.append(Fold(rows[~tested], rows[tested], features))
        return folds


NO_WARPS = Warps()


def gets_a_warp(kernel: str, X: Matrix) -> bool:
    return kernel in NORMS and X.shape[1] <= _MOST_FEATURES


def learn_warps(
    training: TrainingSet,
    kernel: str = "blend",
    *,
    groups: Indices | None,
    every_class: bool = False,
    seed: int,
    clock: Clock,
    n_threads: int,
) -> list[Warps]:
    """The learnt ones; and even ones to try too, where so few rows may have misled the learning.

    `every_class` is as in `deal_folds`.
    """
    X, labels, weights = training.X, training.labels, training.sample_weight
    # Copies would pass for proof that the labels hold no noise.
    firsts = np.diff(observation_of_rows(training)[training.members], prepend=-1) != 0
    rows = np.random.default_rng(seed).permutation(training.members[firsts])
    sample = X[rows[:_ROWS_FOR_KNOTS]]
    even = at_unit_distance(Warp.even(sample), sample, NORMS[kernel])
    if not can_be_split(labels, weights, groups):
        return [Warps(even)]
    tests = _tests(training, groups, every_class, seed)

    def learn(test: Indices, workers: Workers) -> Warp:
        own = rows[~np.isin(rows, test)]
        warp = learn_warp(even, X[own], labels[own], weights[own], clock, workers)
        return at_unit_distance(warp, sample, NORMS[kernel])

    with single_threaded_blas(), Workers(n_threads, clock.cancelled) as workers:
        by_fold = [learn(test, workers) for test in tests]
    mean = even.with_lengths(np.mean([warp.lengths for warp in by_fold], axis=0))
    held_out = tuple(tests)
    learnt = Warps(_pruned(mean), tuple(map(_pruned, by_fold)), held_out)
    if len(rows) > _ROWS_PER_VALUE * X.size / X.shape[0]:
        return [learnt]
    return [learnt, Warps(even, (even,) * len(tests), held_out)]


def _pruned(warp: Warp) -> Warp:
    lengths = np.add.reduceat(warp.lengths, warp.starts[:-1])
    order = np.argsort(lengths, kind="stable")
    return warp.only(np.sort(order[np.cumsum(lengths[order]) >= _NEGLIGIBLE * lengths.sum()]))


def _tests(
    training: TrainingSet, groups: Indices | None, every_class: bool, seed: int
) -> list[Indices]:
    """As many of three folds as hold enough; of a large table, a single and smaller one."""
    units, labels = (
        units_of_rows(training, groups)[training.members],
        training.labels[training.members],
    )
    n_classes = len(training.classes)
    rarest = np.unique(np.unique(units * n_classes + labels) % n_classes, return_counts=True)[
        1
    ].min()
    share = max(
        _ENOUGH_ROWS / len(labels),
        _ENOUGH_UNITS / len(np.unique(units)),
        min(_ENOUGH_OF_A_CLASS / rarest, _MOST_ROWS / len(labels)),
    )
    n_folds = max(_FOLDS, int(1 / share))
    folds = deal_folds(training, n_folds, groups=groups, random_state=seed, every_class=every_class)
    return [fold.test for fold in folds[: math.ceil(share * _FOLDS)]]
