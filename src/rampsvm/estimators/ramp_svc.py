"""The ramp-loss classifier."""

import math
import warnings
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from rampsvm.estimators.base import BaseSVC
from rampsvm.estimators.cluster.lazy import lazy_after_dask_fit
from rampsvm.estimators.parts import Part
from rampsvm.estimators.training import REST, Problem, TrainingSet
from rampsvm.runtime.arrays import Indices
from rampsvm.solvers.ramp import solve_ramp
from rampsvm.solvers.ramp.starts import keep_all
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Certificate


class ConstantModelWarning(UserWarning):
    """The best ramp-loss model that was found gives every row the same score."""


class RampSVC(BaseSVC):
    """The support vector classifier with ramp loss, which wrong labels cannot drag far.

    It minimises ½|w|² + Σ C·min(max(1 - y·f(x), 0), mu). It has all the options and attributes
    of `SVC`, and these.

    Parameters
    ----------
    mu : float, default=2.0
        The violation beyond which a row costs no more and is dropped. `inf` is hinge loss.
    effort : float, default=1.0
        How hard to search for the best minimum. 0 only descends from the hinge solution. At 1
        small problems are searched hard and large ones stay fast. Each unit above 1 buys at least
        one more descent.
    break_ties : bool, default=True
        Settle tied votes by confidence, so that `predict` agrees with `decision_function`.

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
        break_ties: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        multi_class: str = "ovo",
        n_components: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _solve(self, solver: Solver, warm: bool, share: float = 1.0) -> Certificate:
        if self.mu == math.inf:
            solver.each(keep_all)
            return solver.solve_and_certify(self.tol)
        return solve_ramp(solver, float(self.mu), self.tol, effort=share * self.effort, warm=warm)

    def _fit_part(self, problem: Problem, solver: Solver, warm: bool) -> Part:
        certificate = self._solve(solver, warm, self._share_of_effort(problem.training))
        return Part.of(problem, solver, certificate, linear=self.kernel == "linear")

    def _share_of_effort(self, training: TrainingSet) -> float:
        """Many small binary problems make a large fit, which by default must stay fast."""
        n_classes = len(training.classes)
        if n_classes == 2 or self.effort > 1:
            return 1.0
        n_parts = n_classes if self.multi_class == "ovr" else math.comb(n_classes, 2)
        return min(1.0, 6 / n_parts, 2000 / (n_classes * len(training.row)))

    def _warn(self) -> None:
        super()._warn()
        constant = [
            part
            for part in self.parts_
            if len(part.outliers) and part.certificate.margin == math.inf
        ]
        if not constant:
            return
        part, subject = constant[0], "The fit is a constant classifier"
        if len(self.parts_) > 1:
            other = "the rest" if part.negative == REST else self.classes_[part.negative]
            subject = (
                f"{len(constant)} of the {len(self.parts_)} binary problems, such as "
                f"{self.classes_[part.positive]} against {other}, have a constant classifier"
            )
        advice = (
            f"with mu={self.mu:g}, dropping a whole class as outliers costs less than any boundary "
            "that was found. Raise mu to 2, raise C or set class_weight='balanced'."
            if self.mu < 2
            else "hinge loss finds no boundary either, so a whole class is dropped as outliers. "
            "Set class_weight='balanced', raise C or use a more flexible kernel."
        )
        warnings.warn(f"{subject}: {advice}", ConstantModelWarning, stacklevel=3)

    @property
    @lazy_after_dask_fit
    def outliers_(self) -> Indices:
        self._fitted()
        return np.unique(np.concatenate([part.outliers for part in self.parts_]))
