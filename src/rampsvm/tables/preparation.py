"""From a user's table and options to encoded, labelled, weighted rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rampsvm.encoding.cells import Cells
from rampsvm.encoding.encoders import Encoding, SparseEncoding, TableEncoding, Unfamiliar
from rampsvm.encoding.inference import REPEATING_IDENTIFIER
from rampsvm.encoding.names import find_column, index_columns, is_unnamed, match_names
from rampsvm.models.inputs import check_size
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.wording import counted, quoted
from rampsvm.tables.examples import (
    ColumnRoles,
    Examples,
    as_cells,
    as_table,
    read_groups,
    read_weights,
    take_rows,
)
from rampsvm.tables.fingerprints import Fingerprints
from rampsvm.tables.labels import (
    UNKNOWN,
    class_codes,
    class_weights,
    find_classes,
    unknown_labels,
)
from rampsvm.tables.review import Marks, Review, read_review
from rampsvm.tables.subjects import grouping_note, repeating_subjects


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A training table once read. `index` and `ids` cover all its rows, labelled or not."""

    roles: ColumnRoles
    encoding: Encoding
    classes: NDArray[Any]
    examples: Examples
    review: Review
    index: "pd.Index[Any]"
    ids: "Cells | None"
    fingerprints: Fingerprints
    notes: list[str]


def prepare(
    X: Any, y: Any, options: dict[str, Any], *, weights: Any, groups: Any, marks: Marks
) -> Prepared:
    """`options` are those of `TableClassifier`."""
    table = as_table(X)
    roles = _find_roles(table, y, options)
    cells = table[roles.target] if roles.target else as_cells(y, table, "y")
    classes, notes = find_classes(cells)
    given = class_codes(cells, classes)
    labelled = given >= 0
    if unlabelled := int((~labelled).sum()):
        notes.append(f"Left out {counted(unlabelled, 'row')} with no label.")
    rows = np.flatnonzero(labelled)

    features = take_rows(table, rows)
    encoding: Encoding
    if isinstance(features, pd.DataFrame):
        types = {
            find_column(k, roles.columns, "type"): v for k, v in (options["types"] or {}).items()
        }
        if misplaced := set(types) - set(roles.features):
            raise ValueError(f"{quoted(misplaced)} is given a type, but is not a feature.")
        encoding = TableEncoding.fit(
            features[roles.features], types=types, scaling=options["scaling"]
        )
        ungrouped = roles.group is None and groups is None
        if ungrouped and (subjects := repeating_subjects(features, roles, encoding, types)):
            grouped = options["group"] is not False
            roles = replace(roles, group=next(iter(subjects)) if grouped else None)
            notes.append(grouping_note(subjects, grouped=grouped))
        roles, fingerprints = _identify_rows(table, cells, roles, encoding)
    else:
        encoding = SparseEncoding.fit(features, scaling=options["scaling"])
        encoding = replace(encoding, index_base=cells.attrs.get("index_base", 1))
        fingerprints = Fingerprints(table=table, labels=cells, id=None, columns=())
    ids = table[name] if (name := fingerprints.id or roles.id) else None

    review = read_review(marks, fingerprints, ids, given, classes)
    notes += review.notes
    weight_cells = _side_column(table, roles.weight, weights, "sample_weight")
    group_cells = _side_column(table, roles.group, groups, "groups")
    row_weights = read_weights(weight_cells, labelled)
    if not row_weights.any():
        raise ValueError("All weights are zero.")
    emphasis = (row_weights * ~review.marked("drop"))[rows]
    sizes = np.bincount(review.labels[rows], emphasis, len(classes)).astype(np.float64)
    emphasis *= class_weights(options["class_weight"], classes, sizes)[review.labels[rows]]
    if len(np.unique(review.labels[rows][emphasis > 0])) < 2:
        raise ValueError("Fewer than two classes have rows left with a weight above zero.")

    examples = Examples(
        X=check_size(encoding.transform(features)),
        given=given[rows],
        labels=review.labels[rows],
        weights=row_weights[rows],
        emphasis=emphasis / emphasis[emphasis > 0].mean(),  # so that C means the same in any unit
        groups=None if group_cells is None else read_groups(group_cells)[rows],
        positions=rows,
    )
    return Prepared(
        roles=roles,
        encoding=encoding,
        classes=classes,
        examples=examples,
        review=review,
        index=cells.index,
        ids=ids,
        fingerprints=fingerprints,
        notes=notes,
    )


