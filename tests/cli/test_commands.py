"""The commands, as a user runs them."""

import csv
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shared_data import data_path
from sklearn.datasets import load_iris

import rampsvm
from rampsvm.cli import main

BY_HAND = ("-C", "1", "--gamma", "0.25", "--mu", "2")
COMMAND = [sys.executable, "-m", "rampsvm"]
WRONG = {3: "virginica", 60: "setosa", 120: "setosa"}


def flowers():
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=["sepal", "sepal width", "petal", "petal width"])
    table.insert(0, "tag", [f"={i}+1" for i in range(150)])
    table["species"] = iris.target_names[iris.target]
    table.loc[list(WRONG), "species"] = list(WRONG.values())
    return table


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    data = folder / "flowers.csv"
    data.write_text("Our flowers\n\n" + flowers().to_csv(index=False), newline="")
    assert (
        main(["fit", str(data), "--target", "Species", "--out", str(folder / "out"), *BY_HAND]) == 0
    )
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the fitted folder, and gives its output and its errors."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()

    def run(*words, status=0):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return run


REFIT = ("fit", "flowers.csv", "--target", "last", "--out", "out", *BY_HAND)


def table_of(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_demo(run):
    text = run("demo").out
    assert len(text.splitlines()) <= 36
    assert max(map(len, text.splitlines())) <= 120
    result = json.loads(run("demo", "--json").out)
    assessment = result["assessment"]
    assert assessment["score"]["value"] > max(0.93, assessment["rivals"]["plain SVM"]["value"])
    assert result["flipped_found"] > 0.7 * max(result["flipped"], result["suspects"]["count"])
    assert {"model.rampsvm", "suspects.csv", "report.html"} <= set(contents("rampsvm-demo"))


def test_long_work_is_logged_unless_quiet(run, monkeypatch):
    monkeypatch.setattr("rampsvm.tables.stages._LOG_SECONDS", 0.002)
    log = run(*REFIT).err
    assert "] 2/5 scoring, fold" in log
    assert "\r" not in log
    assert run(*REFIT, "--quiet").err == ""


def test_help_imports_nothing_slow():
    script = "import sys, rampsvm.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "sklearn", "numba"} & set(modules)


def test_suspects_name_rows_of_the_file_and_hold_no_formula(run):
    suspects = pd.read_csv("out/suspects.csv").head(3).sort_values("row")
    lines = Path("flowers.csv").read_text().splitlines()
    assert [lines[row - 1].split(",")[0] for row in suspects["row"]] == [f"={i}+1" for i in WRONG]
    assert suspects["id"].tolist() == [f"'={i}+1" for i in WRONG]
    assert suspects["given"].tolist() == list(WRONG.values())
    run("audit", "flowers.csv", "--target", "6", "--out", "audited")
    assert contents("audited") == {"suspects.csv": Path("out/suspects.csv").read_bytes()}


def test_review_from_a_spreadsheet_is_applied_and_never_overwritten(run):
    run(*REFIT)
    assert len(contents("out")) == 3
    suspects = table_of(Path("out/suspects.csv").read_text("utf-8-sig"))
    suspects.loc[:2, "decision"] = ["Keep", "drop ", "relabel"]
    suspects.loc[2, "new_label"] = "Versicolor"
    suspects[::-1].to_csv("out/suspects.csv", sep=";", index=False, encoding="cp1252")
    marked, data = Path("out/suspects.csv").read_bytes(), Path("flowers.csv").read_bytes()
    assert "suspects-2.csv" in json.loads(run(*REFIT, "--json").out)["files"]["suspects"]
    assert "1 kept, 1 relabelled and 1 dropped" in run(*REFIT, "--review", "out/suspects.csv").out
    assert (Path("out/suspects.csv").read_bytes(), Path("flowers.csv").read_bytes()) == (
        marked,
        data,
    )
    assert not set(suspects["row"][:3].astype(int)) & set(pd.read_csv("out/suspects-2.csv")["row"])

    Path("flowers.csv").write_bytes(b"\n" + data)
    assert "1 kept, 1 relabelled and 1 dropped" in run(*REFIT, "--review", "out/suspects.csv").out


def test_predict_agrees_with_python(run):
    output = run("predict", "out", "flowers.csv", "--probabilities", "--scores", "--row-numbers")
    table, model = table_of(output.out), rampsvm.load("out/model.rampsvm")
    assert table["row"].tolist() == [str(row) for row in range(4, 154)]
    assert table["tag"][0] == "'=0+1"
    assert table["prediction"].tolist() == model.predict(flowers()).tolist()
    for name, method in (
        ("probability", model.predict_proba),
        ("score", model.raw_decision_function),
    ):
        np.testing.assert_allclose(
            table.filter(like=name).astype(float), method(flowers()), atol=1e-6
        )
    first = json.loads(run("predict", "out", "flowers.csv", "--json").out.splitlines()[0])
    assert first == {"tag": "=0+1", "prediction": "setosa"}


def test_predict_on_other_forms_of_the_rows(run):
    expected = table_of(run("predict", "out", "flowers.csv").out)["prediction"]
    rows = flowers().drop(columns="species")
    rows.to_csv("bare.csv", header=False, index=False)
    rows.iloc[:, ::-1].assign(more=1).rename(columns=str.upper).to_csv(
        "other.csv", sep=";", decimal=","
    )
    rows.to_parquet("rows.parquet")
    rows.to_excel("rows.xlsx", index=False)
    for name in ("bare.csv", "other.csv", "rows.parquet", "rows.xlsx"):
        assert run("predict", "out/model.rampsvm", name, "-o", "labels.csv").err == ""
        assert pd.read_csv("labels.csv")["prediction"].tolist() == expected.tolist()


def test_predict_names_what_is_unlike_training(run):
    flowers().assign(petal=lambda table: table["petal"] * 100).to_csv("mm.csv", index=False)
    assert "'petal': 150 values far outside" in run("predict", "out", "mm.csv").err


def test_evaluate(run):
    predicted = table_of(run("predict", "out", "flowers.csv").out)["prediction"]
    result = json.loads(run("evaluate", "out", "flowers.csv", "--json").out)["assessment"]
    assert result["score"]["value"] == (predicted == flowers()["species"]).mean()
    assert result["confusion"] == pd.crosstab(flowers()["species"], predicted).to_numpy().tolist()
    assert "Macro F1 on 150 rows" in run("evaluate", "out", "flowers.csv", "--metric", "f1").out


def test_libsvm_files_narrower_and_wider(run):
    rng = np.random.default_rng(0)
    rows = [
        f"{s:+d} 0:{5 * s + rng.normal():.2f} 1:{rng.normal():.2f} 2:{rng.normal():.2f}"
        for s in [1, -1] * 30
    ]
    Path("train").write_text("\n".join(rows))
    run("fit", "train", "--out", "sparse", *BY_HAND)
    for test in ("0 0:5\n0 0:-5\n", "0:5 1:1 9:2\n0:-5 1:5e-1\n"):
        Path("test").write_text(test)
        assert run("predict", "sparse", "test").out == "prediction\n+1\n-1\n"
    assert "new indices" in run("predict", "sparse", "test").err


def test_parquet_folder_on_a_local_cluster(run):
    pytest.importorskip("distributed")
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=3000), "kind": rng.choice(["a", "b"], 3000)})
    table["y"] = np.where(table["x"] + (table["kind"] == "a") > 0.5, "high", "low")
    table.loc[:9, "y"] = None
    Path("parts").mkdir()
    for number, (start, stop) in enumerate([(0, 700), (700, 700), (700, 3000)]):
        rows = table.sort_values("y").set_axis(pd.Index(rng.normal(size=3000), name="key"))
        rows[start:stop].to_parquet(f"parts/{number}.parquet")
    options = ["--scheduler", "local", "--jobs", "1", "--effort", "0.01", "--kernel", "linear"]
    result = json.loads(run("fit", "parts", "--target", "y", "--json", *options).out)
    assert result["rows"] < 2000
    assert {"name": "key", "kind": "left out", "note": "pandas' index"} in result["columns"]
    assert "not grouped" in result["notes"][0]
    assert result["certificate"]["is_kkt"]
    assert rampsvm.load("rampsvm-out/model.rampsvm").model_.shape_fit_[0] == 3000
    scored = json.loads(run("evaluate", "rampsvm-out", "parts", "--json").out)["assessment"]
    assert scored["rows"] == 2990
    assert scored["score"]["value"] > 0.98


