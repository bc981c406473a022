"""The interface between the engines and everything that is written once on top of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.problem import DualProblem, Solution
from rampsvm.solvers.rows import Rows, add_up
from rampsvm.theory.certificate import Certificate, Stop
from rampsvm.theory.kkt import ROUNDING, KKTSums

Result = TypeVar("Result")

GAP_SHARE = 0.1  # a linear model's relative duality gap is brought under this share of `tol`
_MOST_REFINEMENTS = 30
# float64's own error in the scores counts from this share of `tol`, and from that one is a stall.
_NOTABLE_ERROR, _HOPELESS_ERROR = 0.01, 0.5


class Traits(NamedTuple):
    """What a search may know of the engine and its kernel."""

    linear: bool  # the feature space is the columns of X
    primal: bool  # the engine holds w, so that a solve costs about one pass over the rows
    bounded: bool  # kernel values are, so that a far row has no leverage
    definite: bool | None = True  # None if only a sample was checked
    approximate: bool = False


class Solver(ABC):
    """Solves a `DualProblem`, and again after any change of costs, from where it last stood.

    The rows may be in blocks on other machines. A *task* is a function of one block's `Rows`,
    defined at module level; `apply`, `gather`, `merged` and `summed` run it on every block.
    `problem`, `alpha`, `score` and the methods that take or give arrays need the rows here.
    """

    traits: Traits
    _rows: Rows

    def __init__(self, clock: Clock, max_iter: float, total: float) -> None:
        self.clock, self.max_iter, self._total = clock, max_iter, total
        self.n_iter = 0
        self.intercept = 0.0  # about the engine's own origin; see `solution`
        self.stopped: Stop | None = None  # why the last solve fell short, if it did
        self.is_constant = False  # whether only one sign had any cost, so that nothing was solved
        self._saved: dict[str, Any] = {}

    # The rows, wherever they are.

    def apply(self, task: Callable[..., None], *arguments: Any) -> None:
        task(self._rows, *arguments)

    def gather(self, task: Callable[..., Result], *arguments: Any) -> list[Result]:
        return [task(self._rows, *arguments)]

    def merged(
        self,
        merge: Callable[[Sequence[Result]], Result],
        task: Callable[..., Result],
        *arguments: Any,
    ) -> Result:
        return task(self._rows, *arguments)

    def summed(self, task: Callable[..., Result], *arguments: Any) -> Result:
        return self.merged(add_up, task, *arguments)

    # The rows, in this process.

    @property
    def problem(self) -> DualProblem:
        return self._rows

    @property
    def alpha(self) -> Floats:
        return self._rows.alpha

    @property
    def score(self) -> Floats:
        return self._rows.score

    def set_costs(self, cost: Floats, diagonal: Floats | None = None) -> None:
        """A problem that has a diagonal may be given another."""
        self._rows.cost = cost
        if diagonal is not None:
            self._rows.diagonal = diagonal

    @abstractmethod
    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        """Take over another fit's multipliers, which need not be feasible."""

    @abstractmethod
    def expect_higher_costs(self, ratio: float) -> None:
        """Move towards the solution for costs this many times higher, if that is cheap."""

    @abstractmethod
    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        """Kernel values in float64. A linear kernel's are taken about some fixed centre."""

    @abstractmethod
    def solution(self, conditions: Conditions = DUAL) -> Solution:
        """The solution, as it applies to the caller's features."""

    def warm_start(self, conditions: Conditions = DUAL) -> Solution:
        """The solution, as `start_from` takes it."""
        alpha = conditions.multipliers(self._rows)
        support = alpha.nonzero()[0]
        return Solution(support=support, multipliers=alpha[support], intercept=self.intercept)

    # Solving and certifying.

    def solve(self, tol: float, *, intermediate: bool = False) -> bool:
        """Solve to a KKT violation of `tol`, by the running scores. False if it fell short.

        An `intermediate` solve is one of a sequence, and only its rows' sides matter.
        """
        negative, positive = self.summed(Rows.costs_by_sign)
        if not -negative * (1 + ROUNDING) <= self._total <= positive * (1 + ROUNDING):
            raise ValueError(f"No multipliers within these costs sum to {self._total:g}.")
        self.is_constant = self._total == 0 and not (negative and positive)
        self.stopped = None if self.is_constant else self._minimise(tol, intermediate)
        if self.is_constant:
            side = int(positive > 0) - int(negative > 0)
            self.become_constant(side * self.merged(max, Rows.largest_margin_term))
        return self.stopped is None

    def refine(
        self,
        precision: float,
        tighten: Callable[[float], float | None],
        solve: Callable[[float], bool] | None = None,
    ) -> None:
        """Solve and check by turns. `tighten` gives the next precision, or None if satisfied."""
        for _ in range(_MOST_REFINEMENTS):
            if not (solve or self.solve)(precision) or (finer := tighten(precision)) is None:
                return
            precision = finer
        self.stopped = "stalled"

    def solve_and_certify(self, tol: float) -> Certificate:
        """Solve until fresh scores confirm it, or say why they do not."""
        certificate = None

        def tighten(precision: float) -> float | None:
            nonlocal certificate
            certificate = self.certify(tol)
            if self.stopped:
                return None
            return (
                self.precision_for_gap(certificate, precision) if certificate.is_kkt else precision
            )

        self.refine(tol, tighten)
        return self.certify(tol) if certificate is None or self.stopped else certificate

    def precision_for_gap(self, certificate: Certificate, precision: float) -> float | None:
        """The precision to solve to next, if the duality gap is wider than the engine promises."""
        return None

    def examine(self, tol: float, conditions: Conditions = DUAL) -> KKTSums:
        """The optimality conditions, by the scores as they stand."""
        return conditions.examine(self._rows, tol)

    def certify(self, tol: float, conditions: Conditions = DUAL) -> Certificate:
        """Judge the current point by freshly evaluated scores."""
        error = self.refresh(tol, conditions)
        sums = self.examine(tol, conditions)
        if error > _NOTABLE_ERROR * tol:
            sums = sums._replace(residual=sums.residual + error)
        if error > _HOPELESS_ERROR * tol:
            self.stopped = self.stopped or "stalled"
        squared_norm, weight_error = self.weight_terms()
        return Certificate.from_sums(
            sums,
            intercept=self.intercept,
            total=self._total,
            mu=conditions.mu,
            tol=tol,
            squared_norm=squared_norm,
            weight_error=weight_error,
            definite=self.traits.definite,
            approximate=self.traits.approximate,
            stopped=self.stopped,
        )

    @abstractmethod
    def _minimise(self, tol: float, intermediate: bool) -> Stop | None:
        """Make `alpha` feasible for the current costs, and solve.

        Leaves `alpha`, `score` and `intercept` consistent for every row, those of cost 0 too.
        A multiplier at a bound equals it exactly.
        """

    @abstractmethod
    def refresh(self, tol: float, conditions: Conditions = DUAL) -> float:
        """Evaluate the scores anew, well enough to judge them at `tol`. Returns their error."""

    def weight_terms(self) -> tuple[float | None, float]:
        """|w|² and |w - Σ βx|, from a primal engine. In any other, w is that sum."""
        return None, 0.0

    def become_constant(self, intercept: float) -> None:
        self.intercept = intercept
        self.apply(Rows.become_constant, intercept)

    def save(self, name: str) -> None:
        """Remember the current point, but not the costs."""
        self.apply(Rows.save, name)
        self._saved[name] = self.intercept

    def restore(self, name: str) -> None:
        self.apply(Rows.restore, name)
        self.intercept = self._saved[name]

    def _limit_reached(self, violation: float) -> Stop | None:
        if self.n_iter >= self.max_iter:
            return "max_iter"
        if self.clock.out_of_time(violation):
            return "max_time"
        return None if violation < math.inf else "stalled"
