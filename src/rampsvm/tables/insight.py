"""What a report shows of a fit beyond its score: margins, the columns that matter, and a map."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import TruncatedSVD

from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.tables.assessment import Trial
from rampsvm.tables.examples import Examples
from rampsvm.tables.metrics import Evaluator
from rampsvm.tables.preparation import Prepared
from rampsvm.tables.sampling import sample_by_class
from rampsvm.tables.search import Tuning

_SHUFFLED_ROWS = 1500


@dataclass(frozen=True, kw_only=True)
class Insight:
    """Findings that hold or derive from single rows, and so are not saved with the model.

    Attributes
    ----------
    margins, margin_classes : each held-out row's least score against another class, and its class.
    importance : by how much the held-out log loss rises when a column is shuffled.
    points, point_classes, point_rows : some rows on the first two principal axes.
    """

    tuning: Tuning
    class_sizes: Indices
    margins: Floats
    margin_classes: Indices
    importance: dict[str, float]
    points: Floats
    point_classes: Indices
    point_rows: list[Any]

    @classmethod
    def of(
        cls,
        data: Prepared,
        tuning: Tuning,
        trials: list[Trial],
        columns: dict[str, slice],
        clock: Clock,
    ) -> "Insight":
        examples = data.examples
        sample = examples[sample_by_class(examples.given, 1200, 0)]
        shown = [t.held_out[sample_by_class(t.held_out.given, _SHUFFLED_ROWS, 0)] for t in trials]
        margins = np.concatenate([np.empty(0), *map(_margins, trials, shown)])
        classes = np.concatenate([np.empty(0, np.intp), *(rows.given for rows in shown)])
        return cls(
            tuning=replace(tuning, screening=None),  # its evidence is large
            class_sizes=np.bincount(examples.given),
            margins=margins[np.isfinite(margins)],
            margin_classes=classes[np.isfinite(margins)],
            importance=_importance(trials, columns, clock) if trials else {},
            points=_principal_plane(sample.X),
            point_classes=sample.given,
            point_rows=data.index[sample.positions].tolist(),
        )


def _margins(trial: Trial, rows: Examples) -> Floats:
    model = trial.fit.model
    scores = model.fitted_.scores(trial.fit.tuning.warps.features(rows.X), model.n_jobs)
    margins = np.full(len(rows), np.inf)
    for part, score in zip(model.parts_, scores.T, strict=True):
        for code, signed in ((part.positive, score), (part.negative, -score)):
            np.minimum(margins, signed, out=margins, where=rows.given == model.classes_[code])
    return margins


def _importance(trials: list[Trial], columns: dict[str, slice], clock: Clock) -> dict[str, float]:
    rng = np.random.default_rng(0)
    rises: dict[str, list[float]] = {}
    for trial in trials:
        if not clock.seconds_left:
            break
        scored = np.flatnonzero(trial.held_out.weights)
        rows = trial.held_out[rng.permutation(scored)[: _SHUFFLED_ROWS // len(trials)]]
        evaluator = Evaluator(metric="log_loss", costs=None, truth=rows.given, weights=rows.weights)
        n_classes = trial.probabilities["chosen"].shape[1]
        before = evaluator.value(trial.fit.probabilities(rows.X, n_classes))
        for name, span in columns.items():
            if not clock.seconds_left:
                break
            X = _shuffled(rows.X, span, rng.permutation(len(rows)))
            after = evaluator.value(trial.fit.probabilities(X, n_classes))
            rises.setdefault(name, []).append(after - before)
    means = {name: float(np.mean(values)) for name, values in rises.items()}
    return dict(sorted(means.items(), key=lambda item: -item[1]))


def _shuffled(X: Matrix, span: slice, order: Indices) -> Matrix:
    blocks = [X[:, : span.start], X[:, span][order], X[:, span.stop :]]
    return sp.hstack(blocks, format="csr") if sp.issparse(X) else np.hstack(blocks)


def _principal_plane(X: Matrix) -> Floats:
    points = np.zeros((X.shape[0], 2))
    if min(X.shape) <= 2:
        flat = sp.csr_matrix(X)[:, :2].toarray()
        points[:, : flat.shape[1]] = flat
        return points
    centred = X if sp.issparse(X) else X - X.mean(axis=0)
    with np.errstate(all="ignore"):
        return np.asarray(TruncatedSVD(2, random_state=0).fit_transform(centred))
