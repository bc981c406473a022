"""The hinge-loss classifier."""

from typing import Any

from rampsvm.estimators.base import BaseSVC


class SVC(BaseSVC):
    """The support vector classifier with hinge loss: a drop-in for `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin violation. `inf` asks for a hard margin.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "poly", "sigmoid" and "precomputed" are scikit-learn's. "laplacian" is
        exp(-γ|x - z|₁). "blend" is the mean of exp(-γ|x - z|₁/3), exp(-γ|x - z|₂) and
        exp(-γ²|x - z|₂²), and usually suits a table best.
        A callable takes two collections of rows and returns the matrix between them.
    degree : int, default=3
        Of the polynomial kernel, (gamma·<x, z> + coef0)**degree.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (columns × the weighted variance of X), and "auto" is 1 / columns.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Set aside rows that look settled, and check them at the end.
    probability : bool, default=False
        Calibrate out of fold. `predict` and `decision_function` then agree with `predict_proba`.
    tol : float, default=1e-3
        The largest KKT violation allowed on any row, in score units.
    cache_size : float, default=200
        A ceiling, in MB, on the kernel values kept.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the cost of each class's rows.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        A limit on the steps for each binary problem; -1 for none.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A score for each class, or for each pair of classes.
    break_ties : bool, default=False
        Settle tied votes by confidence rather than for the first class.
    random_state : int, RandomState or None, default=None
        Seeds the folds of the calibration. None gives the same folds each time.
    n_jobs : int or None, default=None
        Threads; None uses the cores available, within joblib's limits. It never changes the result.
    max_time : float or None, default=None
        Seconds after which to stop, warn and keep the model as it stands.
    warm_start : bool, default=False
        Start from the last fit, matching rows by their position.
    multi_class : {"ovo", "ovr"}, default="ovo"
        Train each pair of classes, or each class against the rest.
    n_components : int, default=None
        Approximate a built-in non-linear kernel on this many landmark rows for each binary
        problem (Nyström's method), so that the time grows only in proportion to the rows.
        Other kernels ignore it.

    Attributes
    ----------
    certificate_ : Certificate
        What was proved about the fit.
    parts_ : tuple of Part
        Each binary problem's rows, multipliers and certificate.
    fitted_ : FittedModel
        The model itself, of which the other attributes are views.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_,
    class_weight_, n_iter_, fit_status_, shape_fit_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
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
        n_components: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def predict(self, X: Any) -> Any:
        """The class of each row: the most probable if calibrated, else by the binary scores."""
        if self.break_ties and self.decision_function_shape == "ovo":  # as in scikit-learn
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return super().predict(X)
