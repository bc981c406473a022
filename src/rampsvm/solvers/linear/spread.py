"""A band whose rows stay in their blocks: each operation is an order, and only sums come back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats
from rampsvm.solvers.linear import band as local
from rampsvm.solvers.linear.block import total
from rampsvm.solvers.linear.newton import newton_direction
from rampsvm.solvers.linear.storage import add_rows, score_rows
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_MOST_CONJUGATE_STEPS = 1000


class SpreadBand:
    """The operations of `descend`, over all blocks. Without a Gram matrix it solves iteratively."""

    def __init__(self, solver: Solver, has_gram: bool) -> None:
        self._each = solver.each
        self._clock = solver.clock
        self._has_gram = has_gram

    def aim(self, direction: Floats) -> float:
        return float(sum(self._each(_ask, local.aim, direction)))

    def probe(self, length: float, stiffness: float) -> tuple[float, float]:
        slopes, curvatures = zip(*self._each(_ask, local.probe, length, stiffness), strict=True)
        return sum(slopes), sum(curvatures)

    def advance(self, length: float, stiffness: float, pull: Floats) -> tuple[float, ...]:
        return self._accumulate(local.advance, (length, stiffness), pull)

    def review(self, *arguments: Any) -> tuple[float, ...]:
        return self._accumulate(local.review, arguments[:-1], arguments[-1])

    def _accumulate(self, kernel: Any, arguments: Any, sums: Floats) -> tuple[float, ...]:
        figures, vectors = zip(*self._each(_collect, kernel, arguments, len(sums)), strict=True)
        sums += total(vectors)
        violations, *counts = zip(*figures, strict=True)
        return max(violations), *map(sum, counts)

    def find_direction(self, stiffness: float, gradient: Floats, direction: Floats) -> None:
        if self._has_gram:
            newton_direction(total(self._each(_gram)), stiffness, gradient, direction)
        else:
            direction[:] = self._conjugate_gradients(stiffness, -gradient)

    def _conjugate_gradients(self, stiffness: float, target: Floats) -> Floats:
        """Solve for w with the intercept eliminated, which centres the free rows."""
        sums = total(self._each(_list_free))
        count = max(sums[-1], 1.0)
        mean = sums[:-1] / count
        residual = target[:-1] - mean * target[-1]
        solution, search = np.zeros(len(mean)), residual.copy()
        size = residual @ residual
        enough = 1e-4 * size
        for _ in range(_MOST_CONJUGATE_STEPS):
            if not enough < size < math.inf:
                break
            bent = total(self._each(_bend, np.append(search, -(mean @ search))))
            image = search + stiffness * bent[:-1]
            length = size / (search @ image)
            solution += length * search
            residual -= length * image
            size, last = residual @ residual, size
            search = residual + size / last * search
            if self._clock.out_of_time():
                break
        return np.append(solution, target[-1] / (stiffness * count) - mean @ solution)


def _ask(rows: Rows, kernel: Callable[..., Any], *arguments: Any) -> Any:
    return kernel(rows.engine.band, *arguments)


def _collect(rows: Rows, kernel: Callable[..., Any], arguments: Any, size: int) -> Any:
    sums = np.zeros(size)
    return kernel(rows.engine.band, *arguments, sums), sums


def _gram(rows: Rows) -> Floats:
    band: local.Band = rows.engine.band
    local.update_gram(band)
    return band.gram


def _list_free(rows: Rows) -> Floats:
    """Note the free rows for `_bend`, and sum them."""
    band: local.Band = rows.engine.band
    active = band.active[:, : band.n_active[0]]
    free = np.flatnonzero((active[local.ALPHA] > 0) & (active[local.ALPHA] < active[local.COST]))
    rows.engine.free = index = band.places[local.IN_TABLE, free]
    sums = np.zeros(len(band.centre) + 1)
    add_rows(band.X, index, band.centre, np.ones(len(index)), sums)
    return sums


def _bend(rows: Rows, vector: Floats) -> Floats:
    """The free rows' Gram matrix times a vector."""
    block = rows.engine
    scores, sums = np.empty(len(block.free)), np.zeros(len(vector))
    score_rows(block.X, block.free, block.centre, vector, scores)
    add_rows(block.X, block.free, block.centre, scores, sums)
    return sums
