"""Files as people save them read like the clean one, or are refused with the cause."""

import bz2
import gzip
import lzma
import random
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from shared_data import data_path

from rampsvm.encoding.encoders import TableEncoding
from rampsvm.io.reading import open_source, read_whole
from rampsvm.io.source import ReadOptions

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "price": RNG.normal(500, 2000, 40).round(2),
        "share": RNG.uniform(1, 9, 40).round(3),
        "town": RNG.choice(["Köln", "São Paulo", "Œuilly"], 40),
        "count": RNG.integers(5, 3000, 40),
        "label": RNG.choice(["yes", "no"], 40),
    }
)
TABLE.loc[7, "price"] = np.nan
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",")


def read(tmp_path, content, name="data.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_whole(str(path), ReadOptions(**options))


def assert_reads_as_table(frame, names=True):
    assert not names or list(frame.columns) == list(TABLE.columns)
    ours, clean = TableEncoding.fit(frame), TableEncoding.fit(TABLE)
    np.testing.assert_array_equal(ours.transform(frame), clean.transform(TABLE))
    assert ours.columns[2].levels == ("köln", "são paulo", "œuilly")
    assert ours.columns[3].median == TABLE["count"].median()


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.encode("cp1252"),
    "utf-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "decimal commas": GERMAN,
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands points": TABLE.assign(
        count=[f"{n:,}".replace(",", ".") for n in TABLE["count"]]
    ).to_csv(index=False, sep=";", decimal=","),
    "thousands commas": TABLE.assign(count=[f"{n:,}" for n in TABLE["count"]]).to_csv(index=False),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="NA"),
    "declared delimiter": "sep=;\n" + GERMAN,
    "stray spaces": CLEAN.replace(",", " , "),
    "question marks": TABLE.to_csv(index=False, na_rep="?"),
    "title": "Sales, by town\nExported,2024-05-01\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN + ",,,,\n,,,,\n",
    "groups above the names": "money,,place,,\n" + CLEAN,
    "units": f"{HEADER}\nEUR,%,,pcs,\n{BODY}",
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,12,,99999,\n",
    "footer": CLEAN + "\nSource: our shop\n",
    "repeated header": CLEAN.replace("no\n", f"no\n{HEADER}\n", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(tmp_path, form):
    assert_reads_as_table(read(tmp_path, FORMS[form])[0].X)


@pytest.mark.parametrize("content", [BODY, "A title\n" + BODY, GERMAN.split("\n", 1)[1]])
def test_no_header(tmp_path, content):
    batch, source = read(tmp_path, content)
    assert_reads_as_table(batch.X, names=False)
    assert "no header" in source.description


@pytest.mark.parametrize("header", ["0,1,2,3,4", "2019,2020,town,2021,label"])
def test_numbers_as_names(tmp_path, header):
    assert_reads_as_table(read(tmp_path, f"{header}\n{BODY}")[0].X, names=False)


def test_header_of_words_over_words(tmp_path):
    rows = "".join(f"{'xy'[i % 2]},{'pqr'[i % 3]},{'ab'[i % 5 == 0]}\n" for i in range(30))
    assert len(read(tmp_path, rows)[0].X) == 30
    assert list(read(tmp_path, "u,v,w\n" + rows)[0].X.columns) == ["u", "v", "w"]


def test_row_names_from_r(tmp_path):
    content = TABLE.set_axis([f"s{i}" for i in range(40)]).to_csv(sep="\t", index_label=False)
    assert_reads_as_table(read(tmp_path, content)[0].X.drop(columns="row names"))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("d.csv.gz", gzip.compress),
        ("d.TSV.BZ2", bz2.compress),
        ("d.csv.xz", lzma.compress),
        ("d.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(tmp_path, name, pack):
    packed = pack(CLEAN.encode("cp1252"))
    assert_reads_as_table(read(tmp_path, packed, name)[0].X)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path, packed[:-20], name)


def test_zip_parquet_and_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", CLEAN)
    TABLE.to_parquet(tmp_path / "d.parquet")
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2)
    for name, first_row in (("d.zip", 2), ("d.parquet", 1), ("d.xlsx", 4)):
        frame = read_whole(str(tmp_path / name), ReadOptions())[0].X
        assert_reads_as_table(frame)
        assert frame.index[0] == first_row


