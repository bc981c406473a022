"""The `rampsvm` command. Nothing slow is imported until a command runs."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from rampsvm.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 1 for a failure, 2 for misuse, or 128 plus a signal."""
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwinding on a kill removes the temporary files.
    on_kill = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from rampsvm.cli.compiling import announce_compiling

        # Commands that show no progress stay silent, for pipes.
        silent = getattr(arguments, "quiet", arguments.command != "demo")
        with warnings.catch_warnings(), nullcontext() if silent else announce_compiling(tell):
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            import_module(f"rampsvm.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except Exception as error:
        if os.environ.get("RAMPSVM_TRACEBACK"):
            raise
        tell(f"error: {_explain(error)}")
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_kill)
    return 0


def tell(message: str) -> None:
    """Write to standard error, without the control characters that a file may have put in."""
    shown = "".join(c if c.isprintable() or c == "\n" else " " for c in message)
    print(f"rampsvm: {shown}", file=sys.stderr)


def _discard_output() -> None:
    """Python would try again to write what is buffered, and complain, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or columns."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (set RAMPSVM_TRACEBACK=1 to see where)"
