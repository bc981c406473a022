"""A fold's model, as far as its held-out rows are concerned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from rampsvm.models.decision import DecisionFunction
from rampsvm.models.voting import winners
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.cached import cached_property
from rampsvm.selection.fold_solver import FoldFit
from rampsvm.selection.splitting import Fold
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.engines import Engines


class FoldModel:
    def __init__(
        self, validation: CrossValidation, fold: Fold, engines: Engines, fits: Sequence[FoldFit]
    ) -> None:
        self._validation, self.fold, self.fits = validation, fold, fits
        self._kernel, self._n_threads = engines.kernel, engines.n_threads
        self.starts = [fit.start for fit in fits]
        self.finished = all(fit.finished for fit in fits)
        self.gave_up_a_class = any(fit.gave_up_a_class for fit in fits)

    @property
    def n_support(self) -> int:
        """Distinct support vectors."""
        return len((self.fits[0].model if len(self.fits) == 1 else self._decision).support)

    def scores(self) -> Floats:
        """By test row and binary problem, to float32's precision."""
        if (scores := self.fits[0].scores) is not None:
            return scores[:, None]
        rows, places = self._validation.distinct(self.fold.test)
        return self.scores_of(rows)[places]

    def scores_of(self, rows: Indices) -> Floats:
        """The same for any rows."""
        return self._decision.scores(self._features(rows), self._n_threads, roughly=True).T

    def classes(self) -> Indices:
        if (scores := self.fits[0].scores) is not None:
            return winners(scores[None], 2, "ovo", self._validation.break_ties)
        rows, places = self._validation.distinct(self.fold.test)
        X = self._features(rows)
        return self._decision.classes(X, self._n_threads, self._validation.break_ties)[places]

    def _features(self, rows: Indices) -> Any:
        X = self._validation.training.X
        return X[rows] if self._kernel.is_formula else _safe_indexing(X, rows)

    @cached_property
    def _decision(self) -> DecisionFunction:
        training, solutions = self._validation.training, [fit.model for fit in self.fits]
        layout = self._kernel, self._validation.multi_class, len(training.classes)
        X = training.X
        if self._kernel.function == "linear":  # w is all that it needs, so copy no rows
            X = np.empty((len(training.labels), 0))
        return DecisionFunction.of(*layout, solutions, X, training.labels)
