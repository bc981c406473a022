"""What all the format's records share.

The records' names and fields are a promise to users. The classes that they hold may change
freely: to follow a renamed attribute, keep the file's name in `msgspec.field(name=...)`.
"""

from typing import Annotated, Any, ClassVar, Self, TypeAlias

import msgspec
import numpy as np
from sklearn.utils.validation import check_is_fitted

from rampsvm.io.model_file.errors import require, unknown
from rampsvm.io.model_file.values import NotSaved, Unstorable, ValueWriter

Int: TypeAlias = Annotated[int, msgspec.Meta(gt=-(1 << 63), le=(1 << 63) - 1)]
Array: TypeAlias = Any  # whose type and shape `check` sees to


def _tag(class_name: str) -> str:
    return class_name.removesuffix("Record")


class Record(msgspec.Struct, tag=_tag, tag_field="$", forbid_unknown_fields=True, kw_only=True):
    """msgspec checks the fields' types, and `check` what must hold between them."""

    holds: ClassVar[Any]

    @classmethod
    def of(cls, value: Any) -> Self:
        """The values inside it are made records when they are written."""
        return cls(**{name: getattr(value, name) for name in cls.__struct_fields__})

    def check(self) -> None:
        """Compiled loops check no bounds, so this does."""

    def build(self) -> Any:
        return self.holds(**{name: built(getattr(self, name)) for name in self.__struct_fields__})


def built(value: Any) -> Any:
    """With each record in it replaced by what it holds."""
    if isinstance(value, tuple | list):
        return type(value)(map(built, value))
    if isinstance(value, dict):
        return {key: built(item) for key, item in value.items()}
    return value.build() if isinstance(value, Record) else value


class NotSavedRecord(Record):
    holds = NotSaved
    description: str


class EstimatorRecord(Record, kw_only=True):
    options: dict[str, Any]
    classes_: Array

    @classmethod
    def of(cls, value: Any) -> Self:
        check_is_fitted(value)
        options = {name: _plain(option) for name, option in value.get_params(deep=False).items()}
        state = {"options": options, **cls.derived_fields(value)}
        rest = {name: getattr(value, name) for name in cls.__struct_fields__ if name not in state}
        return cls(**state, **rest)

    @classmethod
    def derived_fields(cls, estimator: Any) -> dict[str, Any]:
        """Those that are not simply the estimator's attributes."""
        return {}

    def check_classes(self, count: int) -> None:
        classes = self.classes_
        require(type(classes) is np.ndarray and classes.shape == (count,), "the wrong classes")
        plain = all(isinstance(label, str | int | float) for label in classes)
        require(classes.dtype != object or plain, "a class is neither text nor a number")

    def estimator(self, attributes: tuple[str, ...]) -> Any:
        """With its options, and these of the fields."""
        estimator = self.holds()
        if strange := self.options.keys() - estimator.get_params(deep=False).keys():
            raise unknown(f"{self.holds.__name__} has an option {min(strange)!r:.40}")
        vars(estimator).update(built(self.options | {n: getattr(self, n) for n in attributes}))
        return estimator


def _plain(option: Any) -> Any:
    """The option, or only its name if it is an object such as a scorer or a splitter."""
    if isinstance(option, NotSaved):
        return option
    try:
        ValueWriter().write(option)
    except Unstorable:
        return NotSaved(getattr(option, "__name__", type(option).__name__))
    return option


def is_array(value: Any, shape: tuple[int, ...] | None, *dtypes: Any) -> bool:
    """Finite, of this shape (None for any) and of one of these types (by default float64)."""
    return (
        type(value) is np.ndarray
        and shape in (None, value.shape)
        and value.dtype in (dtypes or (np.float64,))
        and bool(np.isfinite(value).all())
    )


def are_rows(rows: Any, n_rows: int, dtype: Any = np.intp) -> bool:
    if not is_array(rows, None, dtype) or rows.ndim != 1:
        return False
    return bool(not len(rows) or 0 <= rows.min() <= int(rows.max()) < n_rows)
