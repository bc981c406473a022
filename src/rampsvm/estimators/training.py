"""The training data as the solvers get it: distinct rows with weights, in binary problems."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.estimators.inputs import resolve_class_weight
from rampsvm.kernels.distinct import canonical_order, weighted_variance
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.jit import compiled
from rampsvm.solvers.rows import Rows

Contest = tuple[int, int]  # the positive class and the negative one
REST = -1  # as the negative class: all the others


def contests(n_classes: int, multi_class: str) -> list[Contest]:
    """The binary problems, in scikit-learn's order and with its signs."""
    if n_classes == 2:
        return [(1, 0)]
    if multi_class == "ovr":
        return [(label, REST) for label in range(n_classes)]
    return list(combinations(range(n_classes), 2))


class TrainingSet:
    """Rows with the same features and label are merged into one *entry*, in a canonical order.

    That makes a weight of k equal to k copies, and the fit independent of the order of the rows.
    Rows of weight 0 belong to no entry.
    """

    def __init__(
        self, X: Any, classes: Any, labels: Indices, sample_weight: Floats, class_weight: Any
    ) -> None:
        self.X, self.classes, self.labels, self.sample_weight = X, classes, labels, sample_weight
        rows = sample_weight.nonzero()[0]
        if sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"):
            rows, new_point = canonical_order(X, rows, labels)
        else:  # objects that only a kernel function understands
            new_point = np.ones(len(rows), dtype=bool)

        self.members = self.row = rows  # the caller's rows, entry by entry; one for each entry
        self.starts: Indices | None = None  # of each entry's members, if any were merged
        self.point: Indices | None = None  # equal for entries that differ only in their label
        self.label, self.count = labels[rows], sample_weight[rows]
        if not new_point.all():
            new_entry = new_point | (np.diff(self.label, prepend=-1) != 0)
            if self.count.min() < self.count.max():  # sum the weights in a canonical order too
                self.members = rows = rows[np.lexsort((self.count, np.cumsum(new_entry)))]
            firsts = new_entry.nonzero()[0]
            self.row, self.label = rows[firsts], self.label[firsts]
            self.starts = np.append(firsts, len(rows))
            self.count = np.add.reduceat(sample_weight[rows], firsts)
            heaviest = sample_weight[rows[self.starts[1:] - 1]]
            if not new_point[firsts].all():
                self.point = np.cumsum(new_point[firsts])

        self.class_totals = np.bincount(self.label, self.count, len(classes)).astype(np.float64)
        self.class_weight = resolve_class_weight(class_weight, classes, self.class_totals)
        if self.starts is not None:
            self.heaviest = heaviest * self.class_weight[self.label]  # of each entry's members

    def entry_of_rows(self) -> Indices:
        """The entry that each of the caller's rows belongs to; 0 for those of no weight."""
        entry = np.zeros(len(self.labels), np.intp)
        copies = 1 if self.starts is None else np.diff(self.starts)
        entry[self.members] = np.repeat(np.arange(len(self.row)), copies)
        return entry

    def point_of_rows(self) -> Indices:
        """Equal for rows with equal features, and independent of their labels and order."""
        entry = self.entry_of_rows()
        return entry if self.point is None else self.point[entry] - 1

    def point_rows(self) -> Indices:
        """One of the caller's rows for each point."""
        if self.point is None:
            return self.row
        return np.compress(np.diff(self.point, prepend=0) != 0, self.row)

    def resolve_gamma(self, gamma: float | str) -> float:
        if not isinstance(gamma, str):
            return float(gamma)
        variance = 1.0 if gamma == "auto" else weighted_variance(self.X, self.row, self.count)
        if not variance < np.inf:
            raise ValueError("The features are too large for float64; scale them.")
        return 1.0 / (self.X.shape[1] * variance) if variance > 1e-300 else 1.0

    @cached_property
    def _entries_by_class(self) -> list[Indices]:
        order = np.argsort(self.label.astype(np.uint16), kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.label, minlength=len(self.classes)))[:-1])

    def size(self, contest: Contest) -> int:
        if len(self.classes) == 2 or contest[1] == REST:
            return len(self.row)
        return sum(len(self._entries_by_class[label]) for label in contest)

    def problem(self, contest: Contest) -> "Problem":
        if self.size(contest) == len(self.row):
            entries = np.arange(len(self.row))
        else:
            entries = np.concatenate([self._entries_by_class[label] for label in contest])
            entries.sort()
        positive = self.label[entries] == contest[0]
        if self.point is None:
            return Problem(self, contest, entries, positive, None, None)
        # Against the rest, entries of several classes can become one row.
        keys, slots = 2 * self.point[entries] + positive, None
        if contest[1] == REST:
            order = np.argsort(keys, kind="stable")
            entries, keys = entries[order], keys[order]
            slots = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
            keys = keys[slots[:-1]]
        lower = np.flatnonzero(np.diff(keys // 2) == 0)
        twin = np.full(len(keys), -1)
        twin[lower], twin[lower + 1] = lower + 1, lower
        return Problem(self, contest, entries, keys % 2 == 1, twin if len(lower) else None, slots)


@dataclass(eq=False)
class Problem:
    """One binary problem. Its row `i` is entry `entries[i]`, or `entries[slots[i]:slots[i+1]]`."""

    training: TrainingSet
    contest: Contest
    entries: Indices
    positive: Any
    twin: Indices | None
    slots: Indices | None

    def __post_init__(self) -> None:
        self.weight = self.weigh(self.training.count)

    def _merge(self, operation: np.ufunc, by_entry: Floats) -> Floats:
        return by_entry if self.slots is None else operation.reduceat(by_entry, self.slots[:-1])

    def weigh(self, count: Floats) -> Floats:
        """Each row's class weight times its sample weight, given the latter for every entry."""
        factors = self.training.class_weight[self.training.label[self.entries]]
        return self._merge(np.add, count[self.entries] * factors)

    def rows(self, C: float) -> Rows:
        training, weight = self.training, self.weight
        share: Floats | float = 1.0
        if training.starts is not None:
            share = self._merge(np.maximum, training.heaviest[self.entries])
            share = (share + 1e-300) / (weight + 1e-300)
        firsts = self.entries if self.slots is None else self.entries[self.slots[:-1]]
        price = C * weight if np.inf > C else np.where(weight > 0, C, 0.0)
        return Rows(
            training.X, training.row[firsts], 2.0 * self.positive - 1.0, price, self.twin, share
        )

    def expand(self, rows: Indices) -> tuple[Indices, Indices]:
        """The caller's rows behind these rows, and for each its place in `rows`."""
        places = np.arange(len(rows))
        if self.slots is not None:
            rows, places = _spans(self.slots, rows, places)
        rows = self.entries[rows]
        if self.training.starts is not None:
            rows, places = _spans(self.training.starts, rows, places)
        return self.training.members[rows], places

    def share_out(self, rows: Indices, amounts: Floats) -> tuple[Indices, Floats]:
        """The caller's rows behind these rows, with each amount split by their weights."""
        members, places = self.expand(rows)
        training = self.training
        if training.starts is None:
            return members, amounts
        weights = training.sample_weight[members] * training.class_weight[training.labels[members]]
        return members, (amounts / self.weight[rows])[places] * weights

    def gather(self, by_caller_row: Floats) -> Floats:
        """Each row's sum of a value that is given for the caller's rows."""
        members, places = self.expand(np.arange(len(self.positive)))
        return np.bincount(places, by_caller_row[members], len(self.positive))  # type: ignore[return-value]


@compiled
def _spans(starts: Indices, chosen: Indices, tags: Indices) -> tuple[Indices, Indices]:
    """The ranges starts[k]..starts[k+1] of the chosen k, joined, with each one's tag repeated."""
    count = 0
    for k in chosen:
        count += starts[k + 1] - starts[k]
    members, repeated = np.empty(count, np.intp), np.empty(count, np.intp)
    count = 0
    for i, k in enumerate(chosen):
        for member in range(starts[k], starts[k + 1]):
            members[count], repeated[count] = member, tags[i]
            count += 1
    return members, repeated
