"""From a raw table to the matrix that an SVM sees. No label and no estimator is involved."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import gen_batches

from rampsvm.encoding.columns import Column, IgnoredColumn, Surprises, TextColumn
from rampsvm.encoding.inference import TYPES, Scaling, infer_column, pandas_index
from rampsvm.encoding.names import (
    blank_first_names,
    find_column,
    index_columns,
    match_names,
    positional_name,
    unique_names,
)
from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.runtime.wording import counted, quoted

_VALUES_AT_A_TIME = 1 << 18  # so that the columns are joined within the cache
_ALWAYS_DENSE, _FEATURES_PER_COLUMN = 64, 5  # with more of both, most features are 0
MOST_FEATURES = 50_000
MOST_VALUES = 500_000_000  # that are stored: 4 GB


def as_frame(X: Any) -> pd.DataFrame:
    """A pandas frame with distinct text names, from any frame, array or list of rows."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        else:
            X = X if isinstance(X, list | tuple) else np.asarray(X)
            if np.ndim(X) != 2:
                raise ValueError(
                    f"Expected a table of rows and columns, not {np.ndim(X)}-dimensional data. "
                    "Reshape your data: one row is [[...]]."
                )
            X = pd.DataFrame(X)
    if any(pd.api.types.is_complex_dtype(dtype) for dtype in set(X.dtypes)):
        raise ValueError("Complex data not supported.")
    unnamed = list(X.columns) == list(range(X.shape[1]))
    names = [positional_name(i) for i in range(X.shape[1])] if unnamed else unique_names(X.columns)
    frame: pd.DataFrame = X.set_axis(names, axis=1)
    if blank := blank_first_names(X.columns):
        frame.attrs = {"index_columns": blank, **frame.attrs}
    return frame


@dataclass
class Unfamiliar:
    """Values unlike the training data's, counted over any number of batches."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def add(self, column: str, surprises: Surprises) -> None:
        for (problem, example), count in surprises.items():
            self.counts[column, problem] += count
            examples = self.examples.setdefault((column, problem), [])
            if example and example not in examples and len(examples) < 3:
                examples.append(example)

    def messages(self, more_than: float = 0, *, quote: bool = True) -> list[str]:
        """Without `quote` they hold no cell's text, and so are fit to be saved."""
        examples = self.examples if quote else {}
        return [
            f"Column {quoted([column])}: {counted(count, 'value')} {problem}"
            + (f", such as {quoted(seen)}." if (seen := examples.get((column, problem))) else ".")
            for (column, problem), count in self.counts.most_common()
            if count > more_than
        ]


