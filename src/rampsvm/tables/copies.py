"""Which of a table's rows are not independent of each other."""

import numpy as np
import scipy.sparse as sp

from rampsvm.estimators.folds.copies import observation_of_rows
from rampsvm.estimators.training import TrainingSet
from rampsvm.runtime.arrays import Indices, Mask, Matrix
from rampsvm.tables.examples import Examples


def units_of(examples: Examples) -> Indices:
    """A number for each row, which the rows of a group share, and otherwise a row's copies."""
    observations = _observations(examples.X, examples.given)
    if (groups := examples.groups) is None:
        return observations
    return np.where(np.bincount(groups)[groups] > 1, groups, groups.max() + 1 + observations)


def copied_from(training: Examples, test: Examples) -> Mask:
    """The test rows that are copies of training rows, and do not just coincide with them."""
    stack = sp.vstack if sp.issparse(test.X) else np.vstack
    numbers = _observations(stack([training.X, test.X]), np.r_[training.given, test.given])
    return np.isin(numbers[len(training) :], numbers[: len(training)])


def _observations(X: Matrix, labels: Indices) -> Indices:
    classes = np.arange(labels.max() + 1)
    return observation_of_rows(
        TrainingSet(X, classes, labels, np.ones(len(labels)), np.ones(len(classes)))
    )
