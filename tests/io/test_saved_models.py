"""Files saved by each release must open, whole, in this one.

To add this release's: `PYTHONPATH=tests python tests/io/test_saved_models.py`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sample_models import KINDS, fitted, rows_for

import rampsvm

FOLDER = Path(__file__).parent / "saved_models"
FILES = sorted(FOLDER.glob("*/*.rampsvm"))
METHODS = ("raw_decision_function", "decision_function", "predict_proba")
ATTRIBUTES = ("classes_", "support_", "outliers_", "intercept_", "n_iter_", "feature_names_in_")
ATTRIBUTES += ("C_", "margin_", "best_params_", "best_score_", "costs_", "notes_")


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def answers(model, rows):
    X = pd.DataFrame(rows["table"]) if "table" in rows else np.array(rows["matrix"])
    X = sp.csr_matrix(X) if rows["sparse"] else X
    exact = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    exact |= {"kind": type(model).__name__, "predict": model.predict(X)}
    exact |= {"status": model.certificate_.status, "objective": model.certificate_.objective}
    exact |= {f"option {name}": repr(value) for name, value in model.get_params().items()}
    scores = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    return as_json(exact), as_json(scores)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name} {path.stem}")
def test_a_released_file_opens_and_answers_as_it_did(path):
    then = json.loads(path.with_suffix(".json").read_text())
    exact, scores = answers(rampsvm.load(path), then["rows"])
    assert {name: exact[name] for name in then["exact"]} == then["exact"]
    for name, values in then["scores"].items():
        assert_allclose(scores[name], values, rtol=1e-9, atol=1e-9)


def test_each_kind_of_model_has_a_file():
    assert {path.stem for path in FILES} >= set(KINDS)


def add_this_release():
    (folder := FOLDER / rampsvm.__version__).mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        if (path := folder / f"{kind}.rampsvm").exists():
            continue
        X = rows_for(kind)[:10]
        rows = {"sparse": sp.issparse(X)}
        if isinstance(X, pd.DataFrame):
            rows["table"] = X.to_dict("list")
        else:
            rows["matrix"] = (X.toarray() if sp.issparse(X) else X).tolist()
        exact, scores = answers(fitted(kind), rows)
        rampsvm.save(fitted(kind), path)
        record = {"rows": rows, "exact": exact, "scores": scores}
        path.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    add_this_release()
