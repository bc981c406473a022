"""The geometry of a hyperplane, in any dimension."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.theory.inputs import check_rows, check_signs, dense


class Hyperplane:
    """The points x with <normal, x> + intercept = 0. The normal points to the positive side.

    Methods take rows of points, dense or sparse, or one point as a vector. Labels are ±1, or any
    two values of which the greater is the positive class.
    """

    def __init__(self, normal: ArrayLike, intercept: ArrayLike = 0.0) -> None:
        self.normal, self.intercept = check_linear_function(normal, intercept, name="normal")
        if not self.normal.any():
            raise ValueError("The normal is zero: a constant function has no hyperplane.")
        self.normal.flags.writeable = False

    @property
    def norm(self) -> float:
        """The length of the normal. For a fitted model, 1 / norm is the width of its margin."""
        return math.hypot(*self.normal)

    def normalized(self) -> "Hyperplane":
        """The same hyperplane with a normal of length 1."""
        return Hyperplane(self.normal / self.norm, self.intercept / self.norm)

    def __neg__(self) -> "Hyperplane":
        """The same points with the two sides swapped."""
        return Hyperplane(-self.normal, -self.intercept)

    def decision_function(self, X: Any) -> Floats:
        """<normal, x> + intercept."""
        single = np.ndim(X) <= 1
        rows = check_rows(np.reshape(X, (1, -1)) if single else X, len(self.normal))
        score: Floats = rows @ self.normal + self.intercept
        return score[0] if single else score

    def side(self, X: Any) -> Indices:
        """+1 on the side that the normal points to, -1 on the other and 0 on the hyperplane."""
        return np.sign(self.decision_function(X)).astype(np.intp)

    def signed_distance(self, X: Any) -> Floats:
        """The Euclidean distance to the hyperplane, with the sign of the side."""
        return self.decision_function(X) / self.norm

    def project(self, X: Any) -> Floats:
        """The nearest point of the hyperplane."""
        offset = np.multiply.outer(self.signed_distance(X), self.normal / self.norm)
        return dense(X) - offset

    def margin(self, X: Any, y: ArrayLike) -> float:
        """The least of y × signed distance: negative if some row is on the wrong side."""
        distance = np.atleast_1d(self.signed_distance(X))
        return float((check_signs(np.atleast_1d(y), len(distance)) * distance).min())

    def separates(self, X: Any, y: ArrayLike) -> bool:
        """Whether every row lies strictly on the side of its label."""
        return self.margin(X, y) > 0

    def __repr__(self) -> str:
        normal = np.array2string(self.normal, separator=", ", precision=6, threshold=12)
        return f"Hyperplane(normal={normal}, intercept={self.intercept:.6g})"


def check_linear_function(coef: Any, intercept: ArrayLike, *, name: str) -> tuple[Floats, float]:
    """A copy of w as a vector, and b; also from a binary model's `coef_` and `intercept_`."""
    weights = np.array(dense(coef), ndmin=1)
    offset = np.asarray(intercept, dtype=np.float64)
    if weights.size != max(weights.shape) or offset.size != 1:
        raise ValueError(
            f"{name} must be one vector and intercept one number, "
            f"not of shapes {weights.shape} and {offset.shape}."
        )
    if not (np.isfinite(weights).all() and np.isfinite(offset).all()):
        raise ValueError(f"{name} and intercept must be finite.")
    return weights.ravel(), offset.item()
