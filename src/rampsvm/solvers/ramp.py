"""The ramp loss, as a sequence of hinge problems on the rows that are kept."""

import numpy as np

from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate


def _drop_above(rows: Rows, level: float) -> int:
    kept = rows.violation <= level
    changes = int(np.count_nonzero((kept != rows.kept) & (rows.price > rows.cancelled)))
    rows.kept = kept
    return changes


def _cancel_twins(rows: Rows, mu: float) -> None:
    rows.cancel_twins = mu == 2


def solve_ramp(solver: Solver, mu: float, tol: float, *, effort: float, warm: bool) -> Certificate:
    """Minimise the ramp loss; `warm` descends from the solver's state instead of searching."""
    solver.mu = mu
    solver.each(_cancel_twins, mu)
    for _ in range(200):
        finished = solver.solve(tol)
        if finished and sum(solver.each(_drop_above, mu)):
            continue
        certificate = solver.certify(tol)
        if certificate.is_kkt or not finished:
            return certificate
    return solver.certify(tol)
