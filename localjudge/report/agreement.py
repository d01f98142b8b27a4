"""The judge against people's labels, or against another judge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from localjudge.errors import InputError
from localjudge.report.json_form import HIDDEN, INLINE
from localjudge.report.score_sets import match_rubrics
from localjudge.report.summary import JudgeSummary, judge_notices, summarise_judge
from localjudge.scale import SHARE, Scale
from localjudge.stats.means import bounded_mean, mean_difference
from localjudge.stats.moments import Moments
from localjudge.stats.votes import consensus
from localjudge.store.database import Store
from localjudge.store.labels import labels_for
from localjudge.store.results import GradeRow, grade_rows
from localjudge.store.runs import RubricRun

_DISAGREEMENTS_LISTED = 5


@dataclass(frozen=True)
class Measure:
    value: float | None
    ci: list[float] | None


@dataclass(frozen=True)
class Ratings:
    """One record's two scores or, for a pair, two winners."""

    id: str
    judge: float | str
    other: float | str


@dataclass(frozen=True, kw_only=True)
class RubricAgreement:
    n: int
    pairwise: bool
    counts: dict[str, int] = field(default_factory=dict, metadata=INLINE)
    """For pairs: the other side's `ties`."""
    measures: dict[str, Measure] = field(metadata=INLINE)
    confusion: list[list[int]]
    headings: tuple[Sequence[str], Sequence[str]] = field(metadata=HIDDEN)
    """Of the confusion matrix's rows, which are the judge's answers, and of its columns."""
    disagreements: list[Ratings]


@dataclass(frozen=True, kw_only=True)
class Agreement:
    dataset: str
    judge: JudgeSummary
    against: str
    rubrics: dict[str, RubricAgreement]
    notices: list[str]


def against_people(
    store: Store, rubric_runs: Sequence[RubricRun], labeller: str | None
) -> Agreement:
    """Measure the judge against one labeller, or against the consensus of all."""
    rubrics = {}
    for rubric_run in rubric_runs:
        by_subject = labels_for(store, rubric_run.rubric_id, rubric_run.pairwise)
        theirs = {
            subject: consensus(values, rubric_run.pairwise)
            for subject, labels in by_subject.items()
            if (values := [label.value for label in labels if labeller in (None, label.labeller)])
        }
        if agreement := _measure(store, rubric_run, theirs):
            rubrics[rubric_run.name] = agreement
    if not rubrics:
        raise InputError(
            "No record has both a grade and a label under the same rubric. "
            "Run `localjudge grade` and `localjudge label`."
        )
    return _agreement(rubric_runs, labeller or "people", rubrics, judge_notices(rubric_runs))


def against_judge(
    store: Store, first: Sequence[RubricRun], second: Sequence[RubricRun]
) -> Agreement:
    """Measure one run's judge against another's, on the texts that both graded."""
    rubrics = {}
    for a, b in match_rubrics(first, second):
        theirs = {
            row.subject: "tie" if row.winner == "inconclusive" else _answer(row)
            for row in grade_rows(store, b)
            if row.status == "ok"
        }
        if a.pairwise == b.pairwise and (agreement := _measure(store, a, theirs)):
            rubrics[a.name] = agreement
    if not rubrics:
        raise InputError("The two sides have graded no record in common.")
    other = f"{second[0].judge.name} ({second[0].label})"
    return _agreement(first, other, rubrics, judge_notices([*first, *second]))


def _agreement(
    rubric_runs: Sequence[RubricRun],
    other: str,
    rubrics: dict[str, RubricAgreement],
    notices: list[str],
) -> Agreement:
    latest = max((r for r in rubric_runs if r.name in rubrics), key=lambda r: r.run.id)
    return Agreement(
        dataset=latest.dataset.name,
        judge=summarise_judge(latest.judge),
        against=other,
        rubrics=rubrics,
        notices=notices,
    )


def _answer(row: GradeRow) -> str:
    return row.winner or str(row.score)


def _measure(
    store: Store, rubric_run: RubricRun, theirs: Mapping[str, str]
) -> RubricAgreement | None:
    """Compare the run's answers with another's, by subject. Copies of one text count once."""
    rated: dict[str, Ratings] = {}
    for row in grade_rows(store, rubric_run):
        if row.status == "ok" and row.subject in theirs:
            rated.setdefault(row.subject, Ratings(row.key, _answer(row), theirs[row.subject]))
    if not rated:
        return None
    if rubric_run.pairwise:
        return _pair_agreement(list(rated.values()))
    return _score_agreement(list(rated.values()), rubric_run.scale)


def _score_agreement(rated: Sequence[Ratings], scale: Scale) -> RubricAgreement:
    import numpy as np

    from localjudge.stats.agreement import LEAST_FOR_INTERVALS, confusion, measure_agreement

    ours, theirs = [float(r.judge) for r in rated], [float(r.other) for r in rated]
    gaps = [judge - other for judge, other in zip(ours, theirs, strict=True)]
    bias = mean_difference(Moments.of_counts(Counter(gaps)), scale)
    measures = measure_agreement(ours, theirs, scale)
    measures["bias"] = (bias.value, bias.ci if len(rated) >= LEAST_FOR_INTERVALS else None)
    apart = sorted((n for n, gap in enumerate(gaps) if gap), key=lambda n: -abs(gaps[n]))
    return RubricAgreement(
        n=len(rated),
        pairwise=False,
        measures={name: Measure(*measure) for name, measure in measures.items()},
        confusion=confusion(np.array(ours), np.array(theirs), scale).tolist(),
        headings=(scale.answers, scale.answers),
        disagreements=[
            Ratings(rated[n].id, ours[n], theirs[n]) for n in apart[:_DISAGREEMENTS_LISTED]
        ],
    )


def _pair_agreement(rated: Sequence[Ratings]) -> RubricAgreement:
    decided = [pair for pair in rated if pair.other != "tie"]
    conclusive = [pair for pair in decided if pair.judge != "inconclusive"]
    cells = Counter((pair.judge, pair.other) for pair in rated)
    ours, theirs = ("A", "B", "inconclusive"), ("A", "B", "tie")
    return RubricAgreement(
        n=len(rated),
        pairwise=True,
        counts={"ties": len(rated) - len(decided)},
        measures={
            "accuracy": _accuracy(decided),
            "accuracy_when_conclusive": _accuracy(conclusive),
        },
        confusion=[[cells[judge, other] for other in theirs] for judge in ours],
        headings=(ours, theirs),
        disagreements=[p for p in conclusive if p.judge != p.other][:_DISAGREEMENTS_LISTED],
    )


def _accuracy(rated: Sequence[Ratings]) -> Measure:
    if not rated:
        return Measure(None, None)
    hits = Counter(float(pair.judge == pair.other) for pair in rated)
    share = bounded_mean(Moments.of_counts(hits), SHARE)
    return Measure(share.value, share.ci)
