"""Sorting a table's columns into features, labels, weights, groups and identifiers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from rampsvm.encoding.cells import Cells, distinct_texts, fold, read_numbers
from rampsvm.encoding.encoders import as_frame
from rampsvm.encoding.names import find_column
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.wording import counted, quoted
from rampsvm.selection.splitting import can_be_split


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The training table's columns, and those among them that are not features."""

    columns: tuple[str, ...] = ()
    target: str | None = None
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    dropped: tuple[str, ...] = ()

    @classmethod
    def find(
        cls, columns: Sequence[str], *, drop: Sequence[str | int], **wanted: str | int | None
    ) -> "ColumnRoles":
        found = {
            role: find_column(name, columns, role)
            for role, name in wanted.items()
            if name is not None
        }
        dropped = tuple(find_column(name, columns, "drop option") for name in drop)
        uses = [*found.values(), *dropped]
        if "target" in found and uses.count(found["target"]) > 1:
            raise ValueError(f"The target {quoted([found['target']])} is given another role too.")
        return cls(columns=tuple(columns), dropped=dropped, **found)

    @property
    def features(self) -> list[str]:
        others = {self.target, self.id, self.weight, self.group, *self.dropped}
        return [name for name in self.columns if name not in others]


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Encoded rows that have a label. Labels are indices into the classes."""

    X: Matrix
    given: Indices  # the labels as they came, which every score is measured against
    labels: Indices  # after the review, for training
    weights: Floats  # for scoring
    emphasis: Floats  # for training: with class weights, and 0 for rows dropped in review
    groups: Indices | None
    positions: Indices  # in the table

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: Indices | Mask) -> "Examples":
        parts = {name: None if part is None else part[rows] for name, part in vars(self).items()}
        return replace(self, **parts)  # type: ignore[arg-type]

    @property
    def n_trainable(self) -> int:
        return int(np.count_nonzero(self.emphasis))

    @property
    def can_be_split(self) -> bool:
        return can_be_split(self.labels, self.emphasis, self.groups)

    def without(self, rows: Indices | Mask) -> "Examples":
        """These rows stay, but are not trained on."""
        emphasis = self.emphasis.copy()
        emphasis[rows] = 0.0
        return replace(self, emphasis=emphasis)

    def trainable(self) -> "Examples":
        return self if self.emphasis.all() else self[self.emphasis > 0]


@dataclass(frozen=True)
class Piece:
    """Some rows of a table. `read` runs on a worker, and gives a frame indexed by `rows`."""

    rows: range
    read: Callable[[], pd.DataFrame]


def as_table(X: Any) -> Any:
    """A CSR matrix for sparse input, and a frame with text names for any other."""
    table = X.tocsr() if hasattr(X, "tocsr") else as_frame(X)
    for size, noun in zip(table.shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(
                f"Found 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    return table


def take_rows(table: Any, positions: Indices) -> Any:
    return table.iloc[positions] if isinstance(table, pd.DataFrame) else table[positions]


def as_cells(values: Any, table: Any, what: str) -> Cells:
    """One value for each row, indexed like the table; a sparse one takes the values' index."""
    if not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list) else None)
        if array.shape[1:] == (1,):
            array = column_or_1d(array, warn=True)
        if array.ndim != 1:
            raise ValueError(f"{what} should be a 1d array, not one of shape {array.shape}.")
        values = pd.Series(array).infer_objects()
    if len(values) != table.shape[0]:
        raise ValueError(f"{what} has {len(values):,} values for {counted(table.shape[0], 'row')}.")
    cells: Cells = values.set_axis(table.index) if isinstance(table, pd.DataFrame) else values
    return cells


def read_weights(cells: "Cells | None", labelled: Mask) -> Floats:
    if cells is None:
        return labelled.astype(np.float64)
    weights = read_numbers(cells)[0]
    if len(bad := np.flatnonzero(labelled & ~(weights >= 0))):
        raise ValueError(
            f"The weight in row {cells.index[bad[0]]} is {quoted([cells.iloc[bad[0]]])}; weights "
            "must be finite numbers and not negative."
        )
    return np.where(labelled, weights, 0.0)


def read_groups(cells: Cells) -> Indices:
    """A number for each group. A row with no group is a group of its own."""
    codes, texts = distinct_texts(cells)
    keys = np.array([fold(text, keep_case=True) for text in texts], dtype=object)
    groups = np.unique(keys, return_inverse=True)[1][codes]
    alone = (keys == "")[codes]
    groups[alone] = len(texts) + np.arange(alone.sum())
    return np.unique(groups, return_inverse=True)[1]
