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
_MISSED = 0.3  # of the malignant tumours, as in the study's one-way noise


def run(arguments: Namespace) -> None:
    folder = Path(arguments.out)
    check_folder(folder)
    rng = np.random.default_rng(0)
    data = load_breast_cancer(as_frame=True)
    order = rng.permutation(len(data.target))
    labels = data.target.to_numpy()[order]
    malignant = np.flatnonzero(labels[:_TRAINING_ROWS] == 0)
    flipped = rng.choice(malignant, round(_MISSED * len(malignant)), replace=False)
    labels[flipped] = 1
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
        summary.print_json({**result.as_json(), "flipped": len(flipped), "flipped_found": found})
        return
    summary.print_lines(
        [
            f"The Wisconsin breast cancer data, with {_MISSED:.0%} of the malignant training rows "
            "labelled benign. Test labels are true.",
            f"$ {summary.shell_command('rampsvm', *command)}",
            *result.lines(),
            f"{found} of the {len(suspects)} flagged are among the {len(flipped)} flipped labels.",
            "",
            *result.next_steps(test),
        ]
    )
