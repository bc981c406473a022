"""The whole job on a raw table, as one estimator."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from rampsvm.audit.evidence import Evidence
from rampsvm.audit.giveaways import (
    Giveaway,
    find_giveaways,
    promising_columns,
    warning_of,
    without_copies,
)
from rampsvm.encoding.encoders import Encoding, SparseEncoding, Unfamiliar
from rampsvm.estimators.ramp_svc import RampSVC
from rampsvm.models.options import RULES
from rampsvm.runtime import options as allow
from rampsvm.runtime.arrays import Floats, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import thread_count
from rampsvm.tables.answers import Answers
from rampsvm.tables.assessment import Assessment, learn
from rampsvm.tables.copies import units_of
from rampsvm.tables.examples import ColumnRoles, as_table
from rampsvm.tables.insight import Insight
from rampsvm.tables.labels import cost_matrix
from rampsvm.tables.metrics import METRICS, Evaluator
from rampsvm.tables.preparation import Prepared, labelled_rows, prepare
from rampsvm.tables.review import Marks
from rampsvm.tables.scoring_rows import rows_to_score
from rampsvm.tables.search import Procedure
from rampsvm.tables.stages import shows_bars, stages
from rampsvm.tables.suspects import Audit, audit_table
from rampsvm.theory.certificate import Certificate
from rampsvm.warping.folds import NORMS
from rampsvm.warping.warp import Warp

_Name = str | int
_COLUMN = allow.instance("a column's name or position", str, Integral) | allow.NONE
_SHARED = ("degree", "coef0", "n_jobs", "n_components")
_RULES = {
    **{name: RULES[name] for name in (*_SHARED, "class_weight", "verbose")},
    **dict.fromkeys(("target", "id", "weight"), _COLUMN),
    "group": _COLUMN | allow.FLAG,
    "drop": allow.instance("a list of columns", list, tuple) | _COLUMN,
    **dict.fromkeys(("types", "costs"), allow.instance("a dict", dict) | allow.NONE),
    "scaling": allow.one_of("auto", "standard", "none"),
    "kernel": allow.one_of("auto", "blend", "laplacian", "rbf", "linear", "poly", "sigmoid"),
    **dict.fromkeys(("C", "gamma"), allow.POSITIVE | allow.NONE),
    **dict.fromkeys(("mu", "max_time"), allow.POSITIVE_OR_INFINITE | allow.NONE),
    "metric": allow.one_of(*METRICS) | allow.NONE,
    "screen": allow.FLAG | allow.one_of("auto"),
    "audit": allow.FLAG,
    "effort": allow.POSITIVE,
    "random_state": allow.SEED,
}
_SMOOTHING = 1.0
_WIDE = 1000  # columns, with which a curved boundary adds little


class UnfamiliarDataWarning(UserWarning):
    """Rows to predict hold values unlike the training data's."""


