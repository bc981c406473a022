"""How each kind of column becomes features. These are plain data, stored in the model file."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from rampsvm.encoding.cells import (
    Cells,
    DateOrder,
    date_order,
    distinct_texts,
    fold,
    read_days,
    read_numbers,
)
from rampsvm.runtime.arrays import Floats, Matrix

# What is unlike the training data: how many cells there are of each (problem, example value).
Surprises: TypeAlias = Counter[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class NumberColumn:
    """One feature, and a second that marks empty cells if `marks_missing`.

    With x the value, or `median` where there is none: clip x to [`floor`, `ceiling`] if `clips`;
    replace it by asinh((x - median) / `spread`) if `spread` > 0; return (x - `centre`) / `scale`.
    A date is a number of days since 1970.
    """

    name: str
    note: str = ""
    unit: str = ""
    is_date: bool = False
    date_order: DateOrder | None = None
    median: float
    spread: float
    centre: float
    scale: float
    floor: float  # values beyond these two are far outside the training range
    ceiling: float
    clips: bool
    marks_missing: bool

    @property
    def kind(self) -> str:
        return "date" if self.is_date else "number"

    @property
    def width(self) -> int:
        return 1 + self.marks_missing

    def encode(self, cells: Cells) -> tuple[Matrix, Surprises]:
        if self.is_date:
            order = self.date_order or date_order(distinct_texts(cells)[1])
            values, strays = read_days(cells, order)
        else:
            values, strays, _ = read_numbers(cells, self.unit)
        missing = np.isnan(values)
        surprises = Counter({(f"not a {self.kind}", text): n for text, n in strays.items()})
        if not self.marks_missing and (empty := int(missing.sum()) - strays.total()):
            surprises["empty, which no training row was", ""] = empty
        far = np.flatnonzero((values < self.floor) | (values > self.ceiling))
        if len(far):
            surprises["far outside the training range", str(cells.iloc[far[0]]).strip()] = len(far)
        feature = self.standardise(np.where(missing, self.median, values))
        return np.column_stack([feature, missing][: self.width]), surprises

    def standardise(self, values: Floats) -> Floats:
        if self.clips:
            values = np.clip(values, self.floor, self.ceiling)
        if self.spread:
            values = np.arcsinh((values - self.median) / self.spread)
        return (values - self.centre) / self.scale


@dataclass(frozen=True, kw_only=True)
class CategoryColumn:
    """One 0/1 feature for each of `levels`, and all zeros for any other value.

    `levels` holds `fold(text)` of the trimmed cells, with "" for a missing one. `spellings[i]`
    holds the ways in which the training data wrote level i, commonest first. If `pools_rare`,
    the training data had many rows with other values, so new ones are no surprise.
    """

    name: str
    note: str = ""
    levels: tuple[str, ...]
    spellings: tuple[tuple[str, ...], ...]
    pools_rare: bool

    @property
    def kind(self) -> str:
        return "category"

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, cells: Cells) -> tuple[Matrix, Surprises]:
        codes, texts = distinct_texts(cells)
        position = {level: index for index, level in enumerate(self.levels)}
        level_of = np.array([position.get(fold(text), -1) for text in texts], np.intp)
        surprises: Surprises = Counter()
        if not self.pools_rare:
            counts = np.bincount(codes, minlength=len(texts))
            for index in np.flatnonzero(level_of < 0):
                problem = (
                    "not seen in training" if texts[index] else "empty, which no training row was"
                )
                surprises[problem, texts[index]] += int(counts[index])
        levels = level_of[codes]
        known = levels >= 0
        marks = np.ones(known.sum(), dtype=bool), levels[known], np.append(0, known.cumsum())
        return sp.csr_matrix(marks, shape=(len(codes), self.width)), surprises


def words_in(text: str) -> set[str]:
    """Words of two letters or more. Digits are left out: they tend to number the rows."""
    return set(re.findall(r"[^\W\d_]{2,}", fold(text)))


@dataclass(frozen=True, kw_only=True)
class TextColumn:
    """One feature for each of `words`: its weight if the cell holds it, scaled to a unit row."""

    name: str
    note: str = ""
    words: tuple[str, ...]
    weights: tuple[float, ...]

    @property
    def kind(self) -> str:
        return "text"

    @property
    def width(self) -> int:
        return len(self.words)

    def encode(self, cells: Cells) -> tuple[Matrix, Surprises]:
        codes, texts = distinct_texts(cells)
        marks = CountVectorizer(analyzer=words_in, vocabulary=self.words).transform(texts)
        block = normalize(marks @ sp.diags(self.weights)).sorted_indices()
        unknown = int(((block.getnnz(axis=1) == 0) & (np.array(texts, object) != ""))[codes].sum())
        return block[codes], +Counter({("without a word seen in training", ""): unknown})


@dataclass(frozen=True, kw_only=True)
class IgnoredColumn:
    """A column that gives no features; `note` says why."""

    name: str
    note: str
    is_identifier: bool = False

    @property
    def kind(self) -> str:
        return "left out"


Column: TypeAlias = NumberColumn | CategoryColumn | TextColumn
