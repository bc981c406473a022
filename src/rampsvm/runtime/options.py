"""What each option may be, and the error that says so."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class OptionError(ValueError, TypeError):
    """Both, as in scikit-learn."""


class Allowed(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def number(description: str, test: Callable[[Any], bool], kind: type = Real) -> Allowed:
    return Allowed(description, lambda value: isinstance(value, kind) and test(value))


def whole(least: int) -> Allowed:
    return number(f"an int from {least} up", lambda value: value >= least, Integral)


def one_of(*names: str) -> Allowed:
    description = f"a str among {{{', '.join(map(repr, names))}}}"
    return Allowed(description, lambda value: isinstance(value, str) and value in names)


def instance(description: str, *kinds: type) -> Allowed:
    return Allowed(description, lambda value: isinstance(value, kinds))


NONE = instance("None", type(None))
FLAG = instance("a bool", bool, np.bool_)
FUNCTION = Allowed("a callable", callable)
VALUES = Allowed("an array", lambda value: hasattr(value, "__len__") and not np.isscalar(value))
FINITE = number("a finite float", math.isfinite)
POSITIVE = number("a finite float above 0", lambda value: 0 < value < math.inf)
POSITIVE_OR_INFINITE = number("a float above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a finite float from 0 up", lambda value: 0 <= value < math.inf)
SEED = number("an int from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32, Integral)
RANDOM_STATE = SEED | instance("a RandomState", np.random.RandomState) | NONE
THREADS = number("an int other than 0", bool, Integral) | NONE


def check_options(owner: str, values: Mapping[str, Any], rules: Mapping[str, Allowed]) -> None:
    """Values that have no rule pass."""
    for name, value in values.items():
        if name in rules and not rules[name].accepts(value):
            raise OptionError(
                f"The {name!r} parameter of {owner} must be {rules[name].description}. "
                f"Got {value!r} instead."
            )
