"""A dataset's results as one JSON object, which every other form of summary is made from."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from localjudge.errors import EXIT_GATE_FAILED, EXIT_INCOMPLETE, InputError
from localjudge.stats.means import bounded_mean, mean_and_variance, nearest_score
from localjudge.stats.powered import LEAST_LABELS, powered_mean
from localjudge.stats.votes import consensus
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, metadata_names
from localjudge.store.labels import labels_for, population
from localjudge.store.results import (
    UNGRADED,
    Tally,
    briefs,
    count_by,
    has_metadata,
    score_counts,
    tallies,
)
from localjudge.store.runs import Run, Series

Summary = dict[str, Any]

WIN_VALUES = {"A": 1.0, "inconclusive": 0.5, "B": 0.0}


def summarise(
    store: Store, dataset: Dataset, series: Sequence[Series], by: str | None = None
) -> Summary:
    latest = max((one.run for one in series), key=lambda run: run.id, default=None)
    notices = judge_notices(series)
    if latest is None:
        notices.append(f"Nothing has been graded yet. Run `localjudge grade {dataset.name}`.")
    elif any(one.run.revision < dataset.revision for one in series):
        notices.append("The dataset's records have changed since some of these grades were made.")
    if by and latest:
        require_metadata(store, dataset, latest.revision, by)
    rubrics = {one.name: _rubric_summary(store, one, by) for one in series}
    totals = ("graded", "reused", "ungraded", "pending", "skipped")
    return {
        "dataset": dataset.name,
        "run": latest and latest.number,
        "judge": latest and describe_judge(latest),
        **{total: sum(rubric[total] for rubric in rubrics.values()) for total in totals},
        "by": by,
        "rubrics": rubrics,
        "notices": notices,
    }


def require_metadata(store: Store, dataset: Dataset, revision: int, name: str) -> None:
    if not has_metadata(store, dataset, revision, name):
        names = ", ".join(metadata_names(store, dataset, {revision})) or "none"
        raise InputError(f"No record has a value for '{name}'. The metadata's columns: {names}.")


def describe_judge(run: Run) -> Summary:
    return {"name": run.judge_name, "model": run.model, "hash": run.judge_hash}


def judge_notices(series: Iterable[Series]) -> list[str]:
    return list(dict.fromkeys(filter(None, (one.run.judge_notice for one in series))))


def exit_code_of(summary: Summary) -> int:
    """A run is incomplete if work is pending or has failed, or if nothing could be graded."""
    if "gates" in summary and not summary["gates"]["passed"]:
        return EXIT_GATE_FAILED
    rubrics = summary["rubrics"].values()
    unfinished = summary["pending"] or any(rubric["failed"] for rubric in rubrics)
    return EXIT_INCOMPLETE if unfinished or not any(rubric["n"] for rubric in rubrics) else 0


def figures(groups: Sequence[Tally], pairwise: bool) -> Summary:
    statuses = count_by(groups, lambda group: group.status)
    done = [group for group in groups if group.status == "ok"]
    graded = sum(group.count for group in done if group.new)
    return {
        "n": statuses["ok"],
        **(_pair_figures(done) if pairwise else _score_figures(done)),
        "forced": sum(group.count for group in done if group.forced),
        "graded": graded,
        "reused": statuses["ok"] - graded,
        "ungraded": sum(group.count for group in groups if group.status in UNGRADED),
        **{
            status: sum(g.count for g in groups if g.status == status)
            for status in (*UNGRADED, "pending", "skipped")
        },
    }


def _score_figures(done: Sequence[Tally]) -> Summary:
    scores = score_counts(done)
    rounded = count_by(done, lambda group: nearest_score(group.score or 0))
    mean, n = bounded_mean(scores, 1, 5) if scores else None, scores.total()
    return {
        "mean": mean and mean.value,
        "ci": mean and mean.ci,
        "share": mean and mean.value / 5,
        "sd": math.sqrt(mean_and_variance(scores)[1] * n / (n - 1)) if n > 1 else None,
        "distribution": {str(score): rounded[score] for score in range(1, 6)},
    }


def _pair_figures(done: Sequence[Tally]) -> Summary:
    winners = count_by(done, lambda group: group.winner)
    favoured = count_by(done, lambda group: group.favoured_position)
    values = {WIN_VALUES[winner]: count for winner, count in winners.items()}
    rate = bounded_mean(values, 0, 1) if values else None
    return {
        "mean": None,
        "win_rate": rate and rate.value,
        "ci": rate and rate.ci,
        "winners": {winner: winners[winner] for winner in WIN_VALUES},
        "followed_position": favoured.total() / winners.total() if winners else None,
    }


def _rubric_summary(store: Store, series: Series, by: str | None) -> Summary:
    groups = tallies(store, series, by=by)
    summary = figures(groups, series.pairwise) | {
        "pairwise": series.pairwise,
        "samples": series.samples,
        "run": series.run.number,
        "judge": series.run.judge_name,
        "people": None if series.pairwise else _people(store, series),
    }
    if by:
        split = defaultdict(list)
        for group in groups:
            split[group.group or ""].append(group)
        summary["by"] = {value: figures(split[value], series.pairwise) for value in sorted(split)}
    return summary


def _people(store: Store, series: Series) -> Summary | None:
    """The mean that people would have given, if enough records were labelled at random."""
    labels = labels_for(store, series.rubric_id, pairwise=False)
    scored = (
        [(one.subject, one.score) for one in briefs(store, series) if one.score] if labels else []
    )
    labelled = {subject for subject, _ in scored if subject in labels}
    if not labelled:
        return None
    drawn_from = population(series.dataset, series.run.revision)
    if any(subject not in labelled for subject, _ in scored):  # else no sampling took place
        labelled = {
            key for key in labelled if any(one.drawn_from == drawn_from for one in labels[key])
        }
    people, judged, others = [], [], Counter[float]()
    random_labels = len(labelled)
    for subject, score in scored:
        if subject in labelled:
            labelled.remove(subject)  # a copy of a labelled text was not itself drawn
            people.append(float(consensus([one.value for one in labels[subject]], False)))
            judged.append(score)
        else:
            others[score] += 1
    mean = powered_mean(people, judged, others) if random_labels >= LEAST_LABELS else None
    return {
        "labels": random_labels,
        "needed": LEAST_LABELS,
        "mean": mean and mean.value,
        "ci": mean and mean.ci,
    }
