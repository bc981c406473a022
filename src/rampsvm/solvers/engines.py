"""Chooses the engine for each binary problem of a fit, and shares the threads among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

from rampsvm.kernels.cache import WORTH_CACHING
from rampsvm.kernels.gram import FormulaGram, Gram
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.supplied import SuppliedGram
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.solvers.kernel.engine import KernelSolver
from rampsvm.solvers.kernel.whole import WholeSolver
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver

_MOST_ROW_BY_ROW = 2000

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(kw_only=True)
class Engines:
    """`rows` are the distinct rows of `X` in play. `memory` bounds all the caches together."""

    kernel: Kernel
    X: Any
    rows: Indices
    clock: Clock
    n_threads: int = 1
    memory: float = 2e8
    shrinking: bool = True
    max_iter: float = math.inf
    n_components: int | None = None
    _gram: Gram | None = field(init=False, default=None)
    _lock: Lock = field(init=False, default_factory=Lock)
    _memory_each: float = field(init=False)

    def __post_init__(self) -> None:
        if not self.kernel.is_formula:
            self.n_components = None
        self._memory_each = self.memory

    @property
    def gram(self) -> Gram:
        with self._lock:
            if self._gram is None:
                self._gram = self._make_gram()
            return self._gram

    def _make_gram(self) -> Gram:
        function, X = self.kernel.function, self.X
        if callable(function):
            return SuppliedGram.of_function(function, X, self.rows, self.memory)
        if function == "precomputed":
            return SuppliedGram.of_matrix(X, self.rows)
        return FormulaGram(self.kernel, X, self.rows)

    def solver(self, rows: Rows, workers: Workers) -> Solver:
        solver: Solver | None
        if self.kernel.function == "linear":
            from rampsvm.solvers.linear import linear_solver

            solver = linear_solver(rows, self.clock, workers, self.max_iter)
            if solver is not None:
                return solver
        elif self.n_components is not None and (rows.price > 0).sum() > self.n_components:
            from rampsvm.solvers.linear.low_rank import LowRankSolver

            options = self.kernel, self.n_components, self.clock, workers, self.max_iter
            return LowRankSolver(rows, *options)
        shared = rows, self.gram, self.clock, workers, self.max_iter
        if self._is_small(len(rows.sign)):
            solver = WholeSolver(*shared)
        else:
            solver = KernelSolver(*shared, memory=self._memory_each, shrinking=self.shrinking)
        solver.unbounded = self.kernel.function not in ("rbf", "sigmoid")
        solver.closes_gap = self.kernel.function == "linear"
        return solver

    def _is_small(self, n_rows: int) -> bool:
        """Whether to evaluate the whole matrix. With more columns than rows, most is needed."""
        if self.gram.row_by_row:
            return n_rows <= _MOST_ROW_BY_ROW
        wide = self.kernel.is_formula and n_rows <= self.X.shape[1]
        return n_rows <= (1280 if wide else 320)

    def map(
        self, work: Callable[[Item, Workers], Result], items: Sequence[Item], sizes: Sequence[int]
    ) -> list[Result]:
        """Run `work` on problems of these numbers of rows, the largest first."""
        if not items:
            return []
        self._memory_each = self.memory / min(len(items), 2)
        order = sorted(range(len(items)), key=lambda k: -sizes[k])
        with single_threaded_blas(), Workers(self.n_threads, self.clock.cancelled) as workers:
            at_once = self._plan(max(sizes), workers) if len(items) > 1 else 1
            results = workers.share_out(work, [items[k] for k in order], at_once)
        by_place = dict(zip(order, results, strict=True))
        return [by_place[k] for k in range(len(items))]

    def _plan(self, n_rows: int, workers: Workers) -> int:
        """How many problems of this size to solve at once; prepares what they can share."""
        if callable(self.kernel.function):
            return 1  # the user's function need not be safe to call from two threads
        if self.kernel.function == "linear" or n_rows > (self.n_components or math.inf):
            return self.n_threads
        gram = self.gram
        if not self._is_small(n_rows):
            if gram.cycles <= WORTH_CACHING:
                return self.n_threads
            # Each cache's size must not depend on the threads, or the result would.
            return int(self.memory // min(self._memory_each, 4 * n_rows**2))
        if isinstance(gram, FormulaGram) and gram.cycles > WORTH_CACHING and len(self.rows) <= 2000:
            gram.remember(self.rows, workers)
            return 1
        if n_rows**2 * gram.cycles < 2e5:
            return 1  # threads would only take turns with the interpreter
        return max(int(self.memory // (8 * n_rows**2)), 2)
