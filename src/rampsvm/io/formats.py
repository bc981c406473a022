"""Delimited text, workbooks and ARFF, each split into cells by its own library."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

from rampsvm.encoding.cells import AMBIGUOUS_NUMBER
from rampsvm.encoding.names import unique_names
from rampsvm.io.layout import Row, read_rows, to_batches
from rampsvm.io.source import Batch, ReadOptions, Source
from rampsvm.runtime.wording import quoted

# In order of preference: decimal commas can split the rows of a semicolon file evenly too.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


def read_delimited(lines: Iterator[str], options: ReadOptions) -> Source:
    csv.field_size_limit(1 << 24)
    head = list(islice(lines, 100))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    if declared:
        head[0] = "\n"
    delimiter = options.delimiter or (declared[1] if declared else _best_delimiter(head))
    source = Source("CSV")
    if delimiter != ",":
        source.traits.append(_DELIMITERS.get(delimiter, repr(delimiter)))
    rows = _split(chain(head, lines), delimiter)
    read_rows(rows, options, source, doubted={",": "", ";": ".,"}.get(delimiter, ","))
    return source


def _split(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"Row {number + 1} has a quote that is not closed where its cell ends ({error})."
        ) from None


def _best_delimiter(head: Sequence[str]) -> str:
    def evenness(delimiter: str) -> float:
        lengths: Counter[int] = Counter()
        with suppress(ValueError):
            for _, cells in _split(head, delimiter, strict=False):
                lengths[len(cells)] += bool("".join(cells).strip())
        even = max((count for length, count in lengths.items() if length > 1), default=0)
        share = even / max(lengths.total(), 1)
        if delimiter == " ":  # only a last resort, since cells hold spaces too
            return 0.3 * (share > 0.9)
        return share

    best = max(_DELIMITERS, key=evenness)
    return best if evenness(best) > 0.1 else ","


def read_workbook(stream: IO[bytes], options: ReadOptions) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except CalamineError as error:
        raise ValueError(f"This is not a workbook that can be read ({error}).") from None
    if options.sheet is not None:
        chosen = [sheet for sheet in sheets if sheet.name.casefold() == options.sheet.casefold()]
    else:
        sizes = [sheet.height * (sheet.width - 0.9) for sheet in sheets]
        chosen = [s for s, size in zip(sheets, sizes, strict=True) if size >= max(sizes) / 10]
    if len(chosen) != 1:
        raise ValueError(f"Choose one of the sheets with --sheet: {quoted(book.sheet_names, 12)}.")
    source = Source("workbook", traits=[f"sheet {quoted([chosen[0].name])}"])
    cells = chosen[0].to_python(skip_empty_area=False)
    rows = ((number, list(map(_cell_text, row))) for number, row in enumerate(cells, 1))
    read_rows(rows, options, source, doubted=",")
    return source


def _cell_text(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = repr(value).removesuffix(".0")
    return f"{text}0" if AMBIGUOUS_NUMBER.fullmatch(text) else text  # 1.2340 is no thousand


def read_arff(lines: Iterator[str]) -> Source:
    import arff

    line_number = 0

    def prepared() -> Iterator[str]:
        # The library knows no dates, and cuts the fraction off an "integer".
        nonlocal line_number
        for line_number, line in enumerate(lines, 1):  # noqa: B007
            line = line.strip()
            if line.startswith("@"):
                line = re.sub(r"(?i)^(@\w+)\s+", r"\1 ", line)
                line = re.sub(
                    r"""(?i)^(@attribute (?:'.*?'|".*?"|\S+))\s+date\b.*""", r"\1 string", line
                )
                line = re.sub(
                    r"(?i)^(@attribute .*\s)(?:integer|real)\s*(?:\[.*\])?$", r"\1numeric", line
                )
            yield line

    def refusal(error: Exception) -> ValueError:
        reason = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        reason = reason if isinstance(error, arff.ArffException) else str(error)
        return ValueError(f"Line {line_number} is not valid ARFF: {reason}.")

    def rows(data: Iterator[list[Any]]) -> Iterator[Row]:
        try:
            for values in data:
                yield line_number, list(map(_cell_text, values))
        except (arff.ArffException, IndexError, csv.Error) as error:
            raise refusal(error) from None

    try:
        content = arff.load(prepared(), return_type=arff.DENSE_GEN)
    except (arff.ArffException, IndexError, TypeError, ValueError) as error:
        raise refusal(error) from None
    if not content["attributes"]:
        raise ValueError("The ARFF header declares no attribute.")
    names = unique_names(name for name, _ in content["attributes"])
    declared = zip(names, content["attributes"], strict=True)
    nominal = {name: "category" for name, (_, kind) in declared if isinstance(kind, list)}
    batches = to_batches(rows(content["data"]), names, ".")
    return Source("ARFF", (Batch(batch.X.astype(nominal)) for batch in batches))
