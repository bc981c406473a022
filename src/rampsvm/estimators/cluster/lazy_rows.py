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

from rampsvm.estimators.cluster.partitions import Listed, presume, read
from rampsvm.estimators.parts import lay_out
from rampsvm.estimators.training import REST
from rampsvm.runtime.arrays import Indices


@dataclass(frozen=True)
class LazyRows:
    """Recomputes each row's part from its score, so the workers need keep nothing after the fit.

    It refers to the training data, and so is left out when the model is pickled.
    """

    model: Any
    partitions: Sequence[tuple[Any, ...]]
    first_rows: Indices
    exceptions: Sequence[Listed]  # for each binary problem, sorted

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def attribute(self, name: str) -> Any:
        """None for the support of a low-rank model, whose landmarks are in this process."""
        predictor = self.model._predictor
        if name != "outliers_" and predictor.coef is None:
            return None
        describe, model = delayed(_describe), delayed(self.model, traverse=False)
        pieces = [
            describe(model, name, first, self._exceptions_in(first, last), *partition)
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


def _nothing(model: Any, name: str) -> Any:
    predictor = model._predictor
    return {
        "n_support_": predictor.n_support,
        "support_vectors_": predictor.support_vectors,
        "dual_coef_": predictor.dual_coef.T,
    }.get(name, np.empty(0, np.intp))


def _describe(model: Any, name: str, first_row: int, exceptions: Any, *pieces: Any) -> Any:
    data, _ = read(*pieces)
    if data is None:
        return _nothing(model, name)
    labels = model.classes_.searchsorted(data.classes)[data.labels]
    prices = model.C * model.class_weight_[labels] * data.weights
    parts, outliers = [], np.zeros(len(labels), dtype=bool)
    for part, score, listed in zip(model.parts_, model._scores(data.X).T, exceptions, strict=True):
        positive = labels == part.positive
        price = prices * (positive | (labels == part.negative) | (part.negative == REST))
        alpha, dropped = presume(1 - np.where(positive, score, -score), price, part.certificate.mu)
        rows = listed[0] - first_row
        alpha[rows], dropped[rows] = listed[1:]
        outliers |= dropped
        parts.append(replace(part, support=alpha.nonzero()[0], multipliers=alpha[alpha != 0]))
    if name == "outliers_":
        return first_row + outliers.nonzero()[0]
    support, n_support, dual_coef = lay_out(parts, labels, len(model.classes_))
    if name == "support_vectors_":
        vectors = data.X[support]
        return vectors if isinstance(vectors, np.ndarray) else sp.csr_matrix(vectors)
    return {"support_": first_row + support, "n_support_": n_support, "dual_coef_": dual_coef.T}[
        name
    ]
