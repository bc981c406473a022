"""Racing (Maron and Moore, 1994): candidates run fold by fold, and the hopeless drop out.

The work is cut into tasks that carry all they need, so threads and a cluster give one result.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import BACKENDS, get_active_backend

from rampsvm.models.options import FitOptions
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.selection.candidates import Candidate, gap
from rampsvm.selection.folds import FoldPath, Setting
from rampsvm.selection.scoring import FoldScore, FoldScorer
from rampsvm.selection.splitting import Fold
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.problem import Solution

_HOPELESS = 1.5  # standard errors behind the leader at which a candidate is dropped
_DOWNHILL = 1.5  # and at which those further in the same direction are not tried
_ALIKE = 0.15  # see `RaceSetup.folds_to_trust`
_BATCH = 3  # values of C between looks at the scores, where there are several binary problems
_LOCAL_BACKENDS = tuple(BACKENDS[name] for name in ("loky", "threading", "sequential"))


@dataclass(frozen=True, kw_only=True)
class RaceSetup:
    """What every task needs."""

    validation: CrossValidation
    folds: Sequence[Fold]
    scorers: Sequence[FoldScorer]
    options: FitOptions
    tasks_at_once: int
    clock: Clock

    def __sizeof__(self) -> int:
        """Roughly. Dask sends a large argument to each worker once, not with every task."""
        return 8 * (
            getattr(self.validation.training.X, "size", 0)
            + 16 * len(self.validation.training.labels)
        )

    def folds_to_trust(self) -> int:
        """How many of the first folds are like the whole, in their classes and their size.

        Stratified folds need one. A splitter for time series or sorted rows needs more.
        """
        labels, n_classes = self.validation.training.labels, len(self.validation.training.classes)
        tested = np.cumsum([np.bincount(labels[f.test], None, n_classes) for f in self.folds], 0)
        mixes = tested / tested.sum(axis=1, keepdims=True)
        sizes = np.cumsum([len(fold.train) for fold in self.folds]) / np.arange(1, len(mixes) + 1)
        unlike = np.maximum(np.abs(mixes - mixes[-1]).sum(axis=1) / 2, 1 - sizes / sizes[-1])
        return 1 + int((unlike <= _ALIKE).argmax())


class FoldRun(NamedTuple):
    """One γ on one fold, along rising C."""

    fold: int
    gamma: float
    settings: list[Setting]
    exploring: bool = False  # stop once the scores fall, and keep the solutions as starts


class FoldResult(NamedTuple):
    score: FoldScore
    n_support: int
    gave_up_a_class: bool
    solutions: list[Solution] | None


def run_task(setup: RaceSetup, task: FoldRun, workers: Workers | None = None) -> list[FoldResult]:
    """The results for each C and each of its μ, as far as the task went."""
    if workers is None:
        with single_threaded_blas():
            return run_task(setup, task, Workers())
    clock = replace(setup.clock, cancelled=workers.cancelled)
    if clock.out_of_time():
        return []
    validation, scorer = setup.validation, setup.scorers[task.fold]
    engines = replace(setup.options, gamma=task.gamma).engines(validation.training, clock)
    engines.rows, engines.n_threads = validation.point_rows, workers.count
    path = FoldPath(validation, setup.folds[task.fold], engines, workers)
    keeps_solutions = task.exploring and all(setting.is_convex for setting in task.settings)
    # Several binary problems are set up anew for each call, so they take the Cs in batches.
    batch = 1 if len(validation.problems) == 1 else _BATCH if task.exploring else len(task.settings)
    results: list[FoldResult] = []
    for first in range(0, len(task.settings), batch):
        settings, last = task.settings[first : first + batch], None
        for model in path.fit(settings):
            if not model.finished:
                return results
            if model is not last:
                solutions = model.starts if keeps_solutions else None
                result = FoldResult(
                    scorer.score(model), model.n_support, model.gave_up_a_class, solutions
                )
            results.append(result)
            last = model
        if task.exploring:
            peak, latest = (
                max((result.score for result in some), key=attrgetter("score"))
                for some in (results, results[-len(settings[-1].mus) :])
            )
            if _is_behind([latest], [peak], [scorer.shares], _DOWNHILL):
                break
    return results


def _is_behind(
    fold_scores: Sequence[FoldScore],
    leader: Sequence[FoldScore],
    shares: Sequence[Floats],
    sigmas: float,
) -> bool:
    if fold_scores[-1] is leader[-1]:
        return False
    lead = gap(leader, fold_scores, shares)
    return lead.size > lead.half_width(sigmas) + 1e-12


class Race:
    """Fills in the scores of a grid that is sorted by γ and then by C. A *line* shares one γ."""

    def __init__(
        self, setup: RaceSetup, grid: list[Candidate], workers: Workers, tick: Callable[[], None]
    ) -> None:
        self._setup, self._grid, self._workers, self._tick = setup, grid, workers, tick
        self.shares = [scorer.shares for scorer in setup.scorers]
        self._starts: dict[Candidate, list[Solution]] = {}
        self.n_tasks = 0

    def run(self, prune: bool) -> list[Candidate]:
        """The candidates that went furthest; none if time ran out before any was scored."""
        n_folds, alive = len(self._setup.folds), self._grid
        done = self._setup.folds_to_trust() if prune else n_folds
        if prune and done == 1:
            self._explore()
        else:
            self._evaluate(alive, range(done))
        while done < n_folds:
            alive = self._contenders(
                [c for c in alive if len(c.fold_scores) == done], done / n_folds
            )
            until = n_folds if len(alive) <= 2 else min(max(done + 1, done * 3 // 2), n_folds)
            self._evaluate(alive, range(done, until))
            done = until
        most = max(len(candidate.fold_scores) for candidate in self._grid)
        return [candidate for candidate in self._grid if len(candidate.fold_scores) == most > 0]

    def _explore(self) -> None:
        """The first fold, from the middle values of γ outwards until the scores fall."""
        by_gamma = _by(self._grid, "gamma")
        middle = max(len(by_gamma) // 2 - 1, 0)
        self._evaluate(
            [c for line in by_gamma[middle : middle + 2] for c in line], [0], exploring=True
        )
        smoother, sharper = by_gamma[middle::-1], by_gamma[middle + 1 :]
        for step in range(1, len(by_gamma)):
            leader = max(self._grid, key=attrgetter("score"))
            wave = []
            if step < len(smoother) and self._is_promising(smoother[step - 1], leader):
                least = self._least_useful_C(smoother[step - 1])
                wave += [candidate for candidate in smoother[step] if least <= candidate.C]
            if step < len(sharper) and self._is_promising(sharper[step - 1], leader):
                wave += sharper[step]
            self._evaluate(wave, [0], exploring=True)

    def _is_promising(self, line: list[Candidate], leader: Candidate) -> bool:
        best = max(line, key=attrgetter("score"))
        if not (best.fold_scores and leader.fold_scores):
            return False
        return not _is_behind(best.fold_scores, leader.fold_scores, self.shares, _DOWNHILL)

    def _least_useful_C(self, line: list[Candidate]) -> float:
        """A C that clearly underfits would do so even more with a smaller γ."""
        best = max(line, key=attrgetter("score"))
        return next(c.C for c in line if self._is_promising([c], best))

    def _contenders(self, alive: list[Candidate], share_done: float) -> list[Candidate]:
        """Those that the folds still to come could put first, and the best of each loss."""
        ranked = sorted(alive, key=lambda c: (c.gave_up_a_class, -c.score))
        champions = {c.mu < math.inf: c for c in reversed(ranked)}.values()
        sigmas = _HOPELESS * math.sqrt(1 - share_done)
        alive = [
            candidate
            for candidate in alive
            if candidate in champions
            or not _is_behind(candidate.fold_scores, ranked[0].fold_scores, self.shares, sigmas)
        ]
        self._starts = {c: self._starts[c] for c in alive if c in self._starts}
        return alive

    def _evaluate(
        self, alive: list[Candidate], folds: Iterable[int], exploring: bool = False
    ) -> None:
        """Score these candidates on these folds."""
        jobs = [(fold, line) for fold in folds for line in reversed(_by(alive, "gamma"))]
        tasks = [FoldRun(k, line[0].gamma, self._settings(line), exploring) for k, line in jobs]
        for (fold, line), results in zip(jobs, self._run(tasks), strict=True):
            for candidate, result in zip(line, results, strict=False):
                if len(candidate.fold_scores) == fold:  # unless time cut an earlier fold short
                    candidate.fold_scores.append(result.score)
                    candidate.sizes.append(result.n_support)
                    candidate.gave_up_a_class |= result.gave_up_a_class
                if result.solutions is not None:
                    self._starts[candidate] = result.solutions

    def _settings(self, line: list[Candidate]) -> list[Setting]:
        return [
            Setting(same[0].C, [c.mu for c in same], self._starts.get(same[0]))
            for same in _by(line, "C")
        ]

    def _run(self, tasks: list[FoldRun]) -> list[list[FoldResult]]:
        setup = self._setup
        if not tasks:
            return []
        self.n_tasks += len(tasks)
        if not isinstance(get_active_backend()[0], _LOCAL_BACKENDS):
            results = Parallel(n_jobs=-1, batch_size=1)(
                delayed(run_task)(setup, task) for task in tasks
            )
            for _ in tasks:
                self._tick()
            return list(results)

        def run(task: FoldRun, workers: Workers) -> list[FoldResult]:
            results = run_task(setup, task, workers)
            self._tick()
            return results

        return self._workers.share_out(run, tasks, setup.tasks_at_once)


def _by(candidates: Iterable[Candidate], name: str) -> list[list[Candidate]]:
    return [list(same) for _, same in groupby(candidates, attrgetter(name))]
