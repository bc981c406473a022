"""A model as a JSON document of records, and back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from rampsvm.io.model_file import svm_records
from rampsvm.io.model_file.errors import damaged, require, unknown
from rampsvm.io.model_file.records import EstimatorRecord, Record
from rampsvm.io.model_file.values import ValueReader, ValueWriter
from rampsvm.models.decision import DecisionFunction


def record_types() -> Iterator[type[Record]]:
    yield from svm_records.RECORDS
    from rampsvm.io.model_file import table_records  # loading an SVC should not wait for pandas

    yield from table_records.RECORDS


def _record_type(value: Any) -> type[Record] | None:
    return next((record for record in record_types() if record.holds is type(value)), None)


class Writer(ValueWriter):
    def __init__(self, keep_support_vectors: bool) -> None:
        super().__init__()
        self._keep_support_vectors = keep_support_vectors

    def write_model(self, model: Any) -> Any:
        if not issubclass(_record_type(model) or Record, EstimatorRecord):
            names = (r.holds.__name__ for r in record_types() if issubclass(r, EstimatorRecord))
            kind = f"{type(model).__module__}.{type(model).__qualname__}"
            raise TypeError(
                f"The model file cannot hold a {kind}; it holds rampsvm's own "
                f"{', '.join(names)}. Pickle anything else."
            )
        return self.write(model)

    def write_record(self, value: Any) -> Any:
        if (record_type := _record_type(value)) is None:
            return super().write_record(value)
        is_linear = isinstance(value, DecisionFunction) and value.coef is not None
        if is_linear and not self._keep_support_vectors:
            value = replace(value, support_vectors=value.support_vectors[:0])
        values = msgspec.structs.astuple(record_type.of(value))
        fields = zip(record_type.__struct_encode_fields__, values, strict=True)
        written = {name: self.write(item) for name, item in fields if item is not msgspec.UNSET}
        return {"$": record_type.__struct_config__.tag} | written


class Reader(ValueReader):
    def read_model(self, node: Any) -> Any:
        record = self.read(node)
        require(isinstance(record, EstimatorRecord), "it holds no model")
        return record.build()

    def read_record(self, kind: str, state: dict[str, Any]) -> Record:
        record_type = next((r for r in record_types() if r.__struct_config__.tag == kind), None)
        if record_type is None:
            raise damaged(f"a malformed or unknown {kind!r:.40}")
        if strange := state.keys() - set(record_type.__struct_encode_fields__):
            raise unknown(f"{kind} has a field {min(strange)!r:.40}")
        try:
            record = msgspec.convert(state, record_type)
        except (msgspec.ValidationError, IndexError) as error:  # an array in place of a record
            raise damaged(f"{kind}: {error}") from None
        record.check()
        return record
