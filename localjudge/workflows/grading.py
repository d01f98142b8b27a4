"""Grade what a dataset has pending, keeping each grade as it finishes."""

import platform
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from localjudge.judge.grader import Assignment, Grader
from localjudge.judge.identity import Identity
from localjudge.records import Grade
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset
from localjudge.store.runs import Choice, Series, end_run, series_of_run, start_run
from localjudge.store.work import Pending, Queue, StoredSamples, save_grades
from localjudge.system.progress import Progress, count_of, notice
from localjudge.workflows.deadline import Deadline, OutOfTimeError

# Grades that cost no generation are committed together; a crash loses nothing by that.
_CHEAP_GRADES_PER_COMMIT = 2000


@dataclass(frozen=True, kw_only=True)
class Plan:
    samples: int = 1
    pairwise: bool = False
    subset: int | None = None
    limit: int | None = None


def begin_run(
    store: Store, dataset: Dataset, identity: Identity, choices: Sequence[Choice], plan: Plan
) -> tuple[list[Series], Queue]:
    with store.transaction():  # a run and its subset are recorded together, or not at all
        series = start_run(
            store,
            dataset,
            identity,
            choices,
            samples=plan.samples,
            pairwise=plan.pairwise,
            options=asdict(plan),
            versions=_versions(),
        )
        return series, Queue(store, series, identity.seed, plan.subset, plan.limit)


def grade_dataset(
    store: Store,
    dataset: Dataset,
    judge: Grader,
    choices: Sequence[Choice],
    plan: Plan,
    deadline: float | None = None,
) -> list[Series]:
    """The caller holds the store's lock. `deadline` is a reading of time.monotonic."""
    identity = judge.identity
    series, queue = begin_run(store, dataset, identity, choices, plan)
    if queue.grades:
        notice(f"{count_of(queue.grades, 'grade')} to make with {identity.name}.")
    with Progress("Grading", queue.grades, "grades") as progress:
        _Work(store, series, judge, queue, progress, Deadline(deadline)).do()
    return series_of_run(store, dataset, series[0].run.id)


class _Work:
    def __init__(
        self,
        store: Store,
        series: Sequence[Series],
        judge: Grader,
        queue: Queue,
        progress: Progress,
        deadline: Deadline,
    ) -> None:
        self._store, self._judge, self._progress, self._deadline = store, judge, progress, deadline
        self._series = {one.name: one for one in series}
        self._first = series[0]
        self._queue = iter(queue)
        self._next = next(self._queue, None)
        self._begun: dict[str, Pending] = {}
        self._unsaved: list[tuple[Series, int, Grade]] = []
        self._generated = 0
        self._engine: dict[str, Any] | None = None

    def do(self) -> None:
        try:
            # The feed stops when the time seems short. Once its work is done, there may be more.
            while self._may_begin():
                with closing(self._stream()) as grades:
                    for grade in grades:
                        self._keep(grade)
        except OutOfTimeError:
            pass
        finally:
            self._save()
            engine = self._judge.describe_engine() or self._engine
            end_run(self._store, self._first.run, engine)
            if engine and (speed := self._judge.speed):
                speed.add(engine["tokens"], engine["seconds"])
        if self._next or self._begun:
            notice("The time is up. The same command carries on with the rest.")

    def _stream(self) -> Generator[Grade, None, None]:
        return self._judge.grade(
            self._feed(),
            samples=self._first.samples,
            pairwise=self._first.pairwise,
            cache=StoredSamples(self._store, self._first.run),
            progress=self._tick,
        )

    def _may_begin(self) -> bool:
        begun = self._generated + sum(len(pending.rubrics) for pending in self._begun.values())
        return self._next is not None and self._deadline.allows(
            begun, len(self._next.rubrics), idle=not self._begun
        )

    def _feed(self) -> Iterator[Assignment]:
        while self._may_begin() and (pending := self._next):
            self._begun[pending.record.id] = pending
            self._next = next(self._queue, None)
            names = [name for name in self._series if name in pending.rubrics]
            yield pending.record, [self._series[name].choice.rubric for name in names]

    def _keep(self, grade: Grade) -> None:
        pending = self._begun[grade.record.id]
        pending.rubrics.remove(grade.rubric)
        if not pending.rubrics:
            del self._begun[grade.record.id]
        self._unsaved.append((self._series[grade.rubric], pending.row_id, grade))
        costly = grade.status == "ok" and not grade.reused
        if costly:
            self._generated += 1
        else:
            self._progress.total -= 1  # or the time left would look too short
        if costly or len(self._unsaved) >= _CHEAP_GRADES_PER_COMMIT:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            save_grades(self._store, self._unsaved)
            self._unsaved = []

    def _tick(self, under_way: float) -> None:
        self._save()
        self._engine = self._judge.describe_engine()
        detail = f"{self._generated} of {self._progress.total:.0f} done"
        self._progress.show(self._generated + under_way, detail)
        self._deadline.observe(self._generated + under_way)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("localjudge", "llama-cpp-python", "numpy")}
    system = f"{platform.system()} {platform.machine()}"
    return packages | {"python": platform.python_version(), "system": system}
