"""A band whose rows stay in their blocks: each operation is a task, and only sums come back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats
from rampsvm.solvers.linear import band as local
from rampsvm.solvers.linear.newton import newton_direction
from rampsvm.solvers.linear.passes import Workspace
from rampsvm.solvers.linear.storage import add_outer_products
from rampsvm.solvers.linear.wide import WideSystem
from rampsvm.solvers.rows import Rows, add_up
from rampsvm.solvers.solver import Solver

_PRODUCTS_AT_A_TIME = 1e9
_PIECES_AT_A_TIME = 16

_Collected = tuple[tuple[float, ...], Floats]  # a violation and some sums; a vector


class BlockwiseBand:
    """The operations of `newton.minimise`, over all blocks."""

    def __init__(self, solver: Solver, centre: Floats, has_gram: bool) -> None:
        self._solver = solver
        self._wide = None if has_gram else WideSystem(solver, centre)

    def set_direction(self, direction: Floats) -> float:
        return float(self._solver.summed(_on_band, "set_direction", direction))

    def derivatives(self, length: float, penalty: float) -> tuple[float, float]:
        slope, curvature = self._solver.summed(_on_band, "derivatives", length, penalty)
        return slope, curvature

    def take_step(self, *arguments: Any) -> tuple[float, ...]:
        return self._accumulate("take_step", arguments[:-1], arguments[-1])

    def begin_stage(self, *arguments: Any) -> tuple[float, ...]:
        if self._wide is None:
            self._solver.apply(_update_gram)
        return self._accumulate("begin_stage", arguments[:-1], arguments[-1])

    def find_direction(self, penalty: float, gradient: Floats, direction: Floats) -> None:
        if self._wide is None:
            newton_direction(self._solver.summed(_gram), penalty, gradient, direction)
        else:
            direction[:] = self._wide.solve(penalty, -gradient)

    def _accumulate(self, name: str, arguments: Any, vector: Floats) -> tuple[float, ...]:
        figures, change = self._solver.merged(_merge, _collect, name, arguments, len(vector))
        vector += change
        return figures


def _on_band(rows: Rows, name: str, *arguments: Any) -> Any:
    """By name, since a compiled function would travel with its code."""
    return getattr(local, name)(rows.attached(Workspace).band, *arguments)


def _collect(rows: Rows, name: str, arguments: Any, size: int) -> _Collected:
    vector = np.zeros(size)
    return _on_band(rows, name, *arguments, vector), vector


def _merge(parts: Sequence[_Collected]) -> _Collected:
    figures, vectors = zip(*parts, strict=True)
    violations, *sums = zip(*figures, strict=True)
    return (max(violations), *map(sum, sums)), add_up(vectors)


def _update_gram(rows: Rows) -> None:
    """In pieces, which threads share and Ctrl-C can part."""
    space = rows.attached(Workspace)
    band, size = space.band, int(_PRODUCTS_AT_A_TIME / space.band.gram.size) + 1
    index, weights = local.list_gram_changes(band)

    def add_piece(first: int, gram: Floats) -> Floats:
        piece = slice(first, first + size)
        add_outer_products(band.X, index[piece], band.centre, weights[piece], gram)
        return gram

    firsts = list(range(0, len(index), size))
    if firsts and len(index) - firsts[-1] < size / 4:  # too small to be worth a matrix of its own
        add_piece(firsts.pop(), band.gram)
    for start in range(0, len(firsts), _PIECES_AT_A_TIME):
        some = firsts[start : start + _PIECES_AT_A_TIME]
        for gram in space.workers.map(
            lambda first: add_piece(first, np.zeros_like(band.gram)), some
        ):
            band.gram[:] += gram


def _gram(rows: Rows) -> Floats:
    _update_gram(rows)
    return rows.attached(Workspace).band.gram
