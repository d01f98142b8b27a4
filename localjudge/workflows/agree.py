"""Measure the judge against people's labels, or against another judge."""

from collections.abc import Sequence
from pathlib import Path

from localjudge.report.agreement import Agreement, against_judge, against_people
from localjudge.store.opening import open_store
from localjudge.store.selecting import select_rubrics, select_runs


def agree(
    db: Path,
    reference: str | None,
    other: str | None = None,
    *,
    rubrics: Sequence[str] = (),
    labeller: str | None = None,
) -> Agreement:
    """Measure a run against the `other` run or, with none, against the labels."""
    with open_store(db) as store:
        rubric_runs = select_runs(store, reference)[1]
        names = select_rubrics([rubric_run.name for rubric_run in rubric_runs], rubrics)
        chosen = [rubric_run for rubric_run in rubric_runs if rubric_run.name in names]
        if other:
            return against_judge(store, chosen, select_runs(store, other)[1])
        return against_people(store, chosen, labeller)
