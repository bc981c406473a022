"""Fits a model to a Dask array or dataframe, whose rows stay on the workers."""

# mypy: disable-error-code="no-untyped-call"
# Much of Dask has no annotations.

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import get_client

from rampsvm.cluster import partitions
from rampsvm.cluster.lazy_rows import LazyRows
from rampsvm.cluster.partitions import Listed
from rampsvm.cluster.pool import WorkerPool
from rampsvm.cluster.solver import DistributedSolver
from rampsvm.cluster.worker import Task
from rampsvm.kernels.distinct import canonical_order
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.nystrom import Landmarks
from rampsvm.models.decision import DecisionFunction
from rampsvm.models.fitted import FittedModel
from rampsvm.models.fitting import minimise_loss
from rampsvm.models.inputs import check_labels, resolve_class_weight
from rampsvm.models.options import FitOptions
from rampsvm.models.parts import NEVER, Part
from rampsvm.models.training import REST, ClassPair, class_pairs
from rampsvm.runtime.arrays import Indices, Matrix, is_lazy
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import single_threaded_blas

_NO_ROWS = np.empty(0, np.intp)


class _DistinctRows(NamedTuple):
    """Training rows that are in this process."""

    numbers: Indices
    labels: Indices
    X: Matrix

    @classmethod
    def join(cls, pieces: Sequence[Any]) -> "_DistinctRows":
        numbers, labels, matrices = zip(*pieces, strict=True)
        X = sp.vstack(matrices, format="csr") if sp.issparse(matrices[0]) else np.vstack(matrices)
        return cls(np.concatenate(numbers), np.concatenate(labels), X)

    def take(self, chosen: Indices) -> "_DistinctRows":
        return _DistinctRows(self.numbers[chosen], self.labels[chosen], self.X[chosen])


def fit_on_cluster(
    X: Any, y: Any, sample_weight: Any, options: FitOptions, clock: Clock
) -> tuple[FittedModel, LazyRows]:
    """The partitions of `X` are whole rows."""
    _check_options(options)
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "Dask input needs a cluster: create a dask.distributed.Client first."
        ) from None
    pieces = (
        np.ravel(X.to_delayed()),
        _beside(X, y, "y"),
        _beside(X, sample_weight, "sample_weight"),
    )
    delayed = list(zip(*pieces, strict=True))
    with single_threaded_blas(), WorkerPool(client, delayed, partitions.read) as pool:
        fit = _ClusterFit(options, pool, X.shape[1])
        pairs = class_pairs(len(fit.classes), options.multi_class)
        with progress_bar(bool(options.verbose), "Fitting", len(pairs), options.tol) as bar:
            clock = replace(clock, report=bar.report if bar else None)
            for pair in pairs:
                fit.solve(pair, clock)
                if bar:
                    bar.finish_one()
    fitted = fit.assemble(sparse=sp.issparse(X._meta))
    return fitted, LazyRows(fitted, options.C, delayed, fit.first_rows, fit.exceptions)


def _check_options(options: FitOptions) -> None:
    if not Kernel(options.kernel).is_formula:
        raise ValueError("A precomputed or callable kernel cannot be fitted on Dask input.")
    if options.kernel != "linear" and options.n_components is None:
        raise ValueError(
            f"An exact {options.kernel} kernel needs all the rows in one process. On Dask input, "
            "set n_components=1000 for a low-rank approximation, or kernel='linear'."
        )
    if math.isinf(options.C) or options.smoothing:
        raise ValueError("C=inf or smoothing is not available on Dask input.")


def _beside(X: Any, values: Any, name: str) -> Sequence[Any]:
    """One value for each row, cut as the rows of X are."""
    if values is None or np.isscalar(values):
        return [values] * X.npartitions
    is_frame = hasattr(X, "columns")
    known = not (is_frame or math.isnan(X.shape[0]))
    if not is_lazy(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    elif not isinstance(values, da.Array) and known:
        values = values.to_dask_array(lengths=True)
    if isinstance(values, da.Array) and not math.isnan(values.shape[0]):
        lengths = X.chunks[0] if known else _lengths(X)
        if sum(lengths) != len(values):
            raise ValueError(
                f"Found inconsistent numbers of samples: {sum(lengths)} in X, "
                f"{len(values)} in {name}."
            )
        values = values.rechunk((lengths, *values.shape[1:]))
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}; partition the "
            "two alike."
        )
    return list(np.ravel(values.to_delayed()))


def _lengths(X: Any) -> tuple[int, ...]:
    if hasattr(X, "columns"):
        return tuple(X.map_partitions(len).compute())
    return tuple(X.copy().compute_chunk_sizes().chunks[0])


