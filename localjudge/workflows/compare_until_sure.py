"""`compare --until-sure`: grade both sides, pair by pair, until one is surely better."""

from collections.abc import Sequence
from dataclasses import replace

from localjudge.errors import InputError
from localjudge.judge.grader import Grader
from localjudge.records import UNTRIED
from localjudge.report.comparison import Comparison, difference_of, pair_sides
from localjudge.report.score_sets import ScoreSet, changes_in_drawn_order, score_set, scored_pairs
from localjudge.stats.sequential import differs_surely
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, get_dataset, require_metadata
from localjudge.store.queue import Queue
from localjudge.store.runs import RubricChoice
from localjudge.store.selecting import select_revision
from localjudge.store.verdicts import save_early_stops
from localjudge.workflows.baselines import (
    is_baseline_file,
    load_scores,
    named_baselines,
    scores_from_files,
)
from localjudge.workflows.compare import CompareOptions, finish_comparison, store_for_grading
from localjudge.workflows.gate_rules import EARLY_ERRORS
from localjudge.workflows.rubric_choice import load_choices, usual_choices
from localjudge.workflows.runner import begin_run, describe_judge, running
from localjudge.workflows.until_sure import grade_until_sure

Side = Queue | dict[str, ScoreSet]
"""A dataset that can be graded further, or the fixed scores of a past run or a file."""


def compare_until_sure(options: CompareOptions) -> Comparison:
    """Grade what the comparison needs, in random order, and stop once each rubric is settled."""
    with store_for_grading(options) as store:
        datasets = [_dataset_to_grade(store, side) for side in (options.a, options.b)]
        if not any(datasets):
            raise InputError("--until-sure grades a dataset, so one side must be a plain NAME.")
        choices = load_choices(options.rubrics) or _choices(store, options, datasets)
        if options.by and (dataset := datasets[1] or datasets[0]):
            require_metadata(store, dataset, dataset.revision, options.by)
        with Grader(options.judge) as grader:
            with store.transaction():
                sides: list[Side] = [
                    begin_run(store, dataset, grader, choices, options.plan)
                    if dataset
                    else named_baselines(store, reference, choices, describe_judge(grader, choices))
                    for reference, dataset in zip((options.a, options.b), datasets, strict=True)
                ]
            graded, saved = _grade(store, grader, sides, options.plan.samples)
        first, second = (list(_scores(store, side, options.by).values()) for side in sides)
        return replace(finish_comparison(store, options, first, second), graded=graded, saved=saved)


def _grade(store: Store, grader: Grader, sides: Sequence[Side], samples: int) -> tuple[int, int]:
    """Return how many grades were generated, and how many were saved."""
    queues = [side for side in sides if isinstance(side, Queue)]
    fixed = next((side for side in sides if not isinstance(side, Queue)), {})

    def unsettled() -> list[str]:
        first, second = (_scores(store, side) for side in sides)
        return [name for name in first if not _is_settled(first[name], second[name])]

    pairs = pair_sides(*(next(iter(_scores(store, side).values())) for side in sides))
    pairs.sort(key=lambda pair: pair[1].random_place or pair[0].random_place)
    drawn = [
        (side, row.row_id)
        for pair in pairs
        for side, row in zip(sides, pair, strict=True)
        if isinstance(side, Queue)
        and all(isinstance(s, Queue) or r.status == "ok" for s, r in zip(sides, pair, strict=True))
    ]
    with running(store, grader, queues, scores_from_files(fixed, samples)) as runner:
        saved = -grade_until_sure(runner, drawn, unsettled)
        waiting = unsettled()
        for queue in queues:
            for rubric_run in queue.rubric_runs:
                untried = [
                    row for row in score_set(store, rubric_run).rows if row.status in UNTRIED
                ]
                if rubric_run.name not in waiting:
                    save_early_stops(store, rubric_run, {row.batch for row in untried})
                    saved += len(untried)
    return runner.generated, max(saved, 0)


def _is_settled(a: ScoreSet, b: ScoreSet) -> bool:
    # Nothing more will come of a record that a past run or a file left ungraded.
    pairs = [
        pair
        for pair in pair_sides(a, b)
        if all(side.can_grow or row.status == "ok" for side, row in zip((a, b), pair, strict=True))
    ]
    scale, changes = a.choice.scale, changes_in_drawn_order(pairs, a.choice)
    if not differs_surely(changes, 0, scale.differences, EARLY_ERRORS):
        return False
    # The interval that will be printed must agree, and it alone allows for shared samples.
    difference = difference_of(scored_pairs(pairs, a.choice), scale, stopped_early=True)
    return difference.conclusion.verdict != "cannot tell"


def _scores(store: Store, side: Side, by: str | None = None) -> dict[str, ScoreSet]:
    if not isinstance(side, Queue):
        return side
    return {run.name: replace(score_set(store, run, by), can_grow=True) for run in side.rubric_runs}


def _dataset_to_grade(store: Store, reference: str) -> Dataset | None:
    if is_baseline_file(store, reference):
        return None
    is_name = select_revision(store, reference)[0].name == reference
    return get_dataset(store, reference) if is_name else None


def _choices(
    store: Store, options: CompareOptions, datasets: Sequence[Dataset | None]
) -> list[RubricChoice]:
    """Return the rubrics of the side that cannot be graded again, or else those usual for A."""
    for reference, dataset in zip((options.a, options.b), datasets, strict=True):
        if dataset is None:
            return [scores.choice for scores in load_scores(store, reference)]
    return usual_choices(store, get_dataset(store, options.a), options.judge.template)
