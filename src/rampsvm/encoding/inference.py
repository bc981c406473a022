"""Deciding what a column holds, from its cells and never from the labels."""

import math
import re
from collections import Counter
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from rampsvm.encoding.cells import (
    Cells,
    DateOrder,
    count_texts,
    date_order,
    fold,
    looks_like_date,
    read_days,
    read_numbers,
)
from rampsvm.encoding.columns import (
    CategoryColumn,
    Column,
    IgnoredColumn,
    NumberColumn,
    TextColumn,
    words_in,
)
from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.wording import counted, quoted

Scaling: TypeAlias = Literal["auto", "standard", "none"]
TYPES = ("number", "category", "text", "date", "day-first", "month-first")
MOST_LEVELS = 64
MOST_WORDS = 5000
IDENTIFIER, REPEATING_IDENTIFIER = "an identifier", "an identifier that repeats"
UNREAD = "read as missing"
FEWEST_SUBJECTS = 5  # one for each fold
_MANY_ROWS = 50  # among these, a value that occurs once is a stray and not a category
_STRAY_SHARE = 0.02
_FEW_ROWS = 20  # below this, distinct or ordered values are no sign of an identifier
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid)|id[\W_].*|index|row(?:[\W_]?(?:id|no|num|number|names?))?"
    r"|unnamed: \d+)|.*[a-z](?:Id|ID)"
)
_SUBJECT_NAME = re.compile(
    r"(?:.*_)?(?:(?:patient|subject|subj|participant|person|individual|respondent|volunteer|donor"
    r"|user|customer|client|member|account|employee|student|pupil|player|speaker|writer|author"
    r"|household|family|animal|mouse|rat|mrn|ssn|email)"
    r"(?:_?(?P<suffix>id|uuid|no|nr|nbr|num|number|code|key|name))?)|[psu]?id|usubjid"
)
_TIME_NAME = re.compile(r"(?i)(?:^|[\W_])(?:date|time|datetime|timestamp|ts|epoch)(?:$|[\W_])|_at$")
_CODE_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:zip|(?:zip|post|postal)[\W_]?code))")


def infer_column(
    name: str, cells: Cells, kind: str | None, scaling: Scaling
) -> Column | IgnoredColumn:
    """The encoding of a column as `kind`, or as the kind that its cells suggest."""
    if kind is None and names_subjects(name, cells):
        counts = count_texts(cells)
        return _identifier(name, len(counts), counts.total())
    if kind is None and (cells.dtype == bool or isinstance(cells.dtype, pd.CategoricalDtype)):
        kind = "category"
    if kind == "category":
        return _category(name, cells, count_texts(cells))
    if kind == "text":
        return _text(name, count_texts(cells))
    if kind in ("date", "day-first", "month-first"):
        order: DateOrder = "month-first" if kind == "month-first" else "day-first"
        return _date(name, cells, None if kind == "date" else order, scaling, asked=True)

    values, strays, unit = read_numbers(cells)
    known = values[~np.isnan(values)]
    if kind == "number":
        if strays and not len(known):
            raise ValueError(f"Column {quoted([name])} holds no numbers, only {quoted(strays)}.")
        return _number(name, values, strays, scaling, unit=unit)
    distinct = len(np.unique(known))
    if not _is_numeric(len(known), distinct, strays):
        column = _words(name, cells, scaling)
        if len(known) > strays.total() and isinstance(column, CategoryColumn):
            return replace(column, note=f"{column.note}; mixes numbers with words")
        return column
    whole = bool((known == np.round(known)).all())
    if whole and (_CODE_NAME.fullmatch(name) or _has_leading_zeros(cells)):
        return _words(name, cells, scaling)
    if whole and len(known) and np.abs(known).min() > 2**53:  # floats cannot tell these apart
        distinct = len(count_texts(cells))
    if whole and _IDENTIFIER_NAME.fullmatch(name) and (distinct > 2 or distinct == len(cells)):
        if distinct <= min(MOST_LEVELS, len(known) / 5) and name.lower() != "index":
            return _category(name, cells, count_texts(cells))
        return _identifier(name, distinct, len(cells))
    if _numbers_the_rows(known, distinct, whole):
        return IgnoredColumn(name=name, note="numbers the rows", is_identifier=whole)
    if _TIME_NAME.search(name) and distinct > 2 and _follows_row_order(known):
        return IgnoredColumn(name=name, note="times that follow the order of the rows")
    return _number(name, values, strays, scaling, unit=unit)


def pandas_index(name: str, cells: Cells) -> IgnoredColumn:
    return IgnoredColumn(name=name, note="pandas' index", is_identifier=cells.is_unique)


