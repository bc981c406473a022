"""Scores and classes for new rows, from a fitted model's support vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from rampsvm.kernels.expansion import Expansion, Groups, combine
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.supplied import call_kernel
from rampsvm.models.parts import lay_out
from rampsvm.models.voting import in_doubt, pair_table, winners
from rampsvm.runtime.arrays import Floats, Indices, count_rows
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.threads import Workers, single_threaded_blas, thread_count
from rampsvm.solvers.problem import Solution

_BATCH_VALUES = 1 << 19  # of features or scores, so that a batch stays in cache
_BATCH_CYCLES = 2e8  # Ctrl-C waits for one batch
_WORTH_THREADS = 2e6  # cycles


@dataclass(frozen=True, kw_only=True, eq=False)
class DecisionFunction:
    """Shares its arrays with the estimator's attributes of the same names."""

    kernel: Kernel
    multi_class: str
    n_support: Any
    intercept: Floats
    coef: Floats | None  # for a linear kernel, which needs nothing below
    support: Any
    support_vectors: Any
    dual_coef: Floats

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        multi_class: str,
        n_classes: int,
        solutions: Sequence[Solution],
        X: Any,
        labels: Indices,
    ) -> "DecisionFunction":
        """From each binary problem's solution, whose support is numbered as the rows of `X`."""
        support, n_support, dual_coef = lay_out(solutions, labels, n_classes, multi_class)
        if kernel.function == "precomputed":
            vectors = np.empty((0, 0))
        else:
            vectors = X[support] if kernel.is_formula else _safe_indexing(X, support)
        linear = kernel.function == "linear"
        return cls(
            kernel=kernel,
            multi_class=multi_class,
            n_support=n_support.astype(np.int32),
            intercept=np.array([solution.intercept for solution in solutions]),
            coef=np.array([solution.coef for solution in solutions]) if linear else None,
            support=support.astype(np.int32),
            support_vectors=vectors,
            dual_coef=dual_coef,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def scores(self, X: Any, n_jobs: int | None, *, roughly: bool = False) -> Floats:
        """By binary problem and row; in float64, unless `roughly` allows float32."""
        return self._in_batches(lambda batch: self._scores(batch, roughly)[0], X, n_jobs)  # type: ignore[no-any-return]

    def classes(self, X: Any, n_jobs: int | None, break_ties: bool) -> Indices:
        """The same as the winners of `scores`, though most rows only need float32."""
        return self._in_batches(lambda batch: self._classes(batch, break_ties), X, n_jobs)  # type: ignore[no-any-return]

    def _classes(self, X: Any, break_ties: bool) -> Indices:
        rule = len(self.n_support), self.multi_class
        scores, error = self._scores(X, roughly=True)
        if error is not None and len(rows := in_doubt(scores, error, *rule).nonzero()[0]):
            scores[:, rows] = self._scores(X[rows])[0]
        return winners(scores, *rule, break_ties)

    def _scores(self, X: Any, roughly: bool = False) -> tuple[Floats, Floats | None]:
        function, error, n_problems = self.kernel.function, None, len(self.intercept)
        if self.coef is not None:
            sums = (X @ self.coef.T).T
        elif not len(self.support):
            sums = np.zeros((n_problems, count_rows(X)))
        elif self.kernel.is_formula:
            sums, error = self._expansion.sums(X, roughly=roughly)
        else:
            if callable(function):
                values = call_kernel(function, X, self.support_vectors)
            else:
                values = X.take(self.support, axis=1)
            sums = combine(values, self.dual_coef, *self._groups)
        sums += self.intercept[:, None]
        return sums, error

    def _in_batches(self, work: Callable[[Any], Any], X: Any, n_jobs: int | None) -> Any:
        n_rows = count_rows(X)
        if n_rows == 1:
            return work(X)
        width = cycles = max(len(self.support), 1.0)
        if self.coef is not None:
            width = X.size / n_rows + 1
            cycles = width * (1 + len(self.intercept) / 8)
        elif self.kernel.is_formula and len(self.support):
            expansion = self._expansion
            width = X.shape[1] if expansion.space.centre is not None else expansion.points.n_terms
            cycles = expansion.cycles_per_row
        threaded = n_rows * cycles > _WORTH_THREADS and not callable(self.kernel.function)
        n_threads = thread_count(n_jobs) if threaded else 1
        size = min(_BATCH_VALUES / (width + 2 * len(self.intercept)), _BATCH_CYCLES / cycles)
        # Batches depend on the work alone, so that the scores do not depend on the threads.
        size = 64 * int(min(size, n_rows / 8 if threaded else n_rows) // 64 + 1)
        if size >= n_rows:
            return work(X)
        with single_threaded_blas(), Workers(n_threads) as workers:
            results = workers.map(
                lambda start: work(_take(X, slice(start, start + size))), range(0, n_rows, size)
            )
        return np.concatenate(results, axis=-1)

    @cached_property
    def _groups(self) -> Groups:
        n_classes, n_problems = len(self.n_support), len(self.intercept)
        if n_classes == 2 or self.multi_class == "ovr":
            return Groups(np.array([0, len(self.support)]), np.arange(n_problems)[None], n_problems)
        return Groups(np.r_[0, np.cumsum(self.n_support)], pair_table(n_classes)[0], n_problems)

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.kernel, self.support_vectors, self.dual_coef, self._groups)


def _take(X: Any, rows: slice) -> Any:
    return X[rows] if isinstance(X, np.ndarray) else _safe_indexing(X, rows)
