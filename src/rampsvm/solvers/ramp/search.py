"""The search for the best minimum: as many starts as the problem's size affords."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.solvers.ramp import starts
from rampsvm.solvers.ramp.descent import coast, descend, place, regroup
from rampsvm.solvers.ramp.population import best_kept_rows
from rampsvm.solvers.rows import Rows, sum_by_class
from rampsvm.solvers.seam import Solver

# At an effort of 1:
_ROWS_OF_SPARE_DESCENTS = 2000  # a problem of a tenth as many rows gets ten
_ROWS_FOR_POPULATION = 300

_MOST_SPARE_DESCENTS = 8
_MOST_ROWS_FOR_POPULATION = 2000
_SAMPLE, _ROWS_WORTH_SAMPLING = 3000, 20000
_ROUGH = 0.01
_SHAKES = 0.15 * 0.6 ** np.arange(4)  # as fractions of μ


def search_ramp(solver: Solver, mu: float, tol: float, *, effort: float, warm: bool) -> bool:
    """Leave the solver near a good minimum, uncertified. False if it was stopped on the way.

    `warm` only descends from the solver's state, and an `effort` of 0 from the hinge solution.
    """
    solver.mu = mu
    columns, *totals = zip(*solver.each(_prepare, mu), strict=True)
    n_rows, *prices = map(sum, totals)
    if not warm:
        solver.each(starts.keep_all)
    if warm or effort == 0 or min(prices) == 0:
        value = descend(solver, tol)
    else:
        value = _Search(solver, tol, effort, n_rows, max(columns)).run()
    constant_is_as_good = 0 < mu * min(prices) <= value * (1 + 1e-12) < math.inf
    if constant_is_as_good and (effort > 0 or mu >= 2) and not solver.stopped:
        _challenge_constant(solver, tol, prices)
    return solver.stopped is None


def _prepare(rows: Rows, mu: float) -> tuple[float, ...]:
    """Counts the columns and the rows with a price, and totals each class's price."""
    rows.cancel_twins = mu == 2
    prices = sum_by_class(rows.sign, rows.price)
    return starts.count_columns(rows), int(np.count_nonzero(rows.price)), *prices


def _challenge_constant(solver: Solver, tol: float, prices: Sequence[float]) -> None:
    """Give up the cheaper class only if the descent from the hinge solution does no better."""
    constant = solver.mu * min(prices)
    for precision in (tol, tol / 100) if solver.mu >= 2 else (tol,):
        solver.each(starts.keep_all)
        if not constant * (1 - 1e-12) <= descend(solver, precision) < math.inf or solver.stopped:
            return
    solver.each(starts.keep_class, 1.0 if prices[1] > prices[0] else -1.0)
    solver.solve(tol)


