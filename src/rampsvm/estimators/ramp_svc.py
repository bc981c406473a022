"""The ramp-loss classifier."""

import math
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from rampsvm.estimators.base import BaseSVC
from rampsvm.runtime.arrays import Indices
from rampsvm.solvers.ramp import solve_ramp
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate


class RampSVC(BaseSVC):
    """The support vector classifier with ramp loss, which wrong labels cannot drag far.

    It minimises ½|w|² + Σ C·min(max(1 - y·f(x), 0), mu). It has all the options and attributes
    of `SVC`, and these.

    Parameters
    ----------
    mu : float, default=2.0
        The violation beyond which a row costs no more and is dropped. `inf` is hinge loss.
    effort : float, default=1.0
        How hard to search for the best minimum; 0 only descends from the hinge solution.

    Attributes
    ----------
    outliers_ : ndarray
        The sorted rows that were dropped, in any binary problem.
    """

    mu: float
    effort: float

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVC._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="neither")],
        "mu": [Interval(Real, 0, None, closed="right")],
        "effort": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        mu: float = 2.0,
        effort: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        multi_class: str = "ovo",
        device: str = "cpu",
    ) -> None:
        self._keep_options(locals())

    def _solve(self, solver: Solver, warm: bool) -> Certificate:
        if self.mu == math.inf:
            solver.rows.kept[:] = True
            return solver.solve_and_certify(self.tol)
        return solve_ramp(solver, float(self.mu), self.tol, effort=self.effort, warm=warm)

    @property
    def outliers_(self) -> Indices:
        self._fitted()
        return np.unique(np.concatenate([part.outliers for part in self.parts_]))
