"""Save and load models. docs/model-file.md defines the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rampsvm.io.atomic import AnyPath, replacing
from rampsvm.io.model_file import archive
from rampsvm.io.model_file.document import Reader, Writer
from rampsvm.io.model_file.errors import ModelFileError

__all__ = ["ModelFileError", "load", "save"]


def save(model: Any, path: AnyPath, *, keep_support_vectors: bool = False) -> None:
    """Write a fitted model as one file of JSON and plain arrays, replacing `path` atomically.

    A linear model predicts from `coef_` alone, so its support vectors, which are rows of the
    training data, are left out unless `keep_support_vectors`.
    """
    writer = Writer(keep_support_vectors)
    document = writer.write_model(model)
    with replacing(path) as draft, _explained(f"Cannot save {path}"):
        archive.write(draft, document, writer.chunks)
        del document
        if draft.is_file():  # what would not open must not replace what does
            _read(draft)


def load(path: AnyPath) -> Any:
    """Open a file written by `save` or the command line. No code in or named by it is run.

    Raises `ModelFileError`, a `ValueError`, if it is damaged, too large or from a newer release.
    """
    with _explained(f"Cannot load {path}"):
        return _read(path)


def _read(path: AnyPath) -> Any:
    document, arrays = archive.read(path)
    return Reader(arrays).read_model(document)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"{failure}: {error}.") from None
    except RecursionError:
        raise ModelFileError(f"{failure}: it is damaged (nested too deeply).") from None
    except MemoryError:
        raise ModelFileError(f"{failure}: it is too large for the free memory.") from None
