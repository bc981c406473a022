"""Which engine suits a matrix."""

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.block import Block
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import as_table, compress, squared_norms
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_SAMPLE = 63  # rows that give a centre and a scale
_MOST_COLUMNS_FOR_NEWTON = 400
_LEAST_COLUMNS_TO_COMPRESS = 64


def linear_solver(rows: Rows, clock: Clock, workers: Workers, max_iter: float) -> Solver | None:
    """The quickest linear engine for these rows, or None where the kernel engine is quicker."""
    X = rows.X
    assert X is not None
    n_rows, n_columns = len(rows.sign), X.shape[1]
    if not sp.issparse(X) and n_columns > max(n_rows, 100) and n_rows < 2000:
        return None
    engine = CoordinateSolver if n_columns > _MOST_COLUMNS_FOR_NEWTON else NewtonSolver
    return start_engine(engine, rows, clock, workers, max_iter)


def start_engine(
    engine: type[NewtonSolver], rows: Rows, clock: Clock, workers: Workers, max_iter: float
) -> NewtonSolver:
    centre = find_centre(rows)
    solver = engine(centre, attach_block(rows, centre, workers), clock, max_iter)
    solver.rows = rows
    return solver


def find_centre(rows: Rows) -> Floats:
    """The median of a few rows. In a column of mostly one value, it is that value."""
    X: Matrix = rows.X
    if sp.issparse(X):
        return np.zeros(X.shape[1])
    sample = np.sort(X[rows.index[:_SAMPLE]], axis=0)
    return np.array(sample[len(sample) // 2], dtype=np.float64)


def attach_block(rows: Rows, centre: Floats, workers: Workers) -> float:
    """Make the rows ready for the engine. Returns their mean squared distance from `centre`."""
    X, index = as_table(rows.X), rows.index
    sample = index[:_SAMPLE]
    norms = np.empty(len(sample))
    squared_norms(X, sample, centre, norms)
    if not isinstance(X, tuple) and X.shape[1] >= _LEAST_COLUMNS_TO_COMPRESS:
        # One-hot columns, standardised or not, are sparse about their medians.
        density = np.count_nonzero(X[sample] != centre) / max(X[sample].size, 1)
        if density < 0.2 and (table := compress(X, index, centre, len(index) * X.shape[1] // 4)):
            X, index = table, np.arange(len(index))
    rows.engine = Block(X, index, centre, workers)
    return float(norms.sum()) / max(len(sample), 1)
