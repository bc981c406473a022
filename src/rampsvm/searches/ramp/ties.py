"""The last steps of a fit: tell the rows near the kink from those on it, and certify."""

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.searches.ramp.descent import descend
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.theory.certificate import Certificate

_FINEST = 1e-9  # rows that this tolerance cannot tell from the kink are tied
_LEAST_TIGHTENING, _MOST_TIGHTENING = 3, 30
_MOST_ESCAPES = 20
_TRIED_ALONE = 8
_NOTABLE_GAIN = 10 * _FINEST  # relative to the objective


def settle(ramp: RampSolver, tol: float) -> Certificate:
    """Descend to a point that fresh scores confirm, with no row on the kink if that can be had."""
    certificate, precision = _sharpen(ramp, tol, tol)
    for _ in range(_MOST_ESCAPES):
        hinge = ramp.hinge
        if hinge.stopped or certificate.is_local_minimum or hinge.traits.definite is False:
            break
        if not _escape(ramp, tol, precision):
            return ramp.certify(tol)
        certificate, precision = _sharpen(ramp, tol, precision)
    return certificate


def _sharpen(ramp: RampSolver, tol: float, precision: float) -> tuple[Certificate, float]:
    """Solve more precisely while the residual hides which side of the kink a row is on."""
    hinge, finest = ramp.hinge, min(tol, _FINEST)
    final: Certificate | None = None

    def solve(wanted: float) -> bool:
        nonlocal precision
        precision = wanted
        return descend(ramp, wanted) < np.inf and not hinge.stopped

    def tighten(precision: float) -> float | None:
        nonlocal final
        # The running scores are free, and mostly show whether fresh ones would be in vain.
        doubtful, distances = _doubtful(ramp, tol)
        if not len(doubtful) or precision <= finest:
            if precision < tol:
                hinge.refresh(precision, ramp.conditions)
            certificate = ramp.certify(tol)
            if not hinge.stopped:
                if not certificate.is_kkt:
                    return precision
                if finer := hinge.precision_for_gap(certificate, precision):
                    return finer
                doubtful, distances = _doubtful(ramp, tol)
            if hinge.stopped or not len(doubtful) or certificate.residual <= finest:
                final = certificate
                return None
        # Dropping them costs no more than the residual did, and often clears the kink.
        ramp.place(doubtful, False)
        limits = precision / _MOST_TIGHTENING, precision / _LEAST_TIGHTENING
        return min(precision, max(float(np.clip(distances.min() / 2, *limits)), finest))

    hinge.refine(precision, tighten, solve)
    return final or ramp.certify(tol), precision


def _doubtful(ramp: RampSolver, tol: float) -> tuple[Indices, Floats]:
    """Rows that cannot be told from the kink, twins apart, and their distances from it."""
    sums = ramp.examine(tol)
    rows = sums.unexplained_kink_rows
    return rows, sums.kink_distance[np.searchsorted(sums.near_kink, rows)]


def _escape(ramp: RampSolver, tol: float, precision: float) -> bool:
    """Try the tied rows on both sides, together and then alone. False if nothing is gained."""
    tied, _ = _doubtful(ramp, tol)
    value = ramp.objective()
    ramp.save("tied")
    alone = [tied[k : k + 1] for k in range(min(len(tied), _TRIED_ALONE)) if len(tied) > 1]
    for chosen in [tied, *alone]:
        for kept in (False, True):
            if not ramp.place(chosen, kept):
                continue
            gain = 1 - descend(ramp, precision) / value
            fewer = len(_doubtful(ramp, tol)[0]) < len(tied)
            if not ramp.hinge.stopped and gain > (-_NOTABLE_GAIN if fewer else _NOTABLE_GAIN):
                return True
            ramp.restore("tied")
            if ramp.hinge.stopped:
                return False
    return False
