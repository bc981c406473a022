"""Which of a table's rows are not independent of each other."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from rampsvm.encoding.cells import Cells, distinct_texts
from rampsvm.encoding.names import match_names
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Indices, Mask, Matrix
from rampsvm.selection.copies import observation_of_rows, units_of_rows
from rampsvm.tables.examples import Examples


def units_of(examples: Examples) -> Indices:
    """A number for each row, which the rows of a group share, and so do copies."""
    return units_of_rows(_merged(examples.X, examples.given), examples.groups)


def copied_from(training: Examples, test: Examples) -> Mask:
    """The test rows that are copies of training rows, and do not just coincide with them."""
    numbers = observation_of_rows(_stacked(training, test))
    return np.isin(numbers[len(training) :], numbers[: len(training)])


def copied_with_id(training: Examples, ids: Cells, test: Examples, table: pd.DataFrame) -> Mask:
    """The test rows whose id and features a training row has, however common those features."""
    name = str(ids.name)
    if (column := match_names([name], list(table.columns)).get(name)) is None:
        return np.zeros(len(test), dtype=bool)
    cells = pd.concat([ids.iloc[training.positions], table[column].iloc[test.positions]])
    points = _stacked(training, test).point_of_rows()
    keys = distinct_texts(cells.astype(object))[0] * len(points) + points
    return np.isin(keys[len(training) :], keys[: len(training)])


def _stacked(first: Examples, second: Examples) -> TrainingSet:
    stack = sp.vstack if sp.issparse(second.X) else np.vstack
    return _merged(stack([first.X, second.X]), np.r_[first.given, second.given])


def _merged(X: Matrix, labels: Indices) -> TrainingSet:
    classes = np.arange(labels.max() + 1)
    return TrainingSet(X, classes, labels, np.ones(len(labels)), np.ones(len(classes)))
