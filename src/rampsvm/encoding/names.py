"""Finding the column that a user means."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from rampsvm.runtime.wording import counted, quoted

_INDEX_NAME = re.compile(r"Unnamed: 0(?:\.\d+)*|__index_level_\d+__|level_0")
_BLANK_NAME = re.compile(r"\s*|Unnamed: \d+")


def name_key(name: object) -> str:
    """The key under which "Body Mass (g)" and "body_mass_g" are one name."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_\-.()\[\]]+", "", text) or text


def positional_name(position: int) -> str:
    """The name of a column that has none, counting from 0."""
    return f"column{position + 1}"


def unique_names(names: Iterable[object]) -> list[str]:
    """Names as text, with blank ones numbered and repeated ones told apart."""
    taken: dict[str, None] = {}
    for position, given in enumerate(names):
        name = str(given).strip() or positional_name(position)
        while name in taken:
            name = f"{name}_{position + 1}"
        taken[name] = None
    return list(taken)


def blank_first_names(headings: Iterable[object]) -> list[str]:
    """What `unique_names` calls the blank headings at the left, where pandas writes its index."""
    return unique_names(takewhile(lambda name: _BLANK_NAME.fullmatch(str(name)), headings))


def index_columns(frame: Any) -> list[str]:
    """The columns that hold pandas' index: by their names, or as a reader noted in `attrs`."""
    noted = frame.attrs.get("index_columns", ())
    return [name for name in frame.columns if name in noted or _INDEX_NAME.fullmatch(name)]


def is_unnamed(name: str) -> bool:
    """Whether pandas or `unique_names` made this name up."""
    return bool(_INDEX_NAME.fullmatch(name) or re.fullmatch(r"column\d+|Unnamed: \d+", name))


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name that is there, the same name or else its only other spelling."""
    present, claimed = set(names), set(wanted)
    spellings: dict[str, list[str]] = {}
    for name in names:
        if name not in claimed:
            spellings.setdefault(name_key(name), []).append(name)
    matches = {}
    for name in wanted:
        options = [name] if name in present else spellings.get(name_key(name), [])
        if len(options) == 1:
            matches[name] = options[0]
    return matches


def find_column(wanted: str | int, names: Sequence[str], role: str) -> str:
    """The column with this name, in any letter case; or this position from 1, "first" or "last"."""
    text = str(wanted).strip()
    if match := match_names([text], names):
        return match[text]
    if len(alike := [name for name in names if name_key(name) == name_key(text)]) > 1:
        raise ValueError(f"The {role} '{text}' could be {quoted(alike)}: spell it exactly.")
    position = {"first": "1", "last": str(len(names))}.get(text.lower(), text)
    if position.isdecimal():
        if not 1 <= int(position) <= len(names):
            raise ValueError(
                f"The {role} is column {position}, but positions count from 1 and the table has "
                f"{counted(len(names), 'column')}."
            )
        return names[int(position) - 1]
    close = difflib.get_close_matches(text, names, n=1)
    hint = f"Did you mean {quoted(close)}?" if close else f"The columns are {quoted(names, 12)}."
    raise ValueError(f"There is no column {quoted([text])} for the {role}. {hint}")
