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

    @property
    def forgets_start(self) -> bool:
        """Whether a hinge solve ends at the same scores from any start: convex, and not cut off."""
        if self.max_iter < math.inf:
            return False
        return self.kernel.function in ("linear", "rbf") or self.gram.definite is not False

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
            at_once = 1
            if len(items) > 1 and not self._remembers(max(sizes), workers):
                at_once = self.at_once(max(sizes))
            results = workers.share_out(work, [items[k] for k in order], at_once)
        by_place = dict(zip(order, results, strict=True))
        return [by_place[k] for k in range(len(items))]

    def at_once(self, n_rows: int) -> int:
        """How many problems of this size fit in `memory` together, with half of it at most each.

        No cache's size may depend on the threads, or the result would.
        """
        if callable(self.kernel.function):
            return 1  # the user's function need not be safe to call from two threads
        if not self._needs_gram(n_rows):
            return self.n_threads
        if not self._is_small(n_rows):
            if self.gram.cycles <= WORTH_CACHING:
                return self.n_threads
            return int(self.memory // min(self.memory / 2, 4 * n_rows**2))
        if n_rows**2 * self.gram.cycles < 2e5:
            return 1  # threads would only take turns with the interpreter
        return max(int(self.memory // (8 * n_rows**2)), 2)

    def _needs_gram(self, n_rows: int) -> bool:
        return self.kernel.function != "linear" and n_rows <= (self.n_components or math.inf)

    def _remembers(self, n_rows: int, workers: Workers) -> bool:
        """Evaluate a dear kernel's whole matrix once, if small problems can share it."""
        if not (self.kernel.is_formula and self._needs_gram(n_rows) and self._is_small(n_rows)):
            return False
        gram = self.gram
        if isinstance(gram, FormulaGram) and gram.cycles > WORTH_CACHING and len(self.rows) <= 2000:
            gram.remember(self.rows, workers)
            return True
        return False
