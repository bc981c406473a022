"""Working-set decomposition: float32 finds the way, float64 has the last word."""

import math
import time
from itertools import count
from typing import Any

import numpy as np

from rampsvm.kernels.block import Block
from rampsvm.kernels.cache import WORTH_CACHING, CachedPanels
from rampsvm.kernels.gram import Gram, Panels, Targets
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.kernel import coarse
from rampsvm.solvers.kernel.dual import DualSolver, Headway
from rampsvm.solvers.kernel.loops import (
    choose_working_set,
    extremes,
    make_feasible,
    may_move,
    to_box,
)
from rampsvm.solvers.kernel.scores import Evaluation
from rampsvm.solvers.rows import Rows
from rampsvm.theory.certificate import Stop
from rampsvm.theory.evidence import row_residuals

_MOST_FREE = 2560  # in a working set, which with its violators must stay under simd.TAG_LIMIT
_MOST_NEW = 512
_REDUCTION = 0.1  # of the spread, that a block is solved to
_FIRST_REACH = 0.25
_NO_ROWS = np.empty(0, np.intp)


class KernelSolver(DualSolver):
    """`memory` bounds the bytes spent on cached kernel values."""

    def __init__(
        self,
        rows: Rows,
        gram: Gram,
        clock: Clock,
        workers: Workers,
        max_iter: float = math.inf,
        *,
        memory: float = 2e8,
        shrinking: bool = True,
    ) -> None:
        super().__init__(rows, gram, clock, workers, max_iter)
        self.memory, self.shrinking = memory, shrinking
        self._dtype: Any = np.float32 if gram.single_precision else np.float64
        self._evaluation = Evaluation(gram, rows.index, workers)
        self._everyone: Targets | None = None
        self._misled = 0  # checks in a row at which float32 had drifted past the tolerance
        self._seconds = self._values = 0.0  # spent on kernel values, and how many they gave
        # How many free rows a working set may hold.
        self._n_free = 128 if gram.cycles > WORTH_CACHING else 384

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self.rows.alpha, self.intercept = alpha.copy(), intercept
        self._choose_precision(alpha)
        self.rows.score = self._evaluate(self.rows.sign * alpha) + intercept

    def refresh(self, tol: float) -> None:
        rows, evaluation = self.rows, self._evaluation
        beta = rows.sign * rows.alpha
        if (
            self._dtype is np.float64
            or tol < 1e-6
            or not evaluation.redo_in_float64(beta, self._doubtful(self._evaluate(beta), tol))
        ):
            evaluation.redo_in_float64(beta, np.arange(len(beta)))
        score = evaluation.sums + self.intercept
        if self._dtype is np.float32:
            drift = np.abs(score - rows.score)[(rows.alpha > 0) & (rows.alpha < rows.price)]
            self._misled = self._misled + 1 if drift.max(initial=0.0) > tol / 2 else 0
            if self._misled == 3:
                self._use_float64()
        rows.score, self.score_error = score, self._float64_error(rows.multipliers())

    def _doubtful(self, sums: Floats, tol: float) -> Indices:
        """The rows on which float32's error could change the verdict."""
        rows, error = self.rows, self._evaluation.error
        violation = 1.0 - rows.sign * (sums + self.intercept)
        residuals = row_residuals(violation, rows.multipliers(), rows.price, self.mu)
        doubtful = (np.abs(violation) <= error + tol) & (residuals + error > tol)
        if self.mu < math.inf:
            # The row nearest the kink sets `max_step`, however far from it that is.
            distance = np.where(rows.price > 0, np.abs(violation - self.mu), math.inf)
            doubtful |= distance - error <= (distance + error).min() + tol
            if rows.twin is not None:
                doubtful |= (rows.twin >= 0) & doubtful[rows.twin]
        return doubtful.nonzero()[0]

    def _minimise(self, tol: float) -> Stop | None:
        rows, cost = self.rows, self.rows.cost
        self._choose_precision(cost)
        if len(cost) >= coarse.FEWEST_ROWS and self.mu == math.inf and not rows.alpha.any():
            self._start_coarsely(cost)
        pull, beta, low, high, feasible = to_box(
            rows.sign, cost, rows.alpha, rows.score, self.intercept
        )
        if not feasible:
            start = beta.copy()
            make_feasible(beta, pull, low, high)
            pull -= _product(self._all_targets(), rows, beta - start, self.workers)

        reach = _FIRST_REACH
        for attempt in count(1):
            stop, complete = self._descend(pull, beta, low, high, tol, reach)
            if (stop == "stalled" or attempt == 8) and self._dtype is np.float32:
                self._use_float64()
                stop, complete = None, False
            free = ((low < beta) & (beta < high)).nonzero()[0]
            goal = self._goal(tol, len(free))
            finer_than_float32 = goal < tol / 10 and self._dtype is np.float32
            if not complete or finer_than_float32:
                self._evaluate(beta)
                if finer_than_float32:
                    self._evaluation.redo_in_float64(beta, free)
                pull = rows.sign - self._evaluation.sums
            top, bottom = extremes(pull, beta, low, high)
            # Fresh sums differ a little from the running ones, however often we go round.
            if stop or top - bottom <= goal + min(goal, tol / 2):
                break
            if attempt == 30:
                stop = "stalled"
                break
            reach = min(reach, 0.0) - 0.5
        self._settle(pull, beta, top, bottom)
        return stop

    def _start_coarsely(self, cost: Floats) -> None:
        """Guess from a sample, and settle the rows near the margin; or leave the rows be."""
        if not self.shrinking or self.gram.cycles > WORTH_CACHING or cost.max() == math.inf:
            return
        rows, sample = self.rows, self._solver_for(coarse.sample_of(self.rows, cost))
        finished = sample.solve(coarse.ROUGH)
        self.n_iter = sample.n_iter
        if not (finished and coarse.overlaps(sample.rows)):
            return
        self._seconds, self._values = sample._seconds, sample._values
        if (
            3 * self._seconds_to_score(np.count_nonzero(sample.rows.alpha))
            > self.clock.seconds_left
        ):
            return
        sums = _product(
            self._all_targets(), sample.rows, sample.rows.sign * sample.rows.alpha, self.workers
        )
        beta, near = coarse.guess(1 - rows.sign * (sums + sample.intercept), rows.sign, cost)
        if len(near) < 64 or abs(beta.sum()) > 1e-12 * np.abs(beta).sum():
            return
        if 3 * self._seconds_to_score(np.count_nonzero(beta)) > self.clock.seconds_left:
            return  # the guess cannot be taken up in parts
        band = self._solver_for(Rows(rows.X, rows.index[near], rows.sign[near], cost[near]))
        pull = band.rows.sign - _product(band._all_targets(), rows, beta, self.workers)
        bound, moving = (rows.sign * cost)[near], beta[near]
        low, high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        band._descend(pull, moving, low, high, coarse.ROUGH, _FIRST_REACH)
        beta[near], self.n_iter, self._n_free = moving, band.n_iter, band._n_free
        self.start_from(np.abs(beta), 0.0)

    def _solver_for(self, rows: Rows) -> "KernelSolver":
        solver = KernelSolver(rows, self.gram, self.clock, self.workers, self.max_iter)
        solver.n_iter = self.n_iter
        return solver

    def _descend(
        self, pull: Floats, all_beta: Floats, low: Floats, high: Floats, tol: float, reach: float
    ) -> tuple[Stop | None, bool]:
        """Work until the rows still in play are optimal, setting aside those that look settled.

        A row is set aside when its pull is short of the extreme on the wrong side, or past it by
        under `reach` times the spread. Overwrites `all_beta`, and says whether `pull` was kept up
        to date for every row.
        """
        n, beta, index = len(all_beta), all_beta, self.rows.index
        active, working = np.arange(n), _NO_ROWS
        targets, headway = self._all_targets(), Headway(self._float64_error(high - low))
        stop: Stop | None = None
        while not stop:
            working, n_free, top, bottom = choose_working_set(
                pull, beta, low, high, working, self._n_new(targets, len(active)), self._n_free
            )
            spread, goal = top - bottom, self._goal(tol, n_free)
            if spread <= goal or (stop := self._limit_reached(spread)):
                break
            if self._may_shrink(len(active), targets):
                keep = may_move(
                    pull, beta, low, high, top - reach * spread, bottom + reach * spread
                )
                keep[working] = True
                if 64 <= np.count_nonzero(keep) < 0.8 * len(active):
                    all_beta[active], kept = beta, keep.nonzero()[0]
                    working = np.searchsorted(kept, working)
                    active, index, pull = active[kept], index[kept], pull[kept]
                    beta, low, high = beta[kept], low[kept], high[kept]
                    del targets  # before the next takes its memory
                    targets = self._targets(index)

            latest_first, working = working, np.sort(working)
            K = Block.complete(targets.block(working, self.workers))
            before, pulled, steps = beta[working], pull[working], self.n_iter
            target = max(0.9 * goal, _REDUCTION * spread)
            after = self._solve_block(K, pulled, before, low[working], high[working], target)
            beta[working] = after
            change = after - before
            moved = change.nonzero()[0]
            began = time.monotonic()
            pull -= targets.product(index[working[moved]], change[moved], self.workers)
            self._seconds += time.monotonic() - began
            self._values += len(moved) * len(active)

            # Many steps mean that the free rows interact strongly, and are best solved together.
            if self.n_iter - steps > 3 * len(working) and len(working) > self._n_free:
                self._n_free = min(self._n_free * 3 // 2, _MOST_FREE)
            gain = float(change @ (pulled + pull[working] - (top + bottom))) / 2
            if headway.stalled(spread, gain, np.abs(after).sum()):
                stop = "stalled"
            elif self._dtype is np.float64:
                all_beta[active] = beta
                if self._float64_error(np.abs(all_beta)) > min(spread / 2, 1.0):
                    stop = "stalled"
            if self.clock.deadline < math.inf:  # the certificate will score all the rows afresh
                all_beta[active] = beta
                n_moved = np.count_nonzero(all_beta != self._evaluation.beta)
                if self._seconds_to_score(n_moved) > self.clock.seconds_left:
                    stop = stop or "max_time"
            working = latest_first
        all_beta[active] = beta
        return stop, len(active) == n

    def _seconds_to_score(self, n_terms: int | np.intp) -> float:
        """For every row, at the pace so far."""
        return self._seconds / max(self._values, 1) * int(n_terms) * len(self.rows.sign)

    def _n_new(self, targets: Targets, n_active: int) -> int:
        """How many violators to take from each end. Each new one costs a cache a row."""
        if isinstance(targets, CachedPanels):
            return min(max(targets.n_stored // 12, 48), 192)
        return int(max(min(2.5 * math.sqrt(n_active), _MOST_NEW), 64))

    def _may_shrink(self, n_active: int, targets: Targets) -> bool:
        if not self.shrinking or n_active < 512 or n_active * self.gram.cycles < 1500:
            return False
        # While the cache has room, each value is computed once; shrinking would discard it.
        return not isinstance(targets, CachedPanels) or targets.full

    def _targets(self, index: Indices) -> Targets:
        targets = self.gram.targets(index, self._dtype)
        if isinstance(targets, Panels) and self.gram.cycles > WORTH_CACHING:
            return CachedPanels(targets, len(index), self.memory / 2)
        return targets

    def _all_targets(self) -> Targets:
        if self._everyone is None:
            self._everyone = self._targets(self.rows.index)
        return self._everyone

    def _evaluate(self, beta: Floats) -> Floats:
        self._evaluation.move_to(beta, self._all_targets(), self._dtype)
        return self._evaluation.sums

    def _choose_precision(self, cost: Floats) -> None:
        """Leave float32 where its error in one term of a score could rival the margin."""
        if self._dtype is np.float32 and cost.mean() * self._magnitude.mean() ** 2 > 1e5:
            self._use_float64()

    def _use_float64(self) -> None:
        self._dtype, self._everyone = np.float64, None
        self._evaluation = Evaluation(self.gram, self.rows.index, self.workers)


def _product(targets: Targets, rows: Rows, weights: Floats, workers: Workers) -> Floats:
    sources = weights.nonzero()[0]
    return targets.product(rows.index[sources], weights[sources], workers)
