"""The ramp-loss classifier."""

import warnings
from typing import Any, ClassVar

import numpy as np

from rampsvm.estimators.base import BaseSVC
from rampsvm.estimators.lazy import lazy_after_dask_fit
from rampsvm.models.training import REST
from rampsvm.runtime import options as allow
from rampsvm.runtime.arrays import Indices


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
    smoothing : float, default=0.0
        Adds smoothing / C to the kernel matrix's diagonal, which rounds the hinge's corner as far
        as this violation. Scores then follow the classes' probabilities, with more support vectors.
        A kept row is dropped only beyond a violation of mu + smoothing.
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

    _rules: ClassVar[dict[str, allow.Allowed]] = BaseSVC._rules | {"C": allow.POSITIVE}

    def __init__(
        self,
        *,
        C: float = 1.0,
        mu: float = 2.0,
        smoothing: float = 0.0,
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

    def _warn(self) -> None:
        super()._warn()
        if not (constant := self._model.constant_parts):
            return
        part, subject = constant[0], "The fit is a constant classifier"
        if len(self.parts_) > 1:
            other = "the rest" if part.negative == REST else self.classes_[part.negative]
            subject = (
                f"{len(constant)} of the {len(self.parts_)} binary problems, such as "
                f"{self.classes_[part.positive]} against {other}, have a constant classifier"
            )
        mu = part.certificate.mu
        advice = (
            f"with mu={mu:g}, dropping a whole class as outliers costs less than any boundary "
            "that was found. Raise mu to 2, raise C or set class_weight='balanced'."
            if mu < 2
            else "hinge loss finds no boundary either, so a whole class is dropped as outliers. "
            "Set class_weight='balanced', raise C or use a more flexible kernel."
        )
        warnings.warn(f"{subject}: {advice}", ConstantModelWarning, stacklevel=3)

    @property
    @lazy_after_dask_fit
    def outliers_(self) -> Indices:
        return np.unique(np.concatenate([part.outliers for part in self.parts_]))
