"""Columns that say whose row it is, and the one among them that groups the folds."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from rampsvm.encoding.cells import count_texts, fold
from rampsvm.encoding.encoders import TableEncoding, as_frame
from rampsvm.encoding.inference import (
    FEWEST_SUBJECTS,
    IDENTIFIER,
    REPEATING_IDENTIFIER,
    has_identifier_name,
    infer_column,
    names_subjects,
)
from rampsvm.encoding.names import index_columns, is_unnamed, match_names
from rampsvm.runtime.wording import counted, quoted
from rampsvm.tables.examples import ColumnRoles


def repeating_subjects(
    table: pd.DataFrame, roles: ColumnRoles, encoding: TableEncoding, typed: Collection[str]
) -> dict[str, int]:
    """The identifiers that repeat, with their numbers of values; first the one to group by.

    That is a person before a thing, and then the coarsest, which keeps a patient's visits whole.
    """
    # Leaving a subject's name out does not stop its rows from resembling each other.
    index = index_columns(table)
    positions = filter(is_unnamed, index)  # these repeat wherever frames were concatenated
    unread = sorted({*roles.dropped, *index} - {*typed, *positions})
    columns = [
        infer_column(name, table[name].astype(object), None, "none")
        for name in unread
        if has_identifier_name(name) or names_subjects(name, table[name])
    ]
    names = [
        c.name
        for c in (*encoding.ignored, *columns)
        if c.note in (IDENTIFIER, REPEATING_IDENTIFIER)
    ]
    sizes = {}
    for name in [roles.id, *names] if roles.id else names:
        counts = count_texts(table[name])
        # A value that half the rows hold is a stand-in such as "unknown".
        if len(counts) >= FEWEST_SUBJECTS and 1 < max(counts.values()) <= len(table) / 2:
            sizes[name] = len(counts)
    sizes.pop(roles.target or "", None)

    def rank(name: str) -> tuple[bool, int]:
        return not (name == roles.id or names_subjects(name, table[name])), sizes[name]

    return {name: sizes[name] for name in sorted(sizes, key=rank)}


def rows_of_known_subjects(training: pd.DataFrame, test: Any, group: str | None) -> int:
    """How many of the test rows belong to a group that has training rows."""
    if group is None:
        return 0
    test = as_frame(test)
    if (column := match_names([group], list(test.columns)).get(group)) is None:
        return 0
    known = {fold(text, keep_case=True) for text in count_texts(training[group])}
    counts = count_texts(test[column])
    return sum(count for text, count in counts.items() if fold(text, keep_case=True) in known)


def grouping_note(subjects: dict[str, int], *, grouped: bool) -> str:
    first, *others = subjects
    found = f"{quoted([first])} repeats ({counted(subjects[first], 'value')})"
    if not grouped:
        return (
            f"{found}, but the rows are not grouped: the score holds for more rows of the same "
            "subjects, and may be far too high for new ones."
        )
    also = f" To group by {quoted(others)} instead, use --group." if others else ""
    return (
        f"{found}, so rows that share a value stay in one fold, and whole subjects are held out. "
        f"If you will predict for the same ones, use --no-group (group=False in Python); if the "
        f"column is a feature, give it a --type.{also}"
    )
