"""Finding a listed row again, in a table that has since been sorted, saved anew or added to."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rampsvm.encoding.cells import Cells, date_order, distinct_texts, fold, read_days, read_numbers
from rampsvm.encoding.names import name_key
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.wording import quoted

LIST_COLUMNS = ("row", "id", "given", "suggested", "score", "decision", "new_label", "reason")
_TAG = 6  # hexadecimal digits that stand for a name or a label
_MOST_TAGS = 200  # a wider table's checks name no columns, and so mean all of them
_TRUTH = {"false": 0, "true": 1}  # as a column of booleans reads
_CHECK = re.compile(
    r"c(?P<target>\w*)-(?P<label>\w+)-(?P<id_column>\w*)-(?P<id>\w+)-(?P<cells>\w+)-(?P<columns>\w*)"
)
_FIRST_RELEASE_CHECK = re.compile(r"r[0-9a-f]{8}")


@dataclass(frozen=True, kw_only=True)
class Fingerprints:
    """Writes each listed row's `check`, and finds the rows that a marked list means.

    A check holds digests of the row's label, id and other cells, and tags of the columns that
    these came from, so that it is read the same way under other options or among new columns.
    """

    table: Any  # a frame or a CSR matrix
    labels: Cells
    id: str | None
    columns: Sequence[str]  # none that is dropped or identifying: a digest can be guessed

    def checks(self, positions: Indices) -> list[str]:
        target = _tag(self.labels.name)
        tags = "".join(map(_tag, self.columns)) if len(self.columns) <= _MOST_TAGS else ""
        parts = zip(
            self._label_digests(positions),
            self._id_digests(self.id, positions),
            self._cell_digests(self.columns, positions),
            strict=True,
        )
        return [
            f"c{target}-{label}-{_tag(self.id)}-{id}-{cells}-{tags}" for label, id, cells in parts
        ]

    def find(self, marks: pd.DataFrame) -> list[Sequence[int]]:
        """For each row of text in `marks`, the positions of the rows that are as it was listed."""
        found: dict[int, Sequence[int]] = {}
        checks = [_CHECK.fullmatch(check) for check in marks["check"]]
        layouts: dict[Any, dict[int, re.Match[str]]] = defaultdict(dict)
        for entry, check in enumerate(checks):
            if check:
                layouts[check.group("target", "id_column", "columns")][entry] = check
        for (target, id_column, tags), entries in layouts.items():
            rows = self._find(target, id_column, tags, list(entries.values()))
            found.update(zip(entries, rows, strict=True))
        if others := [entry for entry, check in enumerate(checks) if not check]:
            found.update(zip(others, self._find_first_release(marks.iloc[others]), strict=True))
        return [found[entry] for entry in range(len(marks))]

    def _find(
        self, target: str, id_column: str, tags: str, checks: list[re.Match[str]]
    ) -> list[Sequence[int]]:
        names = {_tag(name): name for name in getattr(self.table, "columns", ())}
        if target and self.labels.name is not None and target != _tag(self.labels.name):
            raise self._other_target()
        everyone = np.arange(len(self.labels))
        ids = self._id_digests(names.get(id_column), everyone)
        wanted = [tags[start : start + _TAG] for start in range(0, len(tags), _TAG)]
        if set(wanted) <= set(names):
            cells = self._cell_digests([names[tag] for tag in wanted] or self.columns, everyone)
            rows = positions_of(list(zip(ids, cells, strict=True)))
            same = [rows[check["id"], check["cells"]] for check in checks]
        elif id_column in names and len(set(ids)) == len(ids):
            rows = positions_of(ids)
            same = [rows[check["id"]] for check in checks]
        else:
            raise ValueError(
                "The table lacks a column by which the review knows its rows. Put it back; "
                "to leave it out, use --drop (drop= in Python)."
            )
        labels = self._label_digests(everyone)
        found: list[Sequence[int]] = [
            [row for row in rows if labels[row] == check["label"]]
            for rows, check in zip(same, checks, strict=True)
        ]
        # Labels that have no name can be told from another target's only by their values.
        unnamed = not target or self.labels.name is None
        if unnamed and sum(map(bool, found)) < sum(map(bool, same)):
            raise self._other_target()
        return found

    def _other_target(self) -> ValueError:
        target = "these labels" if self.labels.name is None else quoted([self.labels.name])
        return ValueError(f"The review was made for another target than {target}.")

    def _label_digests(self, positions: Indices) -> list[str]:
        codes, texts = distinct_texts(self.labels.iloc[positions])
        digests = [_digest(fold(text))[:_TAG] for text in texts]
        return [digests[code] for code in codes]

    def _id_digests(self, name: str | None, positions: Indices) -> list[str]:
        if name is None:
            return ["0"] * len(positions)
        codes, texts = distinct_texts(self.table[name].iloc[positions])
        digests = [_digest(fold(text, keep_case=True)) for text in texts]
        return [digests[code] for code in codes]

    def _cell_digests(self, names: Sequence[str], positions: Indices) -> list[str]:
        if not isinstance(self.table, pd.DataFrame):
            X = self.table[positions].astype(np.float64)
            X.sum_duplicates()
            X.eliminate_zeros()
            shift = self.labels.attrs.get("index_base", 1)  # a new row can change the guess
            pairs = np.column_stack([X.indices + shift, _rounded(X.data)]).astype("<f8")
            return [_digest(row.tobytes()) for row in np.split(pairs, X.indptr[1:])[:-1]]
        values = np.empty((len(positions), len(names)), "<f8")
        for column, name in enumerate(sorted(names, key=name_key)):
            values[:, column] = _values(self.table[name], positions)
        return [_digest(row.tobytes()) for row in values]

    def _find_first_release(self, marks: pd.DataFrame) -> list[Sequence[int]]:
        """Release 0.1.0 digested a row's sorted cells, so the listed cells settle their order."""
        if not all(map(_FIRST_RELEASE_CHECK.fullmatch, marks["check"])):
            raise ValueError("A check cell of the review has been edited: restore or clear it.")
        if not isinstance(self.table, pd.DataFrame):
            contents = ((row.indices.tolist(), row.data.tolist()) for row in self.table)
            rows = positions_of([f"r{_digest(content)[:8]}" for content in contents])
            return [rows[check] for check in marks["check"]]
        shown = [name for name in marks.columns if name not in (*LIST_COLUMNS, "check")]
        if self.labels.name in shown:  # a list shows every column but its own target
            raise self._other_target()
        columns = {name: _folded(cells) for name, cells in self.table.iloc[:, :500].items()}
        cells = zip(*columns.values(), strict=True)
        rows = positions_of([f"r{_digest(sorted(row))[:8]}" for row in cells])
        listed = [(_folded(marks[name]), columns[name]) for name in shown if name in columns]
        listed.append((_folded(marks["given"]), _folded(self.labels)))

        def agrees(entry: int, row: int) -> bool:
            # A listed cell that is nowhere in the row was reformatted by a spreadsheet.
            own = {column[row] for column in columns.values()}
            return all(then[entry] == now[row] or then[entry] not in own for then, now in listed)

        return [
            [row for row in rows[check] if agrees(entry, row)]
            for entry, check in enumerate(marks["check"])
        ]


