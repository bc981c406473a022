"""`rampsvm evaluate`."""

from argparse import Namespace

from rampsvm.cli import summary
from rampsvm.cli.inputs import load_table_model, options_for
from rampsvm.encoding.names import find_column
from rampsvm.io.reading import read_whole
from rampsvm.runtime.wording import shortened

_MOST_CLASSES = 12  # whose confusion matrix fits a terminal


def run(arguments: Namespace) -> None:
    model = load_table_model(arguments)
    data, source = read_whole(arguments.data, options_for(model, arguments))
    labels = data.labels
    if labels is None and arguments.target is not None:
        labels = data.X[find_column(arguments.target, list(data.X.columns), "target")]
    assessment, notes = model.evaluate(data.X, labels, metric=arguments.metric)
    notes = [*source.notes, *notes]
    counts = assessment.confusion.astype(int)
    names = [*model.classes_, "(new labels)"][: len(counts)]
    if arguments.json:
        scores = summary.score_json(assessment)
        summary.print_json({"classes": names, "assessment": scores, "notes": notes})
        return

    shown = [shortened(name, 16) for name in names]
    size = len(model.classes_)
    if size <= _MOST_CLASSES:
        title = "Given label down, prediction across"
        rows = [["", *shown[:size]]]
        rows += [
            [name, *(f"{n:,}" for n in row[:size])] for name, row in zip(shown, counts, strict=True)
        ]
    else:
        title = "By class"
        totals = zip(shown, counts.sum(axis=1), counts.diagonal(), counts.sum(axis=0), strict=True)
        rows = [
            ["", "rows", "right", "predicted"],
            *([str(cell) for cell in row] for row in totals),
        ]
    lines = [*summary.score_lines(assessment), "", title, *summary.aligned(rows)]
    summary.print_lines([*lines, *[""] * bool(notes), *summary.note_lines(notes)])
