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
from rampsvm.runtime.arrays import Indices, is_sparse
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.solvers.kernel.decomposition import DecompositionSolver
from rampsvm.solvers.kernel.whole import WholeSolver
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.linear.low_rank import LowRankSolver
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.problem import DualProblem
from rampsvm.solvers.solver import Solver

_SMALL = 2000  # rows whose whole matrix, 32 MB in float64, is quick to hold
# Where rows cannot be evaluated on demand, fewer; but with more columns than rows most are needed.
_SMALL_AT_ONCE, _SMALL_AND_WIDE = 320, 1280
_FEW_COLUMNS = 100  # Newton's method is quick with these, however few the rows
_MOST_COLUMNS_FOR_NEWTON = 400  # its steps cost their cube
_WORTH_A_THREAD = 2e5  # cycles; with less, threads only take turns with the interpreter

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
    _grams: dict[bool, Gram] = field(init=False, default_factory=dict)
    _lock: Lock = field(init=False, default_factory=Lock)
    _sharers: int = field(init=False, default=1)  # of `memory`, in the current `map`

    def __post_init__(self) -> None:
        if not self.kernel.is_formula or self.kernel.function == "linear":
            self.n_components = None

    def solver(self, problem: DualProblem, workers: Workers) -> Solver:
        limits = self.clock, workers, self.max_iter
        n_rows = len(problem.sign)
        if self.kernel.function == "linear" and self._suits_primal(n_rows):
            many_columns = self.X.shape[1] > _MOST_COLUMNS_FOR_NEWTON
            return (CoordinateSolver if many_columns else NewtonSolver)(problem, *limits)
        if self.n_components is not None and (problem.cost > 0).sum() > self.n_components:
            return LowRankSolver(problem, self.kernel, self.n_components, *limits)
        # Moving a linear kernel's origin changes the problem unless Σβ is 0.
        gram = self._gram(centred=not problem.total or self.kernel.function != "linear")
        if self._is_small(n_rows):
            return WholeSolver(problem, gram, *limits)
        memory = self.memory / self._sharers
        return DecompositionSolver(problem, gram, *limits, memory=memory, shrinking=self.shrinking)

    @property
    def forgets_start(self) -> bool:
        """Whether a solve ends at the same scores from any start: convex, and not cut off."""
        if self.max_iter < math.inf:
            return False
        return (
            self.kernel.function == "linear"
            or self.kernel.is_stationary
            or self._gram().definite is not False
        )

    def map(
        self, work: Callable[[Item, Workers], Result], items: Sequence[Item], sizes: Sequence[int]
    ) -> list[Result]:
        """Run `work` on problems of these numbers of rows, the largest first."""
        self._sharers = min(len(items), 2)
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
        cycles = self._gram().cycles
        if self._is_small(n_rows):
            worth_threads = n_rows**2 * cycles >= _WORTH_A_THREAD
            return max(int(self.memory // (8 * n_rows**2)), 2) if worth_threads else 1
        if cycles <= WORTH_CACHING:
            return self.n_threads
        return int(self.memory // min(self.memory / 2, 4 * n_rows**2))

    def _gram(self, centred: bool = True) -> Gram:
        with self._lock:
            if centred not in self._grams:
                self._grams[centred] = self._make_gram(centred)
            return self._grams[centred]

    def _make_gram(self, centred: bool) -> Gram:
        function = self.kernel.function
        if callable(function):
            return SuppliedGram.of_function(function, self.X, self.rows, self.memory)
        if function == "precomputed":
            return SuppliedGram.of_matrix(self.X, self.rows)
        return FormulaGram(self.kernel, self.X, self.rows, centred)

    def _suits_primal(self, n_rows: int) -> bool:
        """A few rows of more columns are quicker by their inner products."""
        wide = not is_sparse(self.X) and self.X.shape[1] > max(n_rows, _FEW_COLUMNS)
        return n_rows > 0 and not (wide and n_rows < _SMALL)

    def _is_small(self, n_rows: int) -> bool:
        if self._gram().row_by_row:
            return n_rows <= _SMALL
        wide = self.kernel.is_formula and n_rows <= self.X.shape[1]
        return n_rows <= (_SMALL_AND_WIDE if wide else _SMALL_AT_ONCE)

    def _needs_gram(self, n_rows: int) -> bool:
        return self.kernel.function != "linear" and n_rows <= (self.n_components or math.inf)

    def _remembers(self, n_rows: int, workers: Workers) -> bool:
        """Evaluate a dear kernel's whole matrix once, if small problems can share it."""
        if len(self.rows) > _SMALL or not (self._needs_gram(n_rows) and self._is_small(n_rows)):
            return False
        gram = self._gram()
        if not isinstance(gram, FormulaGram) or gram.cycles <= WORTH_CACHING:
            return False
        gram.remember(self.rows, workers)
        return True
