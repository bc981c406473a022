"""A separate table to score on."""

from typing import Any

import pandas as pd
import scipy.sparse as sp

from rampsvm.runtime.wording import counted, quoted
from rampsvm.tables.copies import copied_from, copied_with_id
from rampsvm.tables.examples import Examples, as_table
from rampsvm.tables.preparation import Prepared, labelled_rows
from rampsvm.tables.subjects import rows_of_known_subjects


def rows_to_score(test: Any, data: Prepared) -> Examples | None:
    """The rows to score on, without copies of training rows; None if all are. Adds to the notes."""
    X, y = test if isinstance(test, tuple) else (test, None)
    rows, notes = labelled_rows(X, y, data.roles, data.encoding, data.classes, quote=False)
    copied = copied_from(data.examples, rows)
    if data.ids is not None and data.ids.is_unique:
        copied |= copied_with_id(data.examples, data.ids, rows, as_table(X))
    new = rows[~copied]
    if copied.any():
        index = getattr(y if sp.issparse(X) else X, "index", None)
        names: Any = rows.positions[copied]
        if isinstance(index, pd.Index) and index.dtype.kind in "iu":  # names would be saved
            names = index[names]
        notes.append(
            f"Not scored, as copies of training rows: {counted(len(names), 'row')} "
            f"({quoted(names, 10)})."
            + " None is left, so the score is of held-out rows."
            * (not new.weights.any())
        )
    if known := rows_of_known_subjects(data.fingerprints.table, X, data.roles.group):
        notes.append(
            f"{counted(known, 'row')} of a {quoted([data.roles.group])} that training has too: "
            "the score may be far too high for new ones."
        )
    data.notes.extend(f"Test rows. {note}" for note in notes)
    return new if new.weights.any() else None
