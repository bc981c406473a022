"""The rows whose labels look wrong, in the terms of the user's table."""

from typing import Any

import numpy as np
import pandas as pd

from rampsvm.audit import find_label_issues
from rampsvm.audit.issues import UNSURE
from rampsvm.tables.preparation import Prepared


def list_suspects(prepared: Prepared, *, top: int | None = None, **options: Any) -> pd.DataFrame:
    """The flagged rows, or else the `top` likeliest, ranked. Reviewed rows are not listed again."""
    examples = prepared.examples.trainable()
    labels = prepared.classes[examples.labels]
    issues = find_label_issues(examples.X, labels, groups=examples.groups, scale=False, **options)
    ranked = np.argsort(-issues.scores, kind="stable")
    ranked = ranked[prepared.review.decisions[examples.positions[ranked]] == ""]
    ranked = ranked[issues.flagged[ranked]] if top is None else ranked[:top]
    positions = examples.positions[ranked]
    suggested = issues.suggested[ranked].astype(object)
    suggested[~issues.has_suggestion[ranked] | (suggested == labels[ranked])] = UNSURE
    columns = {
        "id": "" if prepared.ids is None else prepared.ids.iloc[positions].to_numpy(),
        "given": labels[ranked],
        "suggested": suggested,
        "score": issues.scores[ranked],
        "decision": "",
        "new_label": "",
        "reason": issues.reasons(ranked, prepared.index[examples.positions]),
        "check": prepared.fingerprints.checks(positions),
    }
    suspects = pd.DataFrame(columns, index=prepared.index[positions])
    suspects.attrs["judged"] = bool(issues.summary()["judged"].any())
    return suspects
