"""Choosing C, γ and μ by cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import Workers, single_threaded_blas, thread_count
from rampsvm.selection.candidates import Candidate, LossComparison, choose
from rampsvm.selection.copies import units_of_rows
from rampsvm.selection.racing import Race, RaceSetup
from rampsvm.selection.scoring import BY_ROW, LIKELIHOOD, fold_scorer, warn_if_unweighted
from rampsvm.selection.splitting import N_FOLDS, Fold, check_groups, deal_folds, folds_from_splitter
from rampsvm.selection.validation import CrossValidation

_LOOSENESS = 10  # see `CrossValidation.of`


@dataclass(frozen=True)
class TunedGrid:
    grid: Sequence[Candidate]
    best: Candidate
    comparison: LossComparison | None
    folds: Sequence[Fold]


def tune(
    training: TrainingSet,
    options: FitOptions,
    grid: list[Candidate],
    clock: Clock,
    *,
    cv: Any = N_FOLDS,
    folds: Sequence[Fold] = (),
    groups: Any = None,
    scoring: Any = None,
    prune: bool = True,
    title: str = "Tuning",
) -> TunedGrid:
    """Score the grid's candidates in place. `folds` replace `cv`; see `RampSVCCV` for the rest."""
    units = units_of_rows(training, check_groups(groups, len(training.labels)))
    if not folds and (cv is None or isinstance(cv, Integral)):
        folds = deal_folds(
            training,
            int(cv or N_FOLDS),
            groups=units,
            random_state=options.random_state,
            every_class=scoring not in (None, "accuracy", LIKELIHOOD),
        )
    elif not folds:
        folds = folds_from_splitter(cv, training, groups)
    scoring = scoring if scoring in BY_ROW else get_scorer(scoring)
    warn_if_unweighted(scoring, training.sample_weight)
    validation = CrossValidation.of(options, training, _LOOSENESS)
    at_once = options.engines(training, Clock()).at_once(len(training.entry_row))
    setup = RaceSetup(
        validation=validation,
        folds=folds,
        scorers=[fold_scorer(scoring, validation, fold, units) for fold in folds],
        # A task's binary problems run side by side too, within that task's half of the memory.
        options=replace(options, cache_size=options.cache_size / 2),
        tasks_at_once=at_once if validation.gains_from_threads else 1,
        clock=clock,
    )
    n_tasks = len(folds) * len({candidate.gamma for candidate in grid})
    with (
        progress_bar(bool(options.verbose), title, n_tasks, options.tol) as bar,
        single_threaded_blas(),
        Workers(thread_count(options.n_jobs)) as workers,
    ):
        tick = bar.finish_one if bar else lambda: None
        race = Race(setup, grid, workers, tick)
        finalists = race.run(prune)
        for _ in range(n_tasks - race.n_tasks):
            tick()
    best = choose(finalists, race.shares) if finalists else _untested(grid)
    return TunedGrid(grid, best, LossComparison.of(grid, finalists, race.shares), folds)


def _untested(grid: Sequence[Candidate]) -> Candidate:
    warnings.warn(
        "max_time ran out before any candidate was tested, so the middle of the grid is used.",
        ConvergenceWarning,
        stacklevel=4,
    )
    for name in ("C", "gamma", "mu"):
        values = sorted({getattr(candidate, name) for candidate in grid})
        grid = [c for c in grid if getattr(c, name) == values[len(values) // 2]]
    return grid[0]
