"""Replace files so that a full disk, a kill or Ctrl-C leaves the earlier ones whole."""

import errno
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

AnyPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a draft with the same suffixes, which becomes `path` if the block ends well."""
    with replacing_all([path]) as (draft,):
        yield draft


@contextmanager
def replacing_all(
    paths: Sequence[AnyPath], diverted: dict[Path, Path] | None = None
) -> Iterator[list[Path]]:
    """`replacing` for files that belong together: all are replaced, or none.

    Links are followed and permissions kept. A pipe or a device is yielded as it is.
    With `diverted`, a file that is locked, as by Excel on Windows, is left alone: its draft takes
    a free numbered name, which is entered there under the path.
    """
    drafts: list[Path] = []
    targets: dict[Path, Path] = {}  # each draft's path, as given
    with ExitStack() as cleanup:
        for path in map(Path, paths):
            if path.is_dir():
                raise _error(errno.EISDIR, path)
            if _is_stream(path):
                drafts.append(path)
                continue
            target = Path(os.path.realpath(path))
            drafts.append(draft := _beside(target, cleanup))
            targets[draft] = path
            try:
                draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            except OSError as error:
                raise _error(error.errno or errno.EIO, path) from None
            if target.exists():
                if not os.access(target, os.W_OK):
                    raise _error(errno.EACCES, path)
                shutil.copymode(target, draft)
        yield drafts
        for draft in targets:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # some disks report that they are full only now
        with _interrupts_held():
            _rename_all(targets, cleanup, diverted)


def numbered_names(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _is_stream(path: Path) -> bool:
    # /dev/stdout may lead to a regular file, which the shell holds open.
    descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return descriptor or (path.exists() and not path.is_file())


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))


def _beside(target: Path, cleanup: ExitStack) -> Path:
    """An unused hidden name in the same folder, which is removed at the end."""
    path = target.with_name(f".partial-{secrets.token_hex(6)}-{target.name[-50:]}")
    cleanup.callback(_remove, path)
    return path


def _remove(path: Path) -> None:
    with suppress(OSError):  # must not hide the error that brought us here
        path.unlink()


def _rename_all(
    targets: dict[Path, Path], cleanup: ExitStack, diverted: dict[Path, Path] | None
) -> None:
    with ExitStack() as undo:
        for draft, path in targets.items():
            target = Path(os.path.realpath(path))
            try:
                if not target.exists():
                    undo.callback(_remove, target)
                else:
                    target.open("rb+").close()  # a link to a locked file could not be removed
                    if len(targets) > 1:
                        with suppress(OSError):  # a file system without hard links cannot undo
                            os.link(target, earlier := _beside(target, cleanup))
                            undo.callback(_put_back, earlier, target)
                os.replace(draft, target)
            except PermissionError:
                if diverted is None or not target.exists():
                    raise
                free = next(name for name in numbered_names(target) if not os.path.lexists(name))
                undo.callback(_remove, free)
                os.replace(draft, free)
                diverted[path] = free if path.is_symlink() else path.with_name(free.name)
        undo.pop_all()


def _put_back(earlier: Path, target: Path) -> None:
    if not earlier.samefile(target):
        os.replace(earlier, target)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block has ended."""
    received: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not None:
                handlers[number] = signal.signal(number, lambda sent, _: received.append(sent))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for sent in received:
            signal.raise_signal(sent)
