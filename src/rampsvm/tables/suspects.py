"""The rows whose labels look wrong, in the terms of the user's table."""

from typing import Any

import numpy as np
import pandas as pd

from rampsvm.tables.preparation import Prepared
from rampsvm.tables.review import UNSURE


def list_suspects(prepared: Prepared, *, top: int | None = None, **options: Any) -> pd.DataFrame:
    """The flagged rows, or else the `top` likeliest, ranked. Reviewed rows are not listed again."""
    from rampsvm.audit import find_label_issues

    examples = prepared.examples.trainable()
    issues = find_label_issues(
        examples.X, examples.labels, groups=examples.groups, scale=False, **options
    )
    ranked = np.argsort(-issues.scores, kind="stable")
    ranked = ranked[prepared.review.decisions[examples.positions[ranked]] == ""]
    ranked = ranked[issues.flagged[ranked]] if top is None else ranked[:top]
    positions = examples.positions[ranked]
    row_names = prepared.index[examples.positions]
    classes = prepared.classes
    columns = {
        "id": "" if prepared.ids is None else prepared.ids.iloc[positions].to_numpy(),
        "given": classes[examples.labels[ranked]],
        "suggested": [
            classes[issues.suggested[i]] if issues.has_suggestion[i] else UNSURE for i in ranked
        ],
        "score": issues.scores[ranked],
        "decision": "",
        "new_label": "",
        "reason": [issues.reason(i, row_names) for i in ranked],
    }
    return pd.DataFrame(columns, index=prepared.index[positions])
