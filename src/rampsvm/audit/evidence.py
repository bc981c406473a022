"""What models of several smoothnesses say about each row, without having seen its label."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from rampsvm.kernels.kernel import Kernel
from rampsvm.models.calibration import class_margins
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.selection.folds import Setting, fit_folds
from rampsvm.selection.splitting import Fold, deal_folds
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.engines import Engines


class View(NamedTuple):
    sharpness: float  # γ, as a multiple of "scale"
    C: float
    balanced: bool = False


# The last is balanced so that it ranks rows even where the others never predict a rare class.
VIEWS = (View(3.0, 1.0), View(0.25, 8.0), View(0.1, 1.0, balanced=True))
_SHARPER = (View(12.0, 1.0), View(48.0, 1.0), View(192.0, 1.0), View(768.0, 1.0))
_TOL = 0.03
_MOST_TRAINED = 20_000  # beyond this many rows, time grows only in proportion
_MOST_CLASSES_IN_PAIRS = 30
_STEADY_ROWS, _FOLDS_OF_MANY_ROWS = 10_000, 4  # a model of so many hardly misses a quarter


def gather_evidence(
    training: TrainingSet,
    *,
    groups: Indices | None,
    random_state: Any,
    n_threads: int,
    clock: Clock,
    tick: Callable[[], None],
) -> list[Floats | None]:
    """For each view, out-of-fold margins by kind, row and class; None if time ran out.

    Each view has folds of its own. Sharper ones are added while they classify clearly better.
    """
    if clock.out_of_time():
        return [None] * len(VIEWS)
    n_classes = len(training.classes)
    multi_class = "ovo" if n_classes <= _MOST_CLASSES_IN_PAIRS else "ovr"
    validation = CrossValidation(
        training=training, multi_class=multi_class, balanced=False, tol=_TOL
    )
    # More folds make the ranking steadier, but each costs more with more pairs of classes.
    n_folds = 12 if n_classes == 2 else 10 if n_classes <= 10 else 6
    n_folds = n_folds if len(training.entry_row) <= _STEADY_ROWS else _FOLDS_OF_MANY_ROWS
    generator = check_random_state(0 if random_state is None else random_state)
    pool, scale = _pool(training), training.resolve_gamma("scale")

    def consult(task: tuple[View, int], workers: Workers) -> Floats | None:
        view, seed = task
        if clock.out_of_time():
            return None
        engines = Engines(
            kernel=Kernel("rbf", view.sharpness * scale),
            X=training.X,
            rows=training.entry_row,
            clock=clock,
            n_threads=workers.count,
        )
        folds = deal_folds(training, n_folds, groups=groups, random_state=seed)
        folds = [Fold(fold.train[pool[fold.train]], fold.test) for fold in folds]
        margins = _margins(replace(validation, balanced=view.balanced), folds, engines, view.C)
        if view in VIEWS:
            tick()
        return margins

    tasks = [(view, generator.randint(2**31)) for view in (*VIEWS, *_SHARPER)]
    usual, further = tasks[: len(VIEWS)], tasks[len(VIEWS) :]
    if clock.is_limited:
        usual.reverse()  # the likeliest to finish goes first; otherwise the dearest does
    with Workers(n_threads, clock.cancelled) as workers:
        found = workers.share_out(
            consult, usual, len(usual) if validation.gains_from_threads else 1
        )
        # From the smoothest to the sharpest.
        evidence = [found[usual.index(task)] for task in sorted(usual)]
        for task in further:
            if any(margins is None for margins in evidence) or not _last_is_best(
                evidence, training.labels
            ):
                break
            evidence.append(consult(task, workers))
    return evidence


def _margins(
    validation: CrossValidation, folds: Sequence[Fold], engines: Engines, C: float
) -> Floats | None:
    models = fit_folds(validation, folds, engines, Setting(C))
    n_classes, pieces = len(validation.training.classes), []
    for model in models:
        if not model.finished or engines.clock.out_of_time():
            return None
        scores = model.scores()
        pieces.append(
            class_margins(scores, n_classes, validation.multi_class, np.arange(n_classes))
        )
    rows = np.concatenate([fold.test for fold in folds])
    return np.concatenate(pieces, axis=1)[:, np.argsort(rows)]


def _last_is_best(evidence: Sequence[Floats | None], labels: Indices) -> bool:
    """Whether the sharpest view so far classifies better than all others, beyond doubt."""
    hits = [margins[0].argmax(axis=1) == labels for margins in evidence if margins is not None]
    gains = hits[-1].astype(float) - max(hits[:-1], key=np.count_nonzero)
    return bool(gains.sum() > 2 * np.sqrt(gains @ gains))


def _pool(training: TrainingSet) -> Mask:
    """The rows that may be trained on: a like share of each class, and all of a small one."""
    sizes = np.bincount(training.entry_label)
    allowed = np.maximum(sizes * _MOST_TRAINED / sizes.sum(), _MOST_TRAINED / 10 / len(sizes))
    order = np.argsort(training.entry_label, kind="stable")
    place = np.empty(len(order))
    place[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.asarray(place < allowed[training.entry_label])[training.entry_of_rows()]
