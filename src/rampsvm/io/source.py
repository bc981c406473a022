"""What the readers are told, and what they give back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

BATCH_CELLS = 250_000  # bounds the memory of one batch


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The choices that settle an ambiguous file. None leaves the choice to the reader."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # the row of column names, from 1; 0 if there is none
    sheet: str | None = None
    target: str | None = None  # as the user named it: a hint for finding the header
    known_columns: tuple[str, ...] = ()  # of the training table, target included
    index_base: int | None = None  # of the LIBSVM file that the model was trained on


@dataclass(frozen=True)
class Batch:
    """Consecutive rows: a frame, or a sparse matrix and its labels.

    The index of the frame or of the labels is each row's number in the file, as a spreadsheet
    shows it. Their `attrs` hold the file's "decimal" mark, the "index_columns" that pandas
    wrote, or its "index_base".
    """

    X: Any
    labels: "pd.Series[Any] | None" = None


@dataclass
class Source:
    """An open file. `notes` says what was passed over, and is complete once `batches` is spent."""

    format: str
    batches: Iterator[Batch] = field(default_factory=lambda: iter(()))
    traits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def description(self) -> str:
        return ", ".join([self.format, *self.traits])
