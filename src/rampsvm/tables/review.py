"""A person's decisions on suspect rows: keep, relabel or drop."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rampsvm.audit.issues import UNSURE
from rampsvm.encoding.cells import Cells, distinct_texts, fold
from rampsvm.runtime.arrays import Indices, Mask
from rampsvm.runtime.wording import counted, quoted
from rampsvm.tables.fingerprints import Fingerprints, positions_of
from rampsvm.tables.labels import class_code, class_codes

DECISIONS = ("keep", "relabel", "drop")
SEALED_CHECK = re.compile(r"check_([0-9a-f]{8})")  # the heading of `check` in suspects.csv
_READ = ("id", "given", "suggested", "decision", "new_label", "check")
_MOST_NAMED = 30

# Tables like `suspects_`. One that came from a file has its name as `attrs["name"]`.
Marks: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame] | None
# For each set of identical rows, the position that each listed row number was given.
_Placed: TypeAlias = dict[tuple[int, ...], dict[Any, int]]


@dataclass(frozen=True)
class Review:
    """For each row of the table: its label after the review, and what was decided."""

    labels: Indices
    decisions: NDArray[Any]  # one of DECISIONS, or ""
    notes: list[str]

    def marked(self, decision: str) -> Mask:
        return np.asarray(self.decisions == decision)


def read_review(
    marks: Marks, rows: Fingerprints, ids: "Cells | None", given: Indices, classes: NDArray[Any]
) -> Review:
    """Apply the lists whose `decision` column was filled in. A later mark overrides an earlier."""
    review = Review(given.copy(), np.full(len(given), "", dtype=object), [])
    lists = [marks] if isinstance(marks, pd.DataFrame) else marks or ()
    placed: _Placed = defaultdict(dict)
    for listed in lists:
        name = f"{listed.attrs['name']}: " if "name" in listed.attrs else ""
        try:
            marked = _marked_rows(listed)
            positions = _locate(marked, rows, ids, given, classes, placed)
            for position, (row, mark) in zip(positions, marked.iterrows(), strict=True):
                label = _new_label(mark, f"The review of row {row}", classes)
                if position >= 0:
                    review.decisions[position] = mark["decision"]
                    review.labels[position] = given[position] if label is None else label
        except ValueError as error:
            raise ValueError(f"{name}{error}") from None
        if (lost := positions < 0).any():
            review.notes.append(f"Warning: {_name_lost(marked, lost)}")
    if lists:
        kept, relabelled, dropped = (int(review.marked(word).sum()) for word in DECISIONS)
        review.notes.insert(
            0,
            f"Review: {kept:,} kept, {relabelled:,} relabelled and {dropped:,} dropped. Scores "
            "still count every row by its original label, so that dropping hard rows gains "
            "nothing.",
        )
    return review


def _texts(cells: Cells) -> NDArray[Any]:
    codes, texts = distinct_texts(cells)
    return np.array(texts, dtype=object)[codes]


def _marked_rows(listed: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a decision, as text, with every column that a review reads."""
    if "decision" not in listed:
        raise ValueError("A review needs a 'decision' column, as the list of suspects has.")
    columns = {str(name): _texts(cells) for name, cells in listed.items()}
    for name in list(filter(SEALED_CHECK.fullmatch, columns)):
        columns["check"] = columns[name]
    marks = pd.DataFrame(dict.fromkeys(_READ, "") | columns, index=listed.index)
    marks["decision"] = [
        fold(decision) or "relabel" * bool(new)
        for decision, new in zip(marks["decision"], marks["new_label"], strict=True)
    ]
    marks.attrs = listed.attrs
    return marks[marks["decision"] != ""]


def _locate(
    marks: pd.DataFrame,
    rows: Fingerprints,
    ids: "Cells | None",
    given: Indices,
    classes: NDArray[Any],
    placed: _Placed,
) -> Indices:
    """Each mark's position in the table, or -1 if its row is gone or has changed."""
    index = rows.labels.index
    checked = (marks["check"] != "").to_numpy()
    found = iter(rows.find(marks[checked]) if checked.any() else ())
    by_id = None
    if ids is not None and (marks["id"][~checked] != "").any():
        by_id = positions_of([fold(text) for text in _texts(ids)])
    positions = np.full(len(marks), -1)
    copies = defaultdict(list)
    for entry, (row, mark) in enumerate(marks.iterrows()):
        if checked[entry]:
            copies[tuple(next(found))].append(entry)
            continue
        # With no check, the person has named the row: by its id, or else by its number.
        where = f"The review of row {row}"
        if by_id is not None and mark["id"]:
            same = by_id[fold(mark["id"])]
            named = same if len(same) == 1 else [p for p in same if index[p] == row]
            if len(named) != 1:
                continue
            position = named[0]
        elif not index.is_unique:
            raise ValueError("A review with no check or id needs the table's index to be unique.")
        else:
            position = index.get_indexer(pd.Index([row]))[0]
        if position < 0 or given[position] < 0:
            raise ValueError(f"{where} is of other data: the table has no such labelled row.")
        if mark["given"] and class_codes(pd.Series([mark["given"]]), classes)[0] != given[position]:
            raise ValueError(
                f"{where} is of other data: its label there is {quoted([mark['given']])}, and "
                f"{quoted([classes[given[position]]])} in the table."
            )
        positions[entry] = position
    for same_rows, entries in copies.items():
        if labelled := [position for position in same_rows if given[position] >= 0]:
            listed = list(marks.index[entries])
            positions[entries] = _share_copies(labelled, index, listed, placed[same_rows])
    if len(marks) and (positions < 0).all():
        raise ValueError(
            "The review is of other data: every row that it marks is gone or has changed."
        )
    return positions


def _share_copies(
    copies: list[int], index: "pd.Index[Any]", listed: list[Any], chosen: dict[Any, int]
) -> list[int]:
    """One of some identical rows for each listed: the one in its place, or else any other."""
    in_place = dict(zip(index[copies], copies, strict=True))
    taken = set(chosen.values())
    for row in listed:
        if row not in chosen and row in in_place and in_place[row] not in taken:
            chosen[row] = in_place[row]
    taken.update(chosen.values())
    free = (position for position in copies if position not in taken)
    for row in listed:
        if row not in chosen:
            chosen[row] = next(free, copies[-1])
    return [chosen[row] for row in listed]


def _new_label(mark: Cells, where: str, classes: NDArray[Any]) -> int | None:
    decision, new, suggested = mark["decision"], mark["new_label"], mark["suggested"]
    if decision not in DECISIONS:
        raise ValueError(f"{where} says {quoted([decision])}; write keep, relabel or drop.")
    if decision != "relabel":
        if new:
            raise ValueError(f"{where} says {decision} but also gives a new label.")
        return None
    if not new and suggested in ("", UNSURE):
        raise ValueError(f"{where} says relabel, but no label is suggested: fill in new_label.")
    return class_code(new or suggested, classes, where)


def _name_lost(marks: pd.DataFrame, lost: Mask) -> str:
    """By number only, since notes go into the report and the model file."""
    numbered = pd.api.types.is_integer_dtype(marks.index)
    numbers = marks.index[lost] if numbered else np.flatnonzero(lost) + 1
    more = f" and {len(numbers) - _MOST_NAMED:,} more" * (len(numbers) > _MOST_NAMED)
    return (
        f"{counted(len(numbers), 'marked row')} gone or changed, and not applied. In "
        f"{marks.attrs.get('name', 'the review')}: {'row' if numbered else 'mark'} "
        f"{', '.join(map(str, numbers[:_MOST_NAMED]))}{more}."
    )
