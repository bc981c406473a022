"""A solver's state for each row of a problem, or of one machine's share of it."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.problem import DualProblem

Attachment = TypeVar("Attachment")
Sum = TypeVar("Sum")


class Rows(DualProblem):
    """`score` is f(x) for the current `alpha` and intercept.

    That holds even where a change of cost has left `alpha` out of bounds: the engine mends that
    when it next solves.
    """

    def __init__(self, problem: DualProblem, first_row: int = 0) -> None:
        super().__init__(**vars(problem))
        self.first_row = first_row  # this block's place among all the rows
        self.alpha, self.score = np.zeros(len(self.sign)), np.zeros(len(self.sign))
        self._attachments: dict[type, Any] = {}
        self._saved: dict[str, tuple[Floats, Floats]] = {}

    def attach(self, state: object) -> None:
        """Keep what an engine or a search knows of these rows beside them, on their machine."""
        self._attachments[type(state)] = state

    def has(self, kind: type) -> bool:
        return kind in self._attachments

    def attached(self, kind: type[Attachment]) -> Attachment:
        return cast(Attachment, self._attachments[kind])

    def own(self, numbers: Indices) -> Indices:
        """The places here of those that this block holds, of rows numbered among all blocks."""
        places = numbers - self.first_row
        return places[(places >= 0) & (places < len(self.sign))]

    @property
    def net_margin(self) -> Floats:
        """m - dα: where a row whose multiplier is between its bounds must lie."""
        return self.margin if self.diagonal is None else self.margin - self.diagonal * self.alpha

    @property
    def violation(self) -> Floats:
        """Of `net_margin`."""
        return self.net_margin - self.sign * self.score

    def costs_by_sign(self) -> tuple[float, float]:
        return sum_by_sign(self.sign, self.cost)

    def largest_margin_term(self) -> float:
        return float(self.margin.max(where=self.cost > 0, initial=0.0))

    def worst_violation(self) -> float:
        return float(self.violation.max(where=self.cost > 0, initial=0.0))

    def become_constant(self, intercept: float) -> None:
        self.alpha, self.score = np.zeros_like(self.alpha), np.full_like(self.score, intercept)

    def save(self, name: str) -> None:
        self._saved[name] = self.alpha.copy(), self.score.copy()

    def restore(self, name: str) -> None:
        alpha, score = self._saved[name]
        self.alpha, self.score = alpha.copy(), score.copy()


def add_up(parts: Iterable[Sum]) -> Sum:
    """Of numbers, arrays or tuples of numbers. The sum of one part is that very object."""
    return reduce(cast(Any, np.add), parts)


@compiled_sums
def sum_by_sign(sign: Floats, values: Floats) -> tuple[float, float]:
    """Over the negative rows, and over the positive ones."""
    negative = positive = 0.0
    for i in range(len(sign)):
        negative += 0.0 if sign[i] > 0 else values[i]
        positive += values[i] if sign[i] > 0 else 0.0
    return negative, positive
