"""The judge against people's labels, or against another judge."""

from collections import Counter
from collections.abc import Mapping, Sequence

from localjudge.errors import InputError
from localjudge.report.comparison import match_rubrics
from localjudge.report.summary import Summary, describe_judge, judge_notices
from localjudge.stats.means import bounded_mean, mean_difference
from localjudge.stats.votes import consensus
from localjudge.store.database import Store
from localjudge.store.labels import labels_for
from localjudge.store.results import briefs
from localjudge.store.runs import Series

_LISTED = 5

Rated = Sequence[tuple[str, str, str]]
"""Each record's id, the judge's answer, and the other's."""


def against_people(store: Store, series: Sequence[Series], labeller: str | None) -> Summary:
    rubrics = {}
    for one in series:
        theirs = {
            subject: consensus(values, one.pairwise)
            for subject, labels in labels_for(store, one.rubric_id, one.pairwise).items()
            if (values := [label.value for label in labels if labeller in (None, label.labeller)])
        }
        if rated := _rated_by_both(store, one, theirs):
            rubrics[one.name] = _agreement(rated, one.pairwise)
    if not rubrics:
        raise InputError(
            "No record has both a grade and a label under the same rubric. "
            "Run `localjudge grade` and `localjudge label`."
        )
    return _summary(series, labeller or "people", rubrics, judge_notices(series))


def against_judge(store: Store, first: Sequence[Series], second: Sequence[Series]) -> Summary:
    rubrics = {}
    for a, b in match_rubrics(first, second):
        theirs = {
            one.subject: "tie" if one.winner == "inconclusive" else str(one.winner or one.score)
            for one in briefs(store, b)
            if one.winner or one.score
        }
        if a.pairwise == b.pairwise and (rated := _rated_by_both(store, a, theirs)):
            rubrics[a.name] = _agreement(rated, a.pairwise)
    if not rubrics:
        raise InputError("The two sides have graded no record in common.")
    other = f"{second[0].run.judge_name} ({second[0].label})"
    return _summary(first, other, rubrics, judge_notices([*first, *second]))


def _summary(series: Sequence[Series], other: str, rubrics: Summary, notices: list[str]) -> Summary:
    judged = max((one for one in series if one.name in rubrics), key=lambda one: one.run.id)
    return {
        "dataset": judged.dataset.name,
        "judge": describe_judge(judged.run),
        "against": other,
        "rubrics": rubrics,
        "notices": notices,
    }


def _rated_by_both(store: Store, series: Series, theirs: Mapping[str, str]) -> Rated:
    """Copies of one text count once: they have one label, and one grade."""
    graded = {
        one.subject: one for one in reversed(briefs(store, series)) if one.winner or one.score
    }
    return [
        (one.key, str(one.winner or one.score), theirs[one.subject])
        for one in reversed(graded.values())
        if one.subject in theirs
    ]


def _agreement(rated: Rated, pairwise: bool) -> Summary:
    return _pair_agreement(rated) if pairwise else _score_agreement(rated)


def _score_agreement(rated: Rated) -> Summary:
    import numpy as np

    from localjudge.stats.agreement import LEAST_FOR_INTERVALS, confusion, measure_agreement

    scores = [(key, float(judge), float(other)) for key, judge, other in rated]
    _, ours, theirs = zip(*scores, strict=True)
    bias = mean_difference(Counter(judge - other for _, judge, other in scores), 4)
    measures = measure_agreement(ours, theirs)
    measures["bias"] = (bias.value, bias.ci if len(scores) >= LEAST_FOR_INTERVALS else None)
    apart = sorted(
        (one for one in scores if one[1] != one[2]), key=lambda one: -abs(one[1] - one[2])
    )
    return {
        "n": len(scores),
        "pairwise": False,
        **{name: {"value": value, "ci": ci} for name, (value, ci) in measures.items()},
        "confusion": confusion(np.array(ours), np.array(theirs)).tolist(),
        "disagreements": [
            dict(zip(("id", "judge", "other"), one, strict=True)) for one in apart[:_LISTED]
        ],
    }


def _pair_agreement(rated: Rated) -> Summary:
    decided = [one for one in rated if one[2] != "tie"]
    cells = Counter((judge, other) for _, judge, other in rated)
    opposed = [one for one in decided if one[1] not in (one[2], "inconclusive")]

    def accuracy(pairs: Rated) -> Summary:
        hits = Counter(float(judge == other) for _, judge, other in pairs)
        share = bounded_mean(hits, 0, 1) if pairs else None
        return {"value": share and share.value, "ci": share and share.ci}

    return {
        "n": len(rated),
        "pairwise": True,
        "ties": len(rated) - len(decided),
        "accuracy": accuracy(decided),
        "accuracy_when_conclusive": accuracy([one for one in decided if one[1] != "inconclusive"]),
        "confusion": [
            [cells[judge, other] for other in ("A", "B", "tie")]
            for judge in ("A", "B", "inconclusive")
        ],
        "disagreements": [
            dict(zip(("id", "judge", "other"), one, strict=True)) for one in opposed[:_LISTED]
        ],
    }
