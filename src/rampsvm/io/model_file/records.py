"""Estimators, and the frozen dataclasses inside them, as the records of `schema`."""

from dataclasses import MISSING, fields, replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from rampsvm.io.model_file import schema
from rampsvm.io.model_file.consistency import check_record
from rampsvm.io.model_file.errors import ModelFileError, damaged, require
from rampsvm.io.model_file.typecheck import checker
from rampsvm.io.model_file.values import NotSaved, Unstorable, ValueReader, ValueWriter


def _record_of(value: Any) -> str | None:
    name = type(value).__name__
    return name if name in schema.RECORDS and type(value) is schema.class_of(name) else None


class Writer(ValueWriter):
    def __init__(self, keep_support_vectors: bool) -> None:
        super().__init__()
        self._keep_support_vectors = keep_support_vectors

    def write_model(self, model: Any) -> Any:
        if _record_of(model) not in schema.ESTIMATORS:
            kind = f"{type(model).__module__}.{type(model).__qualname__}"
            raise TypeError(
                f"The model file cannot hold a {kind}; it holds rampsvm's own "
                f"{', '.join(schema.ESTIMATORS)}. Pickle anything else."
            )
        return self.write(model)

    def write_record(self, value: Any) -> Any:
        if (record := _record_of(value)) is None:
            return super().write_record(value)
        state = self._estimator_state(value) if record in schema.ESTIMATORS else vars(value)
        names = [name for name in schema.fields_of(record) if name in state]
        return {"$": record} | {name: self.write(state[name]) for name in names}

    def _estimator_state(self, model: Any) -> Any:
        check_is_fitted(model)
        options = model.get_params(deep=False)
        state = vars(model) | {"options": {name: _plain(value) for name, value in options.items()}}
        if _record_of(model) not in schema.MACHINES:
            return state
        predictor = model._fitted()
        if callable(function := predictor.kernel.function):
            name = getattr(function, "__name__", type(function).__name__)
            raise ValueError(
                f"The model file holds no code, so it cannot hold the callable kernel {name}. "
                "Fit with kernel='precomputed', or pickle the model."
            )
        if predictor.coef is not None and not self._keep_support_vectors:
            predictor = replace(predictor, support_vectors=predictor.support_vectors[:0])
        # Each w and each binary certificate is stored once.
        return state | {
            "predictor": predictor,
            "parts_": tuple(replace(part, coef=None) for part in model.parts_),
            "certificate_": replace(model.certificate_, parts=()),
        }


def _plain(option: Any) -> Any:
    """The option, or a stand-in if it is an object such as a scorer or a splitter."""
    try:
        ValueWriter().write(option)
    except Unstorable:
        return NotSaved(getattr(option, "__name__", type(option).__name__))
    return option


class Reader(ValueReader):
    def read_model(self, node: Any) -> Any:
        model = self.read(node)
        require(_record_of(model) in schema.ESTIMATORS, "it holds no model")
        return model

    def read_record(self, kind: str, state: dict[str, Any]) -> Any:
        if kind not in schema.RECORDS:
            raise damaged(f"a malformed or unknown {kind!r:.40}")
        types = schema.fields_of(kind)
        for name, value in state.items():
            if name not in types:
                raise _unknown(f"{kind} has a field {name!r:.40}")
            if not checker(types[name])(value):
                raise damaged(f"{kind}.{name} has the wrong type")
        build = schema.class_of(kind)
        if kind in schema.ESTIMATORS:
            required = types.keys() - schema.OPTIONAL
        else:
            required = {f.name for f in fields(build) if f.default is f.default_factory is MISSING}
        if absent := required - state.keys():
            raise damaged(f"{kind} lacks {', '.join(sorted(absent))}")
        record = _estimator(build, state) if kind in schema.ESTIMATORS else build(**state)
        check_record(kind, record)
        if kind in schema.MACHINES:
            _share_with_parts(record)
        return record


def _unknown(what: str) -> ModelFileError:
    return ModelFileError(f"it is damaged, or from a newer release ({what} that this one lacks)")


def _estimator(build: Any, state: dict[str, Any]) -> Any:
    model, options = build(), state.pop("options")
    if unknown := options.keys() - model.get_params(deep=False).keys():
        raise _unknown(f"{build.__name__} has an option {min(unknown)!r:.40}")
    if "predictor" in state:
        state["_predictor"] = state.pop("predictor")
    vars(model).update(options | state)
    return model


def _share_with_parts(model: Any) -> None:
    if (coef := model._predictor.coef) is not None:
        pairs = zip(model.parts_, coef, strict=True)
        model.parts_ = tuple(replace(part, coef=row) for part, row in pairs)
    if len(model.parts_) > 1:
        parts = tuple(part.certificate for part in model.parts_)
        model.certificate_ = replace(model.certificate_, parts=parts)