def test_two_full_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        TABLE[:20].to_excel(book, sheet_name="Old", index=False)
        TABLE.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(ValueError, match="--sheet: 'Old', 'New'"):
        read_whole(str(tmp_path / "d.xlsx"), ReadOptions())
    assert_reads_as_table(read_whole(str(tmp_path / "d.xlsx"), ReadOptions(sheet="new"))[0].X)


def test_rows_are_numbered_as_in_a_spreadsheet(tmp_path):
    frame = read(tmp_path, 'Title\n\nx,note,y\n1,"two\nlines",a\n\n2,k,b\n3,k,a\n')[0].X
    assert frame.index.tolist() == [4, 6, 7]


def test_what_is_passed_over_is_told(tmp_path):
    content = "Title,,\n,,\nx,y,z\n1,2,a\n,,\n\n3,4\n5,6,a\n7,9,a\nTotal,21,\n,,\n"
    batch, source = read(tmp_path, content)
    assert batch.X.index.tolist() == [4, 7, 8, 9]
    assert [note.split(": ")[1] for note in source.notes] == [f"row {n}." for n in (1, 10, 7, 5)]


def test_first_accent_far_down(tmp_path):
    content = "x,y\n" + "1,plain\n" * 30_000 + "2,é\n"
    for encoding in ("cp1252", "utf-8"):
        assert read(tmp_path, content.encode(encoding))[0].X["y"].iloc[-1] == "é"


def test_encodings_of_random_words(tmp_path):
    rng = random.Random(0)
    alphabets = {"cp1252": "abcdeéüñçßø€", "utf-8": "aé痉百Пщля✅", "utf-16": "aé痉百Пщля"}
    for _ in range(20):
        for encoding, letters in alphabets.items():
            words = [
                "x" + "".join(rng.choices(letters, k=4)) + " é" for _ in range(rng.randint(3, 9))
            ]
            content = "n,word\n" + "".join(f"{i * i},{word}\n" for i, word in enumerate(words))
            assert read(tmp_path, content.encode(encoding))[0].X["word"].tolist() == words


