"""`rampsvm audit`."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from rampsvm.cli import summary
from rampsvm.cli.inputs import TrainingFile
from rampsvm.cli.outputs import check_folder, suspects_path, writing
from rampsvm.io.suspects import render_suspects
from rampsvm.report.phrases import column_readings
from rampsvm.runtime.clock import Clock
from rampsvm.tables.classifier import TableClassifier


def run(arguments: Namespace) -> None:
    folder = Path(arguments.out)
    check_folder(folder)
    clock = Clock.starting_now(arguments.max_time)
    training = TrainingFile.read(arguments)
    data, source = training.data, training.source
    model = TableClassifier(**training.options).set_params(max_time=clock.max_time)
    audit, read = model.find_suspects(
        data.X, data.labels, top=arguments.top, review=training.review
    )
    files = {"suspects": suspects_path(folder, [arguments.data, *arguments.review])}
    folder.mkdir(parents=True, exist_ok=True)
    with writing(files) as drafts:
        drafts["suspects"].write_bytes(render_suspects(audit.ranking, data, read.roles))
    path = files["suspects"]

    sizes = dict(zip(read.classes, np.bincount(read.examples.given).tolist(), strict=True))
    table = source, read.roles.target, sizes, column_readings(read.encoding, read.roles)
    notes = [*source.notes, *read.notes]
    if arguments.json:
        found = {"suspects": summary.audit_json(audit), "files": files}
        summary.print_json({**summary.table_json(*table), "notes": notes, **found})
        return
    advice = (
        f"Next: write keep, relabel or drop in the decision column of {path}, then run rampsvm fit "
        f"with {summary.shell_command('--review', path)}"
    )
    summary.print_lines(
        [
            *summary.table_lines(Path(arguments.data).name, *table),
            *summary.note_lines([*summary.stray_notes(read.encoding, data.X), *notes]),
            "",
            *summary.audit_lines(audit),
            "",
            *summary.wrapped(advice),
        ]
    )