def _identify_rows(
    table: pd.DataFrame, labels: Cells, roles: ColumnRoles, encoding: TableEncoding
) -> tuple[ColumnRoles, Fingerprints]:
    """Settle the id, which is never a dropped column, and what else tells the rows apart."""
    index = index_columns(table)
    positions = [name for name in index if is_unnamed(name)]  # saving anew may renumber these
    identifiers = [column.name for column in encoding.ignored if column.is_identifier]
    names = [roles.id, *(name for name in identifiers if name not in positions)]
    shown = [name for name in names if name and name not in roles.dropped]
    group = [roles.group] if roles.group and roles.group not in roles.dropped else []
    repeating = [c.name for c in encoding.ignored if c.note == REPEATING_IDENTIFIER]
    hidden = {*identifiers, *repeating, *index} - set(encoding.spans)
    fingerprints = Fingerprints(
        table=table,
        labels=labels,
        id=next(iter(shown + group + repeating), None),
        columns=[name for name in roles.features if name not in hidden],
    )
    return replace(roles, id=next(iter(shown + identifiers), None)), fingerprints


def _find_roles(table: Any, y: Any, options: dict[str, Any]) -> ColumnRoles:
    named = {role: options[role] for role in ("target", "id", "weight", "group")}
    if named["group"] is False:
        named["group"] = None
    drop = [options["drop"]] if isinstance(options["drop"], str | int) else options["drop"] or ()
    if y is None and named["target"] is None:
        raise ValueError("This requires y to be passed, but the target y is None: name a target.")
    if not isinstance(table, pd.DataFrame):
        if drop or options["types"] or any(name is not None for name in named.values()):
            raise ValueError(
                "Sparse data has no named columns, so target, id, drop, weight, group and types "
                "do not apply."
            )
        return ColumnRoles()
    if y is not None and named["target"] is not None:
        raise ValueError("Give either y or a target column, not both.")
    # Labels taken from the frame itself, as in fit(frame, frame["label"]), are not a feature.
    name = getattr(y, "name", None)
    if (
        isinstance(y, pd.Series)
        and name in table
        and np.array_equal(table[name].astype(str).fillna(""), y.astype(str).fillna(""))
    ):
        named["target"] = name
    return ColumnRoles.find(list(table.columns), drop=drop, **named)


def _side_column(table: Any, name: str | None, values: Any, what: str) -> "Cells | None":
    if name is not None and values is not None:
        raise ValueError(f"Give either {what} or the column {quoted([name])}, not both.")
    if values is not None:
        return as_cells(values, table, what)
    return None if name is None else table[name]


def labelled_rows(
    X: Any,
    y: Any,
    roles: ColumnRoles,
    encoding: Encoding,
    classes: NDArray[Any],
    *,
    quote: bool = True,
) -> tuple[Examples, list[str]]:
    """Another table's rows, to score a model on, and notes on what in it is unexpected.

    Labels that the model does not know get the code `len(classes)`, which is never predicted.
    Without `quote` the notes hold no stray cell, and so may be saved with a model.
    """
    table = as_table(X)
    names = list(table.columns) if isinstance(table, pd.DataFrame) else []
    found = match_names([name for name in (roles.target, roles.weight, roles.group) if name], names)
    if y is None and roles.target not in found:
        column = f" in a column {quoted([roles.target])}" if roles.target else ""
        raise ValueError(f"The rows to score need their labels{column}.")
    cells = table[found[roles.target or ""]] if y is None else as_cells(y, table, "y")
    codes = class_codes(cells, classes)
    unknown = unknown_labels(cells, codes)
    if not (codes >= 0).any():
        holds = quoted(unknown) or "no label"
        raise ValueError(
            f"The rows to score hold {holds}, but the classes are {quoted(classes, 8)}."
        )
    notes = []
    if unknown:
        rows_with = counted(unknown.total(), "row")
        common = [label for label, count in unknown.most_common() if quote or count > 1]
        named = f", {quoted(common)}" if common else ""
        notes.append(f"Counted as errors: {rows_with} with a label new to the model{named}.")
    codes[codes == UNKNOWN] = len(classes)
    rows: Indices = np.flatnonzero(codes >= 0)
    if unlabelled := len(codes) - len(rows):
        notes.append(f"Not scored: {counted(unlabelled, 'row')} with no label.")
    weights = read_weights(
        table[found[roles.weight]] if roles.weight in found else None, codes >= 0
    )
    if not weights.any():
        raise ValueError("The weights of the rows to score are all zero.")
    unfamiliar = Unfamiliar()
    examples = Examples(
        X=encoding.transform(take_rows(table, rows), unfamiliar),
        given=codes[rows],
        labels=codes[rows],
        weights=weights[rows],
        emphasis=weights[rows],
        groups=read_groups(table[found[roles.group]])[rows] if roles.group in found else None,
        positions=rows,
    )
    enough = len(rows) / 100  # to move a score
    return examples, notes + unfamiliar.messages(enough, quote=quote)[:10]
