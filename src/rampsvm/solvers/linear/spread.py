"""A band whose rows stay in their blocks: each operation is an order, and only sums come back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.linear import band as local
from rampsvm.solvers.linear.block import total
from rampsvm.solvers.linear.newton import newton_direction
from rampsvm.solvers.linear.storage import add_outer_products
from rampsvm.solvers.linear.wide import WideSystem, bend, list_free
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_PRODUCTS_AT_A_TIME = 1e9
_PIECES_AT_A_TIME = 16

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
        if self._wide is None:
            self._each(_update_gram)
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
    """Bring the Gram matrix up to date in pieces, which threads share and Ctrl-C can part."""
    band: local.Band = rows.engine.band
    size = int(_PRODUCTS_AT_A_TIME / band.gram.size) + 1
    pieces = [
        (index[first : first + size], factor)
        for index, factor in zip(local.list_gram_changes(band), (1.0, -1.0), strict=True)
        for first in range(0, len(index), size)
    ]

    def work(piece: tuple[Indices, float]) -> Floats:
        gram = np.zeros(band.gram.shape)
        add_outer_products(band.X, piece[0], band.centre, piece[1], gram)
        return gram

    while pieces and len(pieces[-1][0]) < size / 4:  # too small to be worth a matrix of its own
        index, factor = pieces.pop()
        add_outer_products(band.X, index, band.centre, factor, band.gram)
    for first in range(0, len(pieces), _PIECES_AT_A_TIME):
        for gram in rows.engine.workers.map(work, pieces[first : first + _PIECES_AT_A_TIME]):
            band.gram[:] += gram
    return band.gram


def _update_gram(rows: Rows) -> None:
    _gram(rows)


SUMMED = _ask, _gram, list_free, bend  # the orders whose answers simply add up
