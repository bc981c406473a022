"""LIBSVM's sparse text format, read by scikit-learn in batches of lines."""

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rampsvm.io.source import BATCH_CELLS, Batch, Source
from rampsvm.runtime.arrays import Matrix
from rampsvm.runtime.wording import quoted

_ROW = re.compile(r"\s*(?:[^\s:,;]+\s+)?(?:qid:\d+\s+)?\d+:[-+\w.]+(?:\s+\d+:\S+)*\s*")


def looks_like_libsvm(head: Sequence[str]) -> bool:
    """Whether some of these lines are sparse rows, and most others a bare label or nothing."""
    rows = [row for line in head if (row := line[:300].partition("#")[0].split()[:8])]
    sparse = sum(bool(_ROW.fullmatch(" ".join(row[:-1] if len(row) == 8 else row))) for row in rows)
    other = sum(len(row) > 1 or bool(re.search("[,;]", row[0])) for row in rows) - sparse
    has_header = bool(rows) and len(rows[0]) > 1 and ":" not in rows[0][1]  # over times of day
    return sparse > max(other, 0) and not has_header


def read_libsvm(lines: Iterator[str], index_base: int) -> Source:
    """Column 0 of each batch is index `index_base`; any lower index is passed over."""
    source = Source("LIBSVM")

    def batches() -> Iterator[Batch]:
        rows: dict[int, str] = {}
        labels: list[str] = []
        size = 0
        for number, line in enumerate(lines, 1):
            content = line.partition("#")[0].strip()
            if content:
                label = content.split(maxsplit=1)[0]
                label = "" if ":" in label else label
                if "," in label:
                    raise ValueError(
                        f"Line {number} is not LIBSVM data with one label: {quoted([label])}."
                    )
                labels.append(label)
                rows[number] = content[len(label) :]
                size += 20 + len(content)
            if size > 10 * BATCH_CELLS:
                yield batch(rows, labels)
                rows, labels, size = {}, [], 0
        if rows:
            yield batch(rows, labels)

    def batch(rows: dict[int, str], labels: list[str]) -> Batch:
        X = _parse(list(rows.items()))
        note = "Index 0 is passed over: the training file counted from 1."
        if (X.indices < index_base).any() and note not in source.notes:
            source.notes.append(note)
        return Batch(
            X[:, index_base:] if index_base else X, pd.Series(labels, list(rows), "string")
        )

    source.batches = batches()
    return source


def _parse(rows: list[tuple[int, str]]) -> Matrix:
    from sklearn.datasets import load_svmlight_file

    text = "".join(f"0 {row}\n" for _, row in rows).encode()
    try:
        X = load_svmlight_file(io.BytesIO(text), zero_based=True)[0]
        if not np.isfinite(X.data).all():
            raise ValueError("a value is nan or infinite")
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # the library names no line, so halve the rows until one is left
            _parse(rows[: len(rows) // 2])
            _parse(rows[len(rows) // 2 :])
        reason = str(error).rstrip(".")[:100]
        reason = "expected index:value" if "unpack" in reason else reason
        raise ValueError(f"Line {rows[0][0]} is not valid LIBSVM data: {reason}.") from None
    X.resize(X.shape[0], max(X.shape[1], 2))
    return X
