"""The search for the best minimum."""

from rampsvm.solvers.ramp.descent import descend
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver


def _cancel_twins(rows: Rows, mu: float) -> None:
    rows.cancel_twins = mu == 2


def search_ramp(solver: Solver, mu: float, tol: float, *, effort: float, warm: bool) -> bool:
    """Leave the solver at a good minimum, uncertified. False if it was stopped on the way."""
    solver.mu = mu
    solver.each(_cancel_twins, mu)
    descend(solver, tol)
    return solver.stopped is None
