"""Which rows each fold trains on, and which it holds out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.selection.copies import units_of_rows

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows as the caller numbered them. Those of weight 0 are in no test."""

    train: Indices
    test: Indices
    X: Matrix | None = None  # all the rows' features, if the fold learnt them from its own labels


def check_groups(groups: Any, n_rows: int) -> Indices | None:
    """A number for each row's group. A row whose group is missing is in one of its own."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}; expected ({n_rows},).")
    import pandas as pd

    codes, names = pd.factorize(pd.Series(groups), sort=True)
    return np.where(codes < 0, len(names) + np.arange(n_rows), codes)


def can_be_split(labels: Indices, weights: Floats, groups: Indices | None) -> bool:
    """Whether the rows that have weight suffice for folds to learn from."""
    rows = weights > 0
    enough_groups = groups is None or np.ptp(groups[rows]) > 0
    return bool(enough_groups and (np.bincount(labels[rows]) >= 3).sum() >= 2)


def deal_folds(
    training: TrainingSet,
    n_folds: int,
    *,
    groups: Indices | None = None,
    random_state: Any = None,
    every_class: bool = False,
) -> list[Fold]:
    """Stratified folds that keep each group together, and each row with its copies.

    No fold trains on a row that it tests. With `every_class` each test has rows of all classes:
    there may be fewer folds, and a class of a single group is in every test.
    """
    rows = training.members
    labels = training.labels[rows]
    unit = units_of_rows(training, groups)
    unit = np.unique(unit[rows], return_inverse=True)[1]
    n_units, n_classes = int(unit.max()) + 1, len(training.classes)
    if n_units < 2 and groups is not None:
        raise ValueError("Cross-validation needs two groups or distinct rows; all rows are in one.")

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
    every_class = every_class and not alone.all()
    if every_class:
        pairs = np.unique((unit * n_classes + labels)[~alone])
        n_folds = min(n_folds, int(np.unique(pairs % n_classes, return_counts=True)[1].min()))
    n_folds = min(n_folds, n_units)
    turn = np.empty(n_units, np.intp)
    turn[order] = np.arange(n_units) % n_folds
    tests = (turn[unit] == np.arange(n_folds)[:, None]) | (alone & every_class)
    return [Fold(rows[~test], rows[test]) for test in tests]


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
