"""What several models say about each row, without having seen its label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from rampsvm.audit.verdict import Verdict, weigh_labels
from rampsvm.kernels.kernel import Kernel
from rampsvm.models.calibration import class_margins
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, places_in_class
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.selection.copies import originals_of_rows
from rampsvm.selection.folds import Setting, fit_folds
from rampsvm.selection.grid import kernel_size
from rampsvm.selection.splitting import Fold, deal_folds
from rampsvm.selection.validation import CrossValidation
from rampsvm.solvers.engines import Engines
from rampsvm.warping.folds import Warps, learn_warps
from rampsvm.warping.warp import Warp

MOST_CLASSES = 200


class View(NamedTuple):
    sharpness: float  # γ, as a multiple of "scale"
    C: float
    balanced: bool = False


# The last is balanced so that it ranks rows even where the others never predict a rare class.
VIEWS = (View(3.0, 1.0), View(0.25, 8.0), View(0.1, 1.0, balanced=True))
_SHARPER = (View(12.0, 1.0), View(48.0, 1.0), View(192.0, 1.0), View(768.0, 1.0))
_LEARNT_KERNEL, _LEARNT_C, _LEARNT_SMOOTHING = Kernel("blend", 1.0), 1.0, 1.0
_MOST_WARPED = 500  # features; more are words, pixels or embeddings, whose distances are right
_TOL = 0.03
_MOST_TRAINED = 12_000  # beyond this many rows, time grows only in proportion
_MOST_CLASSES_IN_PAIRS = 30
_STEADY_ROWS, _FEW_FOLDS = 10_000, 4  # a model of so many hardly misses a quarter


@dataclass(frozen=True)
class Evidence:
    """The margins of each view that there was time for, by kind, row and class."""

    views: Sequence[Floats] = ()
    is_complete: bool = False
    warp: Warp | None = None  # of the learnt view

    @property
    def n_classes(self) -> int:
        return int(self.views[0].shape[2])

    def of_rows(self, rows: Indices | Mask) -> "Evidence":
        return replace(self, views=[margins[:, rows] for margins in self.views])

    def weigh(self, training: TrainingSet, clock: Clock, more: Sequence[Floats] = ()) -> Verdict:
        """`more` is in the canonical order, which makes the result independent of the caller's."""
        members, originals = training.members, originals_of_rows(training)
        first = originals[members] == members
        views = [*self.of_rows(members[first]).views, *(margins[:, first] for margins in more)]
        verdict = weigh_labels(np.concatenate(views), training.labels, members[first], clock)
        return verdict.with_copies(members, originals)


