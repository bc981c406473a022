"""Counts and users' values as they appear in messages."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """ "1 row", "2,399 rows"."""
    if count != 1:
        noun = (
            noun[:-1] + "ies" if noun.endswith("ry") else noun + ("es" if noun[-1] == "s" else "s")
        )
    return f"{count:,} {noun}"


def shortened(text: object, width: int = 40) -> str:
    """One line of at most `width` characters, with nothing in it that steers a terminal."""
    line = "".join(c if c.isprintable() else " " for c in str(text)[: width + 1])
    return line if len(line) <= width else line[: width - 3] + "..."


def quoted(values: Iterable[object], most: int = 3) -> str:
    """The first few values in quotes, and how many more there are."""
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(f"'{shortened(value)}'" for value in values[:most]) + more
