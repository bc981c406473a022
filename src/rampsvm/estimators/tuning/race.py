"""The search over a grid: candidates run fold by fold, and the hopeless drop out.

The work is cut into trials that carry all they need, so threads and a cluster give one result.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import BACKENDS, get_active_backend

from rampsvm.estimators.folds import FoldPath, Plan, Setting, Solution
from rampsvm.estimators.folds.splitting import Fold
from rampsvm.estimators.tuning.scoring import Examiner, Mark
from rampsvm.estimators.tuning.selection import Candidate, gap
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.solvers.engines import Engines

_HOPELESS = 1.5  # standard errors behind the leader at which a candidate is dropped
_DOWNHILL = 1.5  # and at which those further in the same direction are not tried
_ALIKE = 0.15  # see `Course.folds_to_trust`
_BATCH = 3  # values of C between looks at the scores, where there are several binary problems
_LOCAL_BACKENDS = tuple(BACKENDS[name] for name in ("loky", "threading", "sequential"))


@dataclass(frozen=True, kw_only=True)
class Course:
    """What every trial needs."""

    plan: Plan
    folds: Sequence[Fold]
    examiners: Sequence[Examiner]
    engine_options: dict[str, Any]  # those of `Engines` that all trials share
    trials_at_once: int
    deadline: float  # by the wall clock, which machines have in common

    def __sizeof__(self) -> int:
        """Roughly. Dask sends a large argument to each worker once, not with every task."""
        return 8 * (getattr(self.plan.training.X, "size", 0) + 16 * len(self.plan.training.labels))

    def folds_to_trust(self) -> int:
        """How many of the first folds are like the whole, in their classes and their size.

        Stratified folds need one. A splitter for time series or sorted rows needs more.
        """
        labels, n_classes = self.plan.training.labels, len(self.plan.training.classes)
        tested = np.cumsum([np.bincount(labels[f.test], None, n_classes) for f in self.folds], 0)
        mixes = tested / tested.sum(axis=1, keepdims=True)
        sizes = np.cumsum([len(fold.train) for fold in self.folds]) / np.arange(1, len(mixes) + 1)
        unlike = np.maximum(np.abs(mixes - mixes[-1]).sum(axis=1) / 2, 1 - sizes / sizes[-1])
        return 1 + int((unlike <= _ALIKE).argmax())


class Trial(NamedTuple):
    """One γ on one fold, along rising C."""

    fold: int
    gamma: float
    settings: list[Setting]
    exploring: bool = False  # stop once the scores fall, and keep the solutions as starts


class Outcome(NamedTuple):
    mark: Mark
    size: int
    gave_up_a_class: bool
    solutions: list[Solution] | None


def run_trial(course: Course, trial: Trial, workers: Workers | None = None) -> list[Outcome]:
    """The outcomes for each C and each of its μ, as far as the trial went."""
    if workers is None:
        with single_threaded_blas():
            return run_trial(course, trial, Workers())
    clock = Clock(time.monotonic() + course.deadline - time.time(), None, workers.cancelled)
    if clock.out_of_time():
        return []
    plan, examiner, options = course.plan, course.examiners[trial.fold], course.engine_options
    engines = Engines(
        **{**options, "kernel": replace(options["kernel"], gamma=trial.gamma)},
        X=plan.training.X,
        rows=plan.point_rows,
        clock=clock,
        n_threads=workers.count,
    )
    path = FoldPath(plan, course.folds[trial.fold], engines, workers)
    keeps_solutions = trial.exploring and all(setting.is_convex for setting in trial.settings)
    # Several binary problems are set up anew for each call, so they take the Cs in batches.
    batch = 1 if len(plan.problems) == 1 else _BATCH if trial.exploring else len(trial.settings)
    outcomes: list[Outcome] = []
    for first in range(0, len(trial.settings), batch):
        settings, last = trial.settings[first : first + batch], None
        for model in path.fit(settings):
            if not model.finished:
                return outcomes
            if model is not last:
                solutions = model.solutions if keeps_solutions else None
                mark = examiner.mark(model)
                outcome = Outcome(mark, model.n_support, model.gave_up_a_class, solutions)
            outcomes.append(outcome)
            last = model
        if trial.exploring:
            peak, latest = (
                max((outcome.mark for outcome in some), key=attrgetter("score"))
                for some in (outcomes, outcomes[-len(settings[-1].mus) :])
            )
            if _is_behind([latest], [peak], [examiner.shares], _DOWNHILL):
                break
    return outcomes


def _is_behind(
    marks: Sequence[Mark], leader: Sequence[Mark], shares: Sequence[Floats], sigmas: float
) -> bool:
    if marks[-1] is leader[-1]:
        return False
    lead = gap(leader, marks, shares)
    return lead.size > lead.margin(sigmas) + 1e-12


class Race:
    """Fills in the marks of a grid that is sorted by γ and then by C."""

    def __init__(
        self, course: Course, grid: list[Candidate], workers: Workers, tick: Callable[[], None]
    ) -> None:
        self._course, self._grid, self._workers, self._tick = course, grid, workers, tick
        self.shares = [examiner.shares for examiner in course.examiners]
        self._starts: dict[Candidate, list[Solution]] = {}
        self.n_trials = 0

    def run(self, prune: bool) -> list[Candidate]:
        """The candidates that went furthest; none if time ran out before any was marked."""
        n_folds, field = len(self._course.folds), self._grid
        done = self._course.folds_to_trust() if prune else n_folds
        if prune and done == 1:
            self._explore()
        else:
            self._hold(field, range(done))
        while done < n_folds:
            field = self._contenders([c for c in field if len(c.marks) == done], done / n_folds)
            until = n_folds if len(field) <= 2 else min(max(done + 1, done * 3 // 2), n_folds)
            self._hold(field, range(done, until))
            done = until
        most = max(len(candidate.marks) for candidate in self._grid)
        return [candidate for candidate in self._grid if len(candidate.marks) == most > 0]

    def _explore(self) -> None:
        """The first fold, from the middle values of γ outwards until the scores fall."""
        lanes = _by(self._grid, "gamma")
        middle = max(len(lanes) // 2 - 1, 0)
        self._hold([c for lane in lanes[middle : middle + 2] for c in lane], [0], exploring=True)
        smoother, sharper = lanes[middle::-1], lanes[middle + 1 :]
        for step in range(1, len(lanes)):
            leader = max(self._grid, key=attrgetter("score"))
            wave = []
            if step < len(smoother) and self._is_promising(smoother[step - 1], leader):
                least = self._least_useful_C(smoother[step - 1])
                wave += [candidate for candidate in smoother[step] if least <= candidate.C]
            if step < len(sharper) and self._is_promising(sharper[step - 1], leader):
                wave += sharper[step]
            self._hold(wave, [0], exploring=True)

    def _is_promising(self, lane: list[Candidate], leader: Candidate) -> bool:
        best = max(lane, key=attrgetter("score"))
        if not (best.marks and leader.marks):
            return False
        return not _is_behind(best.marks, leader.marks, self.shares, _DOWNHILL)

    def _least_useful_C(self, lane: list[Candidate]) -> float:
        """A C that clearly underfits would do so even more with a smaller γ."""
        best = max(lane, key=attrgetter("score"))
        return next(c.C for c in lane if self._is_promising([c], best))

    def _contenders(self, field: list[Candidate], done: float) -> list[Candidate]:
        """Those that the folds still to come could put first, and the best of each loss."""
        ranked = sorted(field, key=lambda c: (c.gave_up_a_class, -c.score))
        champions = {c.mu < math.inf: c for c in reversed(ranked)}.values()
        sigmas = _HOPELESS * math.sqrt(1 - done)
        field = [
            candidate
            for candidate in field
            if candidate in champions
            or not _is_behind(candidate.marks, ranked[0].marks, self.shares, sigmas)
        ]
        self._starts = {c: self._starts[c] for c in field if c in self._starts}
        return field

    def _hold(self, field: list[Candidate], folds: Iterable[int], exploring: bool = False) -> None:
        """Mark these candidates on these folds."""
        heats = [(fold, lane) for fold in folds for lane in reversed(_by(field, "gamma"))]
        trials = [Trial(k, lane[0].gamma, self._settings(lane), exploring) for k, lane in heats]
        for (fold, lane), outcomes in zip(heats, self._run(trials), strict=True):
            for candidate, outcome in zip(lane, outcomes, strict=False):
                if len(candidate.marks) == fold:  # unless time cut an earlier fold short
                    candidate.marks.append(outcome.mark)
                    candidate.sizes.append(outcome.size)
                    candidate.gave_up_a_class |= outcome.gave_up_a_class
                if outcome.solutions is not None:
                    self._starts[candidate] = outcome.solutions

    def _settings(self, lane: list[Candidate]) -> list[Setting]:
        return [
            Setting(same[0].C, [c.mu for c in same], self._starts.get(same[0]))
            for same in _by(lane, "C")
        ]

    def _run(self, trials: list[Trial]) -> list[list[Outcome]]:
        course = self._course
        if not trials:
            return []
        self.n_trials += len(trials)
        if not isinstance(get_active_backend()[0], _LOCAL_BACKENDS):
            results = Parallel(n_jobs=-1, batch_size=1)(
                delayed(run_trial)(course, trial) for trial in trials
            )
            for _ in trials:
                self._tick()
            return list(results)

        def run(trial: Trial, workers: Workers) -> list[Outcome]:
            outcomes = run_trial(course, trial, workers)
            self._tick()
            return outcomes

        return self._workers.share_out(run, trials, course.trials_at_once)


def _by(candidates: Iterable[Candidate], name: str) -> list[list[Candidate]]:
    return [list(same) for _, same in groupby(candidates, attrgetter(name))]
