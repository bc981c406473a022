"""The training data as the solvers get it: distinct rows with weights, in binary problems."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from rampsvm.kernels.distinct import canonical_order, weighted_variance
from rampsvm.kernels.kernel import Kernel
from rampsvm.models.inputs import (
    check_labels,
    check_sample_weight,
    rare_class_factors,
    resolve_class_weight,
)
from rampsvm.runtime.arrays import Floats, Indices, Mask, count_rows
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.jit import compiled
from rampsvm.runtime.threads import Workers
from rampsvm.searches.duplicates import Duplicates
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.problem import DualProblem
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver

ClassPair = tuple[int, int]  # the positive class and the negative one
REST = -1  # as the negative class: all the others
NOISY_SHARE = 0.03  # screened


def class_pairs(n_classes: int, multi_class: str) -> list[ClassPair]:
    """The binary problems, in scikit-learn's order and with its signs."""
    if n_classes == 2:
        return [(1, 0)]
    if multi_class == "ovr":
        return [(label, REST) for label in range(n_classes)]
    return list(combinations(range(n_classes), 2))


def costs_at(C: float, weight: Floats) -> Floats:
    return C * weight if np.inf > C else np.where(weight > 0, C, 0.0)


class Screening(NamedTuple):
    """Which labels held-out models show to be wrong."""

    screened: Mask  # by the caller's rows
    noise_rates: Floats  # by true class, each label's share of its weight


