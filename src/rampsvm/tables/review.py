"""A person's decisions on suspect rows: keep, relabel or drop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rampsvm.runtime.arrays import Indices, Mask
from rampsvm.tables.cells import distinct_texts, fold
from rampsvm.tables.labels import class_code, class_codes
from rampsvm.tables.wording import quoted

DECISIONS = ("keep", "relabel", "drop")
UNSURE = "unsure"


@dataclass(frozen=True)
class Review:
    """For each row of the table: its label after the review, and what was decided."""

    labels: Indices
    decisions: NDArray[Any]  # one of DECISIONS, or ""

    def marked(self, decision: str) -> Mask:
        return np.asarray(self.decisions == decision)


def read_review(
    marks: pd.DataFrame | None, index: "pd.Index[Any]", given: Indices, classes: NDArray[Any]
) -> Review:
    """Apply a table like `suspects_`, indexed by row, whose `decision` column was filled in."""
    review = Review(given.copy(), np.full(len(given), "", dtype=object))
    if marks is None:
        return review
    if "decision" not in marks:
        raise ValueError("A review needs a 'decision' column, as the list of suspects has.")
    if not index.is_unique:
        raise ValueError("A review names rows by the table's index, so that must be unique.")

    def texts(name: str) -> list[str]:
        codes, distinct = distinct_texts(marks.reindex(columns=[name])[name])
        return [distinct[code] for code in codes]

    columns = map(texts, ("decision", "new_label", "suggested", "given"))
    for row, position, decision, new, suggested, was in zip(
        marks.index, index.get_indexer(marks.index), *columns, strict=True
    ):
        decision = fold(decision) or ("relabel" if new else "")
        if not decision:
            continue
        where = f"The review of row {row}"
        if decision not in DECISIONS:
            raise ValueError(f"{where} says {quoted([decision])}; write keep, relabel or drop.")
        if position < 0 or given[position] < 0:
            raise ValueError(f"{where} is of other data: the table has no such labelled row.")
        if was and class_codes(pd.Series([was]), classes)[0] != given[position]:
            raise ValueError(
                f"{where} is of other data: its label there is {quoted([was])}, and "
                f"{quoted([classes[given[position]]])} in the table."
            )
        if new and decision != "relabel":
            raise ValueError(f"{where} says {decision} but also gives a new label.")
        if decision == "relabel" and not new and suggested in ("", UNSURE):
            raise ValueError(f"{where} says relabel, but no label is suggested: fill in new_label.")
        review.decisions[position] = decision
        relabelled = decision == "relabel"
        review.labels[position] = (
            class_code(new or suggested, classes, where) if relabelled else given[position]
        )
    return review
