"""`rampsvm predict`: one batch of rows at a time, so memory does not grow with the file."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from tqdm import tqdm

from rampsvm.cli import tell
from rampsvm.cli.inputs import load_table_model, model_path, options_for
from rampsvm.cli.outputs import refuse_overwriting, writing
from rampsvm.encoding.encoders import Unfamiliar
from rampsvm.encoding.names import find_column, match_names, unique_names
from rampsvm.io.reading import open_source
from rampsvm.io.source import Batch
from rampsvm.io.suspects import as_spreadsheet_text
from rampsvm.tables.classifier import TableClassifier

# Labels such as "+ve" or "-1" must stay as spelled; only what could compute or call is defused.
_FORMULA = re.compile(r"\s*(?:=.|[-+@].*[(|!])", re.DOTALL)


def run(arguments: Namespace) -> None:
    model = load_table_model(arguments)
    unfamiliar = Unfamiliar()
    show_progress = sys.stderr.isatty() and (arguments.out or not sys.stdout.isatty())
    with (
        open_source(arguments.data, options_for(model, arguments)) as source,
        _output(arguments) as stream,
        tqdm(unit=" rows", disable=not show_progress, leave=False, delay=1) as progress,
    ):
        for number, batch in enumerate(source.batches):
            table = _predictions(model, batch, unfamiliar, arguments)
            if arguments.json:
                table.to_json(stream, orient="records", lines=True, date_format="iso")
            else:
                _defused(table).to_csv(stream, index=False, header=not number, lineterminator="\n")
            stream.flush()
            progress.update(len(table))
    for message in [*source.notes, *unfamiliar.messages()]:
        tell(f"warning: {message}")


@contextmanager
def _output(arguments: Namespace) -> Iterator[TextIO]:
    if arguments.out in (None, "-"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    refuse_overwriting([Path(arguments.out)], [arguments.data, model_path(arguments)])
    with (
        writing({"predictions": Path(arguments.out)}) as drafts,
        drafts["predictions"].open("w", encoding="utf-8", newline="") as file,
    ):
        yield file


def _predictions(
    model: TableClassifier, batch: Batch, unfamiliar: Unfamiliar, arguments: Namespace
) -> pd.DataFrame:
    features = model.encode(batch.X, unfamiliar)
    columns: list[tuple[str, Any]] = []
    if arguments.row_numbers:
        columns.append(("row", (batch.X if batch.labels is None else batch.labels).index))
    names = list(getattr(batch.X, "columns", []))
    copied = list(match_names([model.roles_.id], names).values()) if model.roles_.id else []
    copied += [find_column(name, names, "keep option") for name in arguments.keep]
    columns += [(name, batch.X[name].array) for name in dict.fromkeys(copied)]

    answers = model.answers(features)
    columns.append(("prediction", answers.labels))
    if arguments.probabilities:
        labelled = zip(model.classes_, answers.probabilities.T, strict=True)
        columns += [(f"probability_{label}", values.round(6)) for label, values in labelled]
    if arguments.scores:
        scores = answers.scores.reshape(features.shape[0], -1)
        labelled = zip(model.classes_[-scores.shape[1] :], scores.T, strict=True)
        columns += [(f"score_{label}", values.round(6)) for label, values in labelled]
    headings = unique_names(name for name, _ in columns)
    return pd.DataFrame(dict(zip(headings, (values for _, values in columns), strict=True)))


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    def defuse(cell: object) -> object:
        return as_spreadsheet_text(cell) if isinstance(cell, str) and _FORMULA.match(cell) else cell

    for name in table.select_dtypes(exclude="number"):
        table[name] = pd.Series([defuse(cell) for cell in table[name].tolist()], dtype=object)
    return table.rename(columns=defuse)