class _ClusterFit:
    def __init__(self, options: FitOptions, pool: WorkerPool, n_features: int) -> None:
        self.options, self.pool, self.n_features = options, pool, n_features
        counts, classes, totals = zip(*pool.summaries, strict=True)
        self.first_rows = np.cumsum([0, *counts])
        if not self.first_rows[-1]:
            raise ValueError("X has no rows.")
        seen = np.concatenate([some for some in classes if len(some)])
        self.classes, places = check_labels(seen, len(seen))
        self.totals = np.bincount(places, np.concatenate(totals)).astype(np.float64)
        self.class_weight = resolve_class_weight(options.class_weight, self.classes, self.totals)
        setup = self.classes, self.class_weight, self.first_rows
        pool.tell(Task(partitions.merge_rows, setup, on_rows=False))
        self.kernel = options.kernel_at(self._gamma())
        self.parts: list[Part] = []
        self.exceptions: list[Listed] = []
        self.landmarks: list[_DistinctRows] = []

    def _ask(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.pool.ask(Task(work, arguments, on_rows=False))

    def _gamma(self) -> float:
        gamma, n_features = self.options.gamma, self.n_features
        if self.options.kernel == "linear":
            return 0.0
        if gamma != "scale":
            return float(1 / n_features if gamma == "auto" else gamma)
        weights, means, variances = np.array(self._ask(partitions.moments)).T
        between = (means - np.average(means, weights=weights)) ** 2
        variance = np.average(variances + between, weights=weights)
        return Kernel(self.options.kernel).scale_gamma(n_features, float(variance))

    def solve(self, pair: ClassPair, clock: Clock) -> None:
        options, mark = self.options, self.pool.mark()
        n_rows = sum(self._ask(partitions.pose, pair, options.C))
        if not n_rows:
            raise ValueError("On Dask input, at most one class may be without weight.")
        landmarks, points = self._choose_landmarks(n_rows)
        solver = DistributedSolver(self.pool, landmarks, n_rows, clock, options.most_steps)
        certificate = minimise_loss(solver, options)
        certificate = certificate.renumbered(self._callers_rows)
        listed = self._ask(partitions.list_exceptions, certificate.mu, options.tol)
        lines = [np.concatenate(line) for line in zip(*listed, strict=True)]
        self.exceptions.append(Listed._make(line[lines[0].argsort()] for line in lines))
        self.pool.forget_since(mark)

        positive, negative = pair
        support, multipliers = _NO_ROWS, np.empty(0)
        if landmarks is not None and points is not None:
            self.landmarks.append(points)
            order = points.numbers.argsort()
            signs = np.where(points.labels == positive, 1.0, -1.0)
            support = points.numbers[order]
            multipliers = (signs * (landmarks.whitening @ solver.coef))[order]
        weightless = negative == REST and not (self.totals * self.class_weight)[positive]
        part = Part(
            positive=positive,
            negative=negative,
            support=support,
            multipliers=multipliers,
            outliers=_NO_ROWS,
            intercept=NEVER if weightless else solver.intercept,
            coef=solver.coef if landmarks is None else None,
            n_iter=solver.n_iter,
            certificate=certificate,
        )
        self.parts.append(part)

    def _callers_rows(self, rows: Indices) -> Indices:
        return np.concatenate(self._ask(partitions.callers_rows, rows))

    def _choose_landmarks(self, n_rows: int) -> tuple[Landmarks | None, _DistinctRows | None]:
        """The first rows in hash order, as in a fit in memory."""
        if self.options.kernel == "linear" or (count := self.options.n_components) is None:
            return None, None
        offered = _DistinctRows.join(self._ask(partitions.offer_landmarks, count / n_rows))
        order, _ = canonical_order(offered.X, np.arange(len(offered.labels)), offered.labels)
        candidates = offered.take(order[:count])
        landmarks = Landmarks.among(self.kernel, candidates.X)
        return landmarks, candidates.take(landmarks.chosen)

    def assemble(self, sparse: bool) -> FittedModel:
        """The only rows in this process are the landmarks, if there are any."""
        nothing = (sp.csr_matrix if sparse else np.empty)((0, self.n_features))
        points = _DistinctRows.join(self.landmarks or [(_NO_ROWS, _NO_ROWS, nothing)])
        points = points.take(np.unique(points.numbers, return_index=True)[1])
        among_points = [
            replace(p, support=points.numbers.searchsorted(p.support)) for p in self.parts
        ]
        layout = self.kernel, self.options.multi_class, len(self.classes)
        decision = DecisionFunction.of(*layout, among_points, points.X, points.labels)
        decision = replace(decision, support=points.numbers[decision.support].astype(np.int32))
        shape = int(self.first_rows[-1]), self.n_features
        return FittedModel.of(decision, self.parts, self.classes, self.class_weight, shape)
