"""False alarms of the guard against leaks on real tables, and the planted leaks that it finds.

python -m benchmarks.giveaways DATA_FOLDER
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.io import arff
from sklearn import datasets

from rampsvm.audit.features import as_numbers
from rampsvm.audit.giveaways import find_giveaways, names_of

MOST_ROWS = 10_000


def real_tables(folder):
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for path in sorted(folder.glob("*.npz")):
        saved = np.load(path)
        if "X" in saved:
            yield path.name, saved["X"], saved["y"]
        else:
            parts = saved["X_data"], saved["X_indices"], saved["X_indptr"]
            yield path.name, sp.csr_matrix(parts, shape=tuple(saved["X_shape"])), saved["y"]
    for path in sorted(folder.glob("tables/*.parquet")):
        frame = pd.read_parquet(path)
        if frame.target.nunique() < 100:
            yield path.name, frame.drop(columns="target"), frame.target
    for name in ("heart_scale", "svmguide1"):
        yield name, *datasets.load_svmlight_file(folder / "files" / name)
    for path in sorted(folder.glob("files/*.arff")):
        frame = pd.DataFrame(arff.loadarff(path)[0])
        frame = frame.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
        yield path.name, frame.iloc[:, :-1], frame.iloc[:, -1]
    frame = pd.read_csv(folder / "files/penguins.csv")
    yield "penguins", frame.drop(columns="species"), frame.species
    frame = pd.read_csv(folder / "files/adult.data", header=None)
    yield "adult.data", frame.iloc[:, :-1], frame.iloc[:, -1]


def planted(X, spans, column):
    stack = np.column_stack([X, column]) if not sp.issparse(X) else sp.hstack([X, column[:, None]])
    stack = stack.tocsr() if sp.issparse(X) else stack
    return stack, {**spans, "leak": slice(X.shape[1], X.shape[1] + 1)}


def main(folder):
    rng, tally, n_tables = np.random.default_rng(0), defaultdict(list), 0
    for name, table, y in real_tables(folder):
        rows = rng.permutation(len(y))[:MOST_ROWS]
        X, spans, _ = as_numbers(table.iloc[rows] if hasattr(table, "iloc") else table[rows], True)
        truth = np.unique(np.asarray(y)[rows], return_inverse=True)[1]
        n_classes, start = truth.max() + 1, time.process_time()
        alarms = names_of(find_giveaways(X, truth, spans))
        seconds, missed = time.process_time() - start, []
        tally["0% wrong: alarm with no leak"].append(bool(alarms))
        codes = rng.permutation(n_classes).astype(float)
        for noise in (0.02, 0.08, 0.15):
            moves = (rng.random(len(truth)) < noise) * rng.integers(1, n_classes, len(truth))
            given = (truth + moves) % n_classes
            outcomes = {"alarm with no leak": bool(find_giveaways(X, given, spans))}
            for kind, source in (("true", truth), ("given", given)):
                leaky, leaky_spans = planted(X, spans, codes[source])
                found = [
                    g for g in find_giveaways(leaky, given, leaky_spans) if "leak" in g.columns
                ]
                outcomes[f"copy of the {kind} labels found"] = bool(found)
                outcomes[f"copy of the {kind} labels left out"] = any(g.is_copy for g in found)
            for what, outcome in outcomes.items():
                tally[f"{noise:.0%} wrong: {what}"].append(outcome)
                if outcome != ("found" in what or "given" in what):
                    missed.append(f"{noise:.0%} {what}: {outcome}")
        n_tables += 1
        print(f"{name:28} {seconds:.3f} s", *alarms, *missed, sep=" | ", flush=True)
    for what, outcomes in tally.items():
        print(f"{what}: {sum(outcomes)} of {n_tables}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
