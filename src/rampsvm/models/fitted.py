"""A fitted model, as the estimators, tables, model files and exports all hold it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, gen_batches

from rampsvm.models.calibration import Calibration
from rampsvm.models.decision import DecisionFunction
from rampsvm.models.parts import Part
from rampsvm.runtime.arrays import Floats, Indices, count_rows
from rampsvm.theory.certificate import Certificate

_MOST_SCORES = 1 << 22  # held at once


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedModel:
    """Its methods take features in the form that `check_features` gives."""

    decision: DecisionFunction
    parts: tuple[Part, ...]
    certificate: Certificate
    classes: Any
    class_weight: Floats
    shape: tuple[int, ...]  # of the training data
    calibration: Calibration | None = None

    @classmethod
    def of(
        cls,
        decision: DecisionFunction,
        parts: Sequence[Part],
        classes: Any,
        class_weight: Floats,
        shape: tuple[int, ...],
    ) -> "FittedModel":
        if decision.coef is not None:  # so that each w is held once
            parts = [replace(part, coef=w) for part, w in zip(parts, decision.coef, strict=True)]
        return cls(
            decision=decision,
            parts=tuple(parts),
            certificate=Certificate.from_parts([part.certificate for part in parts]),
            classes=classes,
            class_weight=class_weight,
            shape=shape,
        )

    def qualified(self, **scope: Any) -> "FittedModel":
        """With these fields set in all its certificates."""
        parts = [replace(p, certificate=replace(p.certificate, **scope)) for p in self.parts]
        inner = tuple(part.certificate for part in parts) if self.certificate.parts else ()
        whole = replace(self.certificate, parts=inner, **scope)
        return replace(self, parts=tuple(parts), certificate=whole)

    @property
    def constant_parts(self) -> list[Part]:
        """Those whose best minimum drops a whole class as outliers."""
        return [p for p in self.parts if len(p.outliers) and p.certificate.margin == np.inf]

    def scores(self, X: Any, n_jobs: int | None = None) -> Floats:
        """By row and binary problem."""
        return self.decision.scores(X, n_jobs).T

    def codes(self, X: Any, n_jobs: int | None, break_ties: bool) -> Indices:
        """Each row's place in `classes`: the most probable if calibrated, else by the votes."""
        if self.calibration is None:
            return self.decision.classes(X, n_jobs, break_ties)
        return np.asarray(
            self.from_scores(self.calibration.probabilities, X, n_jobs).argmax(axis=1)
        )

    def from_scores(self, finish: Callable[[Floats], Floats], X: Any, n_jobs: int | None) -> Floats:
        """`finish(scores)`, without holding a score for every row and every pair of classes."""
        size = _MOST_SCORES // len(self.parts) + 1
        if len(self.parts) <= len(self.classes) or (n_rows := count_rows(X)) <= size:
            return finish(self.scores(X, n_jobs))
        batches = (_safe_indexing(X, rows) for rows in gen_batches(n_rows, size))
        return np.concatenate([finish(self.scores(batch, n_jobs)) for batch in batches])