class TrainingSet:
    """Rows with the same features and label are merged into one *entry*, in a canonical order.

    That makes a weight of k equal to k copies, and the fit independent of the order of the rows.
    Rows of weight 0 belong to no entry. Entries that differ only in their label share a *point*.
    `X`, `labels` and `sample_weight` are by the caller's rows.

    No model trains on the rows that `screening` sets aside, but folds test and calibrate on them.
    `class_weight` multiplies each class's costs, and `odds` its calibrated odds. They differ with
    `lift_rare`, and where classes are balanced after screening.
    """

    def __init__(
        self,
        X: Any,
        classes: Any,
        labels: Indices,
        sample_weight: Floats,
        class_weight: Any,
        *,
        lift_rare: bool = False,
        screening: Screening | None = None,
    ) -> None:
        self.X, self.classes, self.labels, self.sample_weight = X, classes, labels, sample_weight
        self.screening = screening
        self.screened = np.zeros(len(labels), bool) if screening is None else screening.screened
        rows = sample_weight.nonzero()[0]
        if sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"):
            rows, new_point = canonical_order(X, rows, labels)
        else:  # objects that only a kernel function understands
            new_point = np.ones(len(rows), dtype=bool)

        self.members = rows  # the caller's rows, entry by entry
        self.entry_row = rows  # one of them for each entry
        self.starts: Indices | None = None  # of each entry's members, if any were merged
        self.point: Indices | None = None  # of each entry, if any are shared
        self.entry_label, self.entry_weight = labels[rows], sample_weight[rows]
        if not new_point.all():
            new_entry = new_point | (np.diff(self.entry_label, prepend=-1) != 0)
            if (
                self.entry_weight.min() < self.entry_weight.max()
            ):  # sum the weights in a canonical order too
                self.members = rows = rows[np.lexsort((self.entry_weight, np.cumsum(new_entry)))]
            firsts = new_entry.nonzero()[0]
            self.entry_row, self.entry_label = rows[firsts], self.entry_label[firsts]
            self.starts = np.append(firsts, len(rows))
            self.entry_weight = np.add.reduceat(sample_weight[rows], firsts)
            heaviest = sample_weight[rows[self.starts[1:] - 1]]
            if not new_point[firsts].all():
                self.point = np.cumsum(new_point[firsts])

        self.class_totals = np.bincount(self.entry_label, self.entry_weight, len(classes)).astype(
            np.float64
        )
        self.odds = self.class_weight = resolve_class_weight(
            class_weight, classes, self.class_totals
        )
        kept_totals = self.class_totals
        if self.screened.any():
            kept_totals = np.bincount(labels[rows], self.kept_weight[rows], len(classes)).astype(
                float
            )
            self.class_weight = resolve_class_weight(class_weight, classes, kept_totals)
        lifts = rare_class_factors(self.class_weight * kept_totals) if lift_rare else 1.0
        self.class_weight, self.is_lifted = self.class_weight * lifts, bool(np.any(lifts != 1))
        if self.starts is not None:
            self.heaviest = (
                heaviest * self.class_weight[self.entry_label]
            )  # of each entry's members

    @classmethod
    def from_labels(
        cls, X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None, **options: Any
    ) -> "TrainingSet":
        """From labels and weights as a user gives them, and features that have been checked."""
        n_rows = count_rows(X)
        classes, labels = check_labels(y, n_rows)
        weights = check_sample_weight(sample_weight, n_rows)
        return cls(X, classes, labels, weights, class_weight, **options)

    @cached_property
    def kept_weight(self) -> Floats:
        return np.where(self.screened, 0.0, self.sample_weight)

    @property
    def is_noisy(self) -> bool:
        """Whether screening found more than the stray errors that most data has."""
        return bool(
            self.sample_weight[self.screened].sum() >= NOISY_SHARE * self.class_totals.sum()
        )

    def without_screened(self) -> "TrainingSet":
        if not self.screened.any():
            return self
        return TrainingSet(self.X, self.classes, self.labels, self.kept_weight, self.class_weight)

    def entry_of_rows(self) -> Indices:
        """The entry that each of the caller's rows belongs to; 0 for those of no weight."""
        entry = np.zeros(len(self.labels), np.intp)
        copies = 1 if self.starts is None else np.diff(self.starts)
        entry[self.members] = np.repeat(np.arange(len(self.entry_row)), copies)
        return entry

    def point_of_rows(self) -> Indices:
        """Equal for rows with equal features, and independent of their labels and order."""
        entry = self.entry_of_rows()
        return entry if self.point is None else self.point[entry] - 1

    def point_rows(self) -> Indices:
        """One of the caller's rows for each point."""
        if self.point is None:
            return self.entry_row
        return np.compress(np.diff(self.point, prepend=0) != 0, self.entry_row)

    def resolve_gamma(self, gamma: float | str, kernel: Any = "rbf") -> float:
        if not isinstance(gamma, str):
            return float(gamma)
        if gamma == "auto":
            return float(1 / self.X.shape[1])
        variance = weighted_variance(self.X, self.entry_row, self.entry_weight)
        if not variance < np.inf:
            raise ValueError("The features are too large for float64; scale them.")
        return Kernel(kernel).scale_gamma(self.X.shape[1], variance)

    @cached_property
    def _entries_by_class(self) -> list[Indices]:
        order = np.argsort(self.entry_label.astype(np.uint16), kind="stable")
        return np.split(
            order, np.cumsum(np.bincount(self.entry_label, minlength=len(self.classes)))[:-1]
        )

    def size(self, pair: ClassPair) -> int:
        if len(self.classes) == 2 or pair[1] == REST:
            return len(self.entry_row)
        return sum(len(self._entries_by_class[label]) for label in pair)

    def problem(self, pair: ClassPair) -> "BinaryProblem":
        if self.size(pair) == len(self.entry_row):
            entries = np.arange(len(self.entry_row))
        else:
            entries = np.concatenate([self._entries_by_class[label] for label in pair])
            entries.sort()
        positive = self.entry_label[entries] == pair[0]
        if self.point is None:
            return BinaryProblem(self, pair, entries, positive, None, None)
        # Against the rest, entries of several classes can become one row.
        keys, slots = 2 * self.point[entries] + positive, None
        if pair[1] == REST:
            order = np.argsort(keys, kind="stable")
            entries, keys = entries[order], keys[order]
            slots = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
            keys = keys[slots[:-1]]
        lower = np.flatnonzero(np.diff(keys // 2) == 0)
        twin = np.full(len(keys), -1)
        twin[lower], twin[lower + 1] = lower + 1, lower
        return BinaryProblem(
            self, pair, entries, keys % 2 == 1, twin if len(lower) else None, slots
        )


@dataclass(eq=False)
class BinaryProblem:
    """One binary problem. Its row `i` is entry `entries[i]`, or `entries[slots[i]:slots[i+1]]`."""

    training: TrainingSet
    pair: ClassPair
    entries: Indices
    positive: Any
    twin: Indices | None
    slots: Indices | None

    def __post_init__(self) -> None:
        self.weight = self.weigh(self.training.entry_weight)

    def _merge(self, operation: np.ufunc, by_entry: Floats) -> Floats:
        return by_entry if self.slots is None else operation.reduceat(by_entry, self.slots[:-1])

    def weigh(self, count: Floats) -> Floats:
        """Each row's class weight times its sample weight, given the latter for every entry."""
        factors = self.training.class_weight[self.training.entry_label[self.entries]]
        return self._merge(np.add, count[self.entries] * factors)

    @property
    def index(self) -> Indices:
        """One of the caller's rows for each of these."""
        firsts = self.entries if self.slots is None else self.entries[self.slots[:-1]]
        return self.training.entry_row[firsts]

    @property
    def duplicates(self) -> Duplicates:
        if self.training.starts is None:
            return Duplicates(self.twin)
        heaviest = self._merge(np.maximum, self.training.heaviest[self.entries])
        return Duplicates(self.twin, (heaviest + 1e-300) / (self.weight + 1e-300))

    def dual(self, C: float, smoothing: float = 0.0) -> DualProblem:
        sign = 2.0 * self.positive - 1.0
        return DualProblem.hinge(
            self.training.X, self.index, sign, costs_at(C, self.weight), smoothing
        )

    def solver(
        self, C: float, engines: Engines, workers: Workers, smoothing: float = 0.0
    ) -> Solver:
        solver = engines.solver(self.dual(C, smoothing), workers)
        solver.apply(Rows.attach, self.duplicates)
        return solver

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

    def sum_by_row(self, by_caller_row: Floats) -> Floats:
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
