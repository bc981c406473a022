"""From the command's arguments to tables, reviews and models."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rampsvm.encoding.encoders import SparseEncoding
from rampsvm.encoding.names import match_names
from rampsvm.io.model_file import load
from rampsvm.io.reading import read_whole
from rampsvm.io.source import Batch, ReadOptions, Source
from rampsvm.io.suspects import read_marks
from rampsvm.runtime.wording import quoted
from rampsvm.tables.classifier import TableClassifier

MODEL_NAME = "model.rampsvm"


def read_options(arguments: Namespace, **known: Any) -> ReadOptions:
    names = ("format", "encoding", "delimiter", "decimal", "header", "sheet")
    return ReadOptions(**{name: getattr(arguments, name) for name in names}, **known)


def options_for(model: TableClassifier, arguments: Namespace) -> ReadOptions:
    """How to read a file for this model: like the one it was trained on."""
    if isinstance(model.encoding_, SparseEncoding):
        arguments.format = arguments.format or "libsvm"
        return read_options(arguments, index_base=model.encoding_.index_base)
    return read_options(arguments, known_columns=model.roles_.columns, target=model.roles_.target)


@dataclass(frozen=True)
class TrainingFile:
    """The file to learn from, and the options of `TableClassifier` that `fit` and `audit` share."""

    data: Batch
    source: Source
    review: list[pd.DataFrame]
    options: dict[str, Any]

    @classmethod
    def read(cls, arguments: Namespace) -> "TrainingFile":
        data, source = read_whole(arguments.data, read_options(arguments, target=arguments.target))
        options = table_options(arguments, source, list(getattr(data.X, "columns", [])))
        return cls(data, source, [read_marks(path) for path in arguments.review], options)


def table_options(arguments: Namespace, source: Source, columns: list[str]) -> dict[str, Any]:
    target = arguments.target
    if source.format == "LIBSVM":
        target = None  # the labels come first, whatever they were called
    elif target is None and source.format == "ARFF":
        target = match_names(["class"], columns).get("class", columns[-1])
    elif target is None:
        raise ValueError(
            "Name the column of labels with --target: a name, a position from 1, or last. "
            f"The columns are {quoted(columns, 20)}."
        )
    drop = [
        part
        for listed in arguments.drop
        for part in ([listed] if match_names([listed], columns) else listed.split(","))
    ]
    return {
        **{
            name: getattr(arguments, name)
            for name in ("id", "weight", "group", "scaling", "max_time")
        },
        "target": target,
        "drop": drop,
        "types": dict(arguments.type),
        "random_state": arguments.seed,
        "n_jobs": arguments.jobs,
        "verbose": not arguments.quiet,
    }


def model_path(arguments: Namespace) -> Path:
    path = Path(arguments.model)
    return path / MODEL_NAME if path.is_dir() else path


def load_table_model(arguments: Namespace) -> TableClassifier:
    model = load(model_path(arguments))
    if not isinstance(model, TableClassifier):
        raise ValueError(
            f"{arguments.model} holds a bare {type(model).__name__}, which does not know how to "
            "read a file. Use it from Python, or save a TableClassifier."
        )
    model.model_.n_jobs = arguments.jobs
    return model
