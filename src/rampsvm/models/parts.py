"""The solution of each binary problem, and scikit-learn's layout of them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rampsvm.models.training import REST, BinaryProblem, ClassPair, class_pairs
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.searches.ramp.state import conditions_at, dropped_rows
from rampsvm.solvers.problem import Solution
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate

_NO_ROWS = np.empty(0, np.intp)
NEVER = -1e9  # the score against the rest of a class that has no weight


@dataclass(frozen=True, kw_only=True, eq=False)
class Part(Solution):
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
    outliers: Indices
    n_iter: int
    certificate: Certificate

    @classmethod
    def of(cls, problem: BinaryProblem, solver: Solver, certificate: Certificate) -> "Part":
        solution = solver.solution(conditions_at(certificate.mu))
        (outliers,) = solver.gather(dropped_rows, certificate.mu, certificate.tol)
        support, multipliers = problem.share_out(solution.support, solution.multipliers)
        order = support.argsort()

        def callers(rows: Indices) -> Indices:
            return np.sort(problem.expand(rows)[0]) if len(rows) else rows

        positive, negative = problem.pair
        weightless = negative == REST and not problem.weight[problem.positive].any()
        return cls(
            positive=positive,
            negative=negative,
            support=support[order],
            multipliers=multipliers[order],
            outliers=callers(outliers),
            intercept=NEVER if weightless else float(solution.intercept),
            coef=solution.coef,
            n_iter=solver.n_iter,
            certificate=certificate.renumbered(callers),
        )

    @classmethod
    def unsolved(cls, pair: ClassPair, certificate: Certificate, coef: Floats | None) -> "Part":
        return cls(
            positive=pair[0],
            negative=pair[1],
            support=_NO_ROWS,
            multipliers=np.empty(0),
            outliers=_NO_ROWS,
            intercept=0.0,
            coef=coef,
            n_iter=0,
            certificate=certificate,
        )

    def resume(self, problem: BinaryProblem, solver: Solver) -> Indices:
        """Start a solver from this solution, matching rows by number. Returns its outliers."""
        n_rows = len(problem.training.labels)
        alpha, dropped = np.zeros(n_rows), np.zeros(n_rows)
        alpha[self.support[self.support < n_rows]] = self.multipliers[self.support < n_rows]
        dropped[self.outliers[self.outliers < n_rows]] = 1.0
        start = np.minimum(problem.sum_by_row(alpha), solver.problem.cost)
        solver.start_from(start, self.intercept, self.coef)
        return np.flatnonzero(problem.sum_by_row(dropped))


def lay_out(
    parts: Sequence[Solution], labels: Indices, n_classes: int, multi_class: str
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
    positive, negative = np.repeat(class_pairs(n_classes, multi_class), sizes, axis=0).T
    own = labels[rows]
    is_positive = own == positive
    if n_classes > 2 and multi_class == "ovr":
        line, n_lines = positive, n_classes
    else:
        other = np.where(is_positive, negative, positive)
        line, n_lines = other - (other > own), n_classes - 1
    multipliers = np.concatenate([part.multipliers for part in parts])
    dual_coef = np.zeros((n_lines, len(support)))
    dual_coef[line, place[rows]] = np.where(is_positive, multipliers, -multipliers)
    return support, np.bincount(labels[support], minlength=n_classes), dual_coef
