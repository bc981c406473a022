"""From features and labels to the rows worth checking."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, validate_params

from rampsvm.audit.evidence import VIEWS, gather_evidence
from rampsvm.audit.features import comparable
from rampsvm.audit.issues import LabelIssues
from rampsvm.audit.noise import weigh_labels
from rampsvm.estimators.folds.splitting import check_groups
from rampsvm.estimators.svc import SVC
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import single_threaded_blas, thread_count

MOST_CLASSES = 200


@validate_params(  # type: ignore[untyped-decorator]
    {
        "scale": ["boolean"],
        "max_time": [Interval(Real, 0, None, closed="both"), None],
        **{name: SVC._parameter_constraints[name] for name in ("n_jobs", "random_state")},
    },
    prefer_skip_nested_validation=True,
)
def find_label_issues(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    scale: bool = True,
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
    max_time : float or None, default=None
        Seconds after which no more models are consulted. The first always is.
    n_jobs : int or None, default=None
        Threads; None uses the cores available. It never changes the result.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the folds. None gives the same folds each time.
    """
    clock = Clock.starting_now(max_time)
    indexes = [getattr(table, "index", None) for table in (X, y)]
    index = next((i for i in indexes if i is not None and not callable(i)), None)
    training = SVC()._training_set(comparable(X) if scale else X, y, None)
    if len(training.classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(training.classes):,} classes; labels can be checked for at most "
            f"{MOST_CLASSES}."
        )
    group_codes = check_groups(groups, len(training.labels))
    with progress_bar(verbose, "Checking labels", len(VIEWS), 1.0) as bar, single_threaded_blas():
        evidence = gather_evidence(
            training,
            groups=group_codes,
            random_state=random_state,
            n_threads=thread_count(n_jobs),
            clock=clock,
            tick=bar.finish_one if bar else lambda: None,
        )
        # Sums in the canonical order make the result independent of the caller's.
        order = training.members
        verdict = weigh_labels(evidence[:, order], training.labels[order])
    return LabelIssues(
        training, verdict._replace(chances=verdict.chances[np.argsort(order)]), index
    )
