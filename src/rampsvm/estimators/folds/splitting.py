"""Which rows each fold trains on, and which it holds out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from rampsvm.estimators.training import TrainingSet
from rampsvm.runtime.arrays import Indices, Mask

# A point is a common value, not one observation, with this many copies and this share of the rows,
# if no column of such points takes more than a few values.
_COMMON_COUNT, _COMMON_SHARE, _FEW_VALUES = 10, 0.01, 10


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows as the caller numbered them. Those of weight 0 are in no test."""

    train: Indices
    test: Indices


def entry_of_rows(training: TrainingSet) -> Indices:
    """The entry that each of the caller's rows belongs to; 0 for those of no weight."""
    entry = np.zeros(len(training.labels), np.intp)
    numbers = np.arange(len(training.row))
    copies = 1 if training.starts is None else np.diff(training.starts)
    entry[training.members] = np.repeat(numbers, copies)
    return entry


def point_of_rows(training: TrainingSet) -> Indices:
    """Equal for rows with equal features, and independent of their labels and order."""
    entry = entry_of_rows(training)
    return entry if training.point is None else training.point[entry] - 1


def check_groups(groups: Any, n_rows: int) -> Indices | None:
    """A number for each row's group. A row whose group is missing is in one of its own."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}; expected ({n_rows},).")
    import pandas as pd

    codes, names = pd.factorize(pd.Series(groups), sort=True)
    return np.where(codes < 0, len(names) + np.arange(n_rows), codes)


def deal_folds(
    training: TrainingSet,
    n_folds: int,
    *,
    groups: Indices | None = None,
    random_state: Any = None,
    every_class: bool = False,
) -> list[Fold]:
    """Stratified folds that keep each group together, or else each row with its copies.

    Holding out a class's only group would leave nothing to learn it from, so those rows are
    trained on in every fold, even the one that tests them; so are very common values. With
    `every_class`, each test has rows of all classes, at the price of fewer folds.
    """
    rows = training.members
    labels = training.labels[rows]
    unit = _ranks(groups[rows]) if groups is not None else point_of_rows(training)[rows]
    n_units, n_classes = int(unit.max()) + 1, len(training.classes)
    if n_units < 2 and groups is not None:
        raise ValueError("Cross-validation needs at least two groups; all rows are in one.")

    # A unit goes by its rarest class, which is the one that most needs spreading.
    rarity = np.argsort(np.argsort(training.class_totals, kind="stable"))
    stratum = np.full(n_units, n_classes)
    np.minimum.at(stratum, unit, rarity[labels])
    order = np.arange(n_units)  # the canonical order is already a shuffle
    if random_state is not None:
        order = check_random_state(random_state).permutation(n_units)
    order = order[np.argsort(stratum[order].astype(np.uint16), kind="stable")]

    some_unit = np.zeros(n_classes, np.intp)
    some_unit[labels] = unit
    alone = (np.bincount(labels, unit != some_unit[labels], n_classes) == 0)[labels]
    if every_class and not alone.all():
        pairs = np.unique((unit * n_classes + labels)[~alone])
        n_folds = min(n_folds, int(np.unique(pairs % n_classes, return_counts=True)[1].min()))
    n_folds = min(n_folds, n_units)
    always = alone if groups is not None else alone | _is_common(training, unit)
    turn = np.empty(n_units, np.intp)
    turn[order] = np.arange(n_units) % n_folds
    tests = turn[unit] == np.arange(n_folds)[:, None]
    return [Fold(rows[~test | always], rows[test | (alone & every_class)]) for test in tests]


def _is_common(training: TrainingSet, point: Indices) -> Mask:
    """By member, whether its features are a combination of categories that new rows will repeat."""
    counts = np.bincount(point, training.sample_weight[training.members])
    common = (counts >= max(_COMMON_COUNT, _COMMON_SHARE * counts.sum())) & (counts % 1 == 0)
    X: Any = training.X
    if not (sp.issparse(training.X) or isinstance(training.X, np.ndarray)):
        common[:] = False  # objects that only a kernel function understands
    elif common.any():
        firsts = np.searchsorted(point, common.nonzero()[0])
        X = X[training.members[firsts]]
        if sp.issparse(training.X):
            X = X[:, np.unique(X.indices)].toarray()
        columns = np.sort(np.reshape(X, (len(firsts), -1)), axis=0)
        common &= (columns[1:] != columns[:-1]).sum(axis=0).max(initial=0) < _FEW_VALUES
    return np.asarray(common[point])


def _ranks(values: Indices) -> Indices:
    return np.asarray(np.unique(values, return_inverse=True)[1])


def folds_from_splitter(cv: Any, training: TrainingSet, groups: Any) -> list[Fold]:
    """The folds of a scikit-learn splitter, or of a list of (train, test) indices."""
    y, everyone = training.classes[training.labels], np.arange(len(training.labels))
    folds = []
    for train, test in check_cv(cv, y, classifier=True).split(training.X, y, groups):
        train, test = everyone[train], everyone[test]
        test = test[training.sample_weight[test] > 0]
        if len(test) and training.sample_weight[train].any():
            folds.append(Fold(train, test))
    if not folds:
        raise ValueError("cv gave no fold with weight in both its training and its test rows.")
    return folds
