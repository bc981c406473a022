"""A square piece of the kernel matrix, whose rows may be evaluated only once they are needed."""

from typing import Any, NamedTuple

import numpy as np

from rampsvm.kernels.simd import lanes, store, tag
from rampsvm.kernels.tiles import evaluate_dense, sum_stored
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.jit import compiled

# The packed targets and sources, the formula's shape and degree, and a count of the slots used.
Supply = tuple[Reals, Reals, int, int, Indices]


class KernelBlock(NamedTuple):
    """Row i is values[slots[i]], padded to whole vectors; `supply` fills those with no slot yet."""

    values: Reals
    slots: Indices
    diagonal: Reals
    supply: Supply | None

    @classmethod
    def complete(cls, values: Reals, added_diagonal: Floats | None = None) -> "KernelBlock":
        """Overwrites the diagonal of `values`."""
        if added_diagonal is not None:
            values[np.diag_indices(len(values))] += added_diagonal
        return cls(values, np.arange(len(values)), values.diagonal().copy(), None)

    def require(self, rows: Indices) -> None:
        """Evaluate those of `rows` that are missing."""
        if self.supply is not None and len(missing := rows[self.slots[rows] < 0]):
            _evaluate(self.values, self.slots, self.supply, missing)

    def times(self, weights: Floats) -> Floats:
        """The product with a vector whose non-zero rows are all present."""
        return _times(self.values, self.slots, weights)


@compiled
def _times(values: Reals, slots: Indices, weights: Floats) -> Floats:
    used, factors = np.empty(len(slots), np.intp), np.empty(len(slots), values.dtype)
    count = 0
    for i in range(len(slots)):
        used[count], factors[count] = slots[i], weights[i]
        count += weights[i] != 0
    sums = np.zeros(values.shape[1])
    sum_stored(values, used[:count], factors[:count], sums, 0, len(sums) // lanes(values))
    return sums[: len(slots)]


@compiled
def _evaluate(values: Reals, slots: Indices, supply: Supply, rows: Indices) -> None:
    panels, all_sources, shape, degree, n_used = supply
    sources = np.empty((len(rows), all_sources.shape[1]), values.dtype)
    fresh = np.empty(len(rows), np.intp)
    for s, row in enumerate(rows):
        slots[row] = fresh[s] = n_used[0] + s
        for k in range(sources.shape[1]):
            sources[s, k] = all_sources[row, k]
    n_used[0] += len(rows)
    nothing = np.empty((0, 0))
    start: Any = np.intp(0)  # a literal would compile the loop a second time
    evaluate_dense(
        panels, sources, shape, degree, nothing, nothing, fresh, values, start, len(panels)
    )


@compiled
def supply_row(values: Reals, slots: Indices, supply: Supply, row: int, rivals: Any) -> None:
    """Evaluate a row, and with it for nothing the best five missing ones of a `tagged` vector."""
    merit = np.empty(lanes(values), values.dtype)
    store(merit, 0, rivals)
    rows, count = np.empty(6, np.intp), 1
    rows[0] = row
    while count < len(rows):
        best = 0
        for k in range(len(merit)):
            best = k if merit[k] > merit[best] else best
        if merit[best] < 1e-20:
            break
        rival, merit[best] = tag(merit[best]), 0.0
        if rival < len(slots) and rival != row and slots[rival] < 0:
            rows[count] = rival
            count += 1
    _evaluate(values, slots, supply, rows[:count])
