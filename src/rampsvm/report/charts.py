"""The geometry of the report's charts. The template draws them, so their text stays text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rampsvm.report.phrases import interval, loss_name
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.tables.insight import Insight
from rampsvm.tables.metrics import Score, show
from rampsvm.tables.search import Tuning

MOST_CLASSES = 10  # that get a colour, a histogram and a row of the confusion matrix
_BINS = 40


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Any) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        room = (high - low) * 0.04 or 1.0
        return cls(low - room, high + room)

    def percent(self, value: float) -> float:
        return round(min(max((value - self.low) / (self.high - self.low), 0), 1) * 100, 2)


def intervals(scores: dict[str, Score], metric: str) -> list[dict[str, Any]]:
    if not scores:
        return []
    axis = Axis.around([(score.low, score.high) for score in scores.values()])
    return [
        {
            "name": name,
            "value": show(score.value, metric),
            "interval": interval(score, metric),
            "at": axis.percent(score.value),
            "left": axis.percent(score.low),
            "right": round(100 - axis.percent(score.high), 2),
        }
        for name, score in scores.items()
    ]


def largest_classes(sizes: Indices | Floats, most: int = MOST_CLASSES) -> list[int]:
    return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())


def confusion_grid(counts: Floats, names: list[str]) -> dict[str, Any]:
    names = [*names, "(new labels)"][: len(counts)]
    shown = largest_classes(counts.sum(axis=1), 30)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return {
        "names": [names[code] for code in shown],
        "hidden": len(counts) - len(shown),
        "rows": [[(int(counts[i, j]), round(shares[i, j], 2)) for j in shown] for i in shown],
    }


def surfaces(tuning: Tuning) -> list[dict[str, Any]]:
    """For each loss, a grid of (score, shade, style) by C and gamma, with None where none ran."""
    if not tuning.surface:
        return []
    axis = Axis.around(np.quantile([tried.score for tried in tuning.surface], [0.25, 1]))
    Cs = sorted({tried.settings.C for tried in tuning.surface})
    gammas = sorted({tried.settings.gamma or 0.0 for tried in tuning.surface})
    grids = []
    for mu in sorted({tried.settings.mu for tried in tuning.surface}, reverse=True):
        cells = {
            (tried.settings.C, tried.settings.gamma or 0.0): (
                f"{tried.score:.3f}",
                round(axis.percent(tried.score) / 100, 2),
                "chosen" if tried.settings == tuning.chosen else "" if tried.finished else "cut",
            )
            for tried in tuning.surface
            if tried.settings.mu == mu
        }
        rows = [(f"{g:.2g}" if g else "", [cells.get((C, g)) for C in Cs]) for g in gammas]
        grids.append({"title": loss_name(mu), "Cs": [f"{C:.3g}" for C in Cs], "rows": rows})
    return grids


def margin_histograms(insight: Insight, names: list[str]) -> dict[str, Any] | None:
    if not len(insight.margins):
        return None
    axis = Axis.around([*np.quantile(insight.margins, [0.005, 0.99]).clip(-4, 6), -1.2, 1.5])
    clipped = np.clip(insight.margins, axis.low, axis.high)
    rows = []
    for code in largest_classes(insight.class_sizes):
        margins = clipped[insight.margin_classes == code]
        if len(margins):
            counts = np.histogram(margins, _BINS, (axis.low, axis.high))[0]
            heights = np.where(counts, np.maximum(100 * counts / counts.max(), 4), 0).round()
            wrong = f"{(margins < 0).mean():.0%}"
            rows.append({"name": names[code], "code": code, "heights": heights, "wrong": wrong})
    return {"rows": rows, "ticks": {level: axis.percent(level) for level in (0, 1)}}


def importance_bars(insight: Insight) -> list[tuple[str, str, float]]:
    top = list(insight.importance.items())[:15]
    largest = max([rise for _, rise in top] + [1e-9])
    return [(name, f"{rise:z.3f}", round(100 * max(rise, 0) / largest, 1)) for name, rise in top]


def scatter(insight: Insight) -> list[tuple[float, float, int, Any]]:
    """Each point's place in percent, its class and its row."""
    across, up = (Axis.around(np.quantile(v, [0.002, 0.998])) for v in insight.points.T)
    order = np.random.default_rng(0).permutation(len(insight.points))  # no class always on top
    return [
        (
            across.percent(insight.points[i, 0]),
            round(100 - up.percent(insight.points[i, 1]), 2),
            int(insight.point_classes[i]),
            insight.point_rows[i],
        )
        for i in order
    ]
