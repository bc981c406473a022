"""Fits `SVC` or `RampSVC` to a Dask array or dataframe, whose rows stay on the workers."""

# mypy: disable-error-code="no-untyped-call"
# Much of Dask has no annotations.

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import get_client
from sklearn.utils.validation import validate_data

from rampsvm.estimators.cluster import partitions
from rampsvm.estimators.cluster.lazy import as_array, is_lazy, portable, refuse_lazy
from rampsvm.estimators.cluster.lazy_rows import LazyRows
from rampsvm.estimators.cluster.partitions import Listed
from rampsvm.estimators.inputs import check_labels, resolve_class_weight
from rampsvm.estimators.parts import NEVER, Part
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.estimators.svc import SVC
from rampsvm.estimators.training import REST, Contest, contests
from rampsvm.kernels.distinct import canonical_order
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.nystrom import Landmarks
from rampsvm.runtime.arrays import Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.solvers.distributed.crew import Crew
from rampsvm.solvers.distributed.solver import DistributedSolver
from rampsvm.solvers.distributed.worker import Order

_NO_ROWS = np.empty(0, np.intp)


class _Points(NamedTuple):
    """Training rows that are in this process."""

    numbers: Indices
    labels: Indices
    X: Matrix

    @classmethod
    def join(cls, pieces: Sequence[Any]) -> "_Points":
        numbers, labels, matrices = zip(*pieces, strict=True)
        X = sp.vstack(matrices, format="csr") if sp.issparse(matrices[0]) else np.vstack(matrices)
        return cls(np.concatenate(numbers), np.concatenate(labels), X)

    def take(self, chosen: Indices) -> "_Points":
        return _Points(self.numbers[chosen], self.labels[chosen], self.X[chosen])


def fit_on_cluster(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    _check_options(model, X)
    X = as_array(X)
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "Dask input needs a cluster: create a dask.distributed.Client first."
        ) from None
    columns = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))
    validate_data(model, columns, reset=True, skip_check_array=True)
    pieces = (
        np.ravel(X.to_delayed()),
        _beside(X, y, "y"),
        _beside(X, sample_weight, "sample_weight"),
    )
    delayed = list(zip(*pieces, strict=True))
    clock = Clock.starting_now(model.max_time)
    with single_threaded_blas(), Crew(client, delayed, partitions.read) as crew:
        fit = _Fit(model, crew)
        pairs = contests(len(fit.classes), model.multi_class)
        with progress_bar(bool(model.verbose), type(model).__name__, len(pairs), model.tol) as bar:
            clock = replace(clock, report=bar.report if bar else None)
            for contest in pairs:
                fit.solve(contest, clock)
                if bar:
                    bar.finish_one()
    fit.store(sparse=sp.issparse(X._meta))
    model._lazy_rows = LazyRows(portable(model), delayed, fit.first_rows, fit.exceptions)


def _check_options(model: Any, X: Any) -> None:
    if not isinstance(model, SVC | RampSVC):
        refuse_lazy(X)
    if not Kernel(model.kernel).is_formula:
        raise ValueError("A precomputed or callable kernel cannot be fitted on Dask input.")
    if model.kernel != "linear" and model.n_components is None:
        raise ValueError(
            f"An exact {model.kernel} kernel needs all the rows in one process. On Dask input, set "
            "n_components=1000 for a low-rank approximation, or kernel='linear'."
        )
    if model._calibrates or math.isinf(model.C):
        option = "probability=True" if model._calibrates else "C=inf"
        raise ValueError(f"{option} is not available on Dask input.")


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