def positions_of(keys: Sequence[Any]) -> dict[Any, list[int]]:
    """Where each key occurs; an empty list for any other."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return positions


def _digest(content: object) -> str:
    data = content if isinstance(content, bytes) else ascii(content).encode()
    return hashlib.sha256(data).hexdigest()[:12]


def _tag(name: object) -> str:
    return "" if name is None else _digest(name_key(name))[:_TAG]


def _folded(cells: Cells) -> list[str]:
    codes, texts = distinct_texts(cells)
    folded = [fold(text) for text in texts]
    return [folded[code] for code in codes]


def _rounded(values: Any) -> Any:
    """Fractions in single precision, which every format keeps; and no negative zero."""
    with np.errstate(over="ignore"):
        return np.where(values == np.round(values), values, values.astype(np.float32)) + 0.0


def _values(cells: Cells, positions: Indices) -> Any:
    """Some cells of a column as numbers that do not depend on how a format writes them."""
    values = _rounded(read_numbers(cells)[0][positions])
    if (rest := np.isnan(values)).any():
        words = cells.iloc[positions[rest]]
        codes, texts = distinct_texts(words)
        days = read_days(words, date_order(distinct_texts(cells)[1]) or "day-first")[0]
        keys = map(fold, texts)
        digests = np.array([_TRUTH.get(key, int(_digest(key), 16)) for key in keys], np.float64)
        values[rest] = np.where(np.isnan(days), digests[codes], np.round(days * 86400))
    return values