@dataclass(frozen=True, kw_only=True)
class TableEncoding:
    """The features of `columns`, side by side: a dense matrix, or CSR if they `are_sparse`."""

    columns: tuple[Column, ...]
    ignored: tuple[IgnoredColumn, ...]

    @classmethod
    def fit(
        cls, X: Any, *, types: Mapping[Any, str] | None = None, scaling: Scaling = "auto"
    ) -> "TableEncoding":
        """Decide what each column holds; `types` overrides that for the columns it names."""
        frame = as_frame(X)
        names = list(frame.columns)
        _check_size(len(frame), len(names), len(names))
        kinds = {find_column(key, names, "type"): kind for key, kind in (types or {}).items()}
        if unknown := set(kinds.values()) - set(TYPES):
            raise ValueError(f"{quoted(unknown)} is not a type; choose from {', '.join(TYPES)}.")
        index = set(index_columns(frame)) - set(kinds)
        read = [
            pandas_index(name, frame[name])
            if name in index
            else infer_column(name, frame[name], kinds.get(name), scaling)
            for name in names
        ]
        encoding = cls(
            columns=tuple(column for column in read if not isinstance(column, IgnoredColumn)),
            ignored=tuple(column for column in read if isinstance(column, IgnoredColumn)),
        )
        if not encoding.columns:
            reasons = "; ".join(f"{quoted([c.name])}: {c.note}" for c in encoding.ignored[:5])
            raise ValueError(
                f"No column is left to learn from ({reasons or 'there is only the target'}). "
                "A column that is given a type (--type; types= in Python) is always used."
            )
        columns = [column for column in encoding.columns if column.kind != "text"]
        width = sum(column.width for column in columns)
        _check_size(len(frame), width, len(columns) if encoding.are_sparse else width)
        return encoding

    @property
    def are_sparse(self) -> bool:
        width = sum(column.width for column in self.columns)
        has_text = any(isinstance(column, TextColumn) for column in self.columns)
        return has_text or width > max(_ALWAYS_DENSE, _FEATURES_PER_COLUMN * len(self.columns))

    @property
    def spans(self) -> dict[str, slice]:
        """The features that each column gives."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return {
            c.name: slice(end - c.width, end) for c, end in zip(self.columns, ends, strict=True)
        }

    def transform(self, X: Any, unfamiliar: Unfamiliar | None = None) -> Matrix:
        """Encode rows. Columns are found by name, in any order; others are passed over."""
        frame = as_frame(X)
        spans = self.spans
        found = match_names(list(spans), list(frame.columns))
        if absent := [name for name in spans if name not in found]:
            raise ValueError(
                f"The table lacks {counted(len(absent), 'column')} that the model needs: "
                f"{quoted(absent, 8)}. It has {quoted(frame.columns, 8)}."
            )
        blocks, sparse = [], self.are_sparse
        for column in self.columns:
            block, surprises = column.encode(frame[found[column.name]])
            blocks.append(block.toarray() if is_sparse(block) and not sparse else block)
            if unfamiliar is not None:
                unfamiliar.add(column.name, surprises)
        if sparse:
            return sp.hstack([sp.csr_matrix(b, dtype=np.float64) for b in blocks], format="csr")
        X = np.empty((len(frame), sum(block.shape[1] for block in blocks)))
        for rows in gen_batches(len(X), _VALUES_AT_A_TIME // X.shape[1] + 1):
            np.concatenate([block[rows] for block in blocks], axis=1, out=X[rows])
        return X


def _check_size(rows: int, features: int, stored: int) -> None:
    if features > MOST_FEATURES or rows * stored > MOST_VALUES:
        raise ValueError(
            f"{counted(rows, 'row')} of {features:,} encoded columns are past the limits of "
            f"{MOST_FEATURES:,} columns and {MOST_VALUES:,} values. Drop some columns, or give "
            "sparse data as a LIBSVM file or a sparse matrix."
        )


@dataclass(frozen=True, kw_only=True)
class SparseEncoding:
    """For sparse matrices and LIBSVM files: feature i is X[:, `kept`[i]] / `scale`[i].

    `kept` holds the columns in which training saw a value. Column 0 is a file's index
    `index_base`. The result is an array if `dense`, else CSR.
    """

    kept: Indices
    scale: Floats
    largest: Floats  # of each feature, in absolute value
    dense: bool
    index_base: int = 1

    @classmethod
    def fit(cls, X: Matrix, *, scaling: Scaling = "auto") -> "SparseEncoding":
        X = _checked_csr(X)
        kept = np.unique(X.indices[X.data != 0]).astype(np.intp)
        if not len(kept):
            raise ValueError("No column is left to learn from: every value is zero.")
        X = _select(X, kept)
        dense = X.nnz > 0.25 * X.shape[0] * len(kept)
        largest = abs(X).max(axis=0).toarray().ravel()
        scale = np.ones(len(kept))
        if scaling != "none" and dense:
            values = X.toarray()
            two_valued = ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(
                axis=0
            )
            scale = np.where(two_valued, np.ptp(values, axis=0), values.std(axis=0))
            scale = np.where(scale > 0, scale, largest)
        elif scaling != "none":
            # Standardising would blow up the rare columns, so only large values are brought down.
            typical = np.bincount(X.indices, np.abs(X.data)) / np.bincount(X.indices, X.data != 0)
            scale = np.maximum(typical, 1.0)
        return cls(kept=kept, scale=scale, largest=largest / scale, dense=bool(dense))

    @property
    def spans(self) -> dict[str, slice]:
        return {self._name(i): slice(i, i + 1) for i in range(len(self.kept))}

    def _name(self, feature: int) -> str:
        return f"index {self.kept[feature] + self.index_base}"

    def transform(self, X: Any, unfamiliar: Unfamiliar | None = None) -> Matrix:
        """Encode rows of any width: absent columns are zero, and new ones are passed over."""
        given = _checked_csr(X)
        X = _select(given, self.kept)
        X.data /= self.scale[X.indices]
        if unfamiliar is not None:
            if new := np.count_nonzero(given.data) - np.count_nonzero(X.data):
                unfamiliar.add("new indices", Counter({("passed over", ""): int(new)}))
            if self.dense:
                far = X.indices[np.abs(X.data) > 2 * self.largest[X.indices]]
                for feature, count in Counter(far.tolist()).items():
                    problem = "far outside the training range", ""
                    unfamiliar.add(self._name(feature), Counter({problem: count}))
        return X.toarray() if self.dense else X


def _checked_csr(X: Any) -> Matrix:
    X = sp.csr_matrix(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    if not np.isfinite(X.data).all():
        raise ValueError("The sparse matrix holds NaN or infinity.")
    return X


def _select(X: Matrix, kept: Indices) -> Matrix:
    """X[:, kept], in memory that does not depend on how large the indices are."""
    position = np.minimum(np.searchsorted(kept, X.indices), len(kept) - 1)
    present = kept[position] == X.indices
    starts = np.concatenate([[0], np.cumsum(present)])[X.indptr]
    return sp.csr_matrix((X.data[present], position[present], starts), (X.shape[0], len(kept)))


Encoding: TypeAlias = TableEncoding | SparseEncoding