def has_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def names_subjects(name: str, cells: Cells) -> bool:
    """Whether a column tells people or animals apart. New rows bring new ones, unlike stores."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
    # Only a suffix makes "spend_per_customer" or "years_as_member" an identifier.
    named = _SUBJECT_NAME.fullmatch(words)
    if not named or (not named["suffix"] and "_" in words):
        return False
    counts = count_texts(cells)
    texts = list(counts)
    values = read_numbers(pd.Series(texts, dtype=object))[0]
    if (values % 1 > 0).any() or sum(len(text.split()) > 3 for text in texts) > len(texts) / 4:
        return False  # measurements, or the subject lines of letters
    coded = all(re.search(r"\d", text) for text in texts)
    if named["suffix"] or words == "id" or (coded and np.isnan(values).all()):
        return len(texts) >= FEWEST_SUBJECTS
    # Under a bare noun, a few numbers may be counts, and a few words kinds or school subjects.
    # Counts, unlike subjects, have a few values that most rows share.
    even = max(counts.values(), default=0) * len(texts) <= 2 * counts.total()
    return len(texts) >= (_FEW_ROWS // 2 if coded and even else _FEW_ROWS)


def _is_numeric(numbers: int, distinct: int, strays: Counter[str]) -> bool:
    """Whether the words in a column are slips or stand-ins among numbers."""
    slips = strays.total() <= max(1, _STRAY_SHARE * numbers) and numbers > strays.total()
    stand_ins = distinct > 10 and len(strays) <= max(3, 0.1 * distinct)
    return slips or stand_ins


def _has_leading_zeros(cells: Cells) -> bool:
    """Whether these are codes such as 01234. Two digits are more often a month or an hour."""
    if pd.api.types.is_numeric_dtype(cells.dtype):
        return False
    return bool(cells.astype("string[pyarrow]").str.fullmatch(r"\s*0\d{2,}\s*").any())


def _numbers_the_rows(known: Floats, distinct: int, whole: bool) -> bool:
    if len(known) < _FEW_ROWS or distinct < 0.9 * len(known):
        return False
    if whole:
        # Measurements drawn from so short a range would repeat.
        shuffled = np.ptp(known) < 1.5 * len(known) and distinct >= min(len(known), 50)
        return _follows_row_order(known) or bool(shuffled)
    steps = np.diff(known)
    return bool(np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _follows_row_order(known: Floats) -> bool:
    steps = np.diff(known)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return len(known) >= _FEW_ROWS and min(rises, falls) <= 0.02 * max(rises, falls)


def _identifier(name: str, distinct: int, rows: int) -> IgnoredColumn:
    if distinct < 0.9 * rows:
        return IgnoredColumn(name=name, note=REPEATING_IDENTIFIER)
    return IgnoredColumn(name=name, note=IDENTIFIER, is_identifier=True)


def _number(
    name: str, values: Floats, strays: Counter[str], scaling: Scaling, *, unit: str = ""
) -> NumberColumn | IgnoredColumn:
    known = np.sort(values[~np.isnan(values)])
    missing = len(values) - len(known)
    if not len(known) or (known[0] == known[-1] and not missing):
        return IgnoredColumn(name=name, note="constant" if len(known) else "empty")
    low, median, high = float(known[0]), float(np.median(known)), float(known[-1])
    two_valued = bool(((known == low) | (known == high)).all())
    spread = 0.0
    if scaling == "auto" and not two_valued and _has_long_tail(known):
        # A few huge values would otherwise squeeze all the others into one point.
        spread = float(np.median(np.abs(known[known != median] - median)))
        spread = max(spread, (high - low) * 1e-100)
        known = np.arcsinh((known - median) / spread)
    # A column that is rarely not zero would, if standardised, outweigh all others where it is not.
    least = float(known[-1] - known[0]) / 8 if scaling == "auto" else 0.0
    scale = high - low if two_valued else max(float(known.std()), least)
    notes = [f"{missing - strays.total():,} missing"] * (missing > strays.total())
    if strays:
        notes.append(f"{counted(strays.total(), 'cell')} {UNREAD}")
    return NumberColumn(
        name=name,
        note="; ".join(notes + ["long tail compressed"] * bool(spread)),
        unit=unit,
        median=median,
        spread=spread,
        centre=0.0 if scaling == "none" else float(known.mean()),
        scale=1.0 if scaling == "none" else scale or 1.0,
        floor=low - (high - low) / 4,
        ceiling=high + (high - low) / 4,
        clips=scaling == "auto",
        marks_missing=missing > 0,
    )


def _has_long_tail(known: Floats) -> bool:
    """Whether the kurtosis is far above a normal distribution's 3 and an exponential's 9."""
    squares = ((known - known.mean()) / np.ptp(known)) ** 2
    return bool((squares**2).mean() > 15 * squares.mean() ** 2)


def _words(name: str, cells: Cells, scaling: Scaling) -> Column | IgnoredColumn:
    counts = count_texts(cells)
    sample = sorted(counts)[:: len(counts) // 500 + 1]
    if sum(counts[t] for t in sample if looks_like_date(t)) > 0.8 * sum(counts[t] for t in sample):
        return _date(name, cells, None, scaling, asked=False)
    mostly_distinct = len(counts) > counts.total() / 2
    wordy = sample and np.median([len(words_in(text)) for text in sample]) >= 3
    if wordy and (len(counts) > MOST_LEVELS or (mostly_distinct and len(counts) >= _FEW_ROWS)):
        return _text(name, counts)
    all_distinct = len(counts) > 0.9 * counts.total() and len(counts) >= min(_FEW_ROWS, len(cells))
    if all_distinct or (len(counts) > MOST_LEVELS and _IDENTIFIER_NAME.fullmatch(name)):
        return _identifier(name, len(counts), counts.total())
    return _category(name, cells, counts)


def _date(
    name: str, cells: Cells, order: DateOrder | None, scaling: Scaling, *, asked: bool
) -> NumberColumn | IgnoredColumn:
    texts = count_texts(cells)
    if order is None and date_order(texts) is None:
        raise ValueError(
            f"The dates in column {quoted([name])}, such as {quoted(list(texts)[:1])}, could "
            "have the day or the month first. Give it the type day-first or month-first "
            "(--type COLUMN=day-first; types= in Python)."
        )
    days, strays = read_days(cells, order or date_order(texts))
    known = days[~np.isnan(days)]
    if asked and strays and not len(known):
        raise ValueError(f"Column {quoted([name])} holds no dates, only {quoted(strays)}.")
    if not asked and len(texts) > 1 and _follows_row_order(known):
        return IgnoredColumn(name=name, note="dates that follow the order of the rows")
    column = _number(name, days, strays, scaling)
    if isinstance(column, IgnoredColumn):
        return column
    # ISO dates say nothing about how a later file orders day and month.
    if order is None and any(re.match(r"\d\d?[-/.]\d", text) for text in texts):
        order = date_order(texts)
    return replace(column, is_date=True, date_order=order)


def _category(name: str, cells: Cells, counts: Counter[str]) -> CategoryColumn | IgnoredColumn:
    missing = len(cells) - counts.total()
    spellings: dict[str, list[str]] = {"": [""]} if missing else {}
    sizes = Counter({"": missing} if missing else {})
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        level = fold(text)
        spellings.setdefault(level, []).append(text)
        sizes[level] += counts[text]
    if len(sizes) < 2:
        return IgnoredColumn(name=name, note="constant" if counts else "empty")
    levels = sorted(sizes, key=lambda level: (-sizes[level], level))
    note = counted(len(sizes) - bool(missing), "value")
    crowded = len(levels) > MOST_LEVELS
    if crowded:
        levels = [level for level in levels[:MOST_LEVELS] if sizes[level] >= 3]
    elif len(cells) >= _MANY_ROWS:  # levels are saved, and a stray may be anybody's remark
        levels = [level for level in levels if sizes[level] > 1 or not level]
    if not any(levels):
        return IgnoredColumn(name=name, note=f"{note}, none of them common")
    if unused := len(sizes) - len(levels):
        note += f", the commonest {sum(map(bool, levels))} used"
    levels.sort()
    return CategoryColumn(
        name=name,
        note=note + f"; {missing:,} missing" * bool(missing),
        levels=tuple(levels),
        spellings=tuple(tuple(spellings[level]) for level in levels),
        pools_rare=crowded or unused > _STRAY_SHARE * len(cells),
    )


def _text(name: str, counts: Counter[str]) -> TextColumn | IgnoredColumn:
    rows_with: Counter[str] = Counter()
    for text, count in counts.items():
        rows_with.update(dict.fromkeys(words_in(text), count))
    useful = [word for word, rows in rows_with.items() if 2 <= rows < counts.total()]
    words = sorted(sorted(useful, key=lambda word: (-rows_with[word], word))[:MOST_WORDS])
    if not words:
        return IgnoredColumn(name=name, note="text with no word that tells rows apart")
    return TextColumn(
        name=name,
        note=counted(len(words), "word"),
        words=tuple(words),
        weights=tuple(1 + math.log(counts.total() / rows_with[word]) for word in words),
    )
