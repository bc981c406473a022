"""The sentences that both the summary and the report use."""

import math

from rampsvm.encoding.encoders import Encoding, SparseEncoding
from rampsvm.runtime.wording import counted
from rampsvm.tables.assessment import Assessment
from rampsvm.tables.classifier import TableClassifier
from rampsvm.tables.examples import ColumnRoles
from rampsvm.tables.metrics import METRICS, Score, show, show_gain
from rampsvm.tables.suspects import Audit
from rampsvm.theory.certificate import Certificate


def convergence(certificate: Certificate) -> str:
    converged = "Converged. " * certificate.is_kkt
    return f"{converged}{certificate.verdict} That says nothing about predictions."


def column_readings(encoding: Encoding, roles: ColumnRoles) -> list[tuple[str, str, str]]:
    """The name, kind and note of each column but the target, in the table's order."""
    if isinstance(encoding, SparseEncoding):
        scaled = "scaled" if (encoding.scale != 1).any() else "not scaled"
        return [(counted(len(encoding.kept), "sparse column"), "number", scaled)]
    readings = dict.fromkeys(roles.dropped, ("left out", "as asked"))
    for role, name in (("id", roles.id), ("weight", roles.weight)):
        if name:
            readings[name] = role, ""
    readings |= {c.name: (c.kind, c.note) for c in (*encoding.columns, *encoding.ignored)}
    if roles.group:
        readings[roles.group] = "group", ""
    return [(name, *readings[name]) for name in roles.columns if name in readings]


def conclusion(audit: Audit) -> str:
    chance = " A label that records a chance outcome can be flagged without being wrong."
    return audit.conclusion + chance * bool(audit.n_flagged)


def listed(audit: Audit, shown: int) -> str:
    count = len(audit.ranking)
    if shown < count:
        return f"The likeliest {shown} of the {count:,} listed"
    return f"The {counted(count, 'row')} listed"


def screening_line(model: TableClassifier) -> str:
    if not len(model.screened_):
        return ""
    return (
        f"Screening set aside {counted(len(model.screened_), 'row')}. Scores count the labels as "
        "given, so wrong ones lower them and favour a model that has learnt the same errors."
    )


def score_title(assessment: Assessment) -> str:
    name = METRICS[assessment.metric]
    return f"{name[0].upper()}{name[1:]} on {assessment.rows:,} {assessment.scheme}"


def contenders(assessment: Assessment) -> dict[str, Score]:
    return {"this model": assessment.score, **assessment.rivals}


def interval(score: Score, metric: str) -> str:
    return f"{show(score.low, metric)} to {show(score.high, metric)}"


def ramp_against_hinge(assessment: Assessment) -> str | None:
    gain, metric = assessment.ramp_gain, assessment.metric
    if gain is None:
        return None
    verdict = "no clear difference"
    if gain.low > 0 or gain.high < 0:
        verdict = "ramp is better" if gain.low > 0 else "hinge is better"
    points = " points" * metric.endswith("accuracy")
    return (
        f"The gain from ramp loss is {show_gain(gain.value, metric)}{points} "
        f"({show_gain(gain.low, metric)} to {show_gain(gain.high, metric)}), so {verdict}."
    )


def loss_name(mu: float) -> str:
    return "hinge loss" if mu == math.inf else f"ramp loss (mu {mu:g})"


def model_line(table_model: TableClassifier) -> str:
    model = table_model.model_
    parts = [
        f"{model.kernel.replace('rbf', 'RBF')} kernel"
        + " on learnt column weights" * (table_model.warp_ is not None),
        "smoothed " * bool(model.smoothing) + loss_name(model.mu),
        f"C {model.C:.3g}",
    ]
    if model.kernel != "linear":
        parts.append(f"gamma {model.gamma_:.3g}")
    if not hasattr(model, "support_"):  # they stayed on a cluster
        return f"{', '.join(parts)}."
    return f"{', '.join(parts)}; {counted(len(model.support_), 'support vector')}."
