"""The search for the best minimum: descents from as many starts as the problem's size affords."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.searches.ramp import starts
from rampsvm.searches.ramp.descent import descend, descend_with_momentum
from rampsvm.searches.ramp.population import best_kept_rows
from rampsvm.searches.ramp.solver import RampSolver
from rampsvm.searches.ramp.state import SYMMETRIC_MU, RampRows
from rampsvm.solvers.rows import Rows, sum_by_sign

# At an effort of 1, further descents may visit this many rows in all. A primal engine's rounds
# are cheaper, and it counts values (rows × columns), within limits.
_ROWS_FOR_RESTARTS, _MOST_RESTARTS = 2000, 8
_VALUES_FOR_RESTARTS, _PRIMAL_ROWS_FOR_RESTARTS = 5e5, (500, 10_000)
_ROWS_FOR_POPULATION, _MOST_ROWS_FOR_POPULATION = 300, 2000  # at an effort of 1, and at any
_SAMPLE, _SAMPLE_PER_COLUMN = 3000, 20  # rows from which a start is made
_FINEST_SEARCH = 1e-3
# Tolerances and widths, as fractions of μ or, if that is less, of the margin's width.
_FIRST_SOLVE, _ROUGH = 0.2, 0.01
_FLIP_WIDTHS = 0.15 * 0.6 ** np.arange(4)
_RESTART_WIDTHS = 0.15 * 0.7 ** np.arange(7)
_FALLING_LEVELS = (3.0, 2.0, 1.5, 1.2)
_GOLDEN = 0.618  # its multiples spread evenly over 0 to 1, however many there are
_PLATEAU = 0.05  # of the rows, tied on the kink
# A sample may drop outliers if it has many support vectors, few free ones and no rare class.
_ROWS_WORTH_SAMPLING, _LEAST_SAMPLED = 20_000, 1 / 8
_MANY_SUPPORT, _MANY_FREE, _RARE_CLASS, _SAMPLE_SLACK = 0.2, 0.05, 0.1, 0.2


def search_ramp(ramp: RampSolver, tol: float, *, effort: float, warm: bool) -> None:
    """Leave the solver near a good minimum, uncertified, unless it is stopped on the way.

    `warm` only descends from the solver's state, and an `effort` of 0 from the hinge solution.
    """
    n_rows, *costs = ramp.hinge.summed(_count_rows_and_costs)
    if warm or effort == 0 or min(costs) == 0:
        value = descend(ramp, tol)
    else:
        value = _MultiStart(ramp, tol, effort, n_rows).run()
    constant_is_as_good = 0 < ramp.mu * min(costs) <= value * (1 + 1e-12) < math.inf
    if constant_is_as_good and (effort > 0 or ramp.mu >= SYMMETRIC_MU) and not ramp.hinge.stopped:
        _challenge_constant(ramp, tol, costs)


def _challenge_constant(ramp: RampSolver, tol: float, costs: Sequence[float]) -> None:
    """Give up the cheaper class only if the descent from the hinge solution does no better."""
    constant = ramp.mu * min(costs)
    for precision in (tol, tol / 100) if ramp.mu >= SYMMETRIC_MU else (tol,):
        ramp.hinge.apply(starts.keep_all)
        if not constant * (1 - 1e-12) <= descend(ramp, precision) < math.inf or ramp.hinge.stopped:
            return
    ramp.hinge.apply(starts.keep_class, 1.0 if costs[1] > costs[0] else -1.0)
    ramp.solve(tol)


class _MultiStart:
    def __init__(self, ramp: RampSolver, tol: float, effort: float, n_rows: float) -> None:
        self.ramp, self.hinge, self.effort, self.n_rows = ramp, ramp.hinge, effort, n_rows
        self.n_columns = self.hinge.merged(max, starts.count_columns)
        self.far_rows_have_leverage = not self.hinge.traits.bounded and self.n_columns > 0
        self.tol = max(tol, _FINEST_SEARCH)
        self.unit = min(ramp.mu, SYMMETRIC_MU)
        self.rough = max(self.tol, _ROUGH * self.unit)
        self.sampled = min(max(_SAMPLE, _SAMPLE_PER_COLUMN * self.n_columns) / n_rows, 1.0)
        self.best, self.at_best = math.inf, True
        # Whatever the limits, half is left for finishing the best point.
        self.clock = self.hinge.clock.share(0.5)
        self.last_iteration = (self.hinge.n_iter + self.hinge.max_iter) / 2

    def run(self) -> float:
        """Leave the solver at the best point found, and return its objective."""
        rows: float = _ROWS_FOR_RESTARTS
        if self.hinge.traits.primal:
            fewest, most = _PRIMAL_ROWS_FOR_RESTARTS
            rows = min(max(_VALUES_FOR_RESTARTS / max(self.n_columns, 1), fewest), most)
        restarts = max(self.effort * min(rows / self.n_rows, _MOST_RESTARTS), self.effort - 1)
        if restarts < 1:
            self._search_briefly()
        else:
            self._search_thoroughly(int(restarts) + 1)
        self._return_to_best()
        return self.best

    def _search_briefly(self) -> None:
        """One descent, and others only while they look like overtaking it."""
        self._from_hinge()
        self._offer(descend_with_momentum(self.ramp, self.rough))
        if self.far_rows_have_leverage and self._may_go_on():
            self._from_central(0.75, by_class=True)
            self._offer(descend_with_momentum(self.ramp, self.rough, self.best))
            self._return_to_best()
            # A few binary columns can hold f at exactly ±1, with no slope to show a way down.
            tied = self.hinge.summed(starts.count_near_kink, self.ramp.mu, self.rough)
            if tied > _PLATEAU * self.n_rows and self._may_go_on():
                self._from_means()
                self._offer(descend_with_momentum(self.ramp, self.rough, self.best))

    def _search_thoroughly(self, n_starts: int) -> None:
        ramp = self.ramp
        self._offer(descend(ramp, self.tol))
        if self.best <= ramp.mu * self.hinge.merged(min, _least_cost):
            return  # dropping any row would cost more, so this is the global minimum
        for start in islice(self._starts(), n_starts):
            if not self._may_go_on():
                return
            start()
            value = descend_with_momentum(ramp, self.rough)
            self._offer(value if self.hinge.stopped else descend(ramp, self.tol))
        most = min(_ROWS_FOR_POPULATION * math.sqrt(self.effort), _MOST_ROWS_FOR_POPULATION)
        if self.n_rows <= most and self._may_go_on():
            self._search_population()

    def _starts(self) -> Iterable[Callable[[], None]]:
        """Ways to set out on a descent, the most promising first."""
        yield self._from_hinge
        if self.far_rows_have_leverage:
            yield partial(self._from_central, 0.75, by_class=True)
            yield self._from_means
            yield partial(self._from_central, 0.75, by_class=False)
            yield partial(self._from_central, 0.5, by_class=True)
        yield self._from_falling_level
        for turn in count():
            yield partial(self._from_best, 4 ** (turn * _GOLDEN % 1) * _RESTART_WIDTHS)

    def _from_hinge(self) -> None:
        if not self._drop_by_sample():
            self.hinge.apply(starts.keep_all)
        self._solve(_FIRST_SOLVE)
        if (mu := self.ramp.mu) < SYMMETRIC_MU:  # rows that hinge loss barely misses deserve time
            for level in (SYMMETRIC_MU, (SYMMETRIC_MU + mu) / 2):
                self._step(level, 0.0, 1 / 8)
        if self.hinge.traits.primal:  # it follows no single row far, so wide flips only mislead
            self._flip_near_kink(_FLIP_WIDTHS[2:])
        else:
            self._flip_near_kink(_FLIP_WIDTHS * min(SYMMETRIC_MU / self.unit, 2))

    def _drop_by_sample(self) -> bool:
        """Where a sample can be trusted to, let it drop the outliers before they cost any work.

        Each would be a support vector of the hinge solution, and need its row of kernel values.
        """
        hinge = self.hinge
        if self.n_rows < _ROWS_WORTH_SAMPLING or hinge.n_iter > 0 or hinge.traits.primal:
            return False
        hinge.apply(starts.keep_sample, max(_SAMPLE / self.n_rows, _LEAST_SAMPLED))
        self._solve(_FIRST_SOLVE)
        n_rows, n_support, n_free, n_positive = hinge.summed(starts.count_roles)
        worth_it, overfitted = n_support > _MANY_SUPPORT * n_rows, n_free > _MANY_FREE * n_rows
        may_miss_a_rare_class = min(n_positive, n_rows - n_positive) < _RARE_CLASS * n_rows
        if not worth_it or overfitted or may_miss_a_rare_class or hinge.stopped:
            return False
        self.ramp.reassign(max(self.ramp.mu, SYMMETRIC_MU) - _SAMPLE_SLACK)
        return True

    def _from_central(self, share: float, by_class: bool) -> None:
        self.hinge.apply(starts.keep_central, self.sampled, share, by_class)
        self._solve(_FIRST_SOLVE)

    def _from_means(self) -> None:
        self.hinge.apply(starts.keep_by_means, self.sampled)
        self._solve(_FIRST_SOLVE)

    def _from_falling_level(self) -> None:
        """Continuation: the worst rows go first."""
        self.hinge.apply(starts.keep_all)
        self._solve(_FIRST_SOLVE)
        for factor in _FALLING_LEVELS:
            self._step(factor * self.ramp.mu, 0.0, _FIRST_SOLVE / 4)

    def _from_best(self, widths: Iterable[float]) -> None:
        self._return_to_best()
        self._flip_near_kink(widths)

    def _flip_near_kink(self, widths: Iterable[float]) -> None:
        """Move every row within a narrowing distance of the kink to its other side.

        These are the rows that the prox would move at a step too long for P-stationarity. One
        that the model then follows ends up further away and stays; the others come back.
        """
        for width in widths:
            self._step(self.ramp.mu, -width * self.unit, width)

    def _step(self, level: float, band: float, relative_tol: float) -> None:
        if not self.hinge.stopped:
            self.ramp.reassign(level, band)
            self._solve(relative_tol)

    def _solve(self, relative_tol: float) -> None:
        self.ramp.solve(max(relative_tol * self.unit, self.tol))

    def _search_population(self) -> None:
        ramp, hinge = self.ramp, self.hinge
        self._return_to_best()
        listed = zip(*hinge.gather(_list_rows), strict=True)
        places, sign, cost, diagonal, kept = map(np.concatenate, listed)
        if len(np.unique(sign)) < 2:  # twins have cancelled a whole class
            return
        gram = hinge.inner_products(places, places) + np.diag(diagonal)
        better = best_kept_rows(gram, sign, cost, ramp.mu, kept, self.effort, hinge.clock)
        if (better != kept).any():
            ramp.place(places[better], True)
            ramp.place(places[~better], False)
            self._offer(descend(ramp, self.tol))

    def _may_go_on(self) -> bool:
        within_limits = self.clock.seconds_left > 0 and self.hinge.n_iter < self.last_iteration
        return within_limits and not self.hinge.stopped

    def _offer(self, value: float) -> None:
        if self.hinge.stopped == "stalled":  # a point that cannot be finished is a last resort
            value = math.inf
        self.at_best = value < self.best or self.best == math.inf
        if self.at_best:
            self.best = value
            self.ramp.save("best")

    def _return_to_best(self) -> None:
        if not self.at_best:
            self.ramp.restore("best")
            self.at_best = True
            if self.hinge.stopped == "stalled":  # on a way that is now abandoned
                self.hinge.stopped = None


def _count_rows_and_costs(rows: Rows) -> tuple[float, float, float]:
    """The rows with a cost, and each class's total."""
    cost = rows.attached(RampRows).full_cost
    return int(np.count_nonzero(cost)), *sum_by_sign(rows.sign, cost)


def _least_cost(rows: Rows) -> float:
    cost = rows.attached(RampRows).full_cost
    return float(cost.min(initial=math.inf, where=cost > 0))


def _list_rows(rows: Rows) -> tuple[Indices, Floats, Floats, Floats, Mask]:
    ramp = rows.attached(RampRows)
    own = np.flatnonzero(ramp.net_cost)
    diagonal = np.zeros(len(own)) if rows.diagonal is None else rows.diagonal[own]
    return rows.first_row + own, rows.sign[own], ramp.net_cost[own], diagonal, ramp.kept[own]
