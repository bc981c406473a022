"""The proof that no hard margin exists."""

from typing import Any

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices


class NotSeparableError(ValueError):
    """The convex hulls of two classes meet, so nothing separates the classes.

    The witness is a weighted mean of each class's rows. In the kernel's feature space the two
    means are the same point, and no hyperplane can have that point on both of its sides. With a
    linear kernel they agree in every column, whatever its scale.

    Attributes
    ----------
    rows : the rows of the witness.
    signs : +1 or -1, the class of each.
    weights : positive, and summing to 1 within each class.
    distance : between the two means, so no margin is wider than half of this.
    tolerance : the distance up to which two points counted as the same.
    """

    def __init__(
        self, rows: Indices, signs: Floats, weights: Floats, distance: float, tolerance: float
    ) -> None:
        order = np.argsort(rows)
        self.rows, self.signs, self.weights = rows[order], signs[order], weights[order]
        self.distance, self.tolerance = distance, tolerance
        if len(rows) == 2 and distance == 0:
            cause = f": rows {self.rows[0]} and {self.rows[1]} are the same but for their labels"
        else:
            cause = (
                f" by a margin that can be computed: weighted means of {np.sum(signs < 0)} rows of "
                f"one and {np.sum(signs > 0)} of the other are {distance:.2g} apart, within the "
                f"tolerance of {tolerance:.2g}"
            )
        super().__init__(
            f"The classes are not separable{cause} (see this error's rows, signs and weights). "
            "Allow some slack with a finite C or a positive budget, or try another kernel, on "
            "standardised columns."
        )

    def renumbered(self, numbers: Indices) -> "NotSeparableError":
        """The same error, with row `i` called `numbers[i]`."""
        return NotSeparableError(
            numbers[self.rows], self.signs, self.weights, self.distance, self.tolerance
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.signs, self.weights, self.distance, self.tolerance)