def gather_evidence(
    training: TrainingSet,
    *,
    groups: Indices | None,
    random_state: Any,
    n_threads: int,
    clock: Clock,
    warps: Warps | None = None,
    kernel: Kernel | None = None,
    few_folds: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> Evidence:
    """Out-of-fold margins of RBF models, and of one whose kernel is learnt or has these `warps`.

    A row counts once, whatever it weighs and however many copies it has. Rows of weight 0 get
    margins too, but sway nothing. A `kernel` replaces all others, for rows that need it.
    """
    if clock.out_of_time():
        return Evidence()
    random_state = 0 if random_state is None else random_state
    generator = check_random_state(random_state)
    originals = originals_of_rows(training)
    once = np.sign(training.sample_weight) * (originals == np.arange(len(originals)))
    training = TrainingSet(training.X, training.classes, training.labels, once, None)
    panel = _Panel(training, groups, few_folds, clock, tick)
    with Workers(n_threads, clock.cancelled) as workers:
        views, warp = panel.fixed_views(kernel, generator, workers), None
    seed = random_state if isinstance(random_state, int) else generator.randint(2**31)
    if warps is None and kernel is None and training.X.shape[1] <= _MOST_WARPED:
        warps = learn_warps(
            training, groups=groups, seed=seed, clock=clock.share(0.5), n_threads=n_threads
        )[0]
    if warps is not None:
        views, warp = [*views, panel.learnt_view(warps, seed, n_threads)], warps.mean
    tick()
    finished = [margins[:, originals] for margins in views if margins is not None]
    return Evidence(finished, len(finished) == len(views), warp)


class _Panel:
    """Fits the views of one training set, each on folds of its own. None is one out of time."""

    def __init__(
        self,
        training: TrainingSet,
        groups: Indices | None,
        few_folds: bool,
        clock: Clock,
        tick: Callable[[], None],
    ) -> None:
        self._training, self._groups, self._clock, self._tick = training, groups, clock, tick
        n_classes = len(training.classes)
        multi_class = "ovo" if n_classes <= _MOST_CLASSES_IN_PAIRS else "ovr"
        self._validation = CrossValidation(
            training=training, multi_class=multi_class, balanced=False, tol=_TOL
        )
        # More folds make the ranking steadier, but each costs more with more pairs of classes.
        n_folds = 12 if n_classes == 2 else 10 if n_classes <= 10 else 6
        few_folds |= len(training.entry_row) > _STEADY_ROWS
        self._n_folds = _FEW_FOLDS if few_folds else n_folds
        self._pool = _pool(training)

    def fixed_views(
        self, kernel: Kernel | None, generator: np.random.RandomState, workers: Workers
    ) -> list[Floats | None]:
        """From the smoothest up. Sharper ones are added while they classify clearly better."""
        training = self._training
        scale = 0.0 if kernel else training.resolve_gamma("scale")
        size = kernel_size(training, kernel.function) if kernel else 1.0

        def consult(task: tuple[View, int], workers: Workers) -> Floats | None:
            view, seed = task
            validation = replace(self._validation, balanced=view.balanced)
            own = kernel or Kernel("rbf", view.sharpness * scale)
            folds = self._deal(self._n_folds, seed)
            margins = self._margins(validation, folds, own, view.C / size, workers.count)
            if view in VIEWS:
                self._tick()
            return margins

        tasks = [(view, generator.randint(2**31)) for view in (*VIEWS, *_SHARPER)]
        usual, further = tasks[: len(VIEWS)], [] if kernel else tasks[len(VIEWS) :]
        if self._clock.is_limited:
            usual.reverse()  # the likeliest to finish goes first; otherwise the dearest does
        side_by_side = kernel is None and self._validation.gains_from_threads
        found = workers.share_out(consult, usual, len(usual) if side_by_side else 1)
        views = [found[usual.index(task)] for task in sorted(usual)]
        for task in further:
            if not _last_is_best(views, training):
                break
            views.append(consult(task, workers))
        return views

    def learnt_view(self, warps: Warps, seed: int, n_threads: int) -> Floats | None:
        """On the warps' own folds. They leave rows out only where each label has little sway."""
        training = self._training
        features = warps.features(training.X)
        if len(warps.by_fold) > 1:
            folds = warps.folds(training.X, np.arange(len(training.labels)), training.sample_weight)
            tested = np.isin(training.members, np.concatenate(warps.held_out))
            if not tested.all():
                folds.append(Fold(training.members[tested], training.members[~tested]))
        else:
            folds = self._deal(_FEW_FOLDS, seed)
        validation = replace(self._validation, smoothing=_LEARNT_SMOOTHING).on_features(features)
        return self._margins(validation, folds, _LEARNT_KERNEL, _LEARNT_C, n_threads)

    def _deal(self, n_folds: int, seed: int) -> list[Fold]:
        return deal_folds(self._training, n_folds, groups=self._groups, random_state=seed)

    def _margins(
        self,
        validation: CrossValidation,
        folds: Sequence[Fold],
        kernel: Kernel,
        C: float,
        n_threads: int,
    ) -> Floats | None:
        training, clock = validation.training, self._clock
        if clock.out_of_time():
            return None
        engines = Engines(
            kernel=kernel, X=training.X, rows=training.entry_row, clock=clock, n_threads=n_threads
        )
        folds = [replace(fold, train=fold.train[self._pool[fold.train]]) for fold in folds]
        models = fit_folds(validation, folds, engines, Setting(C))
        if len(models) < len(folds):
            return None
        n_classes, rows, pieces = len(training.classes), [], []
        layout = n_classes, validation.multi_class, np.arange(n_classes)
        weightless = np.array_split(np.flatnonzero(training.sample_weight == 0), len(models))
        for model, others in zip(models, weightless, strict=True):
            if not model.finished or clock.out_of_time():
                return None
            scores = [model.scores(), *([model.scores_of(others)] if len(others) else [])]
            pieces.append(class_margins(np.concatenate(scores), *layout))
            rows += [model.fold.test, others]
        firsts = np.unique(np.concatenate(rows), return_index=True)[1]
        return np.concatenate(pieces, axis=1)[:, firsts]


def _last_is_best(views: Sequence[Floats | None], training: TrainingSet) -> bool:
    """Whether the sharpest view so far classifies better than all others, beyond doubt."""
    rows = training.members
    hits = [m[0, rows].argmax(axis=1) == training.labels[rows] for m in views if m is not None]
    if len(hits) < len(views):
        return False
    gains = hits[-1].astype(float) - max(hits[:-1], key=np.count_nonzero)
    return bool(gains.sum() > 2 * np.sqrt(gains @ gains))


def _pool(training: TrainingSet) -> Mask:
    """The rows that may be trained on: a like share of each class, and all of a small one."""
    sizes = np.bincount(training.entry_label)
    allowed = np.maximum(sizes * _MOST_TRAINED / sizes.sum(), _MOST_TRAINED / 10 / len(sizes))
    place = places_in_class(training.entry_label)
    return np.asarray(place < allowed[training.entry_label])[training.entry_of_rows()]
