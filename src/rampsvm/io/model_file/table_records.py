"""The records of a `TableClassifier`."""

import math
from typing import Any

import numpy as np
from msgspec import UNSET

from rampsvm.encoding.cells import DateOrder
from rampsvm.encoding.columns import CategoryColumn, IgnoredColumn, NumberColumn, TextColumn
from rampsvm.encoding.encoders import SparseEncoding, TableEncoding
from rampsvm.io.model_file.errors import require
from rampsvm.io.model_file.records import Array, EstimatorRecord, Int, Record, are_rows, is_array
from rampsvm.io.model_file.svm_records import RampSVCRecord
from rampsvm.tables.assessment import Assessment
from rampsvm.tables.classifier import TableClassifier
from rampsvm.tables.examples import ColumnRoles
from rampsvm.tables.metrics import Score
from rampsvm.warping.warp import Warp


class RolesRecord(Record):
    holds = ColumnRoles
    columns: tuple[str, ...] = ()
    target: str | None = None
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    dropped: tuple[str, ...] = ()


class NumberColumnRecord(Record, kw_only=True):
    holds = NumberColumn
    name: str
    note: str = ""
    unit: str = ""
    is_date: bool = False
    date_order: DateOrder | None = None
    median: float
    spread: float
    centre: float
    scale: float
    floor: float
    ceiling: float
    clips: bool
    marks_missing: bool

    def check(self) -> None:
        finite = all(map(math.isfinite, (self.median, self.spread, self.centre, self.scale)))
        ordered = self.scale > 0 and self.spread >= 0 and self.floor <= self.ceiling
        require(finite and ordered, "a number column's scale is out of range")


class CategoryColumnRecord(Record, kw_only=True):
    holds = CategoryColumn
    name: str
    note: str = ""
    levels: tuple[str, ...]
    spellings: tuple[tuple[str, ...], ...]
    pools_rare: bool

    def check(self) -> None:
        require(len(set(self.levels)) == len(self.levels) == len(self.spellings), "bad levels")


class TextColumnRecord(Record, kw_only=True):
    holds = TextColumn
    name: str
    note: str = ""
    words: tuple[str, ...]
    weights: tuple[float, ...]

    def check(self) -> None:
        positive = all(0 < weight < math.inf for weight in self.weights)
        require(positive and len(self.words) == len(self.weights), "bad word weights")


class IgnoredColumnRecord(Record):
    holds = IgnoredColumn
    name: str
    note: str
    is_identifier: bool = False


class TableEncodingRecord(Record):
    holds = TableEncoding
    columns: tuple[NumberColumnRecord | CategoryColumnRecord | TextColumnRecord, ...]
    ignored: tuple[IgnoredColumnRecord, ...]

    @property
    def width(self) -> int:
        return sum(column.build().width for column in self.columns)

    def check(self) -> None:
        names = {column.name for column in self.columns}
        require(0 < len(names) == len(self.columns), "columns are missing or repeated")


class SparseEncodingRecord(Record):
    holds = SparseEncoding
    kept: Array
    scale: Array
    largest: Array
    dense: bool
    index_base: Int = 1

    @property
    def width(self) -> int:
        return len(self.kept)

    def check(self) -> None:
        kept = self.kept
        require(are_rows(kept, 1 << 62) and len(kept) and (np.diff(kept) > 0).all(), "bad indices")
        shapes = is_array(self.scale, kept.shape) and is_array(self.largest, kept.shape)
        require(shapes and self.scale.min() > 0 and self.index_base in (0, 1), "bad scales")


class WarpRecord(Record):
    holds = Warp
    kept: Array
    starts: Array
    knots: Array
    values: Array

    def check(self) -> None:
        kept, starts, knots = self.kept, self.starts, self.knots
        require(are_rows(kept, 1 << 62) and len(kept) and (np.diff(kept) > 0).all(), "bad indices")
        spans = is_array(starts, (len(kept) + 1,), np.intp) and starts[0] == 0
        require(spans and (starts[1:] > starts[:-1]).all(), "a bad warp")
        shape = (int(starts[-1]),)
        require(is_array(knots, shape) and is_array(self.values, shape), "a bad warp")
        require(np.delete(knots[1:] > knots[:-1], starts[1:-1] - 1).all(), "a warp's knots fall")


class ScoreRecord(Record):
    holds = Score
    value: float
    low: float
    high: float


class AssessmentRecord(Record):
    holds = Assessment
    metric: str
    rows: Int
    scheme: str
    score: ScoreRecord
    confusion: Array
    rivals: dict[str, ScoreRecord]
    ramp: ScoreRecord | None = None
    hinge: ScoreRecord | None = None
    ramp_gain: ScoreRecord | None = None

    def check(self) -> None:
        require(is_array(self.confusion, None), "a bad confusion matrix")


class TableClassifierRecord(EstimatorRecord, kw_only=True):
    holds = TableClassifier
    roles_: RolesRecord
    encoding_: TableEncodingRecord | SparseEncodingRecord
    warp_: WarpRecord | None = None
    model_: RampSVCRecord
    costs_: Array
    assessment_: AssessmentRecord | None
    notes_: tuple[str, ...]

    def check(self) -> None:
        svm, n_classes = self.model_, getattr(self.classes_, "size", 0)
        self.check_classes(n_classes)
        known = are_rows(svm.classes_, n_classes, np.int64) or are_rows(
            svm.classes_, n_classes, np.int32
        )
        require(known, "the SVM has other classes")
        width = self.encoding_.width
        if self.warp_ is not None:
            require(self.warp_.kept[-1] < width, "the warp has other columns")
            width = len(self.warp_.kept)
        suits = svm.n_features_in_ == width and svm.feature_names_in_ is UNSET
        require(
            suits and svm.predictor.kernel.function != "precomputed", "the SVM has other columns"
        )
        calibrated = svm.options.get("probability") and svm.calibration_ is not None
        require(calibrated, "the SVM is not calibrated")
        require(self.costs_ is None or is_array(self.costs_, (n_classes, n_classes)), "bad costs")
        require(isinstance(self.options.get("metric"), str | None), "a bad metric")
        require(isinstance(self.options.get("costs"), dict | None), "bad costs")

    def build(self) -> Any:
        return self.estimator(tuple(name for name in self.__struct_fields__ if name != "options"))


RECORDS = (
    TableClassifierRecord,
    RolesRecord,
    NumberColumnRecord,
    CategoryColumnRecord,
    TextColumnRecord,
    IgnoredColumnRecord,
    TableEncodingRecord,
    SparseEncodingRecord,
    WarpRecord,
    ScoreRecord,
    AssessmentRecord,
)
