"""A rising, piecewise linear map of each feature."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from rampsvm.kernels.distinct import read_only
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals, is_sparse
from rampsvm.runtime.jit import compiled

N_SEGMENTS = 32
_TWO_VALUED_LENGTH = 1.0  # about the distance between two draws of a standardised number
_LEAST_SPREAD = 1 / 8  # of a feature's range, so that a rare value does not outweigh all else


@dataclass(frozen=True, kw_only=True, eq=False)
class Warp:
    """Output i maps feature `kept[i]` through the points `starts[i]` to `starts[i + 1]` of `knots`
    and `values`, and is level beyond them. It takes 0 to 0, so sparse rows stay sparse.

    A feature's *segments* lie between its neighbouring knots.
    """

    kept: Indices
    starts: Indices
    knots: Floats
    values: Floats

    @classmethod
    def even(cls, X: Matrix) -> Self:
        """Half rank, which spreads out a skewed feature, and half value, for straight lines."""
        columns = sp.csc_array(X) if is_sparse(X) else X
        knots, values = zip(
            *(_even(np.sort(_column(columns, k))) for k in range(X.shape[1])), strict=True
        )
        starts = np.cumsum([0, *map(len, knots)])
        flat = {"knots": np.concatenate(knots), "values": np.concatenate(values)}
        warp = cls(kept=np.arange(X.shape[1]), starts=starts, **flat)
        return warp.with_lengths(warp.lengths)

    @property
    def owners(self) -> Indices:
        """The output that each knot belongs to."""
        return np.repeat(np.arange(len(self.kept)), np.diff(self.starts))

    @property
    def lengths(self) -> Floats:
        """Of the segment that begins at each knot; 0 at a feature's last."""
        lengths = np.diff(self.values, append=0.0)
        lengths[self.starts[1:] - 1] = 0.0
        return lengths

    def with_lengths(self, lengths: Floats) -> Self:
        warp = replace(self, values=np.cumsum(lengths) - lengths)
        at_zero = warp(np.zeros((1, self.kept[-1] + 1)))[0]
        return replace(warp, values=warp.values - at_zero[self.owners])

    def only(self, outputs: Indices) -> Self:
        knots = np.isin(self.owners, outputs)
        starts = np.append(0, np.cumsum(np.diff(self.starts)[outputs]))
        parts = {"knots": self.knots[knots], "values": self.values[knots]}
        return replace(self, kept=self.kept[outputs], starts=starts, **parts)

    def __call__(self, X: Matrix) -> Matrix:
        lines = self.starts, self.knots, self.values
        if not is_sparse(X):
            return _map_dense(read_only(np.ascontiguousarray(X, np.float64)), self.kept, *lines)
        X = sp.csr_matrix(X[:, self.kept], dtype=np.float64)
        X.sort_indices()
        _map_entries(X.data, X.indices.astype(np.intp), *lines)
        return X


def _column(X: Matrix, k: int) -> Floats:
    if not is_sparse(X):
        return np.asarray(X[:, k], np.float64)
    entries = X.data[X.indptr[k] : X.indptr[k + 1]]
    return np.append(entries, np.zeros(X.shape[0] - len(entries)))


def _even(ordered: Floats) -> tuple[Floats, Floats]:
    """Half the knots follow the rows, and half the distinct values, of which a few may be rare."""
    knots = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(knots) <= 2:
        return knots, np.arange(len(knots), dtype=np.float64) * _TWO_VALUED_LENGTH
    if len(knots) > N_SEGMENTS:
        steps = np.linspace(0, 1, N_SEGMENTS // 2 + 1)
        picks = (
            some[np.rint(steps * (len(some) - 1)).astype(np.intp)] for some in (ordered, knots)
        )
        knots = np.union1d(*picks)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2 / len(ordered)
    width = ordered[-1] - ordered[0]
    spread = max(float(np.std((ordered - ordered[0]) / width)), _LEAST_SPREAD)
    return knots, (np.sqrt(12) * ranks + (knots - knots[0]) / width / spread) / 2


@compiled
def _map(x: float, low: int, high: int, knots: Floats, values: Floats) -> float:
    """Through the points `low` to `high`, both included."""
    if x <= knots[low]:
        return float(values[low])
    if x >= knots[high]:
        return float(values[high])
    count = high - low
    while count > 1:  # a binary search without a branch to mispredict
        half = count // 2
        low, count = low + half * (knots[np.uintp(low + half)] <= x), count - half
    high = low + 1
    share = (x - knots[low]) / (knots[high] - knots[low])
    return float(values[low] + share * (values[high] - values[low]))


@compiled
def _map_dense(X: Reals, kept: Indices, starts: Indices, knots: Floats, values: Floats) -> Floats:
    mapped = np.empty((len(X), len(kept)))
    for i in range(len(X)):
        for k in range(len(kept)):
            mapped[i, k] = _map(X[i, kept[k]], starts[k], starts[k + 1] - 1, knots, values)
    return mapped


@compiled
def _map_entries(
    data: Floats, outputs: Indices, starts: Indices, knots: Floats, values: Floats
) -> None:
    for i, k in enumerate(outputs):
        data[i] = _map(data[i], starts[k], starts[k + 1] - 1, knots, values)
