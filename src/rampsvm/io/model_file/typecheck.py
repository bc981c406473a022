"""Whether a value from a file is what an annotation promises."""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np


@cache
def checker(annotation: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda value: True
    if annotation is int:
        return lambda value: type(value) is int and abs(value) < 1 << 63
    if annotation is float:
        return lambda value: type(value) is float or checker(int)(value)
    if origin is None:
        return lambda value: type(value) is annotation
    if origin is Literal:
        return lambda value: type(value) is str and value in arguments
    if origin is np.ndarray or hasattr(origin, "__value__"):  # NDArray, in old and new NumPy
        scalar = get_args(arguments[1])[0] if origin is np.ndarray else arguments[0]
        return lambda value: type(value) is np.ndarray and scalar in (Any, value.dtype.type)
    checks = [checker(argument) for argument in arguments if argument is not ...]
    if origin in (Union, UnionType):
        return lambda value: any(check(value) for check in checks)
    if origin is dict:
        keys, values = checks
        return lambda value: (
            type(value) is dict and all(map(keys, value)) and all(map(values, value.values()))
        )
    if origin is list or arguments[-1] is ...:
        return lambda value: type(value) is origin and all(map(checks[0], value))
    if origin is tuple:
        return lambda value: (
            type(value) is tuple
            and len(value) == len(checks)
            and all(check(item) for check, item in zip(checks, value, strict=True))
        )
    raise TypeError(f"The model file cannot hold {annotation}.")