class _Fit:
    def __init__(self, model: Any, crew: Crew) -> None:
        self.model, self.crew = model, crew
        counts, classes, totals = zip(*crew.summaries, strict=True)
        self.first_rows = np.cumsum([0, *counts])
        if not self.first_rows[-1]:
            raise ValueError("X has no rows.")
        seen = np.concatenate([some for some in classes if len(some)])
        self.classes, places = check_labels(seen, len(seen))
        self.totals = np.bincount(places, np.concatenate(totals)).astype(np.float64)
        self.class_weight = resolve_class_weight(model.class_weight, self.classes, self.totals)
        setup = self.classes, self.class_weight, self.first_rows
        crew.tell(Order(partitions.merge_rows, setup, False, None))
        self.kernel = Kernel(model.kernel, self._gamma(), int(model.degree), float(model.coef0))
        self.parts: list[Part] = []
        self.exceptions: list[Listed] = []
        self.landmarks: list[_Points] = []

    def _ask(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.crew.ask(Order(work, arguments, False, None))

    def _gamma(self) -> float:
        gamma, n_features = self.model.gamma, self.model.n_features_in_
        if self.model.kernel == "linear":
            return 0.0
        if gamma != "scale":
            return float(1 / n_features if gamma == "auto" else gamma)
        weights, means, variances = np.array(self._ask(partitions.moments)).T
        between = (means - np.average(means, weights=weights)) ** 2
        variance = np.average(variances + between, weights=weights)
        return float(1 / (n_features * variance)) if variance > 1e-300 else 1.0

    def solve(self, contest: Contest, clock: Clock) -> None:
        model, mark = self.model, self.crew.mark()
        n_rows = sum(self._ask(partitions.pose, contest, model.C))
        if not n_rows:
            raise ValueError("On Dask input, at most one class may be without weight.")
        landmarks, points = self._choose_landmarks(n_rows)
        max_iter = math.inf if model.max_iter == -1 else model.max_iter
        solver = DistributedSolver(self.crew, landmarks, n_rows, clock, max_iter)
        certificate = model._solve(solver, False)
        for name in ("kink_rows", "rows_at_fault"):
            if entries := getattr(certificate, name):
                rows = np.concatenate(self._ask(partitions.callers_rows, np.array(entries)))
                certificate = replace(certificate, **{name: tuple(np.sort(rows).tolist())})
        listed = self._ask(partitions.list_exceptions, solver.mu, model.tol)
        lines = [np.concatenate(line) for line in zip(*listed, strict=True)]
        self.exceptions.append(Listed._make(line[lines[0].argsort()] for line in lines))
        self.crew.forget_since(mark)

        positive, negative = contest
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

    def _choose_landmarks(self, n_rows: int) -> tuple[Landmarks | None, _Points | None]:
        """The first rows in hash order, as in a fit in memory."""
        if self.model.kernel == "linear":
            return None, None
        count = self.model.n_components
        offered = _Points.join(self._ask(partitions.offer_landmarks, count / n_rows))
        order, _ = canonical_order(offered.X, np.arange(len(offered.labels)), offered.labels)
        candidates = offered.take(order[:count])
        landmarks = Landmarks.among(self.kernel, candidates.X)
        return landmarks, candidates.take(landmarks.chosen)

    def store(self, sparse: bool) -> None:
        """Store the model as if the landmarks were all the data, then give them their numbers."""
        model, n_features = self.model, self.model.n_features_in_
        nothing = sp.csr_matrix((0, n_features)) if sparse else np.empty((0, n_features))
        points = _Points.join(self.landmarks or [(_NO_ROWS, _NO_ROWS, nothing)])
        points = points.take(np.unique(points.numbers, return_index=True)[1])
        training = SimpleNamespace(
            X=points.X, labels=points.labels, classes=self.classes, class_weight=self.class_weight
        )
        places = points.numbers.searchsorted
        model._store(
            training, self.kernel, [replace(p, support=places(p.support)) for p in self.parts]
        )
        predictor = model._predictor
        support = points.numbers[predictor.support].astype(predictor.support.dtype)
        model._predictor = replace(predictor, support=support)
        model.parts_ = tuple(replace(p, support=points.numbers[p.support]) for p in model.parts_)
        model.shape_fit_, model.calibration_ = (int(self.first_rows[-1]), n_features), None
