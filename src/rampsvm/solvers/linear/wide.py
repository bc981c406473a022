"""Newton systems with too many columns to factor: solved among the free rows, or iteratively.

Eliminating the intercept centres the free rows Z, and leaves (I + σZ'Z) x = r.
"""

import math

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.solvers.linear.band import ALPHA, COST, IN_BAND, IN_TABLE, Band
from rampsvm.solvers.linear.block import total
from rampsvm.solvers.linear.lapack import solve_definite
from rampsvm.solvers.linear.storage import add_rows, is_sparse, score_rows, stack_rows, take_rows
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

MOST_FACTORED_ROWS = 3000
_MOST_CONJUGATE_STEPS = 1000


class WideSystem:
    """Remembers the free rows' inner products from one step to the next."""

    def __init__(self, solver: Solver, centre: Floats) -> None:
        self._solver, self._centre = solver, centre
        self._known, self._products = np.empty(0, np.intp), np.empty((0, 0))

    def solve(self, stiffness: float, target: Floats) -> Floats:
        sums = total(self._solver.each(list_free))
        count = max(sums[-1], 1.0)
        mean = sums[:-1] / count
        right = target[:-1] - mean * target[-1]
        step = None
        if 0 < sums[-1] <= MOST_FACTORED_ROWS:
            step = self._among_rows(stiffness, right, mean)
        if step is None:
            step = self._conjugate_gradients(stiffness, right, mean)
        return np.append(step, target[-1] / (stiffness * count) - mean @ step)

    def _among_rows(self, stiffness: float, right: Floats, mean: Floats) -> Floats | None:
        """x = r - Z'(I/σ + ZZ')⁻¹Zr. None where rounding has made that matrix indefinite."""
        pieces = sorted(self._solver.each(_send_free), key=lambda piece: piece[0])
        _, numbers, matrices = zip(*pieces, strict=True)
        Z = stack_rows(matrices, self._centre)
        Z = Z.astype(np.float64) if is_sparse(Z) else Z - self._centre
        self._update_products(np.concatenate(numbers), Z)
        along = Z @ mean - mean @ mean / 2
        system = self._products - along
        system -= along[:, None]
        system.flat[:: len(system) + 1] += 1 / stiffness
        amounts = Z @ right - mean @ right
        if not solve_definite(system, amounts):
            return None
        return np.asarray(right - Z.T @ amounts + amounts.sum() * mean)

    def _update_products(self, numbers: Indices, Z: Matrix) -> None:
        new = np.flatnonzero(~np.isin(numbers, self._known))
        products = np.empty((len(numbers), len(numbers)))
        if len(new) < len(numbers):
            places = self._known.searchsorted(numbers)
            self._products.take(places, 0, mode="clip").take(places, 1, products, "clip")
        fresh = Z @ Z[new].T
        products[:, new] = fresh = fresh.toarray() if is_sparse(fresh) else fresh
        products[new] = fresh.T
        self._known, self._products = numbers, products

    def _conjugate_gradients(self, stiffness: float, right: Floats, mean: Floats) -> Floats:
        step, residual, search = np.zeros(len(mean)), right.copy(), right
        size = residual @ residual
        enough = 1e-4 * size
        for _ in range(_MOST_CONJUGATE_STEPS):
            if not enough < size < math.inf:
                break
            bent = total(self._solver.each(bend, np.append(search, -(mean @ search))))
            image = search + stiffness * bent[:-1]
            length = size / (search @ image)
            step += length * search
            residual -= length * image
            size, last = residual @ residual, size
            search = residual + size / last * search
            if self._solver.clock.out_of_time():
                break
        return step


def _free(band: Band) -> Indices:
    active = band.active[:, : band.n_active[0]]
    return band.places[:, np.flatnonzero((active[ALPHA] > 0) & (active[ALPHA] < active[COST]))]


def list_free(rows: Rows) -> Floats:
    """Note the free rows for `bend`, and sum them."""
    band: Band = rows.engine.band
    rows.engine.free = index = np.ascontiguousarray(_free(band)[IN_TABLE])
    sums = np.zeros(len(band.centre) + 1)
    add_rows(band.X, index, band.centre, np.ones(len(index)), sums)
    return sums


def _send_free(rows: Rows) -> tuple[int, Indices, Matrix]:
    band: Band = rows.engine.band
    numbers = rows.first_row + _free(band)[IN_BAND]
    return rows.first_row, numbers, take_rows(band.X, rows.engine.free, len(band.centre))


def bend(rows: Rows, vector: Floats) -> Floats:
    """The free rows' Gram matrix times a vector."""
    band, free = rows.engine.band, rows.engine.free
    scores, sums = np.empty(len(free)), np.zeros(len(vector))
    score_rows(band.X, free, band.centre, vector, scores)
    add_rows(band.X, free, band.centre, scores, sums)
    return sums
