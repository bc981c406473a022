"""Where the commands may write: never over an input or a marked list, and round an open file."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rampsvm.cli import tell
from rampsvm.io.atomic import numbered_names, replacing_all
from rampsvm.io.suspects import is_marked, is_untouched


def check_folder(folder: Path) -> None:
    """Fail now, and not after a long fit, if the folder cannot be made or written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"--out names a folder, but {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} cannot be written to: choose another --out.")


def refuse_overwriting(outputs: Iterable[Path], inputs: Sequence[str | Path]) -> None:
    read = [
        os.fstat(sys.stdin.fileno()) if given == "-" else Path(given).stat()
        for given in inputs
        if given == "-" or Path(given).exists()
    ]
    for output in filter(Path.is_file, outputs):
        if any(os.path.samestat(output.stat(), status) for status in read):
            reason = "is an input, and is never written to"
        elif is_marked(output):
            reason = "is a marked list of suspects, and is never written to"
        elif not os.access(output, os.W_OK):
            reason = "is read-only"
        else:
            continue
        raise ValueError(f"{output} {reason}: choose another output.")


def suspects_path(folder: Path, inputs: Sequence[str]) -> Path:
    """`suspects.csv`, or the first numbered name that holds nobody's changes and is not open."""
    read = {Path(name).resolve() for name in inputs}
    path = folder / "suspects.csv"
    others, locked = numbered_names(path), []
    while path.exists():
        try:
            if path.is_file() and path.resolve() not in read and is_untouched(path):
                path.open("rb+").close()
                break
        except PermissionError:
            locked.append(path)
        path = next(others)
    if locked:
        _tell_locked(locked[0], path)
    return path


@contextmanager
def writing(files: dict[str, Path]) -> Iterator[dict[str, Path]]:
    """Yield a draft for each file. Afterwards `files` holds the names that they were given."""
    diverted: dict[Path, Path] = {}
    with replacing_all(list(files.values()), diverted) as drafts:
        yield dict(zip(files, drafts, strict=True))
    for role, path in files.items():
        if path in diverted:
            files[role] = diverted[path]
            _tell_locked(path, files[role])


def _tell_locked(path: Path, instead: Path) -> None:
    tell(f"warning: {path} is locked, perhaps open in another program: writing {instead} instead.")
