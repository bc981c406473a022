"""`report.html`: one page that needs no script and fetches nothing."""

import math

import jinja2

from rampsvm import __version__
from rampsvm.encoding.names import find_column
from rampsvm.report import charts, phrases
from rampsvm.runtime.wording import counted, shortened
from rampsvm.tables.classifier import TableClassifier
from rampsvm.tables.metrics import LOSSES, METRICS, show

_COLOURS = (
    *("#2166ac", "#e08214", "#1b9e77", "#c51b7d", "#7b5fc0"),
    *("#8c6d31", "#4fb3d9", "#9aa800", "#d7301f", "#444f5a"),
)
_OTHER_COLOUR = "#b8bec6"
_MOST_ROWS = 25


def render_report(model: TableClassifier, *, title: str, notes: tuple[str, ...] = ()) -> str:
    """The page for a model just fitted; a loaded one lacks the findings on single rows."""
    insight, assessment, suspects = model.insight_, model.assessment_, model.suspects_
    audit = model.audit_
    names = [shortened(label) for label in model.classes_]
    coloured = charts.largest_classes(insight.class_sizes)
    colours = [_OTHER_COLOUR] * len(names)
    for code, colour in zip(coloured, _COLOURS, strict=False):
        colours[code] = colour
    scores = None
    if assessment is not None:
        losses = {"ramp loss": assessment.ramp, "hinge loss": assessment.hinge}
        scores = {
            "title": phrases.score_title(assessment),
            "metric": METRICS[assessment.metric],
            "lower_is_better": assessment.metric in LOSSES,
            "value": show(assessment.score.value, assessment.metric),
            "interval": phrases.interval(assessment.score, assessment.metric),
            "contenders": charts.intervals(phrases.contenders(assessment), assessment.metric),
            "confusion": charts.confusion_grid(assessment.confusion, names),
            "losses": charts.intervals({k: v for k, v in losses.items() if v}, assessment.metric),
            "comparison": phrases.ramp_against_hinge(assessment),
        }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rampsvm.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "shortened": shortened}
    return environment.get_template("page.html").render(
        version=__version__,
        title=title,
        target=model.roles_.target,
        rows=int(insight.class_sizes.sum()),
        names=names,
        colours=colours,
        coloured=coloured,
        notes=(*notes, *model.notes_),
        model_line=phrases.model_line(model),
        has_costs=model.costs_ is not None,
        scores=scores,
        surfaces=charts.surfaces(insight.tuning),
        tuning_rows=insight.tuning.rows,
        margins=charts.margin_histograms(insight, names),
        importance=charts.importance_bars(insight),
        is_wide=len(insight.importance) < len(model.encoding_.spans),
        points=charts.scatter(insight),
        audit=audit,
        conclusion=audit and phrases.conclusion(audit),
        listed=audit and phrases.listed(audit, _MOST_ROWS),
        screening=phrases.screening_line(model),
        suspect_rows=set() if suspects is None else set(suspects.index),
        most_rows=_MOST_ROWS,
        # An identifier that was only recognised may be personal, and the page gets passed on.
        has_ids=model.id is not None
        and model.roles_.id == find_column(model.id, model.roles_.columns, "id"),
        certificate=model.certificate_,
        has_gap=math.isfinite(model.certificate_.gap),
        convergence=phrases.convergence(model.certificate_),
        columns=phrases.column_readings(model.encoding_, model.roles_),
    )
