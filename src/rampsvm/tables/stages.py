"""Telling which stage of a long job is at work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm

_LOG_SECONDS = 10.0


def shows_bars(verbose: bool) -> bool:
    return bool(verbose) and sys.stderr.isatty()


@contextmanager
def stages(verbose: bool, count: int) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that numbers and names the stage. A terminal shows it live."""
    if not verbose:
        yield lambda *_: None
        return
    live, done = shows_bars(verbose), Event()
    # In a log the bar only keeps the time and the name: it never draws itself.
    line = tqdm(leave=False, bar_format="[{elapsed}] {desc}", delay=0 if live else float("inf"))

    def beat() -> None:
        while not done.wait(0.5 if live else _LOG_SECONDS):
            if live:
                line.refresh()
            else:
                print(line, file=sys.stderr)

    heart = Thread(target=beat, name="rampsvm-progress")
    with line:
        heart.start()
        try:
            yield lambda k, name: line.set_description_str(f"{k}/{count} {name}", refresh=False)
        finally:
            done.set()
            heart.join()
