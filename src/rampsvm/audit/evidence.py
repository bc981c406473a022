"""What models of several smoothnesses say about each row, without having seen its label."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from rampsvm.estimators.calibration import class_margins
from rampsvm.estimators.folds import Plan, Setting, fit_folds
from rampsvm.estimators.splitting import Fold, deal_folds, entry_of_rows
from rampsvm.estimators.training import TrainingSet
from rampsvm.kernels.kernel import Kernel
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.clock import Clock
from rampsvm.solvers.engines import Engines


class View(NamedTuple):
    sharpness: float  # γ, as a multiple of "scale"
    C: float


VIEWS = (View(0.1, 1.0), View(0.25, 8.0), View(3.0, 1.0))
_SHARPER = (View(12.0, 1.0), View(48.0, 1.0), View(192.0, 1.0), View(768.0, 1.0))
_TOL = 0.03
_MOST_TRAINED = 20_000  # beyond this many rows, time grows only in proportion
_MOST_CLASSES_IN_PAIRS = 30


def gather_evidence(
    training: TrainingSet,
    *,
    groups: Indices | None,
    random_state: Any,
    n_threads: int,
    clock: Clock,
    tick: Callable[[], None],
) -> Floats:
    """Out-of-fold margins by kind, row and class. Each view has folds of its own.

    Sharper views are added for as long as they classify clearly better. The first view is
    finished whatever the clock says.
    """
    n_classes = len(training.classes)
    multi_class = "ovo" if n_classes <= _MOST_CLASSES_IN_PAIRS else "ovr"
    plan = Plan(training=training, multi_class=multi_class, balanced=False, tol=_TOL)
    # More folds make the ranking steadier, but each costs more with more pairs of classes.
    n_folds = 16 if n_classes == 2 else 10 if n_classes <= 10 else 6
    generator = check_random_state(0 if random_state is None else random_state)
    pool, scale = _pool(training), training.resolve_gamma("scale")
    evidence: list[Floats] = []
    hits: list[Mask] = []
    for view in (*VIEWS, *_SHARPER):
        if view in _SHARPER and not _last_is_best(hits):
            break
        engines = Engines(
            kernel=Kernel("rbf", view.sharpness * scale),
            X=training.X,
            rows=training.row,
            clock=clock if evidence else replace(clock, deadline=np.inf),
            n_threads=n_threads,
        )
        folds = deal_folds(training, n_folds, groups=groups, random_state=generator)
        folds = [Fold(fold.train[pool[fold.train]], fold.test) for fold in folds]
        if (margins := _margins(plan, folds, engines, view.C)) is None:
            break
        evidence.append(margins)
        hits.append(margins[0].argmax(axis=1) == training.labels)
        if view in VIEWS:
            tick()
    return np.concatenate(evidence)


def _margins(plan: Plan, folds: Sequence[Fold], engines: Engines, C: float) -> Floats | None:
    models = fit_folds(plan, folds, engines, Setting(C))
    if not all(model.finished for model in models):
        return None
    n_classes = len(plan.training.classes)
    pieces = [
        class_margins(model.scores(), n_classes, plan.multi_class, np.arange(n_classes))
        for model in models
    ]
    rows = np.concatenate([fold.test for fold in folds])
    return np.concatenate(pieces, axis=1)[:, np.argsort(rows)]


def _last_is_best(hits: Sequence[Mask]) -> bool:
    """Whether the sharpest view so far beats all the others by two standard errors."""
    gains = hits[-1].astype(float) - max(hits[:-1], key=np.count_nonzero)
    return bool(gains.sum() > 2 * np.sqrt(gains @ gains))


def _pool(training: TrainingSet) -> Mask:
    """The rows that may be trained on: a like share of each class, and all of a small one."""
    sizes = np.bincount(training.label)
    allowed = np.maximum(sizes * _MOST_TRAINED / sizes.sum(), _MOST_TRAINED / 10 / len(sizes))
    order = np.argsort(training.label, kind="stable")
    place = np.empty(len(order))
    place[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return (place < allowed[training.label])[entry_of_rows(training)]
