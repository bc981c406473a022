"""`suspects.csv`: written for a spreadsheet, marked by a person, and read back."""

import csv
import hashlib
import io
import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from rampsvm.io.reading import read_whole
from rampsvm.io.source import Batch, ReadOptions
from rampsvm.tables.cells import distinct_texts, fold, read_numbers
from rampsvm.tables.names import match_names, unique_names

_MOST_CELLS = 30  # of the user's own row, shown beside each suspect
_SEAL = re.compile(rb"check_([0-9a-f]{8})")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_MARKS = ("row", "decision", "new_label", "given", "suggested")


def as_spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet shows as it is, and does not run as a formula."""
    starts_formula = text.lstrip()[:1] in tuple("=+-@") and len(text) > 1
    return f"'{text}" if starts_formula and not _NUMBER.fullmatch(text) else text


def _from_spreadsheet_text(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_spreadsheet_text(text[1:]) == text else text


def render_suspects(suspects: pd.DataFrame, data: Batch, shown: Collection[str | None]) -> bytes:
    """The file's bytes. `shown` names the columns of `data` that `suspects` already holds."""
    table = suspects.rename_axis("row").reset_index()
    table["score"] = table["score"].round(3)
    own = pd.DataFrame()
    if isinstance(data.X, pd.DataFrame):
        names = [name for name in data.X.columns if name not in shown][:_MOST_CELLS]
        own = data.X.loc[suspects.index, names].reset_index(drop=True)
    table = pd.concat([table, own], axis=1).astype(object)
    table = table.where(table.notna(), "")
    checks = _checks(data, list(suspects.index))
    text = io.StringIO()
    # With every cell quoted, no choice of delimiter can split a formula out of one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow([*map(as_spreadsheet_text, unique_names(table.columns)), "check_00000000"])
    for row, check in zip(table.itertuples(index=False), checks, strict=True):
        writer.writerow([*(as_spreadsheet_text(str(cell).strip()) for cell in row), check])
    blank = text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    return blank.replace(b"check_00000000", b"check_" + _digest(blank).encode(), 1)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def _is_untouched(path: Path) -> bool:
    """Whether the file is as it was written: its header holds a digest of its content."""
    content = path.read_bytes()
    seal = _SEAL.search(content)
    return bool(seal and _digest(_SEAL.sub(b"check_00000000", content, 1)) == seal[1].decode())


def free_path(path: Path, inputs: Sequence[str]) -> Path:
    """`path`, or if that holds anyone's changes, the first numbered name that does not."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    read = {Path(name).resolve() for name in inputs}
    candidate = path
    while candidate.is_file() and (candidate.resolve() in read or not _is_untouched(candidate)):
        candidate = next(numbered)
    return candidate


def _checks(data: Batch, rows: list[int]) -> list[str]:
    """A digest of each row's cells, to notice a review of a file that has changed since."""
    if data.labels is not None:
        picked = data.X[data.labels.index.get_indexer(pd.Index(rows))]
        contents: list[Any] = [(row.indices.tolist(), row.data.tolist()) for row in picked]
    else:
        columns = [distinct_texts(cells) for _, cells in data.X.loc[rows].iloc[:, :500].items()]
        contents = [sorted(fold(texts[c[i]]) for c, texts in columns) for i in range(len(rows))]
    return ["r" + _digest(ascii(content).encode()) for content in contents]


def read_marks(path: str, data: Batch) -> pd.DataFrame:
    """The marked rows of a list of suspects, indexed by their row in `data`."""
    table = read_whole(path, ReadOptions(known_columns=_MARKS, decimal="."))[0].X
    found = match_names(_MARKS, list(getattr(table, "columns", [])))
    if "row" not in found or "decision" not in found:
        raise ValueError(f"{path}: A review needs the columns 'row' and 'decision'.")
    marks = pd.DataFrame({name: table[column].str.strip() for name, column in found.items()})
    marks = marks.reindex(columns=_MARKS, fill_value="").map(_from_spreadsheet_text)
    marks = marks[(marks["decision"] != "") | (marks["new_label"] != "")]
    if marks.empty:
        raise ValueError(f"{path}: No row has keep, relabel or drop in its 'decision' column.")
    rows = read_numbers(marks["row"])[0]
    known = pd.Index(rows).isin((data.X if data.labels is None else data.labels).index)
    if not known.all():
        raise ValueError(f"{path}: Row {marks.index[~known][0]} names no row of the data.")
    numbers = rows.astype(int).tolist()
    if sealed := [name for name in table.columns if _SEAL.fullmatch(name.encode())]:
        checks = zip(
            numbers, table.loc[marks.index, sealed[-1]], _checks(data, numbers), strict=True
        )
        if changed := [row for row, then, now in checks if then.strip() not in ("", now)]:
            raise ValueError(
                f"{path}: Row {changed[0]} of the data has changed since this list was made. If "
                "it is still the row you judged, clear its check cell; otherwise list anew."
            )
        marks["given"] = (
            ""  # the digest covers it, and spreadsheets turn labels like 1-2 into dates
        )
    return marks.set_axis(numbers)
