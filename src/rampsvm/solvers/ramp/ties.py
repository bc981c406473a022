"""The last steps of a fit: tell the rows near the kink from those on it, and certify."""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.ramp.descent import descend, objective, place
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate

_FINEST = 1e-9  # rows that this tolerance cannot tell from the kink are tied
_MOST_CHECKS = 30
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
        if descend(solver, precision) == np.inf or solver.stopped:
            return solver.certify(tol), precision
        # The running scores are free, and mostly show whether fresh ones would be in vain.
        doubtful, distances = _doubtful(solver, tol)
        if not len(doubtful) or precision <= finest:
            if precision < tol:
                solver.refresh(precision)
            certificate = solver.certify(tol)
            if solver.stopped:
                return certificate, precision
            if not certificate.is_kkt:
                continue
            doubtful, distances = _doubtful(solver, tol)
            if finer := solver.precision_for_gap(certificate, precision):
                precision = finer
                continue
            if not len(doubtful) or certificate.residual <= finest:
                return certificate, precision
        # Dropping them costs no more than the residual did, and often clears the kink.
        solver.each(place, doubtful, False)
        wanted = np.clip(distances.min() / 2, precision / 30, precision / 3)
        precision = min(precision, max(float(wanted), finest))
    solver.stopped = "stalled"
    return solver.certify(tol), precision


def _doubtful(solver: Solver, tol: float) -> tuple[Indices, Floats]:
    """Rows that cannot be told from the kink, twins apart, and their distances from it."""
    evidence = solver.examine(tol)
    rows = evidence.unexplained_kink_rows
    return rows, evidence.kink_distance[np.searchsorted(evidence.near_kink, rows)]


def _escape(solver: Solver, tol: float, precision: float) -> bool:
    """Try the tied rows on both sides, together and then alone. False if nothing is gained."""
    tied, _ = _doubtful(solver, tol)
    value = objective(solver)
    solver.save("tied")
    alone = [tied[k : k + 1] for k in range(min(len(tied), _TRIED_ALONE)) if len(tied) > 1]
    for chosen in [tied, *alone]:
        for kept in (False, True):
            if not sum(solver.each(place, chosen, kept)):
                continue
            gain = 1 - descend(solver, precision) / value
            fewer = len(_doubtful(solver, tol)[0]) < len(tied)
            if not solver.stopped and gain > (-10 if fewer else 10) * _FINEST:
                return True
            solver.restore("tied")
            if solver.stopped:
                return False
    return False
