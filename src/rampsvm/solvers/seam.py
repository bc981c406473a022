"""The seam between the engines and everything that is written once on top of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.clock import Clock
from rampsvm.solvers.rows import Rows
from rampsvm.theory.certificate import Certificate, Stop
from rampsvm.theory.evidence import Evidence

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_CHECKS = 12


class Solver(ABC):
    """Solves the hinge problem with a cost for each row, always from where it last stood.

    A dropped outlier, a held-out row and a zero weight are cost 0; a hard margin is cost ∞.
    Callers reach the rows through `each` and get sums back, so the rows may live elsewhere.
    """

    rows: Rows  # only where they are in this process
    definite: bool | None = True
    coef: Floats | None = None  # w, in engines that hold it
    unbounded = True  # whether a far row has leverage, as it has with linear and polynomial kernels
    closes_gap = False  # whether to go on until the relative duality gap is a tenth of `tol`
    score_error = 0.0  # float64's own error in the refreshed scores, where an engine can tell

    def __init__(self, clock: Clock, max_iter: float = math.inf) -> None:
        self.clock = clock
        self.max_iter = max_iter
        self.n_iter = 0
        self.intercept = 0.0
        self.mu = math.inf  # the level above which rows are dropped
        self.stopped: Stop | None = None  # why the last solve fell short, if it did
        self._saved: dict[str, Any] = {}

    def each(
        self,
        order: Callable[Concatenate[Rows, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        """Run a module-level function or a method of `Rows` on every block of rows."""
        return [order(self.rows, *args, **kwargs)]

    @abstractmethod
    def _minimise(self, tol: float) -> Stop | None:
        """Bring `alpha` within `Rows.cost`, restore Σ yα = 0 and solve to a KKT violation of `tol`.

        Both classes have some cost. Leaves `alpha`, `score` and `intercept` consistent for every
        row, those of cost 0 too. A multiplier at a bound equals it exactly.
        """

    @abstractmethod
    def refresh(self, tol: float) -> None:
        """Evaluate every `score` anew from the model, well enough to judge it at `tol`."""

    @abstractmethod
    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        """Take over another fit's multipliers, which need not be feasible."""

    def linear_model(self) -> tuple[Floats, float]:
        """w and b, for a linear kernel."""
        assert self.coef is not None
        return self.coef, self.intercept

    def expansion(self) -> tuple[Indices, Floats]:
        """The rows that the model is a sum over, in order, and their multipliers."""
        alpha = self.rows.multipliers()
        chosen = alpha.nonzero()[0]
        return chosen, alpha[chosen]

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        """Kernel values in float64. A linear kernel's are taken about some fixed centre."""
        X: Any = self.rows.X
        left, right = (X[self.rows.index[some]].astype(np.float64) for some in (rows, columns))
        if sp.issparse(X):
            return np.asarray((left @ right.T).toarray())
        centre = np.median(X[self.rows.index[:63]], axis=0)
        return np.asarray((left - centre) @ (right - centre).T)

    def _weight_terms(self) -> tuple[float | None, float]:
        """|w|² and |w - Σ αyx|, where the engine holds w apart from the multipliers."""
        return None, 0.0

    def solve(self, tol: float) -> bool:
        """Solve for the current costs, by the engine's running scores. False if it fell short."""
        negative, positive = reduce(np.add, self.each(Rows.class_costs)).tolist()
        self.stopped = None
        if negative > 0 and positive > 0:
            self.stopped = self._minimise(tol)
        else:
            # Far enough out that the rows of a dropped class stay beyond the kink.
            height = 1.0 if self.mu == math.inf else max(self.mu, 1.0)
            self.intercept = height * (int(positive > 0) - int(negative > 0))
            self.coef = None if self.coef is None else 0.0 * self.coef
            self.each(Rows.become_constant, self.intercept)
        return self.stopped is None

    def examine(self, tol: float) -> Evidence:
        """The optimality conditions at `mu`, by the scores as they stand."""
        return Evidence.merge(self.each(Rows.examine, self.mu, tol))

    def certify(self, tol: float) -> Certificate:
        """Judge the current point by freshly evaluated scores."""
        self.refresh(tol)
        squared_norm, weight_error = self._weight_terms()
        evidence = self.examine(tol)
        if self.score_error > tol / 100:
            evidence = evidence._replace(residual=evidence.residual + self.score_error)
            if self.score_error > tol / 2:
                self.stopped = self.stopped or "stalled"
        return Certificate.from_evidence(
            evidence,
            intercept=self.intercept,
            mu=self.mu,
            tol=tol,
            squared_norm=squared_norm,
            weight_error=weight_error,
            definite=self.definite,
            stopped=self.stopped,
        )

    def solve_and_certify(self, tol: float) -> Certificate:
        """Solve the hinge problem until fresh scores confirm it, or say why they do not."""
        precision = tol
        for _ in range(_MOST_CHECKS):
            self.solve(precision)
            certificate = self.certify(tol)
            if self.stopped:
                return certificate
            if certificate.is_kkt:
                if (finer := self.precision_for_gap(certificate, precision)) is None:
                    return certificate
                precision = finer
        self.stopped = "stalled"
        return self.certify(tol)

    def precision_for_gap(self, certificate: Certificate, precision: float) -> float | None:
        """The precision to solve to next, where the duality gap is still too wide."""
        if self.closes_gap and certificate.gap > certificate.tol / 10 * certificate.objective:
            return max(min(precision, certificate.residual) / 30, 1e-13)
        return None

    def save(self, name: str) -> None:
        """Remember the current point and which rows are kept, but not the prices."""
        self.each(Rows.save, name)
        self._saved[name] = (self.intercept, None if self.coef is None else self.coef.copy())

    def restore(self, name: str) -> None:
        self.each(Rows.restore, name)
        self.intercept, coef = self._saved[name]
        self.coef = None if coef is None else coef.copy()
