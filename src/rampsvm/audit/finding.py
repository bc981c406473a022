"""From features and labels to the rows worth checking."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rampsvm.audit.evidence import MOST_CLASSES, VIEWS, Evidence, gather_evidence
from rampsvm.audit.features import as_numbers, comparable
from rampsvm.audit.giveaways import LabelCopyWarning, find_giveaways, without_copies
from rampsvm.audit.issues import LabelIssues
from rampsvm.audit.reasons import Reasons
from rampsvm.audit.sketch import sketch_labels
from rampsvm.audit.verdict import Verdict
from rampsvm.models.inputs import check_labels
from rampsvm.models.training import TrainingSet
from rampsvm.runtime import options as allow
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import single_threaded_blas, thread_count
from rampsvm.selection.splitting import check_groups

_RULES = {
    "scale": allow.FLAG,
    "drop_copies": allow.FLAG,
    "max_time": allow.number("a float from 0 up", lambda seconds: seconds >= 0) | allow.NONE,
    "n_jobs": allow.THREADS,
    "random_state": allow.RANDOM_STATE,
}


def find_label_issues(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    scale: bool = True,
    drop_copies: bool = True,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    random_state: Any = None,
) -> LabelIssues:
    """Estimate for each row the chance that its label is wrong.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame
        Unscaled features. A DataFrame may mix numbers, categories, dates, text and gaps.
    y : array or Series
        The labels, matched to the rows of `X` by position.
    groups : array or None, default=None
        Rows of one group, such as one patient's, are never used to judge each other.
    scale : bool, default=True
        False takes a numeric `X` as it is, for features whose distances are already right.
    drop_copies : bool, default=True
        Leave out columns that repeat `y`, which would hide every error, with a `LabelCopyWarning`.
    max_time : float or None, default=None
        Seconds to take. If they do not suffice, fewer or rougher models judge the rows, or a
        sample of them (see `LabelIssues.checked`), and a `ConvergenceWarning` says so.
    n_jobs : int or None, default=None
        Threads; None uses the cores available. It never changes the result.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the folds. None gives the same folds each time.
    """
    allow.check_options("find_label_issues", locals(), _RULES)
    clock = Clock.starting_now(max_time)
    indexes = [getattr(table, "index", None) for table in (X, y)]
    index = next((i for i in indexes if i is not None and not callable(i)), None)
    cells, (X, spans, scale) = X, as_numbers(X, scale)
    classes, labels = check_labels(y, X.shape[0])
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes; labels can be checked for at most {MOST_CLASSES}."
        )
    group_codes = check_groups(groups, len(labels))
    X, notes = without_copies(
        X, find_giveaways(X, labels, spans, group_codes) if drop_copies else []
    )
    for note in notes:
        warnings.warn(note, LabelCopyWarning, stacklevel=2)
    X = comparable(X, clock.share(0.3)) if scale else X
    training = TrainingSet(X, classes, labels, np.ones(len(labels)), None)

    verdict, evidence, shortfall = judge_labels(
        training,
        groups=group_codes,
        random_state=random_state,
        n_threads=thread_count(n_jobs),
        clock=clock,
        verbose=verbose,
    )
    if shortfall:
        warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
    reasons = Reasons(training, cells, evidence.warp, max_time)
    return LabelIssues(training, verdict, reasons, index)


def judge_labels(
    training: TrainingSet, *, groups: Indices | None, clock: Clock, verbose: bool, **options: Any
) -> tuple[Verdict, Evidence, str]:
    """The best verdict that time allows, and what to say if that was too little.

    `options` are those of `gather_evidence`.
    """
    n_rows, evidence = len(training.labels), Evidence()
    with (
        progress_bar(verbose, "Checking labels", len(VIEWS) + 1, 1.0) as bar,
        single_threaded_blas(),
    ):
        sketch = sketch_labels(training, groups, clock) if clock.is_limited else None
        if sketch is None or len(sketch.verdict.rows) == n_rows:
            evidence = gather_evidence(
                training,
                groups=groups,
                clock=clock if sketch is None else sketch.time_for_more,
                tick=bar.finish_one if bar else lambda: None,
                **options,
            )
        if sketch is None or evidence.is_complete:
            return evidence.weigh(training, clock), evidence, ""
        verdict = sketch.verdict
        if evidence.views:
            verdict = evidence.weigh(training, clock, [sketch.evidence])
    n_checked = len(verdict.rows)
    sample = f" It checked {n_checked:,} of {n_rows:,} rows." * (n_checked < n_rows)
    outcome = "it may have missed some" if verdict.judged.any() else "no label could be judged"
    return verdict, evidence, f"Time ran out in the search for wrong labels, so {outcome}.{sample}"
