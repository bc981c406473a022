"""Newton systems with too many columns to factor: solved among the free rows, or iteratively.

Eliminating the intercept centres the free rows Z, and leaves (I + σZ'ΩZ) x = r, where Ω is their
damping.
"""

from contextlib import suppress

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.solvers.linear.band import ALPHA, COST, DAMPING, IN_BAND, IN_STORAGE, Band
from rampsvm.solvers.linear.lapack import solve_definite
from rampsvm.solvers.linear.passes import Workspace
from rampsvm.solvers.linear.storage import add_rows, score_rows, stack_rows, take_rows
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Solver

MOST_FACTORED_ROWS = 3000
_MOST_CONJUGATE_STEPS = 1000
_CONJUGATE_TOL = 0.01  # the line search makes up for a rough direction


class WideSystem:
    """Remembers the free rows' inner products from one step to the next."""

    def __init__(self, solver: Solver, centre: Floats) -> None:
        self._solver, self._centre = solver, centre
        self._known, self._products = np.empty(0, np.intp), np.empty((0, 0))

    def solve(self, penalty: float, target: Floats) -> Floats:
        totals = self._solver.summed(_list_free)
        weight, count = totals[-2] or 1.0, totals[-1]
        mean = totals[:-2] / weight
        right = target[:-1] - mean * target[-1]
        step = None
        if 0 < count <= MOST_FACTORED_ROWS:
            step = self._among_rows(penalty, right, mean)
        if step is None:
            step = self._conjugate_gradients(penalty, right, mean)
        return np.append(step, target[-1] / (penalty * weight) - mean @ step)

    def _among_rows(self, penalty: float, right: Floats, mean: Floats) -> Floats | None:
        """By Woodbury, x = r - Z'(1/σΩ + ZZ')⁻¹Zr. None where rounding made that indefinite."""
        pieces = sorted(self._solver.gather(_send_free), key=lambda piece: piece[0])
        _, numbers, damping, matrices = zip(*pieces, strict=True)
        Z = stack_rows(matrices, self._centre)
        Z = Z.astype(np.float64) if is_sparse(Z) else Z - self._centre
        self._update_products(np.concatenate(numbers), Z)
        along = Z @ mean - mean @ mean / 2
        system = self._products - along
        system -= along[:, None]
        system.flat[:: len(system) + 1] += 1 / (penalty * np.concatenate(damping))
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

    def _conjugate_gradients(self, penalty: float, right: Floats, mean: Floats) -> Floats:
        step = np.zeros(len(mean))

        def times(vector: Floats) -> Floats:
            product = self._solver.summed(_gram_times, np.append(vector, -(mean @ vector)))
            return vector + penalty * product[:-1]

        def note(latest: Floats) -> None:
            step[:] = latest
            if self._solver.clock.out_of_time() or not np.isfinite(latest).all():
                raise StopIteration

        system = LinearOperator((len(mean), len(mean)), times, dtype=np.float64)
        with suppress(StopIteration):
            cg(system, right, rtol=_CONJUGATE_TOL, maxiter=_MOST_CONJUGATE_STEPS, callback=note)
        return step


def _free(band: Band) -> Indices:
    """Places among the active rows."""
    active = band.active[:, : band.n_active[0]]
    return np.flatnonzero((active[ALPHA] > 0) & (active[ALPHA] < active[COST]))


def _list_free(rows: Rows) -> Floats:
    """Note the free rows for `_gram_times`. Returns their damped sum, weight and count."""
    space = rows.attached(Workspace)
    band, free = space.band, _free(space.band)
    space.free = index, damping = band.places[IN_STORAGE, free], band.active[DAMPING, free]
    sums = np.zeros(len(band.centre) + 1)
    add_rows(band.X, index, band.centre, damping, sums)
    return np.append(sums, len(free))


def _send_free(rows: Rows) -> tuple[int, Indices, Floats, Matrix]:
    space = rows.attached(Workspace)
    band, (index, damping) = space.band, space.free
    numbers = rows.first_row + band.places[IN_BAND, _free(band)]
    return rows.first_row, numbers, damping, take_rows(band.X, index, len(band.centre))


def _gram_times(rows: Rows, vector: Floats) -> Floats:
    space = rows.attached(Workspace)
    band, (index, damping) = space.band, space.free
    scores, sums = np.empty(len(index)), np.zeros(len(vector))
    score_rows(band.X, index, band.centre, vector, scores)
    add_rows(band.X, index, band.centre, scores * damping, sums)
    return sums
