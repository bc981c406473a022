"""A Parquet file, or a folder of them in the order of their names. Rows count from 1."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rampsvm.encoding.names import blank_first_names, unique_names
from rampsvm.io.source import BATCH_CELLS, Batch, Source
from rampsvm.tables.examples import Piece

_PIECE_CELLS = 4_000_000


def read_parquet(path: str) -> Source:
    data = _dataset(path)

    def batches() -> Iterator[Batch]:
        size = max(BATCH_CELLS // max(len(data.schema), 1), 500)
        first = 1
        for part in data.to_batches(batch_size=size, batch_readahead=1, fragment_readahead=1):
            if len(part):
                yield Batch(_frame(part, data.schema, first))
            first += len(part)

    return Source("Parquet", batches())


def parquet_pieces(path: str) -> tuple[list[Piece], list[str]]:
    """Runs of rows that other processes can read by themselves, and the names of the columns."""
    data = _dataset(path)
    size = max(_PIECE_CELLS // max(len(data.schema), 1), 500)
    pieces, first = [], 1
    for file in data.get_fragments():
        for group in file.split_by_row_group():
            count = group.row_groups[0].num_rows
            for start in range(0, count, size):
                rows = range(first + start, first + min(start + size, count))
                pieces.append(Piece(rows, partial(_read_piece, group, data.schema, start, rows)))
            first += count
    if not pieces:
        raise ValueError("The file has no rows.")
    return pieces, unique_names(data.schema.names)


def _read_piece(group: Any, schema: Any, start: int, rows: range) -> pd.DataFrame:
    return _frame(group.to_table(schema=schema).slice(start, len(rows)), schema, rows.start)


def _dataset(path: str) -> Any:
    import pyarrow.dataset
    import pyarrow.fs

    return pyarrow.dataset.dataset(
        str(Path(path).resolve(strict=True)),
        format="parquet",
        partitioning="hive",
        filesystem=pyarrow.fs.LocalFileSystem(),
    )


def _frame(part: Any, schema: Any, first: int) -> pd.DataFrame:
    frame: pd.DataFrame = part.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    names, rows = unique_names(part.schema.names), pd.RangeIndex(first, first + len(frame))
    # A plain range is described in the metadata, and has no column.
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    frame.attrs["index_columns"] = [name for name in index if isinstance(name, str)]
    frame.attrs["index_columns"] += blank_first_names(part.schema.names)
    return frame.set_axis(names, axis=1).set_axis(rows)
