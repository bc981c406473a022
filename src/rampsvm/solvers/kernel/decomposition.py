"""Working-set decomposition with shrinking, after Joachims's SVMlight (1999).

float32 finds the way, and float64 has the last word.
"""

import math
import time
from itertools import count
from typing import Any

import numpy as np

from rampsvm.kernels.block import KernelBlock
from rampsvm.kernels.cache import WORTH_CACHING, CachedPanels
from rampsvm.kernels.gram import Gram, Panels, Targets
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.kernel import coarse
from rampsvm.solvers.kernel.dual import AIM, KernelSolver, StallDetector
from rampsvm.solvers.kernel.scores import Evaluation
from rampsvm.solvers.kernel.smo import choose_working_set, extremes, make_feasible, may_move
from rampsvm.solvers.problem import DualProblem
from rampsvm.theory.certificate import Stop

# A working set holds free rows, and violators from each end. Together they must stay under
# simd.TAG_LIMIT. Where values are cached each new row costs a line of the cache, so it has fewer.
_FIRST_FREE, _FIRST_FREE_CACHED, _MOST_FREE = 384, 128, 2560
_VIOLATORS, _VIOLATORS_PER_ROOT_OF_ROWS = (64, 512), 2.5
_VIOLATORS_CACHED, _STORED_PER_VIOLATOR = (48, 192), 12
_REDUCTION = 0.1  # of the KKT gap, that a block is solved to
_MANY_STEPS_PER_ROW = 3  # mean that the free rows interact strongly, and are best solved together
# A diagonal can leave far more rows free than a working set holds. Near rows interact the most, so
# the set is then a worst violator's neighbours, as in a multiplicative Schwarz method.
_MANY_FREE, _NEIGHBOURS = 4000, 800

# Shrinking starts bold, and grows timid each time that a row it set aside was needed.
_FIRST_SHRINK_INSET, _SHRINK_INSET_STEP = 0.25, 0.5
# It packs the active rows anew, which pays only for enough work and a clear reduction.
_ROWS_TO_SHRINK, _CYCLES_TO_SHRINK, _SHRUNK_SHARE, _FEWEST_ACTIVE = 512, 1500, 0.8, 64

# float32 is left after so many rounds, or misleading checks in a row; or where one term of a
# score is so large that its error could rival the margin. It cannot certify a finer `tol`.
_ROUNDS_IN_FLOAT32, _CHECKS_IN_FLOAT32, _LARGEST_TERM, _FINEST_IN_FLOAT32 = 8, 3, 1e5, 1e-6
_MOST_ROUNDS = 30
_EVALUATIONS_IN_COARSE_START = 3  # of all the rows, none of which can be cut short


