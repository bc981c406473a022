"""`rampsvm fit`."""

import time
import warnings
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from rampsvm.cli import summary
from rampsvm.cli.cluster import fit_on_cluster
from rampsvm.cli.inputs import MODEL_NAME, TrainingFile, read_options
from rampsvm.cli.outputs import check_folder, refuse_overwriting, suspects_path, writing
from rampsvm.encoding.names import find_column
from rampsvm.io.model_file import save
from rampsvm.io.reading import read_whole
from rampsvm.io.source import Source
from rampsvm.io.suspects import render_suspects
from rampsvm.report import phrases
from rampsvm.report.page import render_report
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.wording import quoted
from rampsvm.tables.classifier import TableClassifier

_SETTINGS = (
    "kernel",
    "C",
    "gamma",
    "mu",
    "degree",
    "coef0",
    "n_components",
    "metric",
    "effort",
)


def run(arguments: Namespace) -> None:
    result = fit_and_write(arguments)
    if arguments.json:
        summary.print_json(result.as_json())
    else:
        summary.print_lines([*result.lines(), "", *result.next_steps("NEW_ROWS")])


@dataclass(frozen=True)
class Result:
    name: str
    source: Source
    model: TableClassifier
    files: dict[str, Path]
    arguments: Namespace
    seconds: float
    strays: list[str]

    def _table(self) -> tuple[Source, str | None, dict[Any, int], list[tuple[str, str, str]]]:
        model = self.model
        sizes = dict(zip(model.classes_, model.insight_.class_sizes.tolist(), strict=True))
        columns = phrases.column_readings(model.encoding_, model.roles_)
        return self.source, model.roles_.target, sizes, columns

    def lines(self) -> list[str]:
        model = self.model
        return [
            *summary.table_lines(self.name, *self._table()),
            *summary.note_lines([*self.strays, *self.source.notes, *model.notes_]),
            "",
            *summary.score_lines(model.assessment_),
            *summary.wrapped(phrases.screening_line(model)),
            f"Model: {phrases.model_line(model)}",
            *summary.wrapped(phrases.convergence(model.certificate_)),
            *([] if model.audit_ is None else ["", *summary.audit_lines(model.audit_)]),
        ]

    def next_steps(self, new_rows: object) -> list[str]:
        files, command = self.files, summary.shell_command
        lines = [f"Done in {self.seconds:.1f} s. Next:", f"  open {command(files['report'])}"]
        if "suspects" in files and not self.arguments.scheduler:
            another = "one more " * bool(self.arguments.review)
            lines += summary.wrapped(
                f"write keep, relabel or drop in the decision column of {files['suspects']}, then "
                f"fit again with {another}{command('--review', files['suspects'])}",
                "  ",
            )
        return [*lines, f"  {command('rampsvm', 'predict', files['model'], new_rows)}"]

    def as_json(self) -> dict[str, Any]:
        model, svm = self.model, self.model.model_
        claims = (
            "status",
            "verdict",
            "objective",
            "gap",
            "residual",
            "is_kkt",
            "sampled_share",
            "screened",
        )
        return {
            **summary.table_json(*self._table()),
            "notes": [*self.source.notes, *model.notes_],
            "assessment": summary.score_json(model.assessment_),
            "model": {
                "kernel": svm.kernel,
                "C": svm.C,
                "gamma": svm.gamma_ or None,
                "mu": svm.mu,
                "smoothing": svm.smoothing,
                "support_vectors": len(svm.support_) if hasattr(svm, "support_") else None,
            },
            "certificate": {name: getattr(model.certificate_, name) for name in claims},
            "suspects": summary.audit_json(model.audit_),
            "files": self.files,
            "seconds": self.seconds,
        }


def fit_and_write(arguments: Namespace) -> Result:
    start = time.monotonic()
    folder = Path(arguments.out)
    files = {"model": folder / MODEL_NAME, "report": folder / "report.html"}
    inputs = [name for name in (arguments.data, arguments.test, *arguments.review) if name]
    check_folder(folder)
    refuse_overwriting(files.values(), inputs)
    model = TableClassifier(
        **{name: getattr(arguments, name) for name in _SETTINGS},
        class_weight=_class_weight(arguments.class_weight),
        costs={(true, called): _number(cost, "--cost") for true, called, cost in arguments.cost}
        or None,
        screen=False if arguments.no_screen else "auto",
        audit=not arguments.no_audit,
    )
    with warnings.catch_warnings():
        if not arguments.json:
            warnings.simplefilter("ignore", ConvergenceWarning)  # the summary tells
        training = (fit_on_cluster if arguments.scheduler else _fit_here)(model, arguments)

    data, source = training.data, training.source
    name = "standard input" if arguments.data == "-" else Path(arguments.data).name
    page = render_report(model, title=name, notes=tuple(source.notes))
    contents = {"report": page.encode(errors="replace")}
    if model.audit_ is not None:
        files["suspects"] = suspects_path(folder, inputs)
        contents["suspects"] = render_suspects(model.audit_.ranking, data, model.roles_)
    folder.mkdir(parents=True, exist_ok=True)
    with writing(files) as drafts:
        save(model, drafts["model"])
        for role, content in contents.items():
            drafts[role].write_bytes(content)
    strays = summary.stray_notes(model.encoding_, data.X)
    return Result(name, source, model, files, arguments, time.monotonic() - start, strays)


def _fit_here(model: TableClassifier, arguments: Namespace) -> TrainingFile:
    clock = Clock.starting_now(arguments.max_time)
    training = TrainingFile.read(arguments)
    test = _read_test(arguments, training) if arguments.test else None
    model.set_params(**{**training.options, "max_time": clock.max_time})
    data = training.data
    model.fit(data.X, data.labels, test=test, review=training.review, top=arguments.top)
    return training


def _read_test(arguments: Namespace, training: TrainingFile) -> Any:
    names = tuple(getattr(training.data.X, "columns", ()))
    target = find_column(training.options["target"], names, "target") if names else None
    labels = training.data.labels
    base = None if labels is None else labels.attrs["index_base"]
    options = read_options(arguments, known_columns=names, target=target, index_base=base)
    test, source = read_whole(arguments.test, options)
    if (test.labels is None) != (labels is None):
        raise ValueError(
            "The training and test files must both be LIBSVM files, or both be tables."
        )
    training.source.notes += [f"Test rows. {note}" for note in source.notes]
    return test.X, test.labels


def _class_weight(given: list[str]) -> str | dict[str, float] | None:
    if given == ["balanced"]:
        return "balanced"
    if bad := [text for text in given if "=" not in text]:
        raise ValueError(
            f"--class-weight takes LABEL=WEIGHT, or balanced alone, not {quoted(bad)}."
        )
    pairs = (text.rpartition("=") for text in given)
    return {label: _number(weight, "--class-weight") for label, _, weight in pairs} or None


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{option} needs a number, not {quoted([text])}.") from None
