"""Weighted sums of kernel values with fixed support vectors, for new rows."""

from typing import Any, NamedTuple

import numpy as np

from rampsvm.kernels.distinct import canonical_order
from rampsvm.kernels.gram import Panels, float32_rounding
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.points import Space
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.jit import compiled_sums
from rampsvm.runtime.threads import Workers

_FEW_ROWS = 12  # with fewer, the support vectors fill the vector lanes better than the rows do


class Groups(NamedTuple):
    """For the support vectors ends[g]..ends[g+1], row m of the weights adds to outputs[g, m]."""

    ends: Indices
    outputs: Indices
    n_outputs: int

    def spans(self) -> list[tuple[slice, Indices]]:
        return [(slice(*self.ends[g : g + 2]), lines) for g, lines in enumerate(self.outputs)]


@compiled_sums
def combine(
    values: Reals, weights: Floats, ends: Indices, outputs: Indices, n_outputs: int
) -> Floats:
    """The sums, by output and row, from kernel values by row and support vector, and `Groups`."""
    sums = np.zeros((n_outputs, len(values)))
    for row in range(len(values)):
        for group in range(len(outputs)):
            for line in range(len(weights)):
                total = 0.0
                for s in range(np.uintp(ends[group]), np.uintp(ends[group + 1])):
                    total += weights[line, s] * values[row, s]
                sums[outputs[group, line], row] += total
    return sums


class Expansion:
    """Identical support vectors within a group are evaluated once."""

    def __init__(
        self,
        kernel: Kernel,
        vectors: Matrix,
        weights: Floats,
        groups: Groups,
    ) -> None:
        count = vectors.shape[0]
        rows, changes = canonical_order(vectors, np.arange(count), np.zeros(count, np.intp))
        owner = np.searchsorted(groups.ends, rows, side="right") - 1
        by_group = np.argsort(owner, kind="stable")
        rows, point, owner = rows[by_group], np.cumsum(changes)[by_group], owner[by_group]
        firsts = np.flatnonzero(np.diff(point, prepend=0) | np.diff(owner, prepend=-1))
        ends = np.searchsorted(owner[firsts], np.arange(len(groups.ends)))
        self.groups = groups._replace(ends=ends)
        self.weights = np.ascontiguousarray(np.add.reduceat(weights[:, rows], firsts, axis=1))
        self.rows = rows[firsts]
        self.space = Space(kernel, vectors, self.rows)
        self.points = self.space.embed(vectors)
        self.cycles_per_row = len(firsts) * (self.points.cycles + len(weights) / 32)
        self._sources: dict[Any, list[Any]] = {}

    def sums(self, X: Matrix, *, roughly: bool = False) -> tuple[Floats, Floats | None]:
        """By output and row. With `roughly`, float32 may be used; its error then comes too."""
        shape, n_rows = self.points.shape, X.shape[0]
        query, everyone = self.space.embed(X), np.arange(n_rows)
        if n_rows < _FEW_ROWS and not self.space.sparse:
            sources = query.as_sources(everyone, np.float64, shape)
            values = self._as_targets.values_with(sources, n_rows, Workers())
            return combine(values, self.weights, *self.groups), None

        single = roughly and self._rounding is not None and query.fits_float32
        dtype = np.float32 if single else np.float64
        if dtype not in self._sources:
            self._sources[dtype] = [
                self.points.as_sources(self.rows[vectors], dtype, shape)
                for vectors, _ in self.groups.spans()
            ]
        panels = Panels(query, everyone, dtype, shape)
        sums = np.zeros((self.groups.n_outputs, n_rows))
        for (vectors, outputs), sources in zip(
            self.groups.spans(), self._sources[dtype], strict=True
        ):
            weights = self.weights[:, vectors]
            sums[outputs] += panels.evaluate(sources, weights.shape[1], weights, Workers())
        return sums, np.outer(self._rounding, query.magnitude) if single else None  # type: ignore[arg-type]

    @cached_property
    def _as_targets(self) -> Panels:
        return Panels(self.points, self.rows, np.float64, self.points.shape)

    @cached_property
    def _rounding(self) -> Floats | None:
        if not (self.points.fits_float32 and np.abs(self.weights).max() < 1e12):
            return None
        rounding = np.full(self.groups.n_outputs, 1e-12)
        for vectors, outputs in self.groups.spans():
            weights = self.weights[:, vectors]
            rounding[outputs] += float32_rounding(self.points, self.rows[vectors], weights)
        return rounding
