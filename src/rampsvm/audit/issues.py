"""The findings, in the user's terms."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from rampsvm.audit.reasons import Reasons
from rampsvm.audit.verdict import Verdict
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.wording import counted, quoted

if TYPE_CHECKING:
    import pandas as pd

UNSURE = "unsure"
_FLAG_FROM = 1 / 3  # a missed error is taken to cost twice a needless look
_CLEAR_SHARE = 0.6  # of the chance of being wrong, that one other class must have to be suggested
_FEW_IN_DOUBT, _FEW_OF_A_CLASS = 0.01, 0.05  # shares of rows in doubt that can hide few errors
# A class is tiny with so few rows and this share of another's, and inside it with that share there.
_TINY_ROWS, _TINY_SHARE, _INSIDE = 10, 0.2, 0.8
_LITTLE = "Little speaks against its label."
_UNCHECKED = "Time ran out before its label was checked."
# So many of a list's first rows have their neighbours looked up, and further flagged ones up to so
# many comparisons.
_LEAST_EXPLAINED, _MOST_COMPARISONS = 1000, 5 * 10**8


class LabelIssues:
    """The arrays have one entry for each input row, in the input's order.

    Attributes
    ----------
    scores : the estimated chance that the label is wrong.
    flagged : whether the row is worth checking.
    checked : False for the rows that `max_time` left no time for; their score is 0.
    given : the label as given.
    suggested : a flagged row's likely label or "unsure"; the given label for the others.
    has_suggestion : False where `suggested` is "unsure".
    classes : the sorted labels.
    noise_rates : by true class, the estimated share of its rows that got each label.
    in_doubt : the rows that the models contradict, but that may only lie where classes overlap.
    merges : from each tiny class that lies inside another, to that one.
    """

    def __init__(
        self,
        training: TrainingSet,
        verdict: Verdict,
        reasons: Reasons,
        index: Any = None,
        settled: Mask | None = None,
    ) -> None:
        """The rows that a person has `settled` are neither flagged nor in doubt."""
        self._labels, self._judged = training.labels, verdict.judged
        self._reasons, self._index = reasons, index
        self.classes, self.noise_rates = training.classes, verdict.noise_rates
        self.given = self.classes[self._labels]
        self.checked: Mask = np.bincount(verdict.rows, minlength=len(self._labels)) > 0
        others = verdict.doubts(self._labels)
        self._rival = others.argmax(axis=1)
        self.scores: Floats = np.minimum(others.sum(axis=1), 1.0)
        is_open = self._judged[self._labels] & (True if settled is None else ~settled)
        self.flagged: Mask = (self.scores >= _FLAG_FROM) & is_open
        self.has_suggestion = ~self.flagged | (others.max(axis=1) >= _CLEAR_SHARE * self.scores)
        self.suggested = self.classes.astype(object)[
            np.where(self.flagged, self._rival, self._labels)
        ]
        self.suggested[~self.has_suggestion] = UNSURE
        predicted = self._labels.copy()
        predicted[verdict.rows] = verdict.predicted
        self.in_doubt: Mask = (predicted != self._labels) & is_open & ~self.flagged
        self._hosts = _hosts(self._labels, predicted, self._judged)
        self._is_stray: Mask = np.isin(self._labels, list(self._hosts))
        names = self.classes.tolist()
        self.merges = {names[tiny]: names[host] for tiny, host in self._hosts.items()}

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        unchecked = "" if self.checked.all() else f", {np.sum(~self.checked):,} not checked"
        return (
            f"<LabelIssues: {self.flagged.sum():,} of {len(self):,} rows flagged{unchecked}; "
            "see to_frame() and summary()>"
        )

    def __str__(self) -> str:
        return " ".join([self.conclusion, *self.remarks])

    @property
    def conclusion(self) -> str:
        """What was found, and whether more errors may be hiding, in a sentence or two."""
        if not self._judged.any():
            return "No label could be judged: models that never saw a row cannot find its class."
        n_flagged, n_in_doubt = int(self.flagged.sum()), int(self.in_doubt.sum())
        if not self._may_hide_errors():
            if n_flagged:
                return f"Flagged {counted(n_flagged, 'label')}."
            rest = "" if self._judged.all() and self.checked.all() else " among those judged"
            return f"No wrong label was found{rest}."
        found = f"Flagged {counted(n_flagged, 'label')}." if n_flagged else "No label stands out."
        return (
            f"{found} Models disagree with {counted(n_in_doubt, 'other' if n_flagged else 'label')}"
            ", where errors cannot be told from classes that overlap."
        )

    def _may_hide_errors(self) -> bool:
        """Whether many rows are in doubt, in all or beside some class's size."""
        sizes = np.bincount(self._labels, minlength=len(self.classes))
        involved = np.r_[self._labels[self.in_doubt], self._rival[self.in_doubt]]
        by_class = np.bincount(involved, minlength=len(sizes)) > _FEW_OF_A_CLASS * sizes
        return bool(self.in_doubt.sum() > _FEW_IN_DOUBT * self.checked.sum() or by_class.any())

    @property
    def remarks(self) -> list[str]:
        """On the classes that could not be judged."""
        sizes = np.bincount(self._labels, minlength=len(self.classes))
        remarks = [
            f"The class {quoted([self.classes[tiny]])} ({counted(sizes[tiny], 'row')}) cannot be "
            f"told from {quoted([self.classes[host]])}. If it is a misspelling, merge them."
            for tiny, host in self._hosts.items()
        ]
        others = [k for k in np.flatnonzero(~self._judged & (sizes > 0)) if k not in self._hosts]
        if others and self._judged.any():
            names = quoted(self.classes[others], 8)
            remarks.append(f"Not judged, being too rare or too mixed with other classes: {names}.")
        return remarks

    @cached_property
    def ranking(self) -> Indices:
        """The rows' positions, the most suspect first."""
        return np.lexsort((-self.scores, ~self._is_stray, ~self.flagged))

    def to_frame(self) -> "pd.DataFrame":
        """All the rows, ranked, under the input's index."""
        import pandas as pd

        rows = self.ranking
        columns = {
            "label": self.given[rows],
            "score": self.scores[rows],
            "flagged": self.flagged[rows],
            "suggested": self.suggested[rows],
            "reason": self.reasons(rows),
        }
        return pd.DataFrame(columns, index=rows if self._index is None else self._index[rows])

    def summary(self) -> "pd.DataFrame":
        """For each label: its rows, those flagged and expected wrong, and what they mostly are."""
        import pandas as pd

        n_classes = len(self.classes)
        moves = np.zeros((n_classes, n_classes), int)
        np.add.at(moves, (self._labels, self._rival), self.flagged & self.has_suggestion)
        rows = np.bincount(self._labels, minlength=n_classes)
        flagged = np.bincount(self._labels[self.flagged], minlength=n_classes)
        names = self.classes.astype(object)[moves.argmax(axis=1)]
        columns = {
            "rows": rows,
            "flagged": flagged,
            "share_flagged": flagged / rows,
            "expected_wrong": np.bincount(self._labels, self.scores, n_classes),
            "most_suggested": np.where(moves.any(axis=1), names, np.array(None)),
            "judged": self._judged,
        }
        return pd.DataFrame(columns, index=pd.Index(self.classes, name="label"))

    def reason(self, row: int, names: Any = None) -> str:
        """Something a person can check about the row at this position."""
        return self.reasons([row], names)[0]

    def reasons(self, rows: Sequence[int] | Indices, names: Any = None) -> list[str]:
        """Other rows are cited as `names[position]`, by default from the input's index."""
        names = self._index if names is None else names
        rows = np.asarray(rows, dtype=np.intp)
        affordable = min(self.flagged[rows].sum(), _MOST_COMPARISONS // len(self))
        nearest = self._reasons.nearest(rows[: max(_LEAST_EXPLAINED, affordable)])
        return [self._reason(row, near, names) for row, near in zip_longest(rows, nearest)]

    def _reason(self, row: int, near: Indices | None, names: Any) -> str:
        label = self._labels[row]
        if conflict := self._reasons.conflict(row, names):
            return conflict
        if not self.checked[row]:
            return _UNCHECKED
        if label in self._hosts:
            return f"Its class is tiny, and cannot be told from {self.classes[self._hosts[label]]}."
        if not self._judged[label]:
            return "Its class is too rare, or too mixed with others, to be judged."
        if self.flagged[row] or self.in_doubt[row]:
            return self._reasons.against(row, self._rival[row], near, names)
        return _LITTLE if near is None else self._reasons.likeness(row, near, names)


def _hosts(labels: Indices, predicted: Indices, judged: Mask) -> dict[int, int]:
    """For each tiny class whose rows are taken for one other's, that one."""
    sizes, hosts = np.bincount(labels, minlength=len(judged)), {}
    for tiny in np.flatnonzero(~judged & (sizes > 0) & (sizes <= _TINY_ROWS)):
        votes = np.bincount(predicted[labels == tiny])
        host = int(votes.argmax())
        inside = votes[host] >= _INSIDE * sizes[tiny] and sizes[tiny] <= _TINY_SHARE * sizes[host]
        if inside and judged[host] and np.count_nonzero(sizes) > 2:
            hosts[int(tiny)] = host
    return hosts
