"""Files that are damaged, foreign or altered by hand. RAMPSVM_FUZZ multiplies the random trials."""

import json
import os
import pickle
import re
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sample_models import KINDS, fitted, rows_for

from rampsvm import load, save
from rampsvm.io.model_file import ModelFileError, archive

EFFORT = int(os.environ.get("RAMPSVM_FUZZ", "1"))
ODD_VALUES = [
    *(None, True, False, "", "ovr", "linear", "precomputed", "<f4", "<i4", "|O", "os.system"),
    *(-1, 0, 1, 2, 3, 8, 2**31 - 1, 2**31, 2**62, 2**63, 10**400, -0.5, 1e308, 1e-320, np.nan),
    *([], [[]], [0], [0, 0], [2**40, 0], [1, 1, 1], {}, {"$": []}, {"$": "SVC"}),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rampsvm"


def members_of(kind, path):
    save(fitted(kind), path)
    with zipfile.ZipFile(path) as file:
        return json.loads(file.read("model.json")), bytearray(file.read("arrays.bin"))


def pack(path, document, arrays, **options):
    """With checksums that hold, so that only the loader's own checks stand in the way."""
    with zipfile.ZipFile(path, "w", **options) as file:
        file.writestr("model.json", document if isinstance(document, str) else json.dumps(document))
        file.writestr("arrays.bin", bytes(arrays))


def test_every_truncation_is_refused(path):
    save(fitted("svc-precomputed"), path)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ModelFileError, match=r"model\.rampsvm.*(cut short|not a rampsvm)"):
            load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    model, X = fitted("svc-calibrated"), rows_for("svc-calibrated")
    save(model, path)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            loaded = load(path)
        except ModelFileError:
            refused += 1
        else:
            assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert refused > len(whole) - 300  # ZIP's dates and the like


class Announces:
    def __reduce__(self):
        return pytest.fail, ("the file's code was run",)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps(Announces())])
def test_another_kind_of_file_is_named_as_such(content, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="not a rampsvm model file"):
        load(path)


def test_another_zip_file_is_named_as_such(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.array([Announces()]))
    with pytest.raises(ModelFileError, match="not a rampsvm model file"):
        load(tmp_path / "other.npz")


def test_a_newer_file_asks_for_an_upgrade(path):
    pack(
        path, {"format": "rampsvm-model", "version": archive.VERSION + 1, "written_by": "9.1"}, b""
    )
    with pytest.raises(ModelFileError, match=r"newer format .* 9\.1.*Upgrade"):
        load(path)


@pytest.mark.parametrize("where", ["field", "option"])
def test_an_unknown_field_is_not_passed_over(where, path):
    document, arrays = members_of("svc", path)
    if where == "field":
        document["model"]["predict"] = 1
    else:
        document["model"]["options"]["items"].append(["predict", 1])
    pack(path, document, arrays)
    with pytest.raises(ModelFileError, match=f"newer release.*{where} 'predict'"):
        load(path)


def claim_two_gigabytes(path, document, arrays):
    pack(path, document, arrays)
    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, data.rindex(b"PK\x01\x02") + 20, 2**31 - 1, 2**31 - 1)
    path.write_bytes(data)


def with_model(model):
    return lambda path, document, arrays: pack(path, document | {"model": model}, bytes(80_000))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda p, d, a: pack(p, d, bytes(10**7), compression=zipfile.ZIP_DEFLATED), "compressed"),
        (claim_two_gigabytes, "false size"),
        (lambda p, d, a: pack(p, "[" * 100_000, a), "nested too deeply"),
        (with_model({"$": "array", "dtype": "<f8", "shape": [10**6] * 2, "offset": 0}), "outside"),
        (
            with_model([{"$": "array", "dtype": "<f8", "shape": [10**4], "offset": 0}] * 9),
            "outside",
        ),
        (with_model({"$": "texts", "items": ["x" * 30_000] + [""] * 30_000}), "too much text"),
    ],
)
def test_a_small_file_cannot_take_much_memory(make, named, path):
    make(path, *members_of("svc", path))
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=named):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["MOST_JSON_BYTES", "MOST_ARRAY_BYTES"])
def test_a_file_past_the_limits_is_neither_written_nor_read(limit, path, monkeypatch):
    save(fitted("svc"), path)
    monkeypatch.setattr(archive, limit, 100)
    for use in (load, lambda path: save(fitted("svc"), path)):
        with pytest.raises(ModelFileError, match=r"too large.*limit of 100"):
            use(path)


@pytest.mark.parametrize(
    ("route", "place", "value"),
    [
        (["support_vectors", "indices"], 0, -1),
        (["support_vectors", "indices"], -1, 4),
        (["support_vectors", "indptr"], 1, 10**6),
        (["support_vectors", "data"], 0, np.nan),
        (["n_support"], 0, 1000),
        (["support"], 0, 60),
        (["dual_coef"], 0, np.inf),
    ],
)
def test_values_that_a_compiled_loop_would_trust_are_checked(route, place, value, path):
    document, arrays = members_of("svc-sparse-poly", path)
    node = document["model"]["predictor"]
    for step in route:
        node = node[step]
    view_of(node, arrays)[place] = value
    pack(path, document, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)


def view_of(node, arrays):
    return np.frombuffer(arrays, node["dtype"], np.prod(node["shape"], dtype=int), node["offset"])


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def mutate(document, arrays, rng):
    def pick(items):
        return items[rng.integers(len(items))]

    places = list(places_in(document))
    parent, key = pick(places)
    move = rng.random()
    if move < 0.1:
        del parent[key]
    elif move < 0.45:
        parent[key] = pick(ODD_VALUES)
    elif move < 0.75:
        alike = [node[k] for node, k in places if type(node[k]) is type(parent[key])]
        parent[key] = json.loads(json.dumps(pick(alike)))
    else:
        nodes = [node for node, k in places if k == "offset" and all(node["shape"])]
        values = view_of(pick(nodes), arrays)
        odd = (
            [np.nan, np.inf, 0, -1, 3e38] if values.dtype.kind == "f" else [-1, 0, 1, 5, 2**31 - 1]
        )
        values[rng.integers(len(values))] = np.array(pick(odd)).astype(values.dtype)


def use(model, X):
    assert str(model.certificate_)
    try:
        for rows in (X, X[:1]):
            assert model.predict(rows).shape == rows.shape[:1]
        model.raw_decision_function(X)
    except ValueError as error:  # the rows may not suit this other model
        if not re.search("overflow|column|feature|break_ties", str(error)):
            raise


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_an_altered_file_is_refused_or_gives_a_model_that_can_be_used(kind, path):
    document, arrays = members_of(kind, path)
    text, X, rng, refused = json.dumps(document), rows_for(kind), np.random.default_rng(0), 0
    for _ in range(120 * EFFORT):
        mutate(document := json.loads(text), changed := arrays.copy(), rng)
        pack(path, document, changed)
        try:
            model = load(path)
        except ModelFileError:
            refused += 1
            continue
        use(model, X)
    assert 40 * EFFORT < refused < 120 * EFFORT
