"""What the commands print: one screen for people, or JSON for scripts."""

import json
import math
import os
import shlex
import subprocess
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from rampsvm.encoding.encoders import Encoding, TableEncoding
from rampsvm.encoding.inference import UNREAD
from rampsvm.io.source import Source
from rampsvm.report import phrases
from rampsvm.runtime.wording import counted, quoted, shortened
from rampsvm.tables.assessment import Assessment
from rampsvm.tables.metrics import show
from rampsvm.tables.suspects import Audit

_WIDTH = 100
_TOP_SUSPECTS = 5
_MOST_STRAY_COLUMNS = 5


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(shortened(line, 10_000) for line in lines))


def print_json(content: Any) -> None:
    print(json.dumps(_plain(content), indent=2))


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN: they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else None if pd.isna(value) else str(value)


def wrapped(text: str, first: str = "", most: int | None = None) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * (len(first) or 2),
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" ...",
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def shell_command(*words: object) -> str:
    """A command that can be pasted, whatever the names in it hold."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def table_lines(
    name: str, source: Source, target: str | None, sizes: dict[Any, int], columns: Sequence[Any]
) -> list[str]:
    classes = ", ".join(f"{shortened(label, 24)} ({size:,})" for label, size in sizes.items())
    held = f"{counted(len(sizes), 'class')}{f' in {shortened(target)}' * bool(target)}"
    lines = [f"Read {name} ({source.description}): {counted(sum(sizes.values()), 'row')}, {held}"]
    lines += wrapped(classes, "  classes   ", 2)
    for kind in dict.fromkeys(kind for _, kind, _ in columns):
        entries = [(shortened(column), note) for column, its, note in columns if its == kind]
        if len(entries) > 12:  # not all will fit, so those with a surprise in them go first
            entries.sort(key=lambda entry: UNREAD not in entry[1])
        listed = ", ".join(
            f"{column} ({note})" if note else column for column, note in entries[:99]
        )
        count = f"{len(entries):,} columns: " * (len(entries) > 12)
        lines += wrapped(count + listed, f"  {kind:<10}", 2 if len(entries) > 24 else 4)
    return lines


def table_json(
    source: Source, target: str | None, sizes: dict[Any, int], columns: Sequence[Any]
) -> dict[str, Any]:
    return {
        "format": source.description,
        "rows": sum(sizes.values()),
        "target": target,
        "classes": sizes,
        "columns": [dict(zip(("name", "kind", "note"), c, strict=True)) for c in columns],
    }


def stray_notes(encoding: Encoding, table: Any) -> list[str]:
    """The text of the cells that could not be read. It is for the terminal, and is never saved."""
    columns = encoding.columns if isinstance(encoding, TableEncoding) else ()
    notes = []
    for column in [column for column in columns if UNREAD in column.note][:_MOST_STRAY_COLUMNS]:
        surprises = column.encode(table[column.name])[1]
        strays = [text for problem, text in surprises if problem == f"not a {column.kind}"]
        notes.append(f"Read as missing in {quoted([column.name])}: {quoted(strays, 2)}.")
    return notes


def note_lines(notes: Iterable[str]) -> list[str]:
    return [line for note in notes for line in wrapped(note)]


def score_lines(assessment: Assessment | None) -> list[str]:
    if assessment is None:
        return ["The table is too small to hold rows out, so there is no score."]
    metric = assessment.metric
    rows = [
        (name, show(score.value, metric).rjust(6), f"({phrases.interval(score, metric)})")
        for name, score in phrases.contenders(assessment).items()
    ]
    return [f"{phrases.score_title(assessment)} (95% interval)", *aligned(rows)]


def score_json(assessment: Assessment | None) -> dict[str, Any] | None:
    if assessment is None:
        return None
    return {**asdict(assessment), "confusion": assessment.confusion.astype(int)}


def audit_lines(audit: Audit) -> list[str]:
    conclusion = wrapped(phrases.conclusion(audit))
    if audit.ranking.empty:
        return conclusion
    top = audit.ranking.head(_TOP_SUSPECTS).rename_axis("row").reset_index()
    names = ["row", *["id"] * bool((top["id"].astype(str) != "").any()), "given", "suggested"]
    lines = aligned([names, *top[names].map(lambda cell: shortened(cell, 20)).to_numpy().tolist()])
    indent = max(map(len, lines)) + 2
    brief = top["reason"].str.replace(r" \(rows? [^()]*\)", "", regex=True)  # the file cites them
    reasons = ["reason", *(shortened(text, max(_WIDTH - indent, 30)) for text in brief)]
    return [
        *conclusion,
        f"{phrases.listed(audit, len(top))}:",
        *(line.ljust(indent) + reason for line, reason in zip(lines, reasons, strict=True)),
    ]


def audit_json(audit: Audit | None) -> dict[str, Any] | None:
    if audit is None:
        return None
    top = audit.ranking.drop(columns=["decision", "new_label", "check"]).head(20)
    return {
        "count": len(audit.suspects),
        "flagged": audit.n_flagged,
        "conclusion": audit.conclusion,
        "top": top.rename_axis("row").reset_index().to_dict("records"),
    }