def test_export(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    run("export", "out", "model.onnx")
    inputs = onnxruntime.InferenceSession("model.onnx").get_inputs()
    assert [entry.name for entry in inputs] == list(flowers().columns[1:-1])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("fit flowers.csv", 1, "--target"),
        ("fit flowers.csv --target speces", 1, "Did you mean 'species'"),
        ("fit flowers.csv --target tag", 1, "identifier"),
        ("fit absent.csv --target 1", 1, "absent.csv: No such file"),
        ("fit flowers.csv --target last --out flowers.csv", 1, "is a file"),
        ("fit flowers.csv --target last --cost setosa virginica much", 1, "--cost needs a number"),
        ("fit flowers.csv --target last --class-weight rose=2", 1, "'rose'"),
        ("fit flowers.csv --target last --review out/suspects.csv", 1, "No row has keep"),
        ("fit out/model.rampsvm --target 1", 1, "model.rampsvm"),
        ("fit flowers.csv --target last -C 0", 2, "above 0"),
        ("predict flowers.csv out", 1, "flowers.csv"),
        ("predict out flowers.csv -o flowers.csv", 1, "is an input"),
        ("predict out flowers.csv --keep colour -o new.csv", 1, "'colour'"),
        ("export out model.txt", 1, "--format"),
        ("export out out/model.rampsvm --format onnx", 1, "is an input"),
        ("", 2, "COMMAND"),
    ],
)
def test_failures_name_the_cause_and_write_nothing(run, words, status, message):
    before = sorted(os.listdir()), contents("out"), Path("flowers.csv").read_bytes()
    assert message in run(*words.split(), status=status).err
    assert (sorted(os.listdir()), contents("out"), Path("flowers.csv").read_bytes()) == before


