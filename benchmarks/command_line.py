"""The command line as a user meets it: whole processes, with start-up and default options."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_header, print_row, timed
from rampsvm import TableClassifier
from tests.shared_data import data_path, load_set

COMMAND = [sys.executable, "-m", "rampsvm"]
FILES = [
    ("heart_scale", []),
    ("penguins.csv", ["--target", "species"]),
    ("vote.arff", []),
    ("credit-g.arff", []),
    ("credit-g.arff", ["--cost", "bad", "good", "5"]),
    ("svmguide1", ["--test", "svmguide1.t"]),
    ("adult.data", ["--target", "last"]),
]


def run(*words):
    return subprocess.check_output([*COMMAND, *words], cwd=data_path("files"))


def fits(out):
    run("fit", *FILES[1][:1], *FILES[1][1], "--out", out)  # compiles, if nothing has yet
    rivals = ("plain SVM", "logistic regression", "majority class")
    print_header("rampsvm fit", "rows", "seconds", "metric", "score", *rivals, "suspects")
    for name, options in FILES:
        start = time.perf_counter()
        result = json.loads(run("fit", name, *options, "--out", out, "--json"))
        seconds, scores = time.perf_counter() - start, result["assessment"]
        values = [scores["score"], *(scores["rivals"][rival] for rival in rivals)]
        print_row(
            f"`{' '.join([name, *options])}`",
            result["rows"],
            seconds,
            scores["metric"],
            *(f"{score['value']:.3f}" for score in values),
            result["suspects"]["count"],
        )


def predictions(out):
    """With the model of the last file."""
    rows = data_path(f"files/{FILES[-1][0]}").read_bytes().strip() + b"\n"
    print_header("rampsvm predict, rows", "seconds", "peak MB")
    for copies in (1, 10, 30):
        path = Path(out) / "rows.csv"
        path.write_bytes(rows * copies)
        start = time.perf_counter()
        process = subprocess.Popen([*COMMAND, "predict", out, path], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print_row(rows.count(b"\n") * copies, time.perf_counter() - start, usage.ru_maxrss // 1024)


def review():
    """Dropping every suspect of a crowd-labelled set, by a review and by deleting the rows."""
    X, y = load_set("music_crowd")
    test = load_set("music_crowd", "X_test", "y_test")
    first = TableClassifier().fit(X, y)
    rows = first.suspects_.index
    kept = np.delete(np.arange(len(y)), rows)
    marks = pd.DataFrame({"decision": "drop"}, index=rows)
    models = {
        "as given": first,
        f"{len(rows)} suspects deleted from the file": TableClassifier(audit=False).fit(
            X[kept], y[kept]
        ),
        "the same rows dropped by a review": TableClassifier(audit=False).fit(X, y, review=marks),
    }
    print_header("music_crowd", "accuracy reported", "accuracy on true test labels")
    for name, model in models.items():
        print_row(name, f"{model.assessment_.score.value:.1%}", f"{model.score(*test):.1%}")


if __name__ == "__main__":
    print(f"rampsvm --help: {timed(lambda: run('--help'))[0]:.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        fits(folder)
        predictions(folder)
    review()