class DecompositionSolver(KernelSolver):
    """`memory` bounds the bytes spent on cached kernel values."""

    def __init__(
        self,
        problem: DualProblem,
        gram: Gram,
        clock: Clock,
        workers: Workers,
        max_iter: float,
        *,
        memory: float = 2e8,
        shrinking: bool = True,
    ) -> None:
        super().__init__(problem, gram, clock, workers, max_iter)
        self._memory, self._shrinking = memory, shrinking
        self._dtype: Any = np.float32 if gram.single_precision else np.float64
        self._evaluation = Evaluation(gram, problem.index, workers)
        self._everyone: Targets | None = None
        self._misled = 0  # checks in a row at which float32 had drifted past the tolerance
        self._seconds = self._values = 0.0  # spent on kernel values, and how many they gave
        # A diagonal makes most rows support vectors, and each one's values are needed many times.
        all_fit = problem.diagonal is not None and 8 * len(problem.sign) ** 2 < memory
        self._works_locally = problem.diagonal is not None and gram.is_bounded and gram.definite
        self._caches = gram.cycles > WORTH_CACHING or all_fit
        self._most_free = _FIRST_FREE_CACHED if gram.cycles > WORTH_CACHING else _FIRST_FREE

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self._rows.alpha, self.intercept = alpha.copy(), intercept
        self._choose_precision(alpha)
        self._rows.score = self._evaluate(self._rows.sign * alpha) + intercept

    def refresh(self, tol: float, conditions: Conditions = DUAL) -> float:
        rows, evaluation = self._rows, self._evaluation
        beta, trusted = rows.sign * rows.alpha, False
        if self._dtype is np.float32 and tol >= _FINEST_IN_FLOAT32:
            violation = rows.net_margin - rows.sign * (self._evaluate(beta) + self.intercept)
            undecided = conditions.undecided(rows, violation, evaluation.error, tol)
            trusted = evaluation.redo_in_float64(beta, undecided.nonzero()[0])
        if not trusted:
            evaluation.redo_in_float64(beta, np.arange(len(beta)))
        score = evaluation.sums + self.intercept
        if self._dtype is np.float32:
            drift = np.abs(score - rows.score)[(rows.alpha > 0) & (rows.alpha < rows.cost)]
            self._misled = self._misled + 1 if drift.max(initial=0.0) > tol / 2 else 0
            if self._misled == _CHECKS_IN_FLOAT32:
                self._use_float64()
        rows.score = score
        return self._float64_error(conditions.multipliers(rows))

    def _minimise(self, tol: float, intermediate: bool) -> Stop | None:
        rows, self._intermediate = self._rows, intermediate
        self._choose_precision(rows.cost)
        if not (intermediate or rows.alpha.any()):
            self._start_coarsely()
        neg_gradient, beta, low, high, feasible = self._to_box()
        if not feasible:
            start = beta.copy()
            make_feasible(beta, neg_gradient, low, high, float(rows.total))
            neg_gradient -= self._sums(rows.index, beta - start)
            if rows.diagonal is not None:
                neg_gradient -= rows.diagonal * (beta - start)

        shrink_inset = _FIRST_SHRINK_INSET
        for attempt in count(1):
            stop, complete = self._descend(neg_gradient, beta, low, high, tol, shrink_inset)
            if (stop == "stalled" or attempt == _ROUNDS_IN_FLOAT32) and self._dtype is np.float32:
                self._use_float64()
                stop, complete = None, False
            free = ((low < beta) & (beta < high)).nonzero()[0]
            goal = self._goal(tol, len(free))
            finer_than_float32 = goal < tol / 10 and self._dtype is np.float32
            if not complete or finer_than_float32:
                self._evaluate(beta)
                if finer_than_float32:
                    self._evaluation.redo_in_float64(beta, free)
                neg_gradient = self._neg_gradient(beta, self._evaluation.sums)
            top, bottom = extremes(neg_gradient, beta, low, high)
            # Fresh sums differ a little from the running ones, however often we go round.
            if stop or top - bottom <= goal + min(goal, tol / 2):
                break
            if attempt == _MOST_ROUNDS:
                stop = "stalled"
                break
            shrink_inset = min(shrink_inset, 0.0) - _SHRINK_INSET_STEP
        self._store(neg_gradient, beta, top, bottom)
        return stop

    def _descend(
        self,
        neg_gradient: Floats,
        all_beta: Floats,
        low: Floats,
        high: Floats,
        tol: float,
        shrink_inset: float,
    ) -> tuple[Stop | None, bool]:
        """Work until the active rows are optimal, setting aside those that look settled.

        A row is set aside when its gradient is short of the extreme on the wrong side, or past it
        by under `shrink_inset` times the KKT gap. Overwrites `all_beta`, and says whether
        `neg_gradient` was kept up to date for every row.
        """
        beta, index, diagonal = all_beta, self._rows.index, self._rows.diagonal
        active, working = np.arange(len(beta)), np.empty(0, np.intp)
        targets, stall = self._all_targets(), StallDetector(self._float64_error(high - low))
        stop: Stop | None = None
        for turn in count():
            n_violators = _n_violators(targets, len(active))
            working, n_free, top, bottom = choose_working_set(
                neg_gradient, beta, low, high, working, n_violators, self._most_free
            )
            kkt_gap, goal = top - bottom, self._goal(tol, n_free)
            if kkt_gap <= goal or (stop := self._limit_reached(kkt_gap / 2)):
                break
            if self._may_shrink(len(active), targets):
                inset = shrink_inset * kkt_gap
                keep = may_move(neg_gradient, beta, low, high, top - inset, bottom + inset)
                keep[working] = True
                if _FEWEST_ACTIVE <= np.count_nonzero(keep) < _SHRUNK_SHARE * len(active):
                    all_beta[active], kept = beta, keep.nonzero()[0]
                    working = np.searchsorted(kept, working)
                    active, index, neg_gradient = active[kept], index[kept], neg_gradient[kept]
                    beta, low, high = beta[kept], low[kept], high[kept]
                    del targets  # before the next takes its memory
                    targets = self._targets(index)

            if self._works_locally and np.count_nonzero((low < beta) & (beta < high)) > _MANY_FREE:
                rising = np.where(beta < high, neg_gradient, -np.inf).argmax()
                ends = np.array([rising, np.where(beta > low, neg_gradient, np.inf).argmin()])
                nearness = self._sums(index[ends[[turn % 2]]], np.ones(1), targets)
                working = np.union1d(np.argpartition(nearness, -_NEIGHBOURS)[-_NEIGHBOURS:], ends)
            block = np.sort(working)
            added = None if diagonal is None else diagonal[active[block]]
            K = KernelBlock.complete(targets.block(block, self._workers), added)
            old_beta, old_neg_gradient, old_n_iter = beta[block], neg_gradient[block], self.n_iter
            target = max(AIM * goal, _REDUCTION * kkt_gap)
            new = self._solve_block(K, old_neg_gradient, old_beta, low[block], high[block], target)
            beta[block], change = new, new - old_beta
            neg_gradient -= self._sums(index[block], change, targets)
            if added is not None:
                neg_gradient[block] -= added * change

            laborious = self.n_iter - old_n_iter > _MANY_STEPS_PER_ROW * len(block)
            if laborious and len(block) > self._most_free:
                self._most_free = min(self._most_free * 3 // 2, _MOST_FREE)
            gain = float(change @ (old_neg_gradient + neg_gradient[block] - (top + bottom))) / 2
            if stall.stalled(kkt_gap, gain, np.abs(new).sum()):
                stop = "stalled"
            elif self._dtype is np.float64 or self.clock.is_limited:
                all_beta[active] = beta
                stop = self._reason_to_stop(all_beta, kkt_gap)
            if stop:
                break
        all_beta[active] = beta
        return stop, len(active) == len(all_beta)

    def _reason_to_stop(self, beta: Floats, kkt_gap: float) -> Stop | None:
        if self._dtype is np.float64 and self._rounding_prevails(beta, kkt_gap):
            return "stalled"
        # The certificate will score all the rows afresh.
        return None if self._has_time_to_score(beta != self._evaluation.beta) else "max_time"

    def _start_coarsely(self) -> None:
        """Guess from a sample, and solve for the rows near the margin; or leave the rows be."""
        rows = self._rows
        if len(rows.sign) < coarse.FEWEST_ROWS or not (self._shrinking and rows.is_plain):
            return
        if self._gram.cycles > WORTH_CACHING or rows.cost.max() == math.inf:
            return
        sample = self._solver_for(coarse.sample_of(rows))
        finished = sample.solve(coarse.ROUGH)
        self.n_iter, self._seconds, self._values = sample.n_iter, sample._seconds, sample._values
        if not (finished and coarse.overlaps(sample.alpha, sample.problem.cost)):
            return
        if not self._has_time_to_score(sample.alpha, _EVALUATIONS_IN_COARSE_START):
            return
        sums = self._sums(sample.problem.index, sample.problem.sign * sample.alpha)
        violation = rows.margin - rows.sign * (sums + sample.intercept)
        beta, near = coarse.guess(violation, rows.sign, rows.cost)
        if len(near) < _FEWEST_ACTIVE or abs(beta.sum()) > 1e-12 * np.abs(beta).sum():
            return
        if not self._has_time_to_score(beta, _EVALUATIONS_IN_COARSE_START):
            return
        band, moving = self._solver_for(rows.subset(near)), beta[near]
        neg_gradient = band._neg_gradient(moving, band._sums(rows.index, beta))
        bound = (rows.sign * rows.cost)[near]
        low, high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        band._descend(neg_gradient, moving, low, high, coarse.ROUGH, _FIRST_SHRINK_INSET)
        beta[near], self.n_iter, self._most_free = moving, band.n_iter, band._most_free
        self.start_from(np.abs(beta), 0.0)

    def _solver_for(self, problem: DualProblem) -> "DecompositionSolver":
        solver = DecompositionSolver(problem, self._gram, self.clock, self._workers, self.max_iter)
        solver.n_iter = self.n_iter
        return solver

    def _sums(self, sources: Indices, weights: Floats, targets: Targets | None = None) -> Floats:
        """Σ weight·k(source, ·) at the targets, which by default are all the rows."""
        used, began = weights.nonzero()[0], time.monotonic()
        sums = (targets or self._all_targets()).product(sources[used], weights[used], self._workers)
        self._seconds += time.monotonic() - began
        self._values += len(used) * len(sums)
        return sums

    def _has_time_to_score(self, terms: Any, times: int = 1) -> bool:
        """Every row against the `terms` that are not 0, at the pace so far."""
        n_values = times * int(np.count_nonzero(terms)) * len(self._rows.sign)
        return self._seconds / max(self._values, 1) * n_values <= self.clock.seconds_left

    def _may_shrink(self, n_active: int, targets: Targets) -> bool:
        if n_active < _ROWS_TO_SHRINK or n_active * self._gram.cycles < _CYCLES_TO_SHRINK:
            return False
        # While the cache has room, each value is computed once; shrinking would discard it.
        return self._shrinking and (not isinstance(targets, CachedPanels) or targets.full)

    def _targets(self, index: Indices) -> Targets:
        targets = self._gram.targets(index, self._dtype)
        if isinstance(targets, Panels) and self._caches:
            return CachedPanels(targets, len(index), self._memory / 2)
        return targets

    def _all_targets(self) -> Targets:
        if self._everyone is None:
            self._everyone = self._targets(self._rows.index)
        return self._everyone

    def _evaluate(self, beta: Floats) -> Floats:
        self._evaluation.move_to(beta, self._all_targets(), self._dtype)
        return self._evaluation.sums

    def _choose_precision(self, cost: Floats) -> None:
        if self._dtype is np.float32 and cost.mean() * self._magnitude.mean() ** 2 > _LARGEST_TERM:
            self._use_float64()

    def _use_float64(self) -> None:
        self._dtype, self._everyone = np.float64, None
        self._evaluation = Evaluation(self._gram, self._rows.index, self._workers)


def _n_violators(targets: Targets, n_active: int) -> int:
    if isinstance(targets, CachedPanels):
        wanted, (fewest, most) = targets.n_stored // _STORED_PER_VIOLATOR, _VIOLATORS_CACHED
    else:
        wanted, (fewest, most) = int(_VIOLATORS_PER_ROOT_OF_ROWS * math.sqrt(n_active)), _VIOLATORS
    return min(max(wanted, fewest), most)
