"""The real tables that models are compared on, and the rivals as a careful user would run them."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from rampsvm.io.reading import read_whole
from rampsvm.io.source import ReadOptions
from tests.shared_data import DATA, load_set

# The model was designed on the first list. The second was first run when the design was fixed.
SEEN = [
    *("adult", "churn", "contraceptive", "credit", "diamonds", "flights", "heart", "hpc"),
    *("hypothyroid", "lending", "phoneme", "puma", "satellite", "spambase", "stroke", "wine"),
]
UNSEEN = ["cod_rna", "covertype_15k", "credit-g", "default", "letter", "magic", "splice", "telco"]
_FILES = {"adult": "adult.data", "credit-g": "credit-g.arff"}
_LEAVES, _MOST_ROUNDS, _RATE, _PATIENCE = (7, 31, 127), 1000, 0.05, 50


def load_table(name):
    """A frame of numbers and categoricals, and its labels as codes."""
    if name in _FILES:
        table = read_whole(str(DATA / "files" / _FILES[name]), ReadOptions())[0].X
        for column in table:
            numbers = pd.to_numeric(table[column].astype(object), errors="coerce")
            table[column] = numbers if numbers.notna().all() else table[column].astype(object)
        labels = table.pop(table.columns[-1])
    elif (DATA / f"tables/{name}.parquet").exists():
        table = pd.read_parquet(DATA / f"tables/{name}.parquet")
        labels = table.pop("target")
    else:
        X, labels = load_set(name)
        table = pd.DataFrame(X).add_prefix("x")
    words = table.select_dtypes(exclude="number").columns
    table[words] = table[words].astype(object).fillna("missing").astype(str).astype("category")
    return table, pd.factorize(np.asarray(labels), sort=True)[0]


def split(name, seed, most_rows=3000, most_tested=10_000):
    """Training rows, test rows and their labels. At least a quarter is tested."""
    X, y = load_table(name)
    n_train = min(most_rows, len(y) * 3 // 4)
    sizes = {"train_size": n_train, "test_size": min(len(y) - n_train, most_tested)}
    return train_test_split(X, y, **sizes, stratify=y, random_state=seed)


def tuned_lightgbm(X, y):
    """Leaves and rounds are chosen by the log loss on three folds."""
    import lightgbm

    n_classes = y.max() + 1
    task = {"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {}
    options = {"objective": "binary", "learning_rate": _RATE, "verbose": -1, **task}
    tried = []
    for leaves in _LEAVES:
        curves = lightgbm.cv(
            {**options, "num_leaves": leaves},
            lightgbm.Dataset(X, y),
            _MOST_ROUNDS,
            nfold=3,
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        losses = next(iter(curves.values()))
        tried.append((losses[-1], leaves, len(losses)))
    _, leaves, rounds = min(tried)
    return lightgbm.LGBMClassifier(
        num_leaves=leaves, n_estimators=rounds, learning_rate=_RATE, verbose=-1
    ).fit(X, y)


def lightgbm_500(X, y):
    import lightgbm

    return lightgbm.LGBMClassifier(n_estimators=500, learning_rate=_RATE, verbose=-1).fit(X, y)


def catboost(X, y):
    from catboost import CatBoostClassifier

    categories = list(X.select_dtypes("category").columns)
    model = CatBoostClassifier(cat_features=categories, verbose=False, allow_writing_files=False)
    return model.fit(X, y)


def cleaned_by_cleanlab(X, y, chances):
    """LightGBM, tuned on the rows that cleanlab leaves by these out-of-fold probabilities."""
    from cleanlab.filter import find_label_issues

    kept = ~find_label_issues(y, chances, n_jobs=1)
    return tuned_lightgbm(X[kept], y[kept])
