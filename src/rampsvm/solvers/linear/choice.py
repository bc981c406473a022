"""Which engine suits a matrix."""

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.block import Block
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import as_table, squared_norms
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_SAMPLE = 64  # rows that give a centre and a scale


def linear_solver(rows: Rows, clock: Clock, workers: Workers, max_iter: float) -> Solver | None:
    """The quickest linear engine for these rows, or None where the kernel engine is quicker."""
    X = rows.X
    assert X is not None
    n_rows, n_columns = len(rows.sign), X.shape[1]
    if not sp.issparse(X) and n_columns > max(n_rows, 100) and n_rows < 2000:
        return None
    engine = CoordinateSolver if n_columns > 400 else NewtonSolver
    return start_engine(engine, rows, clock, workers, max_iter)


def start_engine(
    engine: type[NewtonSolver], rows: Rows, clock: Clock, workers: Workers, max_iter: float
) -> NewtonSolver:
    X, sample = rows.X, rows.index[:_SAMPLE]
    assert X is not None
    centre = np.zeros(X.shape[1])
    if not sp.issparse(X):
        centre = np.add.reduce(X[sample], dtype=np.float64) / len(sample)
    rows.engine = Block(as_table(X), rows.index, centre, workers)
    norms = np.empty(len(sample))
    squared_norms(rows.engine.X, sample, centre, norms)
    solver = engine(centre, float(norms.sum()) / len(sample), clock, max_iter)
    solver.rows = rows
    return solver
