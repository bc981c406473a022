"""Save and load models. docs/model-file.md defines the format."""

from typing import Any

from rampsvm.io.atomic import AnyPath, replacing
from rampsvm.io.model_file import archive
from rampsvm.io.model_file.errors import ModelFileError
from rampsvm.io.model_file.records import Reader, Writer

__all__ = ["ModelFileError", "load", "save"]


def save(model: Any, path: AnyPath, *, keep_support_vectors: bool = False) -> None:
    """Write a fitted model as one file of JSON and plain arrays, replacing `path` atomically.

    A linear model predicts from `coef_` alone, so its support vectors, which are rows of the
    training data, are left out unless `keep_support_vectors`.
    """
    writer = Writer(keep_support_vectors)
    document = writer.write_model(model)
    with replacing(path) as draft:
        archive.write(draft, document, writer.chunks)


def load(path: AnyPath) -> Any:
    """Open a file written by `save` or the command line. No code in or named by it is run.

    Raises `ModelFileError`, a `ValueError`, if it is damaged, too large or from a newer release.
    """
    try:
        document, arrays = archive.read(path)
        return Reader(arrays).read_model(document)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {path}: {error}.") from None
    except RecursionError:
        raise ModelFileError(f"Cannot load {path}: it is damaged (nested too deeply).") from None
    except MemoryError:
        raise ModelFileError(f"Cannot load {path}: it is too large for the free memory.") from None