class _Search:
    def __init__(
        self, solver: Solver, tol: float, effort: float, n_rows: float, n_columns: float
    ) -> None:
        self.solver, self.effort, self.n_rows, self.n_columns = solver, effort, n_rows, n_columns
        self.uses_features = solver.unbounded and n_columns > 0
        self.tol = max(tol, 1e-3)
        self.unit = min(solver.mu, 2.0)
        self.sampled = min(max(_SAMPLE, 20 * n_columns) / n_rows, 1.0)
        self.best, self.at_best = math.inf, True
        # Whatever the limits, half is left for finishing the best point.
        self.last_moment = (time.monotonic() + solver.clock.deadline) / 2
        self.last_iteration = (solver.n_iter + solver.max_iter) / 2

    def run(self) -> float:
        """Leave the solver at the best point found, and return its objective."""
        affordable: float = _ROWS_OF_SPARE_DESCENTS
        if self.solver.coef is not None:  # a linear engine's rounds are cheap, with few columns
            affordable = min(5 * affordable, max(5e5 / max(self.n_columns, 1), affordable / 4))
        spare = self.effort * min(affordable / self.n_rows, _MOST_SPARE_DESCENTS)
        spare = max(spare, self.effort - 1)
        if spare < 1:
            self._search_briefly()
        else:
            self._search_thoroughly(int(spare) + 1)
        self._return_to_best()
        return self.best

    def _search_briefly(self) -> None:
        """One descent, and others only while they look like overtaking it."""
        solver, rough = self.solver, max(self.tol, _ROUGH * self.unit)
        self._from_hinge()
        self._offer(coast(solver, rough))
        if self.uses_features and self._may_go_on():
            self._from_central(0.75, True)
            self._offer(coast(solver, rough, self.best))
            self._return_to_best()
            # A few binary columns can hold f at exactly ±1, with no slope to show a way down.
            on_plateau = sum(solver.each(starts.count_near_kink, solver.mu, rough))
            if on_plateau > 0.05 * self.n_rows and self._may_go_on():
                self._from_means()
                self._offer(coast(solver, rough, self.best))

    def _search_thoroughly(self, n_starts: int) -> None:
        solver = self.solver
        self._offer(descend(solver, self.tol))
        if self.best <= solver.mu * min(solver.each(_least_price)):
            return  # dropping any row would cost more, so this is the global minimum
        for start in islice(self._starts(), n_starts):
            if not self._may_go_on():
                return
            start()
            value = coast(solver, max(self.tol, _ROUGH * self.unit))
            self._offer(value if solver.stopped else descend(solver, self.tol))
        most = min(_ROWS_FOR_POPULATION * math.sqrt(self.effort), _MOST_ROWS_FOR_POPULATION)
        if self.n_rows <= most and self._may_go_on():
            self._breed()

    def _starts(self) -> Iterable[Callable[[], None]]:
        """Ways to set out on a descent, the most promising first."""
        yield self._from_hinge
        if self.uses_features:
            yield partial(self._from_central, 0.75, True)
            yield self._from_means
            yield partial(self._from_central, 0.75, False)
            yield partial(self._from_central, 0.5, True)
        yield self._from_falling_level
        for turn in count():
            strength = 4 ** (turn * 0.618 % 1)  # spread evenly, however many turns there are
            yield partial(self._from_best, strength * _SHAKES[0] * 0.7 ** np.arange(7))

    def _from_hinge(self) -> None:
        if not self._drop_by_sample():
            self.solver.each(starts.keep_all)
        self._solve(self.unit / 5)
        if (mu := self.solver.mu) < 2:  # rows that the hinge solution barely misses deserve time
            for level in (2.0, 1 + mu / 2):
                self._step(level, 0.0, self.unit / 8)
        # A linear model follows no single row far, so wide moves only mislead it.
        linear = self.solver.coef is not None
        self._shake(_SHAKES[2:] if linear else _SHAKES * min(2 / self.unit, 2))

    def _drop_by_sample(self) -> bool:
        """Where a sample can be trusted to, let it drop the outliers before they cost any work.

        Each would be a support vector of the hinge solution, and need its row of kernel values.
        """
        solver = self.solver
        already_solved, linear = solver.n_iter > 0, solver.coef is not None
        if self.n_rows < _ROWS_WORTH_SAMPLING or already_solved or linear:
            return False
        solver.each(starts.keep_sample, max(_SAMPLE / self.n_rows, 1 / 8))
        self._solve(self.unit / 5)
        n_rows, n_support, n_free, n_positive = np.sum(solver.each(starts.count_roles), axis=0)
        worth_it, overfitted = n_support > 0.2 * n_rows, n_free > 0.05 * n_rows
        may_miss_a_rare_class = min(n_positive, n_rows - n_positive) < 0.1 * n_rows
        if not worth_it or overfitted or may_miss_a_rare_class or solver.stopped:
            return False
        regroup(solver, max(solver.mu, 2.0) - 0.2)
        return True

    def _from_central(self, share: float, by_class: bool) -> None:
        self.solver.each(starts.keep_central, self.sampled, share, by_class)
        self._solve(self.unit / 5)

    def _from_means(self) -> None:
        self.solver.each(starts.keep_by_means, self.sampled)
        self._solve(self.unit / 5)

    def _from_falling_level(self) -> None:
        self.solver.each(starts.keep_all)
        self._solve(self.unit / 5)
        for factor in (3.0, 2.0, 1.5, 1.2):
            self._step(factor * self.solver.mu, 0.0, self.unit / 20)

    def _from_best(self, shakes: Iterable[float]) -> None:
        self._return_to_best()
        self._shake(shakes)

    def _shake(self, widths: Iterable[float]) -> None:
        """Move every row within a narrowing distance of the kink to its other side.

        These are the rows that the prox would move at a step too long for P-stationarity. One
        that the model then follows ends up further away and stays; the others come back.
        """
        for width in widths:
            self._step(self.solver.mu, -width * self.unit, width * self.unit)

    def _step(self, level: float, band: float, tol: float) -> None:
        if not self.solver.stopped:
            regroup(self.solver, level, band)
            self._solve(tol)

    def _solve(self, tol: float) -> None:
        self.solver.solve(max(tol, self.tol))

    def _breed(self) -> None:
        solver = self.solver
        self._return_to_best()
        places, sign, price, kept = map(np.concatenate, zip(*solver.each(_list_rows), strict=True))
        if len(np.unique(sign)) < 2:  # twins have cancelled a whole class
            return
        gram = solver.inner_products(places, places)
        better = best_kept_rows(gram, sign, price, solver.mu, kept, self.effort, solver.clock)
        if (better != kept).any():
            solver.each(place, places[better], True)
            solver.each(place, places[~better], False)
            self._offer(descend(solver, self.tol))

    def _may_go_on(self) -> bool:
        return (
            not self.solver.stopped
            and time.monotonic() < self.last_moment
            and self.solver.n_iter < self.last_iteration
        )

    def _offer(self, value: float) -> None:
        if self.solver.stopped == "stalled":  # a point that cannot be finished is a last resort
            value = math.inf
        self.at_best = value < self.best or self.best == math.inf
        if self.at_best:
            self.best = value
            self.solver.save("best")

    def _return_to_best(self) -> None:
        if not self.at_best:
            self.solver.restore("best")
            self.at_best = True
            if self.solver.stopped == "stalled":  # on a way that is now abandoned
                self.solver.stopped = None


def _least_price(rows: Rows) -> float:
    return float(rows.price.min(initial=math.inf, where=rows.price > 0))


def _list_rows(rows: Rows) -> tuple[Indices, Floats, Floats, Mask]:
    stake = rows.price - rows.cancelled
    own = np.flatnonzero(stake)
    return rows.first_row + own, rows.sign[own], stake[own], rows.kept[own]
