"""The other rows that let a person check a label: its duplicates, and those most like it."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from rampsvm.kernels.distinct import canonical_order
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Indices, is_sparse
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.clock import Clock
from rampsvm.warping.warp import Warp

_N_SIMILAR = 10
_MOST_NAMED = 3
_DENSE_ENOUGH = 0.05  # of a matrix's cells, for a dense search to be the quicker
_SHARE_OF_TIME, _LEAST_SECONDS = 0.1, 0.1
# The search for neighbours looks at the clock after so many products; ranking a row costs some too.
_PRODUCTS_AT_ONCE, _COST_OF_A_ROW = 10**9, 100


class Reasons:
    """`cells` are the rows as the user gave them. Each search takes a share of `max_time`."""

    def __init__(
        self, training: TrainingSet, cells: Any, warp: Warp | None, max_time: float | None
    ) -> None:
        self._labels, self._classes = training.labels, training.classes
        self._X, self._warp = training.X, warp
        self._seconds = max_time and max(_SHARE_OF_TIME * max_time, _LEAST_SECONDS)
        self._duplicates = _disputed_duplicates(training, cells)

    def conflict(self, row: int, names: Any) -> str:
        """Its duplicates with another label, unless more of them agree with it."""
        if (same := self._duplicates.get(row)) is None:
            return ""
        own = self._labels[row]
        others = max((rows for label, rows in same.items() if label != own), key=len)
        if len(others) < len(same[own]) - 1:
            return ""
        count = sum(map(len, same.values())) - 1
        who = "its duplicate" if count == 1 else f"{len(others)} of its {count} duplicates"
        return f"Conflicting duplicates: {who} {self._have(others, names)}."

    def against(self, row: int, rival: int, near: Indices | None, names: Any) -> str:
        """Why the row seems to be of the `rival` class. Neighbours that say otherwise are not."""
        models = f"Models that never saw its label take it for {self._classes[rival]}"
        if near is None or not len(others := near[self._labels[near] == rival]):
            return f"{models}."
        if len(others) >= len(near) / 2 and len(others) > self._n_alike(row, near):
            return self._tally(others, near, names)
        return f"{models} (compare {_cite(others, names)})."

    def likeness(self, row: int, near: Indices, names: Any) -> str:
        """The commonest label of its neighbours, whichever way that speaks."""
        if (n_alike := self._n_alike(row, near)) >= len(near) / 2:
            count = f"{n_alike} of its" if n_alike < len(near) else "Its"
            return f"{count} {len(near)} most similar rows have the same label."
        labels = self._labels[near]
        commonest = np.bincount(labels[labels != self._labels[row]]).argmax()
        return self._tally(near[labels == commonest], near, names)

    def nearest(self, rows: Indices) -> list[Indices]:
        """The most similar other rows, the nearest first, for as many of `rows` as time allows."""
        clock, X = Clock.starting_now(self._seconds), self._features
        affordable = _PRODUCTS_AT_ONCE // (X.size + _COST_OF_A_ROW * X.shape[0]) + 1
        step = affordable if clock.is_limited else len(rows)
        found: list[Indices] = []
        while len(found) < len(rows) and not (found and clock.out_of_time()):
            queries = X[rows[len(found) : len(found) + step]]
            found.extend(self._search.kneighbors(queries, return_distance=False))
        return [near[near != row][:_N_SIMILAR] for row, near in zip(rows, found, strict=False)]

    @cached_property
    def _features(self) -> Any:
        if self._warp is None:
            return self._X
        X = self._warp(self._X)
        return X.toarray() if is_sparse(X) and X.nnz > _DENSE_ENOUGH * np.prod(X.shape) else X

    @cached_property
    def _search(self) -> NearestNeighbors:
        count = min(_N_SIMILAR + 1, len(self._labels))
        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self._features)

    def _n_alike(self, row: int, near: Indices) -> int:
        return int(np.count_nonzero(self._labels[near] == self._labels[row]))

    def _tally(self, others: Indices, near: Indices, names: Any) -> str:
        return f"{len(others)} of its {len(near)} most similar rows {self._have(others, names)}."

    def _have(self, rows: Indices, names: Any) -> str:
        verb = "is" if len(rows) == 1 else "are"
        return f"{verb} labelled {self._classes[self._labels[rows[0]]]} ({_cite(rows, names)})"


def _disputed_duplicates(training: TrainingSet, cells: Any) -> dict[int, dict[int, Indices]]:
    """For each row that has a duplicate with another label, all those rows by their label."""
    if training.point is None:
        return {}
    labels, point = training.labels, training.point_of_rows()
    rows = np.flatnonzero(np.bincount(training.point - 1)[point] > 1)
    keys = _cell_keys(cells, rows)  # unlike cells may have become the same features
    order = np.lexsort((labels[rows], keys))
    found = {}
    for same in np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1):
        parts = np.split(same, np.flatnonzero(np.diff(labels[same])) + 1)
        if len(parts) > 1:
            by_label = {labels[part[0]]: part for part in parts}
            found.update(dict.fromkeys(same.tolist(), by_label))
    return found


def _cell_keys(cells: Any, rows: Indices) -> Any:
    """A number for each of the rows, which only those with the same cells share."""
    if is_sparse(cells):
        X, places = cells.tocsr()[rows].astype(np.float64), np.arange(len(rows))
        X.sum_duplicates()
        order, changes = canonical_order(X, places, np.zeros_like(places))
        return np.cumsum(changes)[np.argsort(order)]
    import pandas as pd

    from rampsvm.encoding.encoders import as_frame  # pandas is slow to import

    frame = as_frame(cells).iloc[rows]
    return pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()


def _cite(rows: Indices, names: Any) -> str:
    cited = [row if names is None else names[row] for row in rows[:_MOST_NAMED]]
    shown = ", ".join("/".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in cited)
    return f"{'row' if len(rows) == 1 else 'rows'} {shown}{', ...' * (len(rows) > _MOST_NAMED)}"
