"""Which of a table's rows are not independent of each other."""

import numpy as np
import scipy.sparse as sp

from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Indices, Mask, Matrix
from rampsvm.selection.copies import observation_of_rows, units_of_rows
from rampsvm.tables.examples import Examples


def units_of(examples: Examples) -> Indices:
    """A number for each row, which the rows of a group share, and so do copies."""
    return units_of_rows(_merged(examples.X, examples.given), examples.groups)


def copied_from(training: Examples, test: Examples) -> Mask:
    """The test rows that are copies of training rows, and do not just coincide with them."""
    stack = sp.vstack if sp.issparse(test.X) else np.vstack
    numbers = observation_of_rows(
        _merged(stack([training.X, test.X]), np.r_[training.given, test.given])
    )
    return np.isin(numbers[len(training) :], numbers[: len(training)])


def _merged(X: Matrix, labels: Indices) -> TrainingSet:
    classes = np.arange(labels.max() + 1)
    return TrainingSet(X, classes, labels, np.ones(len(labels)), np.ones(len(classes)))
