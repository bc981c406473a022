"""`rampsvm fit --scheduler`."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from rampsvm.cli.inputs import TrainingFile, table_options
from rampsvm.io.parquet import parquet_pieces
from rampsvm.io.reading import faults_named
from rampsvm.io.source import Batch, Source
from rampsvm.tables.classifier import TableClassifier


def fit_on_cluster(model: TableClassifier, arguments: Namespace) -> TrainingFile:
    """Fit the model, and give the sample that stands for the data in the outputs."""
    for option in ("group", "review", "test"):
        if getattr(arguments, option):
            raise ValueError(f"--{option} cannot be used with --scheduler.")
    with faults_named(arguments.data):
        pieces, columns = parquet_pieces(arguments.data)
    source = Source("Parquet", traits=["a sample"])
    options = {**table_options(arguments, source, columns), "group": False}
    if arguments.group is None:  # a sample of many rows may show no subject twice
        source.notes.append(
            "With --scheduler the rows are not grouped. If one subject has several, the score "
            "may be far too high for new subjects."
        )
    with _client(arguments.scheduler, arguments.jobs):
        from rampsvm.tables.cluster import fit_in_pieces

        sample = fit_in_pieces(model.set_params(**options), pieces, columns, top=arguments.top)
    return TrainingFile(Batch(sample), source, [], options)


@contextmanager
def _client(scheduler: str, workers: int | None) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: install the extra rampsvm[dask].") from None
    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": logging.ERROR,
    }
    with Client(**local) if scheduler == "local" else Client(scheduler):  # type: ignore[no-untyped-call]
        yield
