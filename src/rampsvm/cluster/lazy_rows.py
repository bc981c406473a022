"""The per-row attributes of a model that was fitted on Dask input."""

# mypy: disable-error-code="no-untyped-call"
# Much of Dask has no annotations.

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import delayed

from rampsvm.cluster.partitions import Listed, presume, read
from rampsvm.models.fitted import FittedModel
from rampsvm.models.parts import lay_out
from rampsvm.models.training import REST
from rampsvm.runtime.arrays import Indices


@dataclass(frozen=True)
class LazyRows:
    """Recomputes each row's part from its score, so the workers need keep nothing after the fit.

    It refers to the training data, and so is left out when the model is pickled.
    """

    model: FittedModel
    C: float
    partitions: Sequence[tuple[Any, ...]]
    first_rows: Indices
    exceptions: Sequence[Listed]  # for each binary problem, sorted

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def attribute(self, name: str) -> Any:
        """None for the support of a low-rank model, whose landmarks are in this process."""
        if name != "outliers_" and self.model.decision.coef is None:
            return None
        describe, model = delayed(_describe), delayed(self.model, traverse=False)
        pieces = [
            describe(model, self.C, name, first, self._exceptions_in(first, last), *partition)
            for first, last, partition in zip(
                self.first_rows, self.first_rows[1:], self.partitions, strict=False
            )
        ]
        nothing = _nothing(self.model, name)
        if name == "n_support_":
            return sum(da.from_delayed(piece, nothing.shape, nothing.dtype) for piece in pieces)
        shape = np.nan, *nothing.shape[1:]
        whole = da.concatenate([da.from_delayed(piece, shape, meta=nothing) for piece in pieces])
        return whole.T if name == "dual_coef_" else whole

    def _exceptions_in(self, first: int, last: int) -> list[Any]:
        spans = (slice(*listed.rows.searchsorted([first, last])) for listed in self.exceptions)
        return [
            [line[span] for line in listed]
            for listed, span in zip(self.exceptions, spans, strict=True)
        ]


def _nothing(model: FittedModel, name: str) -> Any:
    decision = model.decision
    return {
        "n_support_": decision.n_support,
        "support_vectors_": decision.support_vectors,
        "dual_coef_": decision.dual_coef.T,
    }.get(name, np.empty(0, np.intp))


def _describe(
    model: FittedModel, C: float, name: str, first_row: int, exceptions: Any, *pieces: Any
) -> Any:
    data, _ = read(*pieces)
    if data is None:
        return _nothing(model, name)
    labels = model.classes.searchsorted(data.classes)[data.labels]
    costs = C * model.class_weight[labels] * data.weights
    parts, outliers = [], np.zeros(len(labels), dtype=bool)
    for part, score, listed in zip(model.parts, model.scores(data.X, 1).T, exceptions, strict=True):
        positive = labels == part.positive
        cost = costs * (positive | (labels == part.negative) | (part.negative == REST))
        alpha, dropped = presume(1 - np.where(positive, score, -score), cost, part.certificate.mu)
        rows = listed[0] - first_row
        alpha[rows], dropped[rows] = listed[1:]
        outliers |= dropped
        parts.append(replace(part, support=alpha.nonzero()[0], multipliers=alpha[alpha != 0]))
    if name == "outliers_":
        return first_row + outliers.nonzero()[0]
    support, n_support, dual_coef = lay_out(
        parts, labels, len(model.classes), model.decision.multi_class
    )
    if name == "support_vectors_":
        vectors = data.X[support]
        return vectors if isinstance(vectors, np.ndarray) else sp.csr_matrix(vectors)
    if name == "support_":
        return first_row + support
    return n_support if name == "n_support_" else dual_coef.T
