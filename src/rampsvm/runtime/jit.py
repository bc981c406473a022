"""The one place that says how loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from rampsvm.runtime.compile_cache import CompileCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    if function.__qualname__.isidentifier():  # closures share a name, but not their code
        # A read-only install with no home folder has nowhere to cache; it compiles each time.
        with suppress(Exception):
            dispatcher._cache = CompileCache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile a loop that releases the GIL and keeps IEEE arithmetic."""
    return _compile(function)


def compiled_sums(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered so that they vectorise. Infinities stay exact."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})
