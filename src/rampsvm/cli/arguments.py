"""The commands and their options."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from rampsvm import __version__

_METRICS = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss", "cost")
_DATA = "a CSV, TSV, Parquet, xlsx, ARFF or LIBSVM file, perhaps compressed; - is standard input"
_MODEL = "model.rampsvm, or the folder that holds it"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="rampsvm",
        description="A support vector classifier that is robust to wrong labels and names them.",
        epilog="Start with: rampsvm demo, or rampsvm fit customers.csv --target churn",
    )
    parser.add_argument("--version", action="version", version=f"rampsvm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        described = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=described, allow_abbrev=False)

    demo = command("demo", "do the whole job on bundled data with some labels flipped")
    demo.add_argument("--out", default="rampsvm-demo", metavar="DIR", help="default: %(default)s")
    demo.add_argument("--json", action="store_true", help="print the summary as JSON")

    fit = command("fit", "tune and fit a model, score it, list suspect labels and write a report")
    _add_training(fit)
    _add_model(fit)
    _add_reading(fit)

    audit = command("audit", "list the rows whose labels look wrong, without fitting a model")
    _add_training(audit)
    _add_reading(audit)

    predict = command("predict", "label the rows of a file, writing one CSV row for each")
    _add_model_and_data(predict, "write JSON lines")
    add = predict.add_argument
    add("-o", "--out", "--output", metavar="FILE", help="default: standard output")
    add("--probabilities", action="store_true", help="add each class's probability")
    add("--scores", action="store_true", help="add the SVM's raw scores")
    add("--row-numbers", action="store_true", help="add each row's number in the file")
    add("--keep", action="append", default=[], metavar="COL", help="copy a column; repeatable")
    _add_reading(predict)

    evaluate = command("evaluate", "score a model on a labelled file")
    _add_model_and_data(evaluate, "print JSON")
    evaluate.add_argument("--target", metavar="COL", help="default: as in training")
    evaluate.add_argument("--metric", choices=_METRICS, help="default: as in training")
    _add_reading(evaluate)

    export = command("export", "write a model for ONNX runtimes or for LIBSVM")
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("out", metavar="FILE", help="the file to write")
    export.add_argument("--format", choices=("onnx", "libsvm"), help="default: onnx for FILE.onnx")
    export.add_argument(
        "--uncalibrated",
        action="store_true",
        help="for LIBSVM: the bare SVM, without probabilities or costs",
    )
    export.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _add_model_and_data(parser: ArgumentParser, json_help: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--json", action="store_true", help=json_help)
    parser.add_argument("--jobs", type=_count, metavar="N", help="threads; default: every core")


def _add_training(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--out", default="rampsvm-out", metavar="DIR", help="default: %(default)s")
    add(
        "--review",
        action="append",
        default=[],
        metavar="FILE",
        help="apply a marked suspects.csv; repeatable",
    )
    add("--top", type=_count, metavar="N", help="list the N likeliest suspects, flagged or not")
    add("--max-time", type=_positive, metavar="SECONDS", help="share this time among the stages")
    add("--jobs", type=_count, metavar="N", help="threads; default: every core")
    add("--seed", type=int, default=0, help="for the folds; default: 0")
    add("--json", action="store_true", help="print the summary as JSON")
    add("--quiet", action="store_true", help="show no progress")
    columns = parser.add_argument_group(
        "columns", "COL is a name, a position from 1, first or last."
    )
    add = columns.add_argument
    add("--target", metavar="COL", help="the labels; ARFF and LIBSVM files need none")
    add("--id", metavar="COL", help="names each row in the outputs; not a feature")
    add(
        "--drop",
        action="append",
        default=[],
        metavar="COL",
        help="leave out of the model and the outputs; repeatable, or COL,COL",
    )
    add("--weight", metavar="COL", help="each row's weight")
    grouping = columns.add_mutually_exclusive_group().add_argument
    grouping(
        "--group",
        metavar="COL",
        help="rows that share a value stay in one fold; default: an identifier that repeats",
    )
    grouping(
        "--no-group",
        dest="group",
        action="store_const",
        const=False,
        help="score for more rows of the same subjects",
    )
    add(
        "--type",
        action="append",
        default=[],
        type=_assignment,
        metavar="COL=TYPE",
        help="number, category, text, date, day-first or month-first; repeatable",
    )
    add(
        "--scaling",
        choices=("auto", "standard", "none"),
        default="auto",
        help="auto standardises, compresses long tails and clips far values",
    )


def _add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("scoring and decisions").add_argument
    add("--test", metavar="FILE", help="score on this labelled file, not on held-out rows")
    add("--metric", choices=_METRICS, help="default: accuracy, or cost with --cost")
    add(
        "--class-weight",
        action="append",
        default=[],
        metavar="LABEL=W",
        help="repeatable; or balanced",
    )
    add(
        "--cost",
        action="append",
        default=[],
        nargs=3,
        metavar=("TRUE", "PREDICTED", "COST"),
        help="the cost of one kind of error, others costing 1; repeatable",
    )
    add("--no-audit", action="store_true", help="do not list the labels that look wrong")
    add = parser.add_argument_group("model", "A setting given here is not tuned.").add_argument
    kernels = ("auto", "blend", "laplacian", "rbf", "linear", "poly", "sigmoid")
    add(
        "--kernel",
        choices=kernels,
        default="auto",
        help="auto: blend; rbf for text or with --gamma; linear for very wide data",
    )
    add("-C", "--C", type=_positive, help="the cost of a margin violation")
    add("--gamma", type=_positive, help="of the kernel, on the scaled columns")
    add("--mu", type=_positive, help="where the ramp levels off; inf is a plain SVM")
    add("--no-screen", action="store_true", help="train on the labels that look wrong too")
    add("--degree", type=_count, default=3, help="of the polynomial kernel; default: 3")
    add("--coef0", type=float, default=1.0, help="of the poly and sigmoid kernels; default: 1")
    add(
        "--effort",
        type=_positive,
        default=1.0,
        help="scales the rows that tune, train and score; default: 1",
    )
    add("--n-components", type=_count, metavar="N", help="approximate the kernel with N landmarks")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="fit Parquet data on this Dask cluster; local starts one",
    )


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading", "Needed only where a file is ambiguous."
    ).add_argument
    add("--format", choices=("csv", "parquet", "xlsx", "arff", "libsvm"))
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--delimiter", type=_character, metavar="CHAR", help="one character, or tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--header", type=_header, metavar="ROW", help="the row of column names, or none")
    add("--sheet", metavar="NAME", help="of a workbook")


def _checked(text: str, kind: type, expected: str) -> Any:
    try:
        value = kind(text)
    except ValueError:
        value = math.nan
    if not value > 0:
        raise ArgumentTypeError(f"expected {expected}, not {text!r}")
    return value


def _positive(text: str) -> Any:
    return _checked(text, float, "a number above 0")


def _count(text: str) -> Any:
    return _checked(text, int, "a whole number above 0")


def _header(text: str) -> Any:
    return 0 if text.lower() == "none" else _checked(text, int, "a row number from 1, or none")


def _character(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or text in '"\r\n':
        raise ArgumentTypeError(f"expected one character, or tab, not {text!r}")
    return text


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"expected COL=TYPE, not {text!r}")
    return name, value
