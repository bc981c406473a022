"""Opening a path or standard input as bytes or as lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pyarrow as pa

_BLOCK = 1 << 16
_ENCODINGS = {
    "utf_8": "utf-8-sig",
    "utf_16": "utf-16",
    "utf_16_le": "utf-16-le",
    "utf_16_be": "utf-16-be",
    "cp1252": "cp1252",
}


def _open_zip(path: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"The archive holds {len(names)} files, not one: unpack it first.")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path, "zstd")),
}


def format_suffix(path: str) -> str:
    """The lower-case extension, below any that means compression."""
    name = Path(path.lower())
    return Path(name.stem).suffix if name.suffix in _UNPACKERS else name.suffix


def open_bytes(path: str) -> IO[bytes]:
    """The unpacked bytes of a file; "-" is standard input."""
    if path == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    unpack = _UNPACKERS.get(Path(path).suffix.lower())
    return unpack(path) if unpack else open(path, "rb")


class _Replayed(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def as_text(stream: IO[bytes], path: str, encoding: str | None) -> io.TextIOWrapper:
    """Decode the stream opened from `path`, leaving line ends as they are."""
    head = sample = _read_block(stream)
    if encoding is None:
        if head.isascii() and b"\0" not in head and path != "-" and Path(path).is_file():
            with open_bytes(path) as again:  # the first accent may come late
                blocks = iter(lambda: _read_block(again), b"")
                sample = next((block for block in blocks if not block.isascii()), head)
        encoding = _encoding_of(sample)
    try:
        encoding = codecs.lookup(encoding).name.replace("utf-8-sig", "utf-8")
        reader = io.BufferedReader(_Replayed(head, stream))
        return io.TextIOWrapper(reader, encoding.replace("utf-8", "utf-8-sig"), newline="")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None


def _read_block(stream: IO[bytes]) -> bytes:
    """Some bytes that end between two characters, whether of UTF-8 or of UTF-16."""
    block = stream.read(_BLOCK)
    while block[-1:] >= b"\x80" and len(block) < 2 * _BLOCK and (more := stream.read(2)):
        block += more
    return block


def _encoding_of(sample: bytes) -> str:
    wide = sample.count(0) > len(sample) / 8 or sample[:2] in (b"\xff\xfe", b"\xfe\xff")
    candidates = [name for name in _ENCODINGS if ("16" in name) == wide]
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=candidates, threshold=100, preemptive_behaviour=False
    )
    # Text that is valid UTF-8 is UTF-8, however odd its words look.
    names = [name for match in matches for name in match.could_be_from_charset]
    if not names:
        raise ValueError("This is not text in UTF-8, UTF-16 or Windows-1252: give --encoding.")
    return _ENCODINGS["utf_8" if "utf_8" in names else names[0]]
