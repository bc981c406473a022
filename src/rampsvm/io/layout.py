"""Finding the table among the rows of a text file or a sheet: titles, header, data and totals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import TypeAlias

import pandas as pd

from rampsvm.encoding.cells import (
    AMBIGUOUS_NUMBER,
    MISSING,
    decimal_mark,
    fold,
    looks_like_date,
    written_number,
)
from rampsvm.encoding.names import (
    blank_first_names,
    match_names,
    name_key,
    positional_name,
    unique_names,
)
from rampsvm.io.source import BATCH_CELLS, Batch, ReadOptions, Source
from rampsvm.runtime.wording import counted, quoted

Row: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells

_SAMPLE_ROWS = 300
_SAMPLE_COLUMNS = 60  # at each end of a wide table
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


def read_rows(rows: Iterator[Row], options: ReadOptions, source: Source, *, doubted: str) -> None:
    """Give `source` the batches of the table in `rows`.

    `doubted` holds the marks that, in a number like 1,234, need proof from another cell.
    """
    gaps: list[int] = []
    rows = _without_blanks(rows, gaps)
    sample = [(n, [cell.strip() for cell in cells]) for n, cells in islice(rows, _SAMPLE_ROWS)]
    if not sample:
        raise ValueError("The file is empty.")
    header, start = _find_header(sample, options)
    if start == len(sample):
        raise ValueError(
            "The file has column names but no rows. If that is a row, give --header none."
        )
    if header is None:
        source.traits.append("no header")
    skipped = [number for number, _ in sample[:start] if header is None or number != header[0]]
    if skipped:
        source.notes.append(f"Passed over above the data: {_name_rows(skipped)}.")
    names = _column_names(header, sample[start:], options)
    decimal = options.decimal or _decimal_mark(sample[start:], doubted)
    if decimal == ",":
        source.traits.append("decimal commas")
    body = _body(chain(sample[start:], rows), len(names), header, sample[start:-1], source.notes)

    def batches() -> Iterator[Batch]:
        for batch in to_batches(body, names, decimal):
            batch.X.attrs["index_columns"] = blank_first_names(header[1]) if header else []
            yield batch
        if among_data := [number for number in gaps if number > sample[start][0]]:
            source.notes.append(f"Passed over, with every cell empty: {_name_rows(among_data)}.")

    source.batches = batches()


def _without_blanks(rows: Iterator[Row], gaps: list[int]) -> Iterator[Row]:
    """`gaps` gathers the rows of empty cells that have other rows below them."""
    empty: list[int] = []
    for row in rows:
        if "".join(row[1]).strip():
            gaps += empty
            empty.clear()
            yield row
        elif len(row[1]) > 1:
            empty.append(row[0])


def to_batches(rows: Iterator[Row], names: Sequence[str], decimal: str) -> Iterator[Batch]:
    """Frames of text from rows that all have one cell for each name."""
    while part := list(islice(rows, max(BATCH_CELLS // len(names), 500))):
        numbers, cells = zip(*part, strict=True)
        texts = (pd.array(column, "string[pyarrow]") for column in zip(*cells, strict=True))
        frame = pd.DataFrame(dict(zip(names, texts, strict=True)), index=list(numbers))
        frame.attrs["decimal"] = decimal
        yield Batch(frame)


class _Profile:
    """What the cells of each column look like, judged by the later rows of the sample."""

    def __init__(self, sample: Sequence[Row]) -> None:
        width = Counter(len(cells) for _, cells in sample[len(sample) // 2 :]).most_common(1)[0][0]
        later = [cells for _, cells in sample[len(sample) // 2 :] if len(cells) >= width]
        self.numeric: set[int] = set()
        self.repeating: dict[int, Counter[str]] = {}
        self.used: list[int] = []
        for column in range(width):
            if _SAMPLE_COLUMNS <= column < width - _SAMPLE_COLUMNS:
                continue
            texts = [cells[column] for cells in later if cells[column] not in MISSING]
            if texts:
                self.used.append(column)
            if sum(map(_is_value, texts[:40])) > 0.6 * len(texts[:40]):
                self.numeric.add(column)
            elif len(set(texts)) <= len(texts) / 2:
                everywhere = (cells[column] for _, cells in sample if len(cells) > column)
                self.repeating[column] = Counter(everywhere)

    def filled(self, cells: list[str]) -> list[int]:
        return [c for c in self.used if c < len(cells) and cells[c] not in MISSING]

    def is_wide(self, cells: list[str]) -> bool:
        return sum(c < len(cells) and cells[c] != "" for c in self.used) > len(self.used) / 2

    def votes(self, cells: list[str]) -> float:
        """Above 0 if the row is like the data, below 0 if it is like a header."""
        votes = 0.0
        for column in self.filled(cells):
            if column in self.numeric:
                votes += 1 if _is_value(cells[column]) else -1
            elif column in self.repeating:
                votes += 1 if self.repeating[column][cells[column]] > 1 else -0.4
        return votes

    def has_numbers_as_names(self, sample: Sequence[Row], position: int) -> bool:
        """Whether a row is a header like 0,1,2 or name,2019,2020,2021."""

        def even_steps(cells: list[str]) -> bool:
            texts = [cells[c] for c in self.filled(cells) if c < _SAMPLE_COLUMNS]
            values = [number[0] for text in texts if (number := written_number(text))]
            steps = {round(b - a, 9) for a, b in pairwise(values)}
            return len(values) >= 3 + (len(values) == len(texts) and values[0] != 0) and (
                len(steps) == 1 and min(steps) > 0
            )

        others = [cells for _, cells in sample[position + 1 : position + 30]]
        return bool(others) and even_steps(sample[position][1]) and not any(map(even_steps, others))


def _is_value(text: str) -> bool:
    return written_number(text) is not None or looks_like_date(text)


def _find_header(sample: Sequence[Row], options: ReadOptions) -> tuple[Row | None, int]:
    """The row of names, if there is one, and the position in `sample` at which the data starts."""
    if options.header == 0:
        return None, 0
    if options.header is not None:
        position = next((i for i, row in enumerate(sample) if row[0] == options.header), None)
        if position is None:
            raise ValueError(f"--header {options.header} names an empty row, or one too far down.")
        return sample[position], position + 1

    profile = _Profile(sample)
    wanted = {name_key(name) for name in (*options.known_columns, options.target or "")}
    wanted = {key for key in wanted if key and not key.isdecimal()} - {"first", "last"}

    def wanted_in(position: int) -> int:
        return len(wanted & set(map(name_key, sample[position][1])))

    wide = [i for i, (_, cells) in enumerate(sample) if profile.is_wide(cells)] or [0]
    first_data = next((i for i in wide if profile.votes(sample[i][1]) > 0), None)
    above = [i for i in wide if first_data is None or i < first_data]
    if first_data is None:  # no column tells names from values
        above = [i for i in above[:10] if wanted_in(i)][:1] or above[:1]
        if len(sample) == 1 and options.known_columns and not wanted_in(0):
            above = []
    elif profile.has_numbers_as_names(sample, first_data) or (
        wanted_in(first_data) and not any(map(wanted_in, [*above, *wide[len(above) + 1 :][:20]]))
    ):
        above = [first_data]
    if not above:
        # Rows above the data are titles, unless they have a cell for each column and fit them.
        rows = (i for i, (_, cells) in enumerate(sample) if profile.votes(cells) > 0)
        fits = (i for i in rows if len(sample[i][1]) >= len(sample[wide[0]][1]))
        return None, min(wide[0], next(fits, wide[0]))

    position = max(above, key=lambda i: (wanted_in(i), len(set(sample[i][1]) - {""}), i))
    start = position + 1
    if start < len(sample) - 1 and _holds_units(sample[start][1], profile):
        start += 1
    return sample[position], start


def _holds_units(cells: list[str], profile: _Profile) -> bool:
    filled = profile.filled(cells)
    return any(column in profile.numeric for column in filled) and not any(
        _is_value(cells[c]) or profile.repeating.get(c, Counter())[cells[c]] > 1 for c in filled
    )


def _column_names(header: Row | None, data: Sequence[Row], options: ReadOptions) -> list[str]:
    known = list(options.known_columns)
    layouts = {len(names): names for names in ([n for n in known if n != options.target], known)}
    lengths = Counter(len(cells) for _, cells in data)
    width = len(header[1]) if header else lengths.most_common(1)[0][0]
    one_more = min(lengths) == width + 1 and all(cells[-1] for _, cells in data)
    if header and one_more and len({cells[0] for _, cells in data}) == len(data) > 1:
        return unique_names(["row names", *header[1]])  # R leaves this column unnamed
    rows = [*data, header] if header else data
    while width > 1 and (header or width not in layouts):
        if any(len(cells) >= width and cells[width - 1] for _, cells in rows):
            break
        width -= 1
    if header:
        names = unique_names(header[1][:width])
        trained_unnamed = known == [positional_name(i) for i in range(len(known))]
        by_position = trained_unnamed and width in layouts and not match_names(known, names)
        return layouts[width] if by_position else names
    if known and width not in layouts:
        raise ValueError(
            f"The file has no header and {counted(width, 'column')}, but the training table had "
            f"{len(known)} with its target. Add a header, or give its row with --header."
        )
    return layouts[width] if known else [positional_name(i) for i in range(width)]


def _decimal_mark(data: Sequence[Row], doubted: str) -> str:
    cells = [(n, cell) for n, row in data for cell in row[:200] if "." in cell or "," in cell]
    if mark := decimal_mark(cell for _, cell in cells):
        return mark
    for number, cell in cells:
        if AMBIGUOUS_NUMBER.fullmatch(cell) and cell[-4] in doubted:
            raise ValueError(
                f"In row {number}, {quoted([cell])} could have a decimal mark or a thousands "
                "mark. Give --decimal , or --decimal . to settle it."
            )
    return "."


def _body(
    rows: Iterator[Row], width: int, header: Row | None, sample: Sequence[Row], notes: list[str]
) -> Iterator[Row]:
    """The rows of data, all of one width, without repeated headers, footers and totals."""
    names = header[1][:width] if header else [None]
    first_cells = {fold(_first_cell(cells)) for _, cells in sample if len(cells) > 1}
    passed: list[int] = []
    short: list[int] = []
    tail: list[Row] = []  # rows that are not data if no data follows them
    for row in rows:
        number, cells = row
        if cells[0].strip() == names[0] and [cell.strip() for cell in cells[:width]] == names:
            passed.append(number)
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            raise ValueError(
                f"Row {number} has {len(cells)} cells where the table has {width}. Put quotes "
                "round a cell that holds the delimiter, or give --delimiter or --header."
            )
        first = _first_cell(cells).casefold()
        is_footer = width > 2 and len(cells) == 1
        is_total = _TOTAL.fullmatch(first) and first not in first_cells
        tail.append(row)
        if (is_footer or is_total) and len(tail) < 20:
            continue
        for number, cells in tail:
            if len(cells) < width:
                short.append(number)
            yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
        tail.clear()
    if passed := passed + [number for number, _ in tail]:
        notes.append(f"Passed over as a repeated header, total or footer: {_name_rows(passed)}.")
    if short:
        notes.append(f"Too few cells, so the last ones are read as empty: {_name_rows(short)}.")


def _first_cell(cells: list[str]) -> str:
    return cells[0].strip() or next(filter(None, map(str.strip, cells)))


def _name_rows(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 5:,} more" * (len(numbers) > 5)
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
