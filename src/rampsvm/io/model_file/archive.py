"""The container: an uncompressed ZIP file of `model.json` and `arrays.bin`."""

import json
import os
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rampsvm import __version__
from rampsvm.io.atomic import AnyPath
from rampsvm.io.model_file.errors import ModelFileError, damaged, require

FORMAT = "rampsvm-model"
VERSION = 1
MOST_JSON_BYTES = 1 << 30  # 1,000 classes, one against one, take about half of this
MOST_ARRAY_BYTES = 1 << 35
_JSON, _ARRAYS = "model.json", "arrays.bin"
_BLOCK = 1 << 22
# What zipfile and json raise on bytes that make no sense.
_NONSENSE = (
    zipfile.BadZipFile,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    ValueError,
    struct.error,
)


def write(path: Path, model: Any, chunks: Sequence[NDArray[np.uint8]]) -> None:
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_sizes(len(text), sum(map(len, chunks)))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_JSON), text)
        with archive.open(zipfile.ZipInfo(_ARRAYS), "w", force_zip64=True) as member:
            for chunk in chunks:
                member.write(chunk.data)


def read(path: AnyPath) -> tuple[Any, NDArray[np.uint8]]:
    """The model as JSON, and the bytes of its arrays. Neither can be larger than the file."""
    with open(path, "rb") as file:
        if file.read(4) != b"PK\x03\x04":
            raise ModelFileError("it is not a rampsvm model file")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_members(archive, os.fstat(file.fileno()).st_size)
        except ModelFileError:
            raise
        except _NONSENSE as error:
            raise ModelFileError(f"it is damaged or cut short ({error!s:.200})") from None


def _read_members(archive: zipfile.ZipFile, file_size: int) -> tuple[Any, NDArray[np.uint8]]:
    def size_of(name: str) -> int:
        if name not in archive.namelist():
            raise ModelFileError(f"it is not a rampsvm model file, or is damaged (no {name})")
        info = archive.getinfo(name)
        plain = info.compress_type == zipfile.ZIP_STORED and not info.flag_bits & 1
        require(plain, f"{name} is compressed or encrypted")
        require(info.file_size == info.compress_size <= file_size, f"{name} has a false size")
        return info.file_size

    _check_sizes(size_of(_JSON), 0)
    document = json.loads(archive.read(_JSON))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError("it is not a rampsvm model file")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise damaged("no format version")
    if version > VERSION:
        release = str(document.get("written_by"))
        raise ModelFileError(
            f"it is in the newer format {version}, from rampsvm {release:.30}; "
            f"this is rampsvm {__version__}, which reads up to format {VERSION}. Upgrade rampsvm"
        )
    _check_sizes(0, size := size_of(_ARRAYS))
    with archive.open(_ARRAYS) as member:
        return document.get("model"), _read_bytes(member, size)


def _read_bytes(member: IO[bytes], size: int) -> NDArray[np.uint8]:
    """In blocks, so that there is never a second copy. The last read checks the CRC."""
    buffer = np.empty(size, np.uint8)
    for start in range(0, size, _BLOCK):
        buffer[start : start + _BLOCK] = np.frombuffer(member.read(_BLOCK), np.uint8)
    return buffer


def _check_sizes(json_bytes: int, array_bytes: int) -> None:
    limits = (_JSON, json_bytes, MOST_JSON_BYTES), (_ARRAYS, array_bytes, MOST_ARRAY_BYTES)
    for name, size, most in limits:
        if size > most:
            raise ModelFileError(f"{name} is too large: {size:,} bytes, past the limit of {most:,}")
