"""Keeps Dask input lazy: predictions and per-row attributes are graphs, and nothing is gathered."""

# mypy: disable-error-code="no-untyped-call"
# Much of Dask has no annotations.

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rampsvm.runtime.arrays import in_whole_rows, is_lazy

Method = TypeVar("Method", bound=Callable[..., Any])


def refuse_lazy(X: Any) -> None:
    if is_lazy(X):
        raise TypeError(
            "This would gather all the rows of a Dask collection into one process. SVC and RampSVC "
            "fit and predict on Dask input as it is; for anything else, pass X.compute() or a "
            "sample of it."
        )


def lazy_on_dask(method: Method) -> Method:
    """Let a method of one matrix return a lazy Dask array for Dask input."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        return _map_rows(self, method.__name__, X) if is_lazy(X) else method(self, X)

    return cast(Method, either)


def lazy_after_dask_fit(getter: Method) -> Method:
    """Let a per-row attribute be a lazy Dask array where the rows were never in this process."""

    @wraps(getter)
    def either(self: Any) -> Any:
        rows = self.__dict__.get("_lazy_rows")
        if rows is not None and (lazy := rows.attribute(getter.__name__)) is not None:
            return lazy
        decision = self._model.decision
        if decision.coef is not None and not len(decision.support) and decision.coef.any():
            raise AttributeError(
                f"{getter.__name__} is not saved with a model that was fitted on Dask input."
            )
        return getter(self)

    return cast(Method, either)


def _portable(model: Any) -> Any:
    """A copy to send to workers, each of whose threads is already busy with a task."""
    model = copy(model)
    model.__dict__.pop("_lazy_rows", None)
    model.n_jobs = 1
    return model


def _map_rows(model: Any, name: str, X: Any) -> Any:
    import dask.array as da
    from dask.delayed import delayed

    check_is_fitted(model)
    X, model = in_whole_rows(X), _portable(model)
    # One row of zeros checks the columns now, and shows the shape and type of the results.
    row: Any = np.zeros((1, X.shape[1]))
    is_frame = hasattr(X, "columns")
    if is_frame:
        row = type(X._meta)(row, columns=X.columns)
    nothing = getattr(model, name)(row)[:0]
    lengths = [np.nan] * X.npartitions if is_frame else X.chunks[0]
    apply, shared = delayed(_apply), delayed(model, traverse=False)
    pieces = [
        da.from_delayed(apply(shared, name, part, nothing), (n, *nothing.shape[1:]), meta=nothing)
        for part, n in zip(np.ravel(X.to_delayed()), lengths, strict=True)
    ]
    return da.concatenate(pieces)


def _apply(model: Any, name: str, X: Any, nothing: Any) -> Any:
    return getattr(model, name)(X) if X.shape[0] else nothing
