"""A fold's model, as far as its held-out rows are concerned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from rampsvm.estimators.folds.plan import Plan
from rampsvm.estimators.folds.splitting import Fold
from rampsvm.estimators.folds.track import Fit
from rampsvm.estimators.parts import lay_out
from rampsvm.estimators.predictor import Predictor
from rampsvm.estimators.voting import winners
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.cached import cached_property
from rampsvm.solvers.engines import Engines


class _Piece(NamedTuple):
    """What `lay_out` reads of a `Part`."""

    positive: int
    negative: int
    support: Indices
    multipliers: Floats


class FoldModel:
    def __init__(self, plan: Plan, fold: Fold, engines: Engines, fits: Sequence[Fit]) -> None:
        self._plan, self.fold, self.fits = plan, fold, fits
        self._kernel, self._n_threads = engines.kernel, engines.n_threads
        self.solutions = [fit.solution for fit in fits]
        self.finished = all(fit.finished for fit in fits)
        self.gave_up_a_class = any(fit.gave_up_a_class for fit in fits)

    @property
    def n_support(self) -> int:
        """Distinct support vectors."""
        return len(self.fits[0].expansion[0] if len(self.fits) == 1 else self._predictor.support)

    def scores(self) -> Floats:
        """By test row and binary problem, to float32's precision."""
        if (scores := self.fits[0].scores) is not None:
            return scores[:, None]
        X, places = self._features()
        return self._predictor.scores(X, self._n_threads, roughly=True).T[places]

    def classes(self) -> Indices:
        if (scores := self.fits[0].scores) is not None:
            return winners(scores[None], 2, "ovo", self._plan.break_ties)
        X, places = self._features()
        return self._predictor.classes(X, self._n_threads, self._plan.break_ties)[places]

    def _features(self) -> tuple[Any, Indices]:
        rows, places = self._plan.distinct(self.fold.test)
        return self._take(rows), places

    def _take(self, rows: Indices) -> Any:
        X = self._plan.training.X
        return X[rows] if self._kernel.is_formula else _safe_indexing(X, rows)

    @cached_property
    def _predictor(self) -> Predictor:
        plan, training, function = self._plan, self._plan.training, self._kernel.function
        pieces: Any = [
            _Piece(*problem.contest, *fit.expansion)
            for problem, fit in zip(plan.problems, self.fits, strict=True)
        ]
        support, n_support, dual_coef = lay_out(pieces, training.labels, len(training.classes))
        return Predictor(
            kernel=self._kernel,
            multi_class=plan.multi_class,
            n_support=n_support,
            intercept=np.array([fit.intercept for fit in self.fits]),
            coef=np.array([fit.coef for fit in self.fits]) if function == "linear" else None,
            support=support,
            support_vectors=None if function in ("linear", "precomputed") else self._take(support),
            dual_coef=dual_coef,
        )
