"""Which engine suits a matrix."""

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.block import Block
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import as_table, compress, is_sparse, squared_norms
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_SAMPLE = 63  # rows that give a centre and a scale
_MOST_COLUMNS_FOR_NEWTON = 400
_LEAST_COLUMNS_TO_COMPRESS = 64
_FAR = 100.0


def linear_solver(rows: Rows, clock: Clock, workers: Workers, max_iter: float) -> Solver | None:
    """The quickest linear engine for these rows, or None where the kernel engine is quicker."""
    X = rows.X
    assert X is not None
    n_rows, n_columns = len(rows.sign), X.shape[1]
    if not n_rows or (not is_sparse(X) and n_columns > max(n_rows, 100) and n_rows < 2000):
        return None
    engine = CoordinateSolver if n_columns > _MOST_COLUMNS_FOR_NEWTON else NewtonSolver
    return start_engine(engine, rows, clock, workers, max_iter)


def start_engine(
    engine: type[NewtonSolver], rows: Rows, clock: Clock, workers: Workers, max_iter: float
) -> NewtonSolver:
    centre = find_centre(rows.X, rows.index)
    solver = engine(
        centre, attach_block(rows, rows.X, rows.index, centre, workers), clock, max_iter
    )
    solver.rows = rows
    return solver


def find_centre(X: Matrix, index: Indices) -> Floats:
    """The median of a few rows. In a column of mostly one value, it is that value.

    Centring a sparse column fills it, so only those are centred that are far from zero throughout.
    """
    if not is_sparse(X):
        sample = np.sort(X[index[:_SAMPLE]], axis=0)
        return np.array(sample[len(sample) // 2], dtype=np.float64)
    centre = np.zeros(X.shape[1])
    first = slice(X.indptr[index[0]], X.indptr[index[0] + 1])
    if (large := X.indices[first][np.abs(X.data[first]) > _FAR]).size:
        sample = X[index[:_SAMPLE]][:, large].toarray()
        medians = find_centre(sample, np.arange(len(sample)))
        far = np.abs(medians) > _FAR * np.median(np.abs(sample - medians), axis=0)
        centre[large[far]] = medians[far]
    return centre


def attach_block(rows: Rows, X: Matrix, index: Indices, centre: Floats, workers: Workers) -> float:
    """Let `X[index]` be the rows' features. Returns their mean squared distance from `centre`."""
    if is_sparse(X) and centre.any():
        shift = sp.csr_array(np.ones((len(index), 1))) @ sp.csr_array(centre[None])
        X, index = sp.csr_array(X[index], dtype=np.float64) - shift, np.arange(len(index))
        X.sort_indices()
    table, sample = as_table(X), index[:_SAMPLE]
    norms = np.empty(len(sample))
    squared_norms(table, sample, centre, norms)
    if not is_sparse(X) and X.shape[1] >= _LEAST_COLUMNS_TO_COMPRESS:
        # One-hot columns, standardised or not, are sparse about their medians.
        thin = np.count_nonzero(X[sample] != centre) < 0.2 * len(sample) * X.shape[1]
        if thin and (packed := compress(table, index, centre, len(index) * X.shape[1] // 4)):
            table, index = packed, np.arange(len(index))
    rows.engine = Block(table, index, centre, workers)
    return float(norms.sum()) / max(len(sample), 1)