def raise_full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (raise_full_disk, 1),
        (lambda: signal.raise_signal(signal.SIGINT), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
    ],
    ids=["full disk", "Ctrl-C", "kill"],
)
def test_a_mishap_while_writing_keeps_the_earlier_outputs(run, monkeypatch, mishap, status):
    before, write = contents("out"), Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        mishap()

    monkeypatch.setattr(Path, "write_bytes", write_half)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background shells ignore it
    try:
        run(*REFIT, "--drop", "sepal,petal", status=status)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert contents("out") == before


def test_a_fault_late_in_the_rows_keeps_the_earlier_predictions(run):
    Path("labels.csv").write_text("earlier")
    rows = flowers().to_csv(index=False, header=False)
    Path("long.csv").write_text(rows * 300 + "1,2,3,4,5,6,7\n", newline="")
    assert "Row 45001" in run("predict", "out", "long.csv", "-o", "labels.csv", status=1).err
    assert Path("labels.csv").read_text() == "earlier"


@pytest.mark.skipif(os.name == "nt", reason="pipes close differently")
def test_predict_streams_through_a_pipe_and_stops_quietly(fitted):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    rows = flowers().to_csv(index=False, header=False)
    endless = [sys.executable, "-c", f"while True: print({rows!r}, end='')"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as source:
        pipes["stdin"] = source.stdout
        with subprocess.Popen(
            [*COMMAND, "predict", fitted / "out", "-"], text=True, **pipes
        ) as ours:
            source.stdout.close()
            lines = [ours.stdout.readline() for _ in range(2)]
            ours.stdout.close()
            assert (ours.wait(100), ours.stderr.read()) == (141, "")
    assert list(csv.reader(lines)) == [["tag", "prediction"], ["'=0+1", "setosa"]]


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("penguins.csv", ["--target", "species"], 0.97),
        ("vote.arff", [], 0.94),
        ("heart_scale", [], 0.8),
    ],
)
def test_real_files(run, name, options, least):
    path = data_path(f"files/{name}")
    result = json.loads(run("fit", path, "--json", *options).out)
    assert result["assessment"]["score"]["value"] > least
    assert len(table_of(run("predict", "rampsvm-out", path).out)) == result["rows"]


def test_svmguide1(run):
    training, test = data_path("files/svmguide1"), data_path("files/svmguide1.t")
    result = json.loads(run("fit", training, "--test", test, "--no-audit", "--json").out)
    predicted = table_of(run("predict", "rampsvm-out", test).out)["prediction"]
    accuracy = (predicted == [line[0] for line in test.read_text().splitlines()]).mean()
    assert result["assessment"]["score"]["value"] == accuracy >= 0.96


def test_german_credit_costs(run):
    options = ["--cost", "bad", "good", "5", "--no-audit", "--json"]
    result = json.loads(run("fit", data_path("files/credit-g.arff"), *options).out)["assessment"]
    assert result["score"]["value"] < 0.6
    assert result["rivals"]["majority class"]["value"] == pytest.approx(0.7)


def test_where_errors_could_hide_the_likeliest_are_listed(run):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    pd.DataFrame({"x": rng.normal(size=400) + y, "y": y}).to_csv("mixed.csv", index=False)
    for command in ("audit", "fit"):
        text = " ".join(run(command, "mixed.csv", "--target", "y", "--out", command).out.split())
        assert "errors cannot be told from classes that overlap" in text
        assert len(pd.read_csv(f"{command}/suspects.csv")) == 20


def test_no_screen_trains_on_every_row(run):
    command = "fit", "flowers.csv", "--target", "6", "--json", "--out", "again"
    assert json.loads(run(*command).out)["certificate"]["screened"] == len(WRONG)
    assert json.loads(run(*command, "--no-screen").out)["certificate"]["screened"] == 0
