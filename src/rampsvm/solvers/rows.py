"""The per-row state of one binary problem, or of one machine's share of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.jit import compiled_sums
from rampsvm.theory.evidence import Evidence, examine


@dataclass(eq=False)
class Rows:
    """Row `i` is `X[index[i]]`. Orders change `price` and `kept`; engines `alpha` and `score`.

    Between orders `score` is f(x) for the current `alpha` and intercept, even where a change of
    cost has left `alpha` out of bounds: the engine mends that when it next solves.
    """

    X: Matrix | None  # None where the kernel is given without features
    index: Indices
    sign: Floats  # ±1
    price: Floats  # C × weights; 0 holds a row out, infinity makes its margin hard
    twin: Indices | None = None  # the row with the same features and the other label, or -1
    share: Floats | float = 1.0  # see `examine`
    first_row: int = 0  # this block's place among all the rows
    kept: Mask = field(init=False)  # False for a dropped outlier
    alpha: Floats = field(init=False)
    score: Floats = field(init=False)
    last_score: Floats = field(init=False)  # when `kept` was last chosen by the scores
    cancel_twins: bool = field(init=False, default=False)
    engine: Any = field(init=False, default=None)  # what an engine keeps beside these rows
    _saved: dict[str, tuple[Mask, Floats, Floats]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.sign), dtype=bool)
        self.alpha = np.zeros(len(self.sign))
        self.score = np.zeros(len(self.sign))
        self.last_score = np.zeros(len(self.sign))

    @property
    def violation(self) -> Floats:
        return 1.0 - self.sign * self.score

    @property
    def cancelled(self) -> Floats | float:
        """The price that twins have in common, while `cancel_twins` is set.

        At μ = 2 the losses of two twins of equal price sum to a constant. Taking that price from
        both leaves the same problem, smaller and without their tie on the kink.
        """
        if self.twin is None or not self.cancel_twins:
            return 0.0
        return np.where(self.twin >= 0, np.minimum(self.price, self.price[self.twin]), 0.0)

    @property
    def cost(self) -> Floats:
        """The upper bounds on `alpha` in the hinge problem that the engine is to solve."""
        return np.where(self.kept, self.price - self.cancelled, 0.0)

    def multipliers(self) -> Floats:
        """`alpha` for the problem as the caller stated it, with cancelled twins put back."""
        if self.twin is None or not self.cancel_twins:
            return self.alpha
        both_inside = (np.abs(self.score) < 1) & (self.twin >= 0)
        cancelled = self.cancelled
        at_price = both_inside & (self.alpha == self.price - cancelled)
        return np.where(at_price, self.price, self.alpha + both_inside * cancelled)

    def examine(self, mu: float, tol: float) -> Evidence:
        return examine(
            self.score,
            self.sign,
            self.multipliers(),
            self.price,
            mu=mu,
            tol=tol,
            twin=self.twin,
            share=self.share,
            first_row=self.first_row,
        )

    def class_costs(self) -> Floats:
        """The total cost of the negative rows and of the positive ones."""
        return np.array(sum_by_class(self.sign, self.cost))

    def become_constant(self, intercept: float) -> None:
        self.alpha = np.zeros_like(self.alpha)
        self.score = np.full_like(self.score, intercept)

    def scale_prices(self, factor: float) -> None:
        self.price = self.price * factor

    def save(self, name: str) -> None:
        self._saved[name] = (self.kept.copy(), self.alpha.copy(), self.score.copy())

    def restore(self, name: str) -> None:
        kept, alpha, score = self._saved[name]
        self.kept, self.alpha, self.score = kept.copy(), alpha.copy(), score.copy()


@compiled_sums
def sum_by_class(sign: Floats, values: Floats) -> tuple[float, float]:
    """Over the negative rows, and over the positive ones."""
    negative = positive = 0.0
    for i in range(len(sign)):
        negative += 0.0 if sign[i] > 0 else values[i]
        positive += values[i] if sign[i] > 0 else 0.0
    return negative, positive
