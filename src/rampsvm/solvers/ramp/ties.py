"""The last steps of a fit: tell the rows near the kink from those on it, and certify."""

import numpy as np

from rampsvm.solvers.ramp.descent import cross, descend, objective
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate

_FINEST = 1e-9  # rows that this tolerance cannot tell from the kink are tied
_MOST_CHECKS = 20
_MOST_ESCAPES = 20
_TRIED_ALONE = 8


def settle(solver: Solver, tol: float) -> Certificate:
    """Descend to a point that fresh scores confirm, with no row on the kink if that can be had."""
    certificate, precision = _sharpen(solver, tol, tol)
    for _ in range(_MOST_ESCAPES):
        if solver.stopped or certificate.is_local_minimum or solver.definite is False:
            break
        if not _escape(solver, tol, precision):
            return solver.certify(tol)
        certificate, precision = _sharpen(solver, tol, precision)
    return certificate


def _sharpen(solver: Solver, tol: float, precision: float) -> tuple[Certificate, float]:
    """Solve more precisely while the residual hides which side of the kink a row is on."""
    finest = min(tol, _FINEST)
    for _ in range(_MOST_CHECKS):
        descend(solver, precision)
        if solver.stopped:
            return solver.certify(tol), precision
        # The running scores are free, and mostly show whether fresh ones would be in vain.
        distance = _doubt(solver, tol)
        if distance is None or precision <= finest:
            if precision < tol:
                solver.refresh(precision)
            certificate = solver.certify(tol)
            if not certificate.is_kkt:
                continue
            distance = _doubt(solver, tol)
            if distance is None or certificate.residual <= finest:
                return certificate, precision
        precision = max(min(precision / 3, max(distance / 2, precision / 100)), finest)
    solver.stopped = "stalled"
    return solver.certify(tol), precision


def _doubt(solver: Solver, tol: float) -> float | None:
    """The least distance from the kink among rows that cannot be told from it, if there are any."""
    evidence = solver.examine(tol)
    distances = evidence.kink_distance[~evidence.kink_is_convex]
    nearest = float(distances.min(initial=np.inf))
    return nearest if nearest <= evidence.kink_band else None


def _escape(solver: Solver, tol: float, precision: float) -> bool:
    """Try the tied rows on their other side, together and then alone. False if nothing is gained."""
    tied = solver.examine(tol).unexplained_kink_rows
    value = objective(solver)
    solver.save("tied")
    alone = np.split(tied, len(tied))[:_TRIED_ALONE] if 1 < len(tied) else []
    for chosen in [tied, *alone]:
        solver.each(cross, chosen)
        gain = (value - descend(solver, precision)) / value
        if not solver.stopped and gain > -10 * _FINEST:
            still_tied = solver.examine(tol).unexplained_kink_rows
            if gain > 10 * _FINEST or len(still_tied) < len(tied):
                return True
        solver.restore("tied")
        if solver.stopped:
            break
    return False
