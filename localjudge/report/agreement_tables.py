"""Agreement as plain-text tables."""

from localjudge.report.agreement import Agreement
from localjudge.report.phrases import interval, judged_by, number
from localjudge.report.terminal import paragraphs, table
from localjudge.system.escaping import one_line

_MEASURES = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "kendall": "Kendall's tau-b",
    "kappa": "weighted kappa",
    "bias": "bias (judge minus other)",
    "accuracy": "accuracy, without ties",
    "accuracy_when_conclusive": "accuracy when conclusive",
}


def format_agreement(agreement: Agreement) -> str:
    title = f"{agreement.dataset}, {judged_by(agreement.judge)}, against {agreement.against}"
    parts = [one_line(title)]
    for name, rubric in agreement.rubrics.items():
        form = ".0%" if rubric.pairwise else ".2f"
        measures = [
            [_MEASURES[key], number(measure.value, form), interval(measure.ci, form)]
            for key, measure in rubric.measures.items()
        ]
        ours, theirs = rubric.headings
        matrix = [[answer, *row] for answer, row in zip(ours, rubric.confusion, strict=True)]
        worst = [[gap.id, _answer(gap.judge), _answer(gap.other)] for gap in rubric.disagreements]
        parts += [
            table([f"{name}, {rubric.n:,} records", "value", "95% interval"], measures),
            "" if rubric.pairwise or rubric.measures["bias"].ci else "Intervals need 30 records.",
            table(["judge \\ other", *theirs], matrix),
            table(["furthest apart", "judge", "other"], worst) if worst else "",
        ]
    return paragraphs(*parts, *agreement.notices)


def _answer(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"
