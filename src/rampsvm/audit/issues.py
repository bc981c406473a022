"""The findings, in the user's terms."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from rampsvm.audit.noise import Verdict
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.runtime.cached import cached_property
from rampsvm.runtime.clock import Clock

if TYPE_CHECKING:
    import pandas as pd

UNSURE = "unsure"
_FLAG_FROM = 1 / 3  # a missed error is taken to cost twice a needless look
_CLEAR_SHARE = 0.6  # of the chance of being wrong, that one other class must have to be suggested
_N_SIMILAR = 10
_MOST_NAMED = 3
_LITTLE = "Little speaks against its label."
_UNCHECKED = "Time ran out before its label was checked."
# The search for neighbours looks at the clock after so many products; ranking a row costs some too.
_PRODUCTS_AT_ONCE, _COST_OF_A_ROW = 10**9, 100
_LEAST_EXPLAINED = 1000  # so many of the top rows have their neighbours looked up in a frame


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
    """

    def __init__(
        self,
        training: TrainingSet,
        rows: Indices,
        verdict: Verdict,
        index: Any = None,
        time_for_reasons: float | None = None,
    ) -> None:
        """`verdict` is on `rows`."""
        self._time_for_reasons = time_for_reasons
        self._labels, self._judged, self._index = training.labels, verdict.judged, index
        self._point = training.point_of_rows()
        self._X = training.X
        self.classes, self.noise_rates = training.classes, verdict.noise_rates
        self.given = self.classes[self._labels]
        self.checked: Mask = np.bincount(rows, minlength=len(self._labels)) > 0
        others = np.zeros((len(self._labels), len(self.classes)))
        others[rows] = verdict.chances
        others[rows, self._labels[rows]] = 0
        self._rival = others.argmax(axis=1)
        self.scores: Floats = np.minimum(others.sum(axis=1), 1.0)
        self.flagged: Mask = (self.scores >= _FLAG_FROM) & self._judged[self._labels]
        self.has_suggestion = ~self.flagged | (others.max(axis=1) >= _CLEAR_SHARE * self.scores)
        self.suggested = self.classes.astype(object)[
            np.where(self.flagged, self._rival, self._labels)
        ]
        self.suggested[~self.has_suggestion] = UNSURE

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        unchecked = "" if self.checked.all() else f", {np.sum(~self.checked):,} not checked"
        return (
            f"<LabelIssues: {self.flagged.sum():,} of {len(self):,} rows flagged{unchecked}; "
            "see to_frame() and summary()>"
        )

    @cached_property
    def ranking(self) -> Indices:
        """The rows' positions, the most suspect first."""
        return np.lexsort((-self.scores, ~self.flagged))

    def to_frame(self) -> "pd.DataFrame":
        """All the rows, ranked, under the input's index."""
        import pandas as pd

        rows = self.ranking
        explained = max(int(self.flagged.sum()), _LEAST_EXPLAINED)
        rest = [self._reason(row, None, self._index) for row in rows[explained:]]
        columns = {
            "label": self.given[rows],
            "score": self.scores[rows],
            "flagged": self.flagged[rows],
            "suggested": self.suggested[rows],
            "reason": self.reasons(rows[:explained]) + rest,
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
        nearest = self._nearest(np.asarray(rows, dtype=np.intp))
        return [self._reason(row, near, names) for row, near in zip_longest(rows, nearest)]

    def _reason(self, row: int, near: Indices | None, names: Any) -> str:
        if plain := self._conflict(row, names) or self._unjudged(row):
            return plain
        if near is not None:
            return self._likeness(row, near, names)
        if self.flagged[row]:
            return f"Models that never saw its label take it for {self.classes[self._rival[row]]}."
        return _LITTLE

    @cached_property
    def _search(self) -> NearestNeighbors:
        count = min(_N_SIMILAR + 1, len(self))
        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self._X)

    def _nearest(self, rows: Indices) -> list[Indices]:
        """The most similar other rows, the nearest first, for as many of `rows` as time allows."""
        clock = Clock.starting_now(self._time_for_reasons)
        affordable = _PRODUCTS_AT_ONCE // (self._X.size + _COST_OF_A_ROW * len(self)) + 1
        step = len(rows) if self._time_for_reasons is None else affordable
        found: list[Indices] = []
        while len(found) < len(rows) and not (found and clock.out_of_time()):
            queries = self._X[rows[len(found) : len(found) + step]]
            found.extend(self._search.kneighbors(queries, return_distance=False))
        return [near[near != row][:_N_SIMILAR] for row, near in zip(rows, found, strict=False)]

    @cached_property
    def _copies(self) -> dict[int, dict[int, Indices]]:
        """For each point whose copies disagree, its rows by their label."""
        order = np.lexsort((self._labels, self._point))
        point, label = self._point[order], self._labels[order]
        disputed = np.isin(point, point[1:][(np.diff(point) == 0) & (np.diff(label) != 0)])
        keys = (point * len(self.classes) + label)[disputed]
        copies: dict[int, dict[int, Indices]] = {}
        for rows in np.split(order[disputed], np.flatnonzero(np.diff(keys)) + 1):
            if len(rows):
                copies.setdefault(self._point[rows[0]], {})[self._labels[rows[0]]] = rows
        return copies

    def _conflict(self, row: int, names: Any) -> str:
        if (copies := self._copies.get(self._point[row])) is None:
            return ""
        own = self._labels[row]
        others = max((rows for label, rows in copies.items() if label != own), key=len)
        n_copies = sum(map(len, copies.values())) - 1
        who = "its duplicate" if n_copies == 1 else f"{len(others)} of its {n_copies} duplicates"
        return f"Conflicting duplicates: {who} {self._have(others, names)}."

    def _unjudged(self, row: int) -> str:
        if not self.checked[row]:
            return _UNCHECKED
        if self._judged[self._labels[row]]:
            return ""
        return "Its class is too rare, or too mixed with others, to be judged."

    def _likeness(self, row: int, near: Indices, names: Any) -> str:
        labels, own = self._labels[near], self._labels[row]
        if not (labels != own).any():
            agree = f"Its {len(near)} most similar rows have the same label"
            if self.flagged[row]:
                rival = self.classes[self._rival[row]]
                return f"{agree} ({_cite(near, names)}), but they lie among rows labelled {rival}."
            return f"{agree}."
        rival = self._rival[row]
        if rival == own or rival not in labels:
            rival = np.bincount(labels[labels != own]).argmax()
        others = near[labels == rival]
        return f"{len(others)} of its {len(near)} most similar rows {self._have(others, names)}."

    def _have(self, rows: Indices, names: Any) -> str:
        verb = "is" if len(rows) == 1 else "are"
        return f"{verb} labelled {self.given[rows[0]]} ({_cite(rows, names)})"


def _cite(rows: Indices, names: Any) -> str:
    cited = [row if names is None else names[row] for row in rows[:_MOST_NAMED]]
    shown = ", ".join("/".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in cited)
    return f"{'row' if len(rows) == 1 else 'rows'} {shown}{', ...' * (len(rows) > _MOST_NAMED)}"
