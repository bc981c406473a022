"""The ramp loss, as a sequence of hinge problems on the rows that are kept."""

from rampsvm.runtime.arrays import Indices
from rampsvm.searches.ramp.search import search_ramp
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.searches.ramp.ties import settle
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate


def solve_ramp(
    hinge: Solver, mu: float, tol: float, *, effort: float, dropped: Indices | None = None
) -> Certificate:
    """Minimise the ramp loss. Given the rows `dropped` by an earlier fit, only descend from it."""
    ramp = RampSolver(hinge, mu)
    if dropped is not None:
        ramp.place(dropped, False)
    search_ramp(ramp, tol, effort=effort, warm=dropped is not None)
    return ramp.certify(tol) if hinge.stopped else settle(ramp, tol)
