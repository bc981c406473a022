"""Moves a block's arrays into files, so that it takes memory only while it is in use."""

import mmap
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import scipy.sparse as sp

_SMALL = 1 << 15  # bytes; smaller arrays stay where they are


def spill(holder: Any, directory: str) -> None:
    """Replace the arrays that `holder` reaches by maps of a file, and give back their pages.

    The arrays behave as before, and are written once: a later call only moves new ones. A file
    has no name, and goes with the last array in it.
    """
    fresh: dict[Any, Any] = {}
    maps: set[mmap.mmap] = set()

    def sort_out(array: Any) -> Any:
        if (source := _map_behind(array)) is not None:
            maps.add(source)
        elif array.nbytes > _SMALL and not array.dtype.hasobject:
            fresh[_contents(array)] = array
        return array

    _replace_arrays(holder, sort_out, set())
    if fresh:
        places, file_map = _write(fresh, directory)
        maps.add(file_map)

        def move(array: Any) -> Any:
            if (place := places.get(_contents(array))) is None:
                return array
            moved = np.ndarray(array.shape, array.dtype, file_map, place)
            moved.flags.writeable = array.flags.writeable
            return moved

        _replace_arrays(holder, move, set())
    for source in maps if hasattr(mmap, "MADV_DONTNEED") else ():
        source.madvise(mmap.MADV_DONTNEED)


def _contents(array: Any) -> tuple[Any, ...]:
    """Equal for two views of the same numbers, which must go on sharing them."""
    return array.ctypes.data, array.shape, array.strides, array.itemsize


def _write(arrays: dict[Any, Any], directory: str) -> tuple[dict[Any, int], mmap.mmap]:
    with TemporaryFile(dir=directory) as file:
        places = {}
        for key, array in arrays.items():
            places[key] = file.tell()
            file.write(np.ascontiguousarray(array).data)
            file.write(bytes(-file.tell() % 64))
        file.flush()
        return places, mmap.mmap(file.fileno(), 0)


def _map_behind(array: Any) -> mmap.mmap | None:
    while isinstance(array.base, np.ndarray):
        array = array.base
    # A caller's own np.memmap may be a private map, whose changes would go with its pages.
    return array.base if isinstance(array.base, mmap.mmap) and type(array) is np.ndarray else None


def _replace_arrays(value: Any, change: Callable[[Any], Any], seen: set[int]) -> Any:
    """Walk tuples, dictionaries, sparse matrices and this package's objects."""
    if isinstance(value, np.ndarray):
        return change(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_replace_arrays(v, change, seen) for v in value)
    ours = type(value).__module__.startswith("rampsvm.") and hasattr(value, "__dict__")
    if (ours or sp.issparse(value) or isinstance(value, dict)) and id(value) not in seen:
        seen.add(id(value))
        entries = value if isinstance(value, dict) else vars(value)
        for name, entry in entries.items():
            entries[name] = _replace_arrays(entry, change, seen)
    return value
