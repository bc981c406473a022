"""What the outputs must not hold, and the files that they must not replace."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rampsvm
from rampsvm.cli import main

FIT = ("fit", "t.csv", "--target", "result", "--out", "out", "--kernel", "linear", "-C", "1")
FIT += ("--mu", "inf", "--top", "5", "--quiet")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    table = pd.DataFrame(
        {
            "email": [f"person{i}@example.org" for i in range(90)],
            "ssn": [f"000-05-{i:04}" for i in range(90)],
            "x": ["SECRET number", *x[1:].round(3)],
            "plan": ["SECRET plan", *rng.choice(["basic", "plus"], 89)],
            "rooms": ["SECRET a", "SECRET b", "SECRET c", *rng.choice(["1", "2"], 87)],
            "day": ["SECRET day", *rng.choice(["2024-01-31", "2024-03-02", "2024-05-06"], 89)],
            "result": np.where(x > 0, "pos", "neg"),
        }
    )
    table.to_csv("t.csv", index=False)
    return table


def run(*words, status=0):
    assert main(words) == status


def text(name):
    return Path(name).read_text("utf-8")


@pytest.mark.parametrize("more", [(), ("--id", "email")])
def test_personal_values_stay_out(table, capsys, more):
    table[:9].assign(plan="SECRET new", result=["SECRET label", *["pos"] * 8]).to_csv("test.csv")
    run(*FIT, "--drop", "email", "--test", "test.csv", *more)
    assert "'x': 'SECRET number'" in capsys.readouterr().out
    run("predict", "out", "t.csv", "-o", "labels.csv")
    model = rampsvm.load("out/model.rampsvm")
    saved = repr([model.notes_, model.encoding_, model.classes_])
    for content in (saved, text("out/report.html")):
        assert not any(word in content for word in ("SECRET", "secret", "000-05-", "@example"))
    assert "@example" not in text("out/suspects.csv") + text("labels.csv")


def test_a_named_id_is_in_the_report():
    run(*FIT, "--id", "2")
    assert "000-05-" in text("out/report.html")


def test_no_command_writes_over_a_marked_list(capsys):
    run(*FIT)
    marked = pd.read_csv("out/suspects.csv").assign(decision="drop")
    marked.to_csv("out/suspects.csv", index=False)
    marked.to_excel("marked.xlsx", index=False)
    for name in ("own.csv", "svm.range", "out/report.html"):
        Path(name).write_text("row,decision\n5,drop\n")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for words in (
        *(("predict", "out", "t.csv", "-o", name) for name in ("out/suspects.csv", "marked.xlsx")),
        ("export", "out", "own.csv", "--format", "onnx"),
        ("export", "out", "svm", "--format", "libsvm"),
        FIT,
    ):
        run(*words, status=1)
        assert "is a marked list" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}
    for _ in range(2):  # its own earlier output is no list
        run("predict", "out", "t.csv", "--row-numbers", "-o", "labels.csv")


def test_a_list_written_by_hand_goes_by_row_number(capsys):
    Path("own.csv").write_text("row,decision,new_label\n5,drop,\n6,,neg\n")
    run(*FIT, "--review", "own.csv", "--no-group", "--top", "90")
    assert "0 kept, 1 relabelled and 1 dropped" in capsys.readouterr().out
    assert set(range(2, 92)) - set(pd.read_csv("out/suspects.csv")["row"]) == {5, 6}


@pytest.mark.parametrize("can_open", [False, True])
@pytest.mark.parametrize(
    ("role", "name"), [("suspects", "suspects.csv"), ("report", "report.html")]
)
def test_a_locked_output_does_not_cost_the_model(monkeypatch, capsys, role, name, can_open):
    run(*FIT)
    locked = Path("out", name)
    before = locked.read_bytes()

    def refusing(function, argument):
        def refuse(*arguments, **options):
            if Path(arguments[argument]).resolve() == locked.resolve():
                raise PermissionError(13, "Permission denied")
            return function(*arguments, **options)

        return refuse

    capsys.readouterr()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refusing(os.replace, 1))
        if not can_open:
            patch.setattr(Path, "open", refusing(Path.open, 0))
        run(*FIT, "-C", "7", "--json")
    output, instead = capsys.readouterr(), locked.with_stem(f"{locked.stem}-2")
    assert json.loads(output.out)["files"][role] == str(instead)
    assert f"{locked} is locked" in output.err
    assert locked.read_bytes() == before
    assert instead.stat().st_size > 0
    assert rampsvm.load("out/model.rampsvm").model_.C == 7
    assert len(os.listdir("out")) == 4
