"""A band whose rows stay in their blocks: each operation is an order, and only sums come back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats
from rampsvm.solvers.linear import band as local
from rampsvm.solvers.linear.block import total
from rampsvm.solvers.linear.newton import newton_direction
from rampsvm.solvers.linear.wide import WideSystem, bend, list_free
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_Collected = tuple[tuple[float, ...], Floats]  # a violation and some sums; a vector


class SpreadBand:
    """The operations of `descend`, over all blocks."""

    def __init__(self, solver: Solver, centre: Floats, has_gram: bool) -> None:
        self._each = solver.each
        self._wide = None if has_gram else WideSystem(solver, centre)

    def aim(self, direction: Floats) -> float:
        return float(sum(self._each(_ask, "aim", direction)))

    def probe(self, length: float, stiffness: float) -> tuple[float, float]:
        slope, curvature = total(self._each(_ask, "probe", length, stiffness))
        return slope, curvature

    def advance(self, length: float, stiffness: float, pull: Floats) -> tuple[float, ...]:
        return self._accumulate("advance", (length, stiffness), pull)

    def review(self, *arguments: Any) -> tuple[float, ...]:
        return self._accumulate("review", arguments[:-1], arguments[-1])

    def _accumulate(self, name: str, arguments: Any, vector: Floats) -> tuple[float, ...]:
        figures, change = merge_collected(self._each(collect, name, arguments, len(vector)))
        vector += change
        return figures

    def find_direction(self, stiffness: float, gradient: Floats, direction: Floats) -> None:
        if self._wide is None:
            newton_direction(total(self._each(_gram)), stiffness, gradient, direction)
        else:
            direction[:] = self._wide.solve(stiffness, -gradient)


def _ask(rows: Rows, name: str, *arguments: Any) -> Any:
    return getattr(local, name)(rows.engine.band, *arguments)


def collect(rows: Rows, name: str, arguments: Any, size: int) -> _Collected:
    vector = np.zeros(size)
    return _ask(rows, name, *arguments, vector), vector


def merge_collected(parts: Sequence[_Collected]) -> _Collected:
    figures, vectors = zip(*parts, strict=True)
    violations, *sums = zip(*figures, strict=True)
    return (max(violations), *map(sum, sums)), total(vectors)


def _gram(rows: Rows) -> Floats:
    band: local.Band = rows.engine.band
    local.update_gram(band)
    return band.gram


SUMMED = _ask, _gram, list_free, bend  # the orders whose answers simply add up
