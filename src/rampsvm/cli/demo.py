"""`rampsvm demo`: `fit` on the Wisconsin breast cancer data, with labels flipped on purpose."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

from rampsvm.cli import summary
from rampsvm.cli.arguments import build_parser
from rampsvm.cli.fit import fit_and_write
from rampsvm.cli.outputs import check_folder
from rampsvm.io.atomic import replacing_all

_TRAINING_ROWS = 400
_FLIPS = 32


def run(arguments: Namespace) -> None:
    folder = Path(arguments.out)
    check_folder(folder)
    rng = np.random.default_rng(0)
    data = load_breast_cancer(as_frame=True)
    order = rng.permutation(len(data.target))
    flipped = rng.choice(_TRAINING_ROWS, _FLIPS, replace=False)
    labels = data.target.to_numpy()[order]
    labels[flipped] = 1 - labels[flipped]
    table = data.data.iloc[order].assign(diagnosis=data.target_names[labels])

    training, test = folder / "tumours.csv", folder / "tumours-test.csv"
    parts = {training: table[:_TRAINING_ROWS], test: table[_TRAINING_ROWS:]}
    contents = {
        path: rows.to_csv(index=False, lineterminator="\n").encode() for path, rows in parts.items()
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise ValueError(f"{path} has been changed, and is kept: choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    absent = [path for path in contents if not path.exists()]
    with replacing_all(absent) as drafts:
        for draft, path in zip(drafts, absent, strict=True):
            draft.write_bytes(contents[path])

    command = [
        "fit",
        str(training),
        "--target",
        "diagnosis",
        "--test",
        str(test),
        "--out",
        str(folder),
    ]
    result = fit_and_write(build_parser().parse_args(command))
    suspects = result.model.suspects_
    assert suspects is not None
    found = int(suspects.index.isin(flipped + 2).sum())  # rows count from 1, after the header
    if arguments.json:
        summary.print_json({**result.as_json(), "flipped": _FLIPS, "flipped_found": found})
        return
    summary.print_lines(
        [
            f"The Wisconsin breast cancer data, with {_FLIPS} of {_TRAINING_ROWS} training labels "
            "flipped and the test labels true.",
            f"$ {summary.shell_command('rampsvm', *command)}",
            *result.lines(),
            f"{found} of these {len(suspects)} are among the {_FLIPS} labels that were flipped.",
            "",
            *result.next_steps(test),
        ]
    )
