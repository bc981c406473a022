"""RE2 patterns for the texts that `fold` takes to a category's level.

ONNX can neither normalise nor case-fold text, so a pattern lists what folds to each piece of the
level. Pieces are compared decomposed, which lets an accent be a character of its own or not.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import permutations

from rampsvm.encoding.cells import MISSING, fold
from rampsvm.encoding.columns import CategoryColumn

_FOLDING_ENDS = 0x30000  # no character from here on has a case or a decomposition
_LONGEST_FOLDED = 18  # characters that one can fold to (U+FDFA)
_LONGEST_OVERLAP = 18  # of a run like "ssss", whose pattern grows with the square of its length
_MOST_ACCENTS = 3  # on one letter, to be taken in any order
_LONGEST_PATTERN = 30_000  # RE2's fast matcher runs out of memory at about 50,000
_LONGEST_LEVEL = 200  # a longer one's pattern is not worth building

_WHITESPACE = r"\t-\r\x1c-\x1f\x85\p{Z}"  # as `str.split` has it
_BLANKS = rf"[\x00{_WHITESPACE}]*"  # `fold` drops NUL


def missing_pattern() -> str:
    return _either([_BLANKS, f"[{_WHITESPACE}]*{_literals(sorted(MISSING))}[{_WHITESPACE}]*"])


def level_patterns(column: CategoryColumn) -> Iterator[str]:
    """The spellings of the training data match their level whatever the limits above."""
    keys = [_decomposed(level) for level in column.levels]
    for key, spellings in zip(keys, column.spellings, strict=True):
        # Case folding can leave one text in two forms (ΐ and its capital), and so in two levels.
        ways = _ways_to_write(key) if keys.count(key) == 1 else []
        yield _BLANKS + _either([*ways, _literals(spellings)]) + _BLANKS


def _ways_to_write(key: str) -> list[str]:
    texts = [text for text in (key, key + ".") if _decomposed(fold(text)) == key]
    ways = [_folding_to(text) for text in texts if len(key) <= _LONGEST_LEVEL]
    if whole := re.fullmatch(r"(-?)(0|(?!0)\d+)", key):
        plus, sign, zero, digits = map(_folding_to, ("+", whole[1], "0", whole[2]))
        decimals = _either(map(_folding_to, ".,")) + f"(?:{zero}){{1,2}}"
        ways.append(f"(?:{plus})?{sign}(?:{zero})*{digits}(?:{decimals})?")
    if texts and not 0 < sum(map(len, ways)) <= _LONGEST_PATTERN:
        return [f"(?i:{_literals(unicodedata.normalize('NFC', text) for text in texts)})"]
    return ways


def _folding_to(key: str) -> str:
    """Halve the key. Something that stands for several characters may lie astride the cut."""
    if len(key) < 2:
        return key and _one_character(key)
    spans = [
        (start, end, pattern)
        for start in range(len(key))
        for end in range(start + 2, min(start + _LONGEST_FOLDED, len(key)) + 1)
        for pattern in _as_a_whole(key[start:end])
    ]
    covered = {cut for start, end, _ in spans for cut in range(start + 1, end)}
    cut = min(range(1, len(key)), key=lambda cut: (cut in covered, abs(2 * cut - len(key))))
    astride = [
        _folding_to(key[:start]) + pattern + _folding_to(key[end:])
        for start, end, pattern in spans
        if start < cut < end and len(key) <= _LONGEST_OVERLAP
    ]
    return _either([_folding_to(key[:cut]) + _folding_to(key[cut:]), *astride])


def _as_a_whole(piece: str) -> Iterator[str]:
    """One character for it, such as ß for "ss"; or a letter's accents in another order."""
    if piece in _characters_by_fold():
        yield _one_character(piece)
    if len(piece) <= 1 + _MOST_ACCENTS and all(map(unicodedata.combining, piece[1:])):
        for accents in permutations(piece[1:]):
            if (order := piece[0] + "".join(accents)) != piece == _decomposed(order):
                yield _folding_to(order)


def _one_character(piece: str) -> str:
    if piece == " ":
        return f"[{_WHITESPACE}]{_BLANKS}"
    characters = _characters_by_fold().get(piece, "") + piece * (len(piece) == 1)
    return _BLANKS * piece.startswith(" ") + rf"[{_escaped(characters)}]\x00*"


@cache
def _characters_by_fold() -> dict[str, str]:
    """For each decomposed text, the other characters that fold to it."""
    table: dict[str, str] = {}
    for character in map(chr, range(_FOLDING_ENDS)):
        piece = _decomposed(unicodedata.normalize("NFKC", character).casefold())
        if piece != character:
            table[piece] = table.get(piece, "") + character
    return table


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def _literals(texts: Iterable[str]) -> str:
    return _either(f"[{_WHITESPACE}]+".join(map(_escaped, text.split())) for text in texts)


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


def _either(patterns: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(patterns))
    return distinct[0] if len(distinct) == 1 else f"(?:{'|'.join(distinct)})"
