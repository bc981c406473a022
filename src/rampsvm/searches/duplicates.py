"""What the merging of equal rows leaves for a search to know."""

from typing import NamedTuple

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.solvers.rows import Rows


class Duplicates(NamedTuple):
    """An attachment of `Rows`. *Twins* have the same features and opposite labels."""

    twin: Indices | None = None  # each row's, or -1
    share: Floats | float = 1.0  # the most of a merged row's cost that one of its copies has


def duplicates_of(rows: Rows) -> Duplicates:
    duplicates = rows.attached(Duplicates) if rows.has(Duplicates) else Duplicates()
    # A diagonal is a feature of each row's own, which leaves no two rows the same.
    return duplicates if rows.diagonal is None else duplicates._replace(twin=None)
