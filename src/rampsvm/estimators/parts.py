"""The solution of each binary problem, and scikit-learn's layout of them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rampsvm.estimators.training import REST, Contest, Problem
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.evidence import past_kink

_NO_ROWS = np.empty(0, np.intp)
NEVER = -1e9  # the score against the rest of a class that has no weight


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """One binary problem's solution. Rows are numbered as the caller gave them, and sorted.

    Attributes
    ----------
    positive, negative : places in `classes_`; `negative` is -1 for all the other classes.
    support : the rows with a multiplier above zero.
    multipliers : their α.
    outliers : the rows dropped for a violation above μ.
    coef : w, for a linear kernel.
    """

    positive: int
    negative: int
    support: Indices
    multipliers: Floats
    outliers: Indices
    intercept: float
    coef: Floats | None
    n_iter: int
    certificate: Certificate

    @classmethod
    def of(cls, problem: Problem, solver: Solver, certificate: Certificate, linear: bool) -> "Part":
        rows = solver.rows
        alpha = rows.multipliers()
        support, multipliers = problem.share_out(*solver.expansion())
        order = support.argsort()

        def callers(some: Indices | tuple[int, ...]) -> Indices:
            return np.sort(problem.expand(np.asarray(some, dtype=np.intp))[0])

        outliers = support[:0].copy()
        if (mu := solver.mu) < math.inf:
            beyond = past_kink(rows.violation, mu, certificate.tol)
            outliers = callers((beyond & (alpha == 0) & (rows.price > 0)).nonzero()[0])
        if certificate.kink_rows or certificate.rows_at_fault:
            certificate = replace(
                certificate,
                kink_rows=tuple(callers(certificate.kink_rows).tolist()),
                rows_at_fault=tuple(callers(certificate.rows_at_fault).tolist()),
            )
        coef, intercept = solver.linear_model() if linear else (None, solver.intercept)
        positive, negative = problem.contest
        if negative == REST and not problem.weight[problem.positive].any():
            intercept = NEVER
        return cls(
            positive=positive,
            negative=negative,
            support=support[order],
            multipliers=multipliers[order],
            outliers=outliers,
            intercept=float(intercept),
            coef=coef,
            n_iter=solver.n_iter,
            certificate=certificate,
        )

    @classmethod
    def unsolved(cls, contest: Contest, certificate: Certificate, coef: Floats | None) -> "Part":
        return cls(
            positive=contest[0],
            negative=contest[1],
            support=_NO_ROWS,
            multipliers=np.empty(0),
            outliers=_NO_ROWS,
            intercept=0.0,
            coef=coef,
            n_iter=0,
            certificate=certificate,
        )

    def resume(self, problem: Problem, solver: Solver) -> None:
        """Start a solver from this solution; rows are matched by their number."""
        n_rows = len(problem.training.labels)
        alpha, dropped = np.zeros(n_rows), np.zeros(n_rows)
        alpha[self.support[self.support < n_rows]] = self.multipliers[self.support < n_rows]
        dropped[self.outliers[self.outliers < n_rows]] = 1.0
        start = np.minimum(problem.gather(alpha), solver.rows.price)
        solver.start_from(start, self.intercept, self.coef)
        solver.rows.kept = problem.gather(dropped) == 0


def lay_out(
    parts: Sequence[Part], labels: Indices, n_classes: int
) -> tuple[Indices, Indices, Floats]:
    """`support_`, `n_support_` and `dual_coef_`.

    One against one, a support vector has a coefficient for each other class, as in LIBSVM.
    Against the rest it has one for each class.
    """
    place = np.zeros(len(labels), np.intp)
    rows = np.concatenate([part.support for part in parts])
    place[rows] = 1
    support = place.nonzero()[0]
    support = support[np.argsort(labels[support].astype(np.uint16), kind="stable")]
    place[support] = np.arange(len(support))

    sizes = [len(part.support) for part in parts]
    positive = np.repeat([part.positive for part in parts], sizes)
    own = labels[rows]
    is_positive = own == positive
    if parts[0].negative == REST:
        line, n_lines = positive, n_classes
    else:
        other = np.where(is_positive, np.repeat([part.negative for part in parts], sizes), positive)
        line, n_lines = other - (other > own), n_classes - 1
    multipliers = np.concatenate([part.multipliers for part in parts])
    dual_coef = np.zeros((n_lines, len(support)))
    dual_coef[line, place[rows]] = np.where(is_positive, multipliers, -multipliers)
    return support, np.bincount(labels[support], minlength=n_classes), dual_coef
