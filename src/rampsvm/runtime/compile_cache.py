"""Compiled code on disk. It only saves time, so any trouble with it is a miss.

Numba's own cache overlooks edits to a callee in another file, and its index of numbered files
is corrupted by two writers. Here each file stands alone, with a checksum over its code and all
that the code was made from.
"""

import pickle
import re
import sys
import uuid
from contextlib import suppress
from enum import Enum
from functools import cache
from hashlib import sha256
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize

_PACKAGE = __name__.partition(".")[0]
_VERSIONS = numba.__version__, llvmlite.__version__, np.__version__
_CHECKSUM_BYTES = sha256().digest_size


class CompileCache(caching.NullCache):
    """For a module-level function. Raises where there is no folder to write to."""

    def __init__(self, function: Any) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._codec: Any = caching.CompileResultCacheImpl(function)
        # Taken on import, because the files may be upgraded under a running process.
        self._prefix = _all_compiled_source()[:12]
        self._origin = _imported_source_and_constants(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            stored = path.read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == self._checksum(path, code):
                return self._codec.rebuild(context, pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            if self._codec.check_cachable(result):
                path = self._path(signature, result.codegen)
                code = serialize.dumps(self._codec.reduce(result))
                path.parent.mkdir(parents=True, exist_ok=True)
                self._remove_stale_files(path.parent)
                _write_atomically(path, self._checksum(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Variants that are in use side by side get their own files; any other is overwritten."""
        python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        checks_bounds = bool(config.BOUNDSCHECK)  # type: ignore[attr-defined]
        variant = _digest(self._name, str(signature), codegen.magic_tuple(), python, checks_bounds)
        return Path(self._codec.locator.get_cache_path(), f"{self._prefix}-{variant[:24]}.nbc")

    def _checksum(self, path: Path, code: bytes) -> bytes:
        return sha256(repr((path.name, self._origin, _VERSIONS)).encode() + code).digest()

    def _remove_stale_files(self, folder: Path) -> None:
        """Numba gives each folder of source its own cache folder, so all of these are ours."""
        for path in folder.glob("*.nb[ci]"):
            if not path.name.startswith(self._prefix):
                with suppress(OSError):
                    path.unlink()


def _write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}.nbc")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()


@cache
def _all_compiled_source() -> str:
    """A digest of the modules that compile a function or extend Numba, imported or not."""
    root = Path(sys.modules[_PACKAGE].__path__[0])
    sources = (path.read_bytes() for path in sorted(root.rglob("[!.]*.py")))
    holds_code = re.compile(rb"\n(?:@compiled|from numba\.extending )").search
    return sha256(b"".join(filter(holds_code, sources))).hexdigest()


@cache
def _imported_source_and_constants(name: str) -> str:
    """A digest of a module and of those whose functions it can call, with their constants."""
    reached, contents = [name], []
    for module in map(sys.modules.__getitem__, reached):  # the list grows on the way
        contents.append(_source_digest(module))
        for label, value in list(vars(module).items()):
            if isinstance(value, ModuleType):
                # What a package holds depends on what has been imported so far.
                home = "" if hasattr(module, "__path__") else value.__name__
            else:  # Numba's dispatchers and intrinsics wrap a function
                is_function = isinstance(getattr(value, "__wrapped__", value), FunctionType)
                home = value.__module__ if is_function else ""
            if home.partition(".")[0] == _PACKAGE and home not in reached:
                reached.append(home)
            if not label.startswith("__") and (constant := _as_constant(value)) is not None:
                contents.append(repr((label, constant)))
    return _digest(contents)


@cache
def _source_digest(module: Any) -> str:
    return sha256(module.__loader__.get_data(module.__file__)).hexdigest()


def _as_constant(value: Any) -> object:
    """What Numba would freeze into the code of a function that reads this global, if anything."""
    if isinstance(value, Number | str | bytes | Enum | np.generic | np.dtype):
        return value
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    if isinstance(value, tuple):
        return [_as_constant(item) for item in value]
    return getattr(value, "_fields", None) if isinstance(value, type) else None
