"""A `TableClassifier` for more rows than one process holds, fitted on a Dask cluster.

A sample settles the encoding and the settings, and gives the rivals and the suspects. The SVM is
then fitted again on the workers, to every row but a few that calibrate and score it.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import delayed
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from rampsvm.encoding.cells import distinct_texts
from rampsvm.encoding.encoders import Encoding
from rampsvm.encoding.names import find_column
from rampsvm.models.calibration import Calibration, Noise
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.tables.classifier import TableClassifier
from rampsvm.tables.examples import ColumnRoles, Piece, read_weights
from rampsvm.tables.labels import MOST_CLASSES, class_codes, class_weights
from rampsvm.tables.preparation import labelled_rows
from rampsvm.warping.warp import Warp

_SAMPLE_ROWS = 60_000
_SAMPLE_CELLS = 10_000_000
_FEWEST_ROWS = 2000
_LANDMARKS = 500
_EACH_LABEL = 10  # rows that the sample holds of even the rarest label


def fit_in_pieces(
    model: TableClassifier, pieces: Sequence[Piece], columns: Sequence[str], *, top: int | None
) -> pd.DataFrame:
    """Fit `model` through the current `distributed.Client`, and return the sample."""
    clock = Clock.starting_now(model.max_time)
    assert model.target is not None
    target = find_column(model.target, columns, "target")
    first, count = pieces[0].rows.start, sum(len(piece.rows) for piece in pieces)
    if count < _FEWEST_ROWS:
        raise ValueError(f"{count:,} rows are too few for a cluster: fit them in this process.")
    wanted = model.effort * min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(columns))
    size = int(np.clip(wanted, _FEWEST_ROWS, count))
    drawn = first + np.random.default_rng(model.random_state).choice(count, size, replace=False)
    calibrating, scoring, training = np.split(drawn, [size // 10, size // 5])
    parts = delayed([delayed(_draw)(p, _within(drawn, p), target) for p in pieces]).compute()
    rows: pd.DataFrame = pd.concat([part[0] for part in parts])
    rare = pd.concat([part[1] for part in parts]).groupby(target, observed=True).head(_EACH_LABEL)
    sample: pd.DataFrame = rows.loc[np.sort(training)]
    sample = pd.concat([sample, rare[~rare[target].isin(sample[target])]]).sort_index()
    sample = sample[~sample.index.isin(drawn[: size // 5])]

    model.set_params(max_time=clock.share(0.3).max_time, screen=False)  # as for all the rows
    model.fit(sample, test=rows.loc[scoring], top=top)
    roles, encoding, classes = model.roles_, model.encoding_, model.classes_
    seen = labelled_rows(sample, None, roles, encoding, classes)[0]
    sizes = np.bincount(seen.given, seen.weights, len(classes)).astype(np.float64)
    factors = class_weights(model.effective_class_weight, classes, sizes)
    factors /= np.average(factors[seen.given], weights=seen.weights) * seen.weights.mean()

    encoder = delayed(_Encoder(roles, encoding, model.warp_, classes, factors), traverse=False)
    held_out = drawn[: size // 5]
    blocks = [encoder.encode(piece, _within(held_out, piece)) for piece in pieces]
    X, y, weights = (
        da.concatenate(  # type: ignore[no-untyped-call]
            [
                da.from_delayed(block[part], (len(piece.rows), *like.shape[1:]), meta=like[:0])  # type: ignore[no-untyped-call]
                for block, piece in zip(blocks, pieces, strict=True)
            ]
        )
        for part, like in enumerate((model.warped(seen.X), seen.given, seen.weights))
    )
    svm = clone(model.model_).set_params(probability=False, smoothing=0.0, max_time=clock.max_time)
    if svm.kernel != "linear":
        svm.set_params(n_components=model.n_components or _LANDMARKS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the certificate tells
        fitted = svm.fit(X, y, weights).fitted_
    known = labelled_rows(rows.loc[calibrating], None, roles, encoding, classes)[0]
    known = known[known.given < len(classes)]
    scores = fitted.scores(model.warped(known.X), model.n_jobs)
    emphasis = known.weights * factors[known.given]
    noise = None if model.trusts_labels else Noise()
    calibration = Calibration.fit(
        scores, known.given, emphasis, n_classes=len(classes), noise=noise
    )
    svm = clone(svm).set_params(probability=True)
    model.model_ = svm.with_model(replace(fitted, calibration=calibration))

    rivals = model.assessment_.rivals if model.assessment_ else {}
    model.assessment_ = replace(
        model.evaluate(rows.loc[scoring])[0], rivals=rivals, scheme="rows held out from training"
    )
    model.notes_ = (
        *(note for note in model.notes_ if not note.startswith(("Test rows", "To keep the fit"))),
        f"The model was fitted on the cluster, to all {count:,} rows but {len(held_out):,} that "
        "calibrate and score it, and none was screened. Everything else comes from a sample of "
        f"{len(sample):,} rows.",
    )
    return sample


def _within(rows: Indices, piece: Piece) -> Indices:
    return rows[(piece.rows.start <= rows) & (rows < piece.rows.stop)]


def _draw(piece: Piece, rows: Indices, target: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that were drawn, and the first few of each label."""
    frame = piece.read()
    firsts = frame.groupby(distinct_texts(frame[target])[0]).head(_EACH_LABEL)
    return frame.loc[rows], firsts.head(2 * MOST_CLASSES * _EACH_LABEL)


@dataclass(frozen=True)
class _Encoder:
    roles: ColumnRoles
    encoding: Encoding
    warp: Warp | None
    classes: NDArray[Any]
    class_factors: Floats

    def encode(self, piece: Piece, held_out: Indices) -> tuple[Matrix, Indices, Floats]:
        """Features, labels and weights. Held-out and unlabelled rows get a weight of 0."""
        frame = piece.read()
        codes = class_codes(frame[self.roles.target or ""], self.classes)
        given = frame[self.roles.weight] if self.roles.weight else None
        weights = read_weights(given, codes >= 0) * ~frame.index.isin(held_out)
        codes = np.maximum(codes, 0)
        X = self.encoding.transform(frame)
        return X if self.warp is None else self.warp(X), codes, weights * self.class_factors[codes]
