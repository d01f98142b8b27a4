"""Which records each gated run judged, and how it came out."""

from dataclasses import dataclass, replace

from localjudge.store.database import Store
from localjudge.store.datasets import IN_REVISION, Dataset
from localjudge.store.results import Tally, tallies
from localjudge.store.runs import Run, Series


@dataclass(frozen=True)
class Batch:
    """The records of a revision that arrived or changed after an earlier one."""

    after: int
    revision: int


def next_batch(store: Store, dataset: Dataset, revision: int) -> tuple[Batch, bool]:
    """What came since the last gated run, and True; or else that run's batch, and False."""
    last = store.row(
        """select after_revision, gates.revision, runs.revision from gates join runs on id = run_id
        where dataset_id = ? order by run_id desc limit 1""",
        (dataset.id,),
    )
    batch = Batch(last[2] if last else 0, revision)
    sql = f"select 1 from records where {IN_REVISION} and added_in > :after limit 1"
    if store.value(sql, {"dataset": dataset.id, "revision": revision, "after": batch.after}):
        return batch, True
    return Batch(last[0], last[1]) if last else batch, False


def batch_tallies(store: Store, series: Series, batch: Batch) -> list[Tally]:
    as_then = replace(series, run=replace(series.run, revision=batch.revision))
    return tallies(store, as_then, after=batch.after)


def baseline_batches(store: Store, series: Series, tonight: Batch, most: int) -> list[Batch]:
    """The latest that passed with this judge and rubric, back to one that was accepted."""
    rows = store.rows(
        """select after_revision, gates.revision, passed, accepted
        from gates join runs on id = gates.run_id
        where dataset_id = :dataset
            and id in (select run_id from run_rubrics where setup_id = :setup)
        order by id desc""",
        series.parameters,
    )
    counts: dict[Batch, bool] = {}
    for after, revision, passed, accepted in rows:
        batch = Batch(after, revision)
        counts[batch] = counts.get(batch, passed) or accepted  # a batch's last outcome stands
        if accepted:
            break
    return [batch for batch, good in counts.items() if good and batch != tonight][:most]


def save_gate(store: Store, run: Run, batch: Batch, *, passed: bool, accepted: bool) -> None:
    with store.transaction():
        store.insert(
            "gates",
            run_id=run.id,
            after_revision=batch.after,
            revision=batch.revision,
            passed=passed,
            accepted=accepted,
        )


def gate_passed(store: Store, run: Run) -> bool | None:
    """None if the run had no gates."""
    passed = store.value("select passed from gates where run_id = ?", (run.id,))
    return None if passed is None else bool(passed)
