"""The rows whose labels look wrong, in the terms of the user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rampsvm.audit.evidence import Evidence
from rampsvm.audit.finding import judge_labels
from rampsvm.audit.issues import UNSURE, LabelIssues
from rampsvm.audit.reasons import Reasons
from rampsvm.encoding.encoders import TableEncoding
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.tables.examples import take_rows
from rampsvm.tables.preparation import Prepared

_LISTED_ANYWAY = 20


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What the search for wrong labels found. Rows that were reviewed are not listed again.

    Attributes
    ----------
    suspects : the flagged rows, ranked; or the likeliest `top`, if that was asked for.
    ranking : those, the rows of classes that may need merging, and any others that screening sets
        aside. Then, of the 20 likeliest, those in doubt; or all, if none is flagged.
    n_flagged : how many of the rows are flagged, listed or not.
    conclusion : whether any were found and whether more may be hiding, in words.
    notes : on classes that were not judged, and on time running out.
    """

    suspects: pd.DataFrame
    ranking: pd.DataFrame
    n_flagged: int
    conclusion: str
    notes: list[str]


def audit_table(
    data: Prepared, X: Matrix, evidence: Evidence, clock: Clock, top: int | None, **options: Any
) -> Audit:
    """On the features `X`, by the `evidence` if it is complete. `options` go to `judge_labels`."""
    rows = np.flatnonzero(data.examples.emphasis)
    examples = data.examples[rows]
    training = TrainingSet(X[rows], data.classes, examples.labels, np.ones(len(rows)), None)
    max_time, shortfall = clock.max_time, ""
    if evidence.is_complete:
        with single_threaded_blas():
            verdict = evidence.of_rows(rows).weigh(training, clock)
    else:
        verdict, evidence, shortfall = judge_labels(
            training, groups=examples.groups, clock=clock, **options
        )
    cells = take_rows(data.fingerprints.table, examples.positions)
    if isinstance(data.encoding, TableEncoding):
        cells = cells[list(data.encoding.spans)]
    reviewed = data.review.decisions[examples.positions] != ""
    reasons = Reasons(training, cells, evidence.warp, max_time)
    issues = LabelIssues(training, verdict, reasons, settled=reviewed)

    ranked = issues.ranking[~reviewed[issues.ranking]]
    n_flagged = int(issues.flagged.sum())
    if not top:
        listed = issues.flagged | np.isin(issues.given, list(issues.merges))
        listed |= verdict.screening(training.labels, training.sample_weight).screened
        first = ranked[:_LISTED_ANYWAY]
        listed[first] |= issues.in_doubt[first] | (not n_flagged)
        ranked = ranked[listed[ranked]]
    ranked = ranked[:top]
    positions, given = examples.positions[ranked], issues.given[ranked]
    suggested = np.where(issues.flagged[ranked], issues.suggested[ranked], UNSURE)
    for tiny, host in issues.merges.items():
        suggested[given == tiny] = host
    columns = {
        "id": "" if data.ids is None else data.ids.iloc[positions].to_numpy(),
        "given": given,
        "suggested": suggested,
        "score": issues.scores[ranked],
        "decision": "",
        "new_label": "",
        "reason": issues.reasons(ranked, data.index[examples.positions]),
        "check": data.fingerprints.checks(positions),
    }
    ranking = pd.DataFrame(columns, index=data.index[positions])
    return Audit(
        suspects=ranking.head(top or n_flagged).copy(),
        ranking=ranking,
        n_flagged=n_flagged,
        conclusion=issues.conclusion,
        notes=[*issues.remarks, *filter(None, [shortfall])],
    )
