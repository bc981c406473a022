"""The ramp loss, as a sequence of hinge problems on the rows that are kept."""

from rampsvm.solvers.ramp.search import search_ramp
from rampsvm.solvers.ramp.ties import settle
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate

__all__ = ["search_ramp", "solve_ramp"]


def solve_ramp(solver: Solver, mu: float, tol: float, *, effort: float, warm: bool) -> Certificate:
    """Minimise the ramp loss; `warm` descends from the solver's state instead of searching."""
    if not search_ramp(solver, mu, tol, effort=effort, warm=warm):
        return solver.certify(tol)
    return settle(solver, tol)
