"""What all the folds of one training set have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rampsvm.estimators.folds.splitting import Fold
from rampsvm.estimators.parts import Part
from rampsvm.estimators.training import Problem, TrainingSet, contests
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.cached import cached_property

_LOOSEST = 0.05
_WORTH_THREADS = 4e7


class Solution(NamedTuple):
    """One binary problem's multipliers above zero, by the rows of its `Problem`."""

    rows: Indices
    alpha: Floats
    intercept: float
    coef: Floats | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    training: TrainingSet
    multi_class: str
    balanced: bool  # whether class weights follow each fold's own labels
    tol: float
    effort: float = 1.0
    break_ties: bool = True

    @classmethod
    def of(cls, estimator: Any, training: TrainingSet, looseness: float) -> "Plan":
        """Folds may be solved `looseness` times less exactly than the estimator's own fit."""
        return cls(
            training=training,
            multi_class=estimator.multi_class,
            balanced=isinstance(estimator.class_weight, str),
            tol=max(min(looseness * estimator.tol, _LOOSEST), estimator.tol),
            effort=getattr(estimator, "effort", 0.0),
            break_ties=estimator.break_ties,
        )

    @property
    def class_weight(self) -> Floats:
        """Each class's factor, or 0 if its rows have no weight."""
        return np.where(self.training.class_totals > 0, self.training.class_weight, 0.0)

    @cached_property
    def problems(self) -> list[Problem]:
        pairs = contests(len(self.training.classes), self.multi_class)
        return [self.training.problem(contest) for contest in pairs]

    @cached_property
    def entry(self) -> Indices:
        return self.training.entry_of_rows()

    @cached_property
    def point(self) -> Indices:
        return self.training.point_of_rows()

    @cached_property
    def point_rows(self) -> Indices:
        return self.training.point_rows()

    @cached_property
    def indices(self) -> list[Indices]:
        """For each problem, one of the caller's rows for each of its own."""
        return [
            self.training.row[p.entries if p.slots is None else p.entries[p.slots[:-1]]]
            for p in self.problems
        ]

    @property
    def gains_from_threads(self) -> bool:
        """Whether solves are long enough that two at once do not just queue for the interpreter."""
        n_rows = sum(map(len, self.indices)) / len(self.indices)
        n_columns = getattr(self.training.X, "shape", (0,))[-1]
        return bool(n_rows**2 * (min(n_columns, 1000) + 10) > _WORTH_THREADS)

    def counts(self, fold: Fold) -> Floats:
        """The weight that a fold trains on, by entry, in the terms of `Problem.weigh`."""
        training, n_classes = self.training, len(self.training.classes)
        weights = training.sample_weight[fold.train]
        counts: Any = np.bincount(self.entry[fold.train], weights, len(training.row))
        if self.balanced:  # over the fold's own labels rather than all
            totals = np.bincount(training.label, counts, n_classes)
            even = totals.sum() / max(np.count_nonzero(totals), 1)
            now = totals * training.class_weight
            counts *= np.divide(even, now, out=np.zeros(n_classes), where=now > 0)[training.label]
        return counts  # type: ignore[no-any-return]

    def distinct(self, rows: Indices) -> tuple[Indices, Indices]:
        """One row for each point among `rows`, and the place of each of `rows` among those."""
        points = self.point[rows]
        present = np.zeros(len(self.point_rows), dtype=bool)
        present[points] = True
        return self.point_rows[present], np.cumsum(present)[points] - 1

    def solutions_of(self, parts: Sequence[Part], C: float) -> list[Solution]:
        """A finished hinge fit, as a start for folds."""
        solutions = []
        for problem, part in zip(self.problems, parts, strict=True):
            alpha = np.zeros(len(self.training.labels))
            alpha[part.support] = part.multipliers
            # Sharing α out among copies and gathering it again must not change the folds' course.
            alpha = problem.gather(alpha).astype(np.float32).astype(np.float64)
            if np.inf > C:
                alpha = np.where(alpha > (1 - 1e-6) * C * problem.weight, C * problem.weight, alpha)
            rows = alpha.nonzero()[0]
            solutions.append(Solution(rows, alpha[rows], part.intercept, part.coef))
        return solutions
