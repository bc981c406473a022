"""`suspects.csv`: written for a spreadsheet, marked by a person, and read back."""

import csv
import hashlib
import io
import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rampsvm.encoding.cells import count_texts, fold, read_numbers
from rampsvm.encoding.names import match_names, unique_names
from rampsvm.io.reading import open_source, read_whole
from rampsvm.io.source import Batch, ReadOptions
from rampsvm.tables.examples import ColumnRoles
from rampsvm.tables.fingerprints import LIST_COLUMNS
from rampsvm.tables.review import DECISIONS, SEALED_CHECK

_MOST_CELLS = 30  # of the user's own row, shown beside each suspect
_LONGEST_HEADER = 100_000  # bytes
_SEAL = re.compile(SEALED_CHECK.pattern.encode())
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_OPTIONS = ReadOptions(target="decision", decimal=".")  # the name that marks the header


def as_spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet shows as it is, and does not run as a formula."""
    starts_formula = text.lstrip()[:1] in tuple("=+-@") and len(text) > 1
    return f"'{text}" if starts_formula and not _NUMBER.fullmatch(text) else text


def _from_spreadsheet_text(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_spreadsheet_text(text[1:]) == text else text


def render_suspects(suspects: pd.DataFrame, data: Batch, roles: ColumnRoles) -> bytes:
    """The file's bytes: `suspects`, with each row's own cells before its check."""
    table = suspects.drop(columns="check").rename_axis("row").reset_index()
    table["score"] = table["score"].round(3)
    own = pd.DataFrame()
    if isinstance(data.X, pd.DataFrame):
        hidden = {roles.target, roles.id, *roles.dropped}
        names = [name for name in data.X.columns if name not in hidden][:_MOST_CELLS]
        own = data.X.loc[suspects.index, names].reset_index(drop=True)
    table = pd.concat([table, own], axis=1).astype(object)
    table = table.where(table.notna(), "")
    text = io.StringIO()
    # With every cell quoted, no choice of delimiter can split a formula out of one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow([*map(as_spreadsheet_text, unique_names(table.columns)), "check_00000000"])
    for row, check in zip(table.itertuples(index=False), suspects["check"], strict=True):
        writer.writerow([*(as_spreadsheet_text(str(cell).strip()) for cell in row), check])
    blank = text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    return blank.replace(b"check_00000000", b"check_" + _digest(blank).encode(), 1)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def is_untouched(path: Path) -> bool:
    """Whether the file is as it was written: its header holds a digest of its content."""
    content = path.read_bytes()
    seal = _SEAL.search(content)
    return bool(seal and _digest(_SEAL.sub(b"check_00000000", content, 1)) == seal[1].decode())


def is_marked(path: Path) -> bool:
    """Whether this is a list of suspects that someone has edited or written, in any format."""
    # What is locked is not replaced either, and what is no table is no list.
    with suppress(PermissionError, ValueError):
        with path.open("rb") as file:
            if _SEAL.search(file.readline(_LONGEST_HEADER)):
                return not is_untouched(path)
        with open_source(str(path), _OPTIONS) as source:
            for batch in source.batches:
                found = match_names(LIST_COLUMNS, list(getattr(batch.X, "columns", [])))
                if "row" not in found or "decision" not in found:
                    break
                decided = set(map(fold, count_texts(batch.X[found["decision"]]))) & set(DECISIONS)
                if decided or ("new_label" in found and count_texts(batch.X[found["new_label"]])):
                    return True
    return False


def read_marks(path: str) -> pd.DataFrame:
    """The marked rows of a list of suspects, indexed by `row`, for `review=`."""
    table = read_whole(path, _OPTIONS)[0].X
    found = match_names(LIST_COLUMNS, list(getattr(table, "columns", [])))
    if "row" not in found or "decision" not in found:
        raise ValueError(f"{path}: A review needs the columns 'row' and 'decision'.")
    table = table.rename(columns={column: name for name, column in found.items()})
    marks: pd.DataFrame = table.astype("string").fillna("")
    marks = marks.map(lambda text: _from_spreadsheet_text(text.strip()))
    marks = marks.rename(columns=_from_spreadsheet_text)
    marks = marks[(marks.filter(["decision", "new_label"]) != "").any(axis=1)]
    if marks.empty:
        raise ValueError(f"{path}: No row has keep, relabel or drop in its 'decision' column.")
    rows = read_numbers(marks["row"])[0]
    if (unnumbered := rows % 1 != 0).any():
        raise ValueError(f"{path}: Row {marks.index[unnumbered][0]} names no row of the data.")
    marks.attrs = {"name": Path(path).name}
    return marks.set_axis(rows.astype(int).tolist())
