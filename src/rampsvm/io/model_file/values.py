"""Numbers, text, collections and arrays as JSON. An object's "$" says what it is."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from rampsvm.io.model_file.errors import damaged, require

_ALIGNMENT = 8
_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<[mM]8\[(?:[YMWDhms]|[mun]s)\]")
_MOST_TEXT = 1 << 28  # characters in an array of text, where all are as wide as the longest
_SCALARS = (type(None), bool, int, float, str)


class Unstorable(TypeError):
    """A value that is not plain data."""


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands in for an option that is code, such as a scorer. Only a new fit would need it."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}, which the model file does not hold; set it again>"


class ValueWriter:
    def __init__(self) -> None:
        self.chunks: list[NDArray[np.uint8]] = []
        self._size = 0

    def write(self, value: Any) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, tuple):
            return [self.write(item) for item in value]
        if isinstance(value, list | range):
            return {"$": "list", "items": [self.write(item) for item in value]}
        if isinstance(value, dict):
            return {"$": "map", "items": [self.write(pair) for pair in value.items()]}
        if isinstance(value, np.ma.MaskedArray):
            mask = np.ma.getmaskarray(value)
            return {"$": "masked", "data": self.write(value.data), "mask": self.write(mask)}
        if isinstance(value, np.ndarray):
            return self._write_array(value)
        if isinstance(value, sp.csr_array | sp.csr_matrix):
            parts = {name: self.write(getattr(value, name)) for name in _CSR_PARTS}
            kind = "csr_array" if isinstance(value, sp.sparray) else "csr_matrix"
            return {"$": kind, "shape": self.write(value.shape), **parts}
        return self.write_record(value)

    def write_record(self, value: Any) -> Any:
        raise Unstorable(f"The model file cannot hold a {type(value).__name__}.")

    def _write_array(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in "OU" and array.ndim == 1:
            kind = "texts" if array.dtype.kind == "U" else "objects"
            return {"$": kind, "items": [self.write(item) for item in array]}
        dtype = array.dtype.newbyteorder("<")
        if not _DTYPE.fullmatch(dtype.str):
            raise Unstorable(f"The model file cannot hold an array of {array.dtype}.")
        offset = self._size
        chunk = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
        self.chunks.append(chunk)
        if padding := -len(chunk) % _ALIGNMENT:
            self.chunks.append(np.zeros(padding, np.uint8))
        self._size += len(chunk) + padding
        return {"$": "array", "dtype": dtype.str, "shape": array.shape, "offset": offset}


_CSR_PARTS = ("data", "indices", "indptr")


class ValueReader:
    """Trusts nothing. What it builds takes memory in proportion to the file's size."""

    def __init__(self, arrays: NDArray[np.uint8]) -> None:
        self._arrays = arrays
        self._bytes_left = len(arrays)
        self._text_left = _MOST_TEXT

    def read(self, node: Any) -> Any:
        if type(node) is list:
            return tuple(self.read(item) for item in node)
        if type(node) is not dict:
            return node
        kind = node.get("$")
        fields = {name: self.read(value) for name, value in node.items() if name != "$"}
        match kind, fields:
            case "array", {"dtype": str(dtype), "shape": tuple(shape), "offset": int(offset)}:
                return self._array(dtype, shape, offset)
            case "float", {"value": "inf" | "-inf" | "nan" as name}:
                return float(name)
            case "list", {"items": tuple(items)}:
                return list(items)
            case "map", {"items": tuple(items)}:
                pairs = all(type(item) is tuple and len(item) == 2 for item in items)
                require(pairs and all(_is_key(key) for key, _ in items), "a bad map")
                return dict(items)
            case "objects", {"items": tuple(items)}:
                return np.fromiter(items, object, len(items))
            case "texts", {"items": tuple(items)} if all(type(item) is str for item in items):
                self._text_left -= len(items) * max(map(len, items), default=0)
                require(self._text_left >= 0, "too much text")
                return np.array(items, str)
            case "masked", {"data": np.ndarray() as data, "mask": np.ndarray() as mask}:
                require(mask.dtype == bool and mask.shape == data.shape, "a bad mask")
                return np.ma.MaskedArray(data, mask)
            case "csr_array" | "csr_matrix", {"shape": (int(), int()) as shape}:
                build = sp.csr_array if kind == "csr_array" else sp.csr_matrix
                return _sparse(build, shape, [fields.get(name) for name in _CSR_PARTS])
            case str(), _:
                return self.read_record(kind, fields)
        raise damaged("an object that does not say what it is")

    def read_record(self, kind: str, state: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _array(self, dtype: str, shape: tuple[Any, ...], offset: int) -> NDArray[Any]:
        require(_DTYPE.fullmatch(dtype), "an array of an unknown type")
        require(len(shape) <= 3 and all(map(_is_size, shape)), "an array of a bad shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._bytes_left -= size  # so that arrays cannot all claim the same bytes
        inside = 0 <= offset <= len(self._arrays) - size and self._bytes_left >= 0
        require(inside and offset % _ALIGNMENT == 0, "an array lies outside arrays.bin")
        require(math.prod(filter(None, shape)) < 1 << 59, "an array of a bad shape")
        return self._arrays[offset : offset + size].view(dtype).reshape(shape)


def _is_key(value: Any) -> bool:
    return all(map(_is_key, value)) if type(value) is tuple else type(value) in _SCALARS


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 62


def _sparse(build: Any, shape: Any, parts: list[Any]) -> Any:
    """Checked in NumPy, since SciPy's own loops trust the indices too."""
    fault = "a sparse matrix is inconsistent"
    require(all(type(part) is np.ndarray and part.ndim == 1 for part in parts), fault)
    data, indices, indptr = parts
    require(data.dtype in (np.float32, np.float64) and len(data) == len(indices), fault)
    require(all(part.dtype in (np.int32, np.int64) for part in (indices, indptr)), fault)
    require(all(map(_is_size, shape)) and len(indptr) == shape[0] + 1, fault)
    require(indptr[0] == 0 and indptr[-1] == len(data) and (indptr[:-1] <= indptr[1:]).all(), fault)
    require(not len(data) or 0 <= indices.min() <= int(indices.max()) < shape[1], fault)
    matrix = build((data, indices, indptr), shape=shape)
    require(matrix.has_canonical_format, fault)
    return matrix