class TableClassifier(ClassifierMixin, BaseEstimator):
    """Prepares a table of mixed columns, tunes a robust SVM, scores it and lists suspect labels.

    A column is named by its name in any letter case, its position from 1, "first" or "last".

    Parameters
    ----------
    target : column, default=None
        Holds the labels; otherwise pass them as `y`. Rows with no label are left out.
    id, weight, group : column, default=None
        Names each row in `suspects_`; weighs it; keeps related rows in one fold. By default an
        identifier that repeats is the group; `group=False` groups nothing.
    drop : list of columns, default=None
        Left out.
    types : dict, default=None
        From column to "number", "category", "text", "date", "day-first" or "month-first".
    scaling : {"auto", "standard", "none"}, default="auto"
        "auto" standardises, compresses long tails and clips values far outside the training range.
    kernel : {"auto", "blend", "laplacian", "rbf", "linear", "poly", "sigmoid"}, default="auto"
        "auto" is "blend"; or "rbf" for text or a given `gamma`; or "linear" for very wide data.
        The first two kernels come with a learnt warp of each column.
    C, gamma, mu : float, default=None
        As in `RampSVC`, on the encoded columns. None tunes the setting; `mu=inf` is a plain SVM.
    n_components : int, default=None
        As in `RampSVC`.
    degree, coef0, n_jobs
        As in `RampSVC`.
    class_weight : dict, "balanced" or None, default=None
        None means "balanced" when the metric is balanced accuracy.
    costs : dict, default=None
        From (true, predicted) to the cost of that error; others cost 1. Predictions then have the
        least expected cost.
    metric : str, default=None
        "accuracy", "balanced_accuracy", "f1" (macro), "roc_auc", "log_loss" or "cost". None is
        "cost" with `costs`, and otherwise "accuracy".
    screen : bool or "auto", default="auto"
        Train without the rows that held-out models show to be mislabelled. "auto" does so unless
        `mu` is infinite.
    audit : bool, default=True
        List the labels that look wrong.
    effort : float, default=1.0
        Multiplies the rows that a large table gives to tuning, training and scoring.
    max_time : float, default=None
        Seconds to share among the stages.
    random_state : int, default=0
    verbose : bool, default=False

    Attributes
    ----------
    classes_ : ndarray
        The labels, each in its commonest spelling.
    assessment_ : Assessment or None
        Scores on rows that screening and tuning never saw.
        None if the table is too small to spare any.
    suspects_ : DataFrame or None
        Rows whose label looks wrong, ranked, with the table's index. Not saved with the model.
    audit_ : Audit or None
        Those, with the likeliest rows if there are none, and what can be concluded. Not saved.
    screened_ : Index
        The rows that the model was trained without, by the table's index. Not saved.
    notes_ : tuple of str
        What was left out, merged or looks amiss.
    encoding_, roles_, costs_
        How the columns were read, and the costs by [true, predicted].
    warp_ : Warp or None
        How each encoded feature is stretched or shrunk for the kernel.
    model_ : RampSVC
        Fitted on rows as `encode` gives them, with indices into `classes_` as labels.
    """

    roles_: ColumnRoles
    encoding_: Encoding
    costs_: Floats | None
    warp_: Warp | None
    model_: RampSVC
    assessment_: Assessment | None
    notes_: tuple[str, ...]
    suspects_: pd.DataFrame | None
    audit_: Audit | None
    screened_: "pd.Index[Any]"
    insight_: Insight

    def __init__(
        self,
        *,
        target: _Name | None = None,
        id: _Name | None = None,
        drop: Sequence[_Name] | None = None,
        weight: _Name | None = None,
        group: _Name | bool | None = None,
        types: Mapping[_Name, str] | None = None,
        scaling: str = "auto",
        kernel: str = "auto",
        C: float | None = None,
        gamma: float | None = None,
        mu: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_components: int | None = None,
        class_weight: Any = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        metric: str | None = None,
        screen: bool | str = "auto",
        audit: bool = True,
        effort: float = 1.0,
        max_time: float | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        test: Any = None,
        review: Marks = None,
        top: int | None = None,
    ) -> Self:
        """Do the whole job. A fit that fails or is interrupted leaves the estimator as it was.

        `test` is a table with the target column, or a pair (X, y), to score on in place of
        held-out folds. `review` is `suspects_` with its `decision` column filled in, or several
        such lists. `top` lists that many of the likeliest suspects, flagged or not.
        """
        clock = Clock.starting_now(self._checked().max_time)
        with stages(self.verbose, 5) as announce:
            announce(1, "reading the columns")
            data = self._prepare(X, y, sample_weight, groups, review)
            notes = data.notes
            costs = cost_matrix(self.costs, data.classes) if self.costs else None
            tested = None if test is None else rows_to_score(test, data)
            columns = promising_columns(data.examples.X, data.examples.given, data.encoding.spans)
            if leaks := _giveaways(data):
                notes.append(warning_of(leaks))
            uncopied, copy_notes = without_copies(data.examples.X, leaks)

            procedure = self._procedure(data, uncopied, costs, clock)
            share = clock.share(0.75 if self.audit else 0.95)
            run = learn(procedure, data.examples, tested, share, announce)
            tuning, audit = run.fit.tuning, None
            notes += run.caveats()
            if procedure.screens and tuning.screening is None and data.examples.can_be_split:
                notes.append("Time ran out before the rows were screened, so none was set aside.")
            assessment = run.assess(self._metric, costs)
            announce(4, "looking for wrong labels")
            if self.audit:
                evidence = tuning.screening.evidence if tuning.screening else Evidence()
                audit = self._audit(data, uncopied, evidence, clock.share(0.85), top)
                notes += copy_notes + audit.notes
            announce(5, "weighing the columns")
            insight = Insight.of(data, tuning, run.trials, columns, clock)

        self.roles_, self.encoding_, self.classes_ = data.roles, data.encoding, data.classes
        self.model_, self.costs_, self.assessment_ = run.model, costs, assessment
        self.warp_, self.screened_ = tuning.warps.mean, data.index[tuning.screened]
        self.audit_, self.suspects_ = audit, None if audit is None else audit.suspects
        self.insight_, self.notes_ = insight, tuple(notes)
        if not self.certificate_.is_kkt:
            warnings.warn(self.certificate_.verdict, ConvergenceWarning, stacklevel=2)
        return self

    def find_suspects(
        self,
        X: Any,
        y: Any = None,
        *,
        top: int | None = None,
        review: Marks = None,
    ) -> tuple[Audit, Prepared]:
        """The like of `audit_`, without a model; and how the table was read."""
        clock = Clock.starting_now(self._checked().max_time)
        with stages(self.verbose, 1) as announce:
            announce(1, "looking for wrong labels")
            data = self._prepare(X, y, None, None, review)
            uncopied, copy_notes = without_copies(data.examples.X, _giveaways(data))
            audit = self._audit(data, uncopied, Evidence(), clock, top)
            data.notes.extend(copy_notes + audit.notes)
            return audit, data

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row or, with costs, that of the least expected cost."""
        return self.answers(self.encode(X)).labels

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, in the order of `classes_`."""
        return self.answers(self.encode(X)).probabilities

    def raw_decision_function(self, X: Any) -> Floats:
        """The SVM's own scores: one a row for two classes, else one a class."""
        return self.answers(self.encode(X)).scores

    def answers(self, features: Matrix) -> Answers:
        """All that the model says of rows that have been through `encode`."""
        return Answers(self.model_, self.classes_, self.costs_, features)

    def encode(self, X: Any, unfamiliar: Unfamiliar | None = None) -> Matrix:
        """The features that `model_` takes.

        Values unlike the training data's are counted in `unfamiliar`, or else warned of.
        """
        check_is_fitted(self)
        sparse = isinstance(self.encoding_, SparseEncoding)
        if sp.issparse(X) and not sparse:
            raise ValueError("The model was trained on a table of columns, not on sparse data.")
        if sparse and isinstance(X, pd.DataFrame):
            raise ValueError("The model was trained on sparse (LIBSVM) data, not on a table.")
        found = unfamiliar or Unfamiliar()
        features = self.encoding_.transform(self._named(X), found)
        if unfamiliar is None and found.counts:
            warnings.warn("\n".join(found.messages()), UnfamiliarDataWarning, stacklevel=3)
        return self.warped(features)

    def warped(self, encoded: Matrix) -> Matrix:
        """From the features of `encoding_` to those of `model_`."""
        return encoded if self.warp_ is None else self.warp_(encoded)

    def evaluate(
        self, X: Any, y: Any = None, *, metric: str | None = None
    ) -> tuple[Assessment, list[str]]:
        """The score on labelled rows, and notes on what in them is unexpected."""
        check_is_fitted(self)
        metric = metric or self._metric
        if metric not in METRICS or (metric == "cost" and self.costs_ is None):
            raise ValueError(f"This model has no metric {metric!r}.")
        rows, notes = labelled_rows(self._named(X), y, self.roles_, self.encoding_, self.classes_)
        evaluator = Evaluator(
            metric=metric,
            costs=self.costs_,
            truth=rows.given,
            weights=rows.weights,
            units=units_of(rows),
        )
        return Assessment.of(
            evaluator, {"chosen": self.answers(self.warped(rows.X)).probabilities}, "rows"
        ), notes

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label, however it is spelled."""
        check_is_fitted(self)
        rows = labelled_rows(self._named(X), y, self.roles_, self.encoding_, self.classes_)[0]
        weights = (
            rows.weights if sample_weight is None else np.asarray(sample_weight)[rows.positions]
        )
        right = self.answers(self.warped(rows.X)).codes == rows.given
        return float(np.average(right, weights=weights))

    @property
    def feature_names_in_(self) -> Any:
        """The training table's columns but the target."""
        if not self.roles_.columns:
            raise AttributeError("Sparse data has no column names.")
        return np.array([n for n in self.roles_.columns if n != self.roles_.target], dtype=object)

    @property
    def n_features_in_(self) -> int:
        if isinstance(self.encoding_, SparseEncoding):
            return int(self.encoding_.kept[-1]) + 1
        return len(self.feature_names_in_)

    @property
    def certificate_(self) -> Certificate:
        return self.model_.certificate_

    @property
    def effective_class_weight(self) -> Any:
        """`class_weight` with its default filled in."""
        balances = self.metric == "balanced_accuracy" and not self.costs
        return self.class_weight or ("balanced" if balances else None)

    @property
    def trusts_labels(self) -> bool:
        """Whether the calibration takes them all to be right."""
        is_plain = self.mu == math.inf and not self._screens
        return is_plain or self.effective_class_weight is not None

    @property
    def _screens(self) -> bool:
        return self.mu != math.inf if self.screen == "auto" else bool(self.screen)

    @property
    def _metric(self) -> str:
        return self.metric or ("cost" if self.costs else "accuracy")

    def _checked(self) -> Self:
        allow.check_options(type(self).__name__, vars(self), _RULES)
        if self.metric == "cost" and not self.costs:
            raise ValueError("The metric 'cost' needs the costs of the errors.")
        if self.costs and self.class_weight is not None:
            raise ValueError("Costs and class weights both shift the decision: give only one.")
        if self.gamma is not None and self.kernel == "linear":
            raise ValueError("A linear kernel has no gamma.")
        return self

    def _prepare(self, X: Any, y: Any, weights: Any, groups: Any, marks: Any) -> Prepared:
        options = {**self.get_params(), "class_weight": self.effective_class_weight}
        return prepare(X, y, options, weights=weights, groups=groups, marks=marks)

    def _procedure(
        self, data: Prepared, uncopied: Matrix, costs: Floats | None, clock: Clock
    ) -> Procedure:
        options = {name: getattr(self, name) for name in _SHARED}
        options.update(kernel=self._kernel(data), verbose=shows_bars(self.verbose))
        options["smoothing"] = _SMOOTHING * (options["kernel"] in NORMS and self.mu is None)
        return Procedure(
            C=self.C,
            gamma=self.gamma,
            mu=self.mu,
            metric=self._metric if self.costs else self.metric,
            costs=costs,
            n_classes=len(data.classes),
            effort=self.effort,
            seed=self.random_state,
            options=options,
            screens=self._screens,
            reviewed=np.flatnonzero(data.review.decisions != ""),
            uncopied=None if uncopied is data.examples.X else uncopied,
            trusts_labels=self.trusts_labels,
            job_clock=clock,
        )

    def _kernel(self, data: Prepared) -> str:
        if self.kernel != "auto":
            return str(self.kernel)
        if self.gamma is not None:
            return "rbf"
        X, columns = data.examples.X, getattr(data.encoding, "columns", ())
        n_texts = sum(column.kind == "text" for column in columns)
        like_text = sp.issparse(X) and (n_texts or not columns)
        if X.shape[1] > (_WIDE if like_text else max(_WIDE, X.shape[0])):
            return "linear"
        return (
            "rbf" if 2 * n_texts >= max(len(columns), 1) else "blend"
        )  # words are weighted already

    def _audit(
        self, data: Prepared, X: Matrix, evidence: Evidence, clock: Clock, top: int | None
    ) -> Audit:
        options = {"random_state": self.random_state, "n_threads": thread_count(self.n_jobs)}
        return audit_table(
            data, X, evidence, clock, top, verbose=shows_bars(self.verbose), **options
        )

    def _named(self, X: Any) -> Any:
        """Give an array the names of the training columns, which it must then match in number."""
        if isinstance(self.encoding_, SparseEncoding) or hasattr(X, "columns") or sp.issparse(X):
            return X
        table = as_table(X)
        names = self.feature_names_in_
        if table.shape[1] != len(names):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input."
            )
        return table.set_axis(names, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.categorical = inputs.sparse = True
        return tags


def _giveaways(data: Prepared) -> list[Giveaway]:
    examples = data.examples
    return find_giveaways(examples.X, examples.given, data.encoding.spans, examples.groups)
