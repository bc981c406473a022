"""What all the folds of one training set have in common."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from rampsvm.models.inputs import balancing_factors
from rampsvm.models.options import FitOptions
from rampsvm.models.parts import Part
from rampsvm.models.training import BinaryProblem, TrainingSet, class_pairs
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.cached import cached_property
from rampsvm.selection.splitting import Fold
from rampsvm.solvers.problem import Solution

_LOOSEST = 0.05
_WORTH_THREADS = 4e7  # products in the kernel matrix of a typical binary problem


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossValidation:
    training: TrainingSet
    multi_class: str
    balanced: bool  # whether class weights follow each fold's own labels
    tol: float
    smoothing: float = 0.0
    effort: float = 1.0
    break_ties: bool = True

    @classmethod
    def of(cls, options: FitOptions, training: TrainingSet, looseness: float) -> "CrossValidation":
        """Folds may be solved `looseness` times less exactly than the fit to all the rows."""
        return cls(
            training=training,
            multi_class=options.multi_class,
            balanced=isinstance(options.class_weight, str),
            tol=max(min(looseness * options.tol, _LOOSEST), options.tol),
            smoothing=options.smoothing,
            effort=options.effort,
            break_ties=options.break_ties,
        )

    @property
    def odds(self) -> Floats:
        """What each class's odds are multiplied by; 0 if its rows have no weight."""
        return np.where(self.training.class_totals > 0, self.training.odds, 0.0)

    def on_features(self, X: Matrix) -> "CrossValidation":
        """Rows that were equal must be so in these too."""
        other, training = copy(self), copy(self.training)
        training.X = X
        vars(other).update(training=training, problems=self.problems, indices=self.indices)
        return other

    @cached_property
    def problems(self) -> list[BinaryProblem]:
        pairs = class_pairs(len(self.training.classes), self.multi_class)
        return [self.training.problem(pair) for pair in pairs]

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
        return [problem.index for problem in self.problems]

    @property
    def gains_from_threads(self) -> bool:
        """Whether solves are long enough that two at once do not just queue for the interpreter."""
        n_rows = sum(map(len, self.indices)) / len(self.indices)
        n_columns = getattr(self.training.X, "shape", (0,))[-1]
        return bool(n_rows**2 * (min(n_columns, 1000) + 10) > _WORTH_THREADS)

    def counts(self, fold: Fold) -> Floats:
        """The weight that a fold trains on, by entry, in the terms of `BinaryProblem.weigh`."""
        training, n_classes = self.training, len(self.training.classes)
        weights = training.kept_weight[fold.train]
        counts: Any = np.bincount(self.entry[fold.train], weights, len(training.entry_row))
        if self.balanced:  # over the fold's own labels rather than all
            totals = np.bincount(training.entry_label, counts, n_classes).astype(np.float64)
            wanted, now = balancing_factors(totals), training.class_weight
            counts *= np.divide(wanted, now, out=np.zeros(n_classes), where=now > 0)[
                training.entry_label
            ]
        return counts  # type: ignore[no-any-return]

    def distinct(self, rows: Indices) -> tuple[Indices, Indices]:
        """One row for each point among `rows`, and the place of each of `rows` among those."""
        points = self.point[rows]
        present = np.zeros(len(self.point_rows), dtype=bool)
        present[points] = True
        return self.point_rows[present], np.cumsum(present)[points] - 1

    def solutions_of(self, parts: Sequence[Part], C: float) -> list[Solution]:
        """A finished hinge fit, by the rows of `problems`, as a start for folds."""
        solutions = []
        for problem, part in zip(self.problems, parts, strict=True):
            alpha = part.dense(len(self.training.labels))
            # Sharing α out among copies and gathering it again must not change the folds' setup.
            alpha = problem.sum_by_row(alpha).astype(np.float32).astype(np.float64)
            if np.inf > C:
                alpha = np.where(alpha > (1 - 1e-6) * C * problem.weight, C * problem.weight, alpha)
            rows = alpha.nonzero()[0]
            solutions.append(
                Solution(
                    support=rows, multipliers=alpha[rows], intercept=part.intercept, coef=part.coef
                )
            )
        return solutions
