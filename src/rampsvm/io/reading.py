"""Reading a data file of any format, in batches or whole."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from rampsvm.io.formats import read_arff, read_delimited, read_workbook
from rampsvm.io.libsvm import looks_like_libsvm, read_libsvm
from rampsvm.io.parquet import read_parquet
from rampsvm.io.source import Batch, ReadOptions, Source
from rampsvm.io.streams import as_text, format_suffix, open_bytes

_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "xlsx"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".arff": "arff",
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@contextmanager
def open_source(path: str, options: ReadOptions) -> Iterator[Source]:
    """Open a file, or "-" for standard input. A fault in it is a ValueError that names it."""
    with ExitStack() as stack:
        with faults_named(path):
            source = _open(path, options, stack)
        source.batches = _checked(source.batches, path)
        yield source


def read_whole(path: str, options: ReadOptions) -> tuple[Batch, Source]:
    with open_source(path, options) as source:
        batches = list(source.batches)
    parts = [batch.X for batch in batches]
    if batches[0].labels is None:
        frame = pd.concat(parts)
        declared = parts[0].select_dtypes("category").columns  # batches differ in their levels
        return Batch(frame.astype(dict.fromkeys(declared, "category"))), source
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    labels = pd.concat([batch.labels for batch in batches if batch.labels is not None])
    X = sp.vstack(parts, format="csr")
    base = options.index_base
    if base is None:
        base = int(not (X.indices == 0).any())
        X = X[:, base:]
    labels.attrs["index_base"] = base
    return Batch(X, labels), source


def _open(path: str, options: ReadOptions, stack: ExitStack) -> Source:
    kind = options.format or _FORMATS.get(format_suffix(path))
    if path == "-" and kind in ("parquet", "xlsx"):
        raise ValueError("Parquet files and workbooks cannot be read from a pipe: give a path.")
    if kind == "parquet" or Path(path).is_dir():
        return read_parquet(path)
    stream = stack.enter_context(open_bytes(path))
    if kind == "xlsx":
        return read_workbook(stream, options)
    text = as_text(stream, path, options.encoding)
    head = list(islice(text, 50))
    lines = chain(head, text)
    first = next((line.strip() for line in head if line.strip()), "")
    if kind is None and first.startswith(("PAR1", "PK\3\4", '{"', "[{", "<?xml", "<!DOCTYPE")):
        raise ValueError(
            "This is not CSV, ARFF or LIBSVM text. For Parquet or a workbook, give --format."
        )
    if kind is None:
        while head and all(line.lstrip()[:1] in ("", "%") for line in head[-50:]):
            if not (more := list(islice(text, 50))):
                break
            head += more
        if any(line.lstrip().lower().startswith("@relation") for line in head):
            kind = "arff"
        elif looks_like_libsvm(head):
            kind = "libsvm"
    if kind == "arff":
        source = read_arff(lines)
    elif kind == "libsvm":
        source = read_libsvm(lines, options.index_base or 0)
    else:
        source = read_delimited(lines, options)
    if not text.encoding.startswith("utf-8"):
        source.traits.append(text.encoding)
    return source


def _checked(batches: Iterator[Batch], path: str) -> Iterator[Batch]:
    with faults_named(path):
        first = next(batches, None)
        if first is None:
            raise ValueError("The file has no rows.")
        yield first
        yield from batches


@contextmanager
def faults_named(path: str) -> Iterator[None]:
    name = "Standard input" if path == "-" else path
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "valid")
        raise ValueError(
            f"{name}: This is not {encoding} text throughout: give --encoding."
        ) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"{name}: The file is damaged or of another format ({error}).") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