def test_named_encoding(tmp_path):
    content = "x,y\n1,ДЛЯ\n2,щи\n".encode("cp1251")
    assert read(tmp_path, content, encoding="cp1251")[0].X["y"].tolist() == ["ДЛЯ", "щи"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        ("x;y\n1.234;a\n950;b\n", {}, r"row 2, '1.234'.*--decimal"),
        (CLEAN + "1,2,a,3,yes,more\n", {}, "Row 42 has 6 cells"),
        (CLEAN + '1,2,"open,3,yes\n1,2,a,3,yes\n', {}, "Row 42 has a quote"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "not a known"),
        (CLEAN, {"header": 500}, "--header 500"),
        (CLEAN, {"format": "parquet"}, "damaged or of another format"),
        (CLEAN, {"format": "xlsx"}, "not a workbook"),
        (BODY, {"known_columns": ("a", "b")}, "no header and 5 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refusals_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(tmp_path, content, **options)


def test_decimal_option_settles_the_doubt(tmp_path):
    for decimal, median in ((",", 1092), (".", 475.617)):
        frame = read(tmp_path, "x;y\n1.234;a\n950;b\n", decimal=decimal)[0].X
        assert TableEncoding.fit(frame[["x"]]).columns[0].median == pytest.approx(median)


def test_headerless_rows_take_the_training_names(tmp_path):
    known = {"known_columns": ("kind", "a", "b"), "target": "kind"}
    assert read(tmp_path, "1.5,\n", **known)[0].X.to_dict("records") == [{"a": "1.5", "b": ""}]
    assert list(read(tmp_path, "k,1.5,x\n", **known)[0].X.columns) == ["kind", "a", "b"]


def test_batches_are_bounded(tmp_path):
    (tmp_path / "d.csv").write_text(CLEAN + BODY * 3000, encoding="utf-8")
    with open_source(str(tmp_path / "d.csv"), ReadOptions()) as source:
        sizes = [len(batch.X) for batch in source.batches]
    assert sum(sizes) == 40 * 3001
    assert max(sizes) <= 50_000


ARFF = """% A comment
@RELATION shop
@ATTRIBUTE 'net price' INTEGER
@attribute day date "yyyy-MM-dd"
@attribute grade {1,2,3}
@attribute class {'very good', bad}
@data
1.5,2024-01-31,1,'very good'
% Another
?,2024-02-01,3,bad
{0 2, 1 2024-03-01, 3 bad}
"""


def test_arff(tmp_path):
    frame = read(tmp_path, "%\n" * 120 + ARFF, "data.txt")[0].X
    assert frame.index.tolist() == [128, 130, 131]
    assert frame["net price"].tolist() == ["1.5", "", "2"]
    assert frame["grade"].tolist() == ["1", "3", "1"]
    kinds = [column.kind for column in TableEncoding.fit(frame).columns]
    assert kinds == ["number", "date", "category", "category"]
    with pytest.raises(ValueError, match=r"Line 12 .*bad nominal value"):
        read(tmp_path, ARFF + "1,2024-01-01,1,fair\n", "data.arff")


LIBSVM = "\ufeff# made by hand\r\n+1 qid:3 1:0.5 4:-2 # first\r\n\r\n-1\r\n-1 2:1e3\r\n"


def test_libsvm(tmp_path):
    batch = read(tmp_path, LIBSVM, "data")[0]
    assert batch.X.toarray().tolist() == [[0.5, 0, 0, -2], [0, 0, 0, 0], [0, 1000, 0, 0]]
    assert batch.labels.to_dict() == {2: "+1", 4: "-1", 5: "-1"}
    assert batch.labels.attrs["index_base"] == 1


def test_libsvm_index_base_is_not_guessed_again(tmp_path):
    assert read(tmp_path, "a 0:7 1:8\nb 1:9\n", "data")[0].labels.attrs["index_base"] == 0
    assert read(tmp_path, "b 1:9\n", "data", index_base=0)[0].X.toarray().tolist() == [[0, 9]]
    batch, source = read(tmp_path, "a 0:7 1:8\n", "data", index_base=1)
    assert batch.X.toarray().tolist() == [[8]]
    assert "Index 0" in source.notes[0]


@pytest.mark.parametrize(
    "line",
    ["1 1:nan", "1 1:inf", "1 2:1 2:3", "1 3:1 2:1", "1 x", "1 -1:2", "1 99999999999:1", "1,2 1:1"],
)
def test_libsvm_errors_give_the_line(tmp_path, line):
    with pytest.raises(ValueError, match="Line 72 "):
        read(tmp_path, "1 1:1 2:2\n" * 70 + f"\n{line}\n" + "0 1:2\n" * 9, "data")


def test_times_of_day_are_not_libsvm(tmp_path):
    assert read(tmp_path, "day\tat\n" + "mon\t10:30\ntue\t11:15\n" * 5, "d.tsv")[1].format == "CSV"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("adult.data", (32561, 15)),
        ("penguins.csv", (344, 8)),
        ("credit-g.arff", (1000, 21)),
        ("vote.arff", (435, 17)),
        ("heart_scale", (270, 13)),
        ("svmguide1.t", (4000, 4)),
    ],
)
def test_real_files(name, shape):
    assert read_whole(str(data_path(f"files/{name}")), ReadOptions())[0].X.shape == shape


def mutated(content, rng):
    pieces = re.findall(rb"\w+|\W", content)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(pieces))
        junk = rng.choice([*(bytes([c]) for c in b"\0\xff\n\r\"',;:{}%@#?\t -.e\\"), b"9" * 400])
        pieces[at : at + rng.choice([0, 1, 1, 5])] = [rng.choice([junk, b"", rng.choice(pieces)])]
    damaged = b"".join(pieces)
    return damaged[: rng.randrange(len(damaged) + 1)] if rng.random() < 0.2 else damaged


@pytest.mark.parametrize(
    ("name", "content"),
    [("d.csv", CLEAN[:300]), ("d.csv", GERMAN[:200]), ("d.arff", ARFF), ("d", LIBSVM)],
    ids=["commas", "semicolons", "arff", "libsvm"],
)
def test_damaged_files_are_read_or_refused(tmp_path, name, content):
    rng = random.Random(0)
    for _ in range(120):
        try:
            batch = read(tmp_path, mutated(content.encode(), rng), name)[0]
            if batch.labels is None:
                assert np.isfinite(TableEncoding.fit(batch.X).transform(batch.X).sum())
        except ValueError as error:
            message = str(error)
            assert re.match(rf"{re.escape(str(tmp_path))}.*: [A-Z]|No column|The dates", message)
