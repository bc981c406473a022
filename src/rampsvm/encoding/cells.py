"""What one cell means: nothing, a number, a date or a word. Every format is read by these rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser

from rampsvm.runtime.arrays import Floats, Indices

Cells: TypeAlias = "pd.Series[Any]"
DateOrder: TypeAlias = Literal["day-first", "month-first"]

# Letter case counts here, and "None" and "-" are absent: "Na", "None" and "-" are real labels.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
NO_NUMBER = frozenset(
    {"na", "n/a", "n.a", "nan", "null", "none", "-", "--", "\u2013", "\u2014", "."}
)

_PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WRITTEN_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>(?:[A-Z]{0,2}[$€£¥₹₩₽]|[A-Z]{3}(?= ))?) ?(?P<late_sign>-?)"
    r"(?P<digits>\d(?:[\d.,' ]*\d)?\.?|[.,]\d+)(?P<exponent>(?:[eE][-+]?\d+)?)(?P<last_sign>-?)"
    r" ?(?P<unit>(?:[%$€£¥₹₩₽°]|[^\W\d])(?:[^\W\d]|[/%°]){0,11}[23]?)?"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:{re.escape(group)}\d\d)+"
        rf"{re.escape(group)}\d{{3}})(?:{re.escape(mark)}(\d*))?"
    )
    for mark, group in (".,", ",.")
}
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d+?)(?:[.,]0{1,2})?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?: .*)?")
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ]\d\d?:\d\d.{{0,20}})?",
    re.IGNORECASE,
)


def fold(text: str, *, keep_case: bool = False) -> str:
    """The key under which spellings count as one value: "Yes." and "yes", "+1" and "1.0"."""
    key = " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1] + whole[2]
    key = key.removesuffix(".") or key
    return key if keep_case else key.casefold()


def distinct_texts(cells: Cells) -> tuple[Indices, list[str]]:
    """Each cell's index into a list of the column's trimmed texts, where "" means missing."""
    coded = _as_text(cells).fill_null("").dictionary_encode()
    texts = ["" if text in MISSING else text for text in coded.dictionary.to_pylist()]
    return coded.indices.to_numpy().astype(np.intp), texts


def count_texts(cells: Cells) -> Counter[str]:
    """How often each text occurs, missing cells aside."""
    codes, texts = distinct_texts(cells)
    counts = zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)
    return Counter({text: count for text, count in counts if text})


def _as_text(cells: Cells) -> Any:
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(str, na_action="ignore").astype(object)
    text = pa.array(cells, pa.large_string(), from_pandas=True)
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return pc.utf8_trim_whitespace(text)


def written_number(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """The value and unit of a number as people write it: "1 234,5", "($12)", "3 kg".

    `decimal` only settles what the text leaves open, as in "1,234".
    """
    if len(text) > 60:
        return None
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\u2019", "'").strip()
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _WRITTEN_NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if parts is None:
        return None
    for mark in (decimal, "." if decimal == "," else ","):
        if digits := _DIGITS[mark].fullmatch(parts["digits"]):
            whole = re.sub(r"\D", "", digits[1])
            value = float(f"0{whole}.{digits[2] or 0}{parts['exponent']}")
            negative = bracketed or "-" in parts.group("sign", "late_sign", "last_sign")
            unit = (parts["currency"] + (parts["unit"] or "")).casefold()
            return (-value if negative else value), unit
    return None


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that most of these cells prove, or None if none proves one."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "." in text or "," in text:
            with_point = written_number(text, ".")
            if with_point is not None and with_point == written_number(text, ","):
                marks = re.findall(r"[.,]", text)
                grouping = marks.count(marks[-1]) > 1
                votes["." if (marks[-1] == ".") != grouping else ","] += 1
    return max(".,", key=votes.__getitem__) if votes else None


def read_numbers(cells: Cells, unit: str | None = None) -> tuple[Floats, Counter[str], str]:
    """A column's values (NaN where there is none), the cells that are not numbers, and its unit.

    The unit is the commonest unless one is given; a number in another unit is not read.
    `cells.attrs["decimal"]` is the decimal mark of the file that the column came from.
    """
    strays: Counter[str] = Counter()
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if pd.api.types.is_numeric_dtype(cells.dtype):
        values = cells.to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        values, strays, unit = _parse_numbers(_as_text(cells), cells.attrs.get("decimal"), unit)
    too_large = np.abs(values) > 1e150  # their squares overflow
    strays.update(str(value) for value in values[too_large])
    values[too_large] = np.nan
    return values, strays, unit or ""


def _parse_numbers(
    text: Any, decimal: str | None, unit: str | None
) -> tuple[Floats, Counter[str], str | None]:
    pattern = r"^-?\d+$" if decimal == "," else _PLAIN_NUMBER
    plain = pc.match_substring_regex(text, pattern).fill_null(False)
    values = np.array(pc.if_else(plain, text, None).cast(pa.float64()), np.float64)
    rest = text.filter(pc.invert(plain)).fill_null("").dictionary_encode()
    codes, words = rest.indices.to_numpy(), rest.dictionary.to_pylist()
    counts = np.bincount(codes, minlength=len(words)).tolist()
    mark = decimal_mark(words[:200]) or decimal or "."
    numbers = [written_number(word, mark) for word in words]
    if unit is None:
        units = Counter({"": len(text) - len(rest)})
        for number, count in zip(numbers, counts, strict=True):
            if number is not None:
                units[number[1]] += count
        # A few suffixes among bare numbers may be multipliers, as in "5k", unless they are signs.
        signs = [name for name in sorted(units) if name and not name[0].isalpha()]
        unit = max(signs or sorted(units), key=units.__getitem__)
    read = np.array([n[0] if n and n[1] in ("", unit) else np.nan for n in numbers], np.float64)
    values[~plain.to_numpy(zero_copy_only=False)] = read[codes]
    strays = {
        word: count
        for word, count, value in zip(words, counts, read, strict=True)
        if np.isnan(value) and word not in MISSING and fold(word) not in NO_NUMBER
    }
    return values, Counter(strays), unit


def looks_like_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def date_order(texts: Iterable[str]) -> DateOrder | None:
    """Whether the day or the month comes first; None if, like 01/02/2024, the dates allow both."""
    votes: Counter[DateOrder] = Counter()
    open_to_doubt = False
    for text in texts:
        if parts := _YEAR_LAST.fullmatch(text):
            if parts[2] == "." or int(parts[1]) > 12:
                votes["day-first"] += 1
            elif int(parts[3]) > 12:
                votes["month-first"] += 1
            else:
                open_to_doubt = True
    if votes:
        return votes.most_common(1)[0][0]
    return None if open_to_doubt else "day-first"


def read_days(cells: Cells, order: DateOrder | None) -> tuple[Floats, Counter[str]]:
    """Dates as days since 1970 in UTC (NaN where there is none), and the cells that are not dates.

    With no `order`, a date such as 01/02/2024 counts as unreadable.
    """
    codes, texts = distinct_texts(cells)
    days = np.array([_days(text, order) for text in texts], np.float64)
    counts = np.bincount(codes, minlength=len(texts))
    strays = {texts[i]: int(counts[i]) for i in np.flatnonzero(np.isnan(days)) if texts[i]}
    return days[codes], Counter(strays)


def _days(text: str, order: DateOrder | None) -> float:
    if not looks_like_date(text):
        return np.nan
    try:
        if text[4] == "-" and text[:4].isdigit() and text[7] == "-" and text[8:10].isdigit():
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        else:
            order = order or date_order([text])
            if order is None:
                return np.nan
            day_first = order == "day-first" and not text[:4].isdigit()
            moment = date_parser.parse(text, dayfirst=day_first, ignoretz=True)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400
    except (ValueError, OverflowError):
        return np.nan
