"""What a run has left to do, and keeping what it finishes."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from localjudge.judge.identity import split_sample_key
from localjudge.judge.tasks import favoured_position
from localjudge.records import Grade, Record, Sample
from localjudge.store.database import Store, now, to_json
from localjudge.store.datasets import IN_REVISION, RECORDS_WITH_TEXT, record_of
from localjudge.store.runs import Run, Series

_SETTLED = "('ok', 'too_long', 'missing_field')"


@dataclass(frozen=True)
class Pending:
    row_id: int
    record: Record
    rubrics: set[str]


class Queue:
    """The records that lack a grade: the newest import first, shuffled, and past failures last.

    With `subset`, it draws that many of the records that no run has drawn from yet, and marks the
    rest of those as skipped. With `limit`, it ends after that many records.
    """

    def __init__(
        self,
        store: Store,
        series: Sequence[Series],
        seed: int,
        subset: int | None,
        limit: int | None,
    ) -> None:
        self._store, self._series, self._subset = store, series, subset
        self._setups = ", ".join(str(one.setup_id) for one in series)
        parameters = series[0].parameters
        # A record that crashes the process must not stand in front of the same ones every night.
        crashes = store.value(
            """select count(*) from runs
            where dataset_id = :dataset and id < :run and ended_at is null""",
            parameters,
        )

        def shuffle(content_hash: str, key: str) -> bytes:
            text = f"{seed}:{crashes}:{content_hash}:{key}"
            return hashlib.blake2b(text.encode(), digest_size=8).digest()

        store.connection.create_function("shuffle", 2, shuffle, deterministic=True)
        if subset:
            self._skip_all_but(subset)
        store.execute("drop table if exists temp.queue")
        store.execute(
            f"""create temp table queue as
            select id as row_id, {self._count_lacking()} as lacking from records
            where {IN_REVISION} and lacking
            order by
                exists (select 1 from grades
                    where record_id = id and setup_id in ({self._setups}) and status = 'failed'),
                added_in desc, shuffle(content_hash, key)
            limit :limit""",
            parameters | {"limit": limit or -1},
        )
        self.grades = int(store.value("select total(lacking) from queue"))

    def __iter__(self) -> Iterator[Pending]:
        flags = ", ".join(map(self._lacks, self._series))
        place = 0
        while row := self._store.row(
            f"""select {flags}, queue.rowid as place, * from queue cross join {RECORDS_WITH_TEXT}
            where queue.rowid > ? and records.id = row_id order by queue.rowid limit 1""",
            (place,),
        ):
            place = row["place"]
            lacking = {one.name for index, one in enumerate(self._series) if row[index]}
            yield Pending(row["row_id"], record_of(row), lacking)

    def _lacks(self, series: Series) -> str:
        """SQL for whether a row of records needs this series' grade."""
        match = f"record_id = records.id and setup_id = {series.setup_id}"
        unskipped = f"and not exists (select 1 from skips where {match})" if self._subset else ""
        settled = f"select 1 from grades where {match} and status in {_SETTLED}"
        return f"(not exists ({settled}) {unskipped})"

    def _count_lacking(self) -> str:
        return " + ".join(map(self._lacks, self._series))

    def _skip_all_but(self, subset: int) -> None:
        store, parameters = self._store, self._series[0].parameters
        drawn_up_to = min(
            store.value(
                """select coalesce(max(revision), 0) from runs join run_rubrics on run_id = id
                where dataset_id = :dataset and setup_id = :setup and id < :run
                and json_extract(options, '$.subset')""",
                one.parameters,
            )
            for one in self._series
        )
        store.execute(
            f"""with passed_over as (
                select id from records
                where {IN_REVISION} and added_in > :drawn_up_to and {self._count_lacking()}
                order by shuffle(content_hash, key) limit -1 offset :keep)
            insert or ignore into skips
            select passed_over.id, setups.id, :run from passed_over, setups
            where setups.id in ({self._setups})""",
            parameters | {"drawn_up_to": drawn_up_to, "keep": subset},
        )


class StoredSamples:
    """The store as a judge's cache. Each sample is committed as it finishes."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run = store, run

    def get(self, key: str, /) -> Sample | None:
        row = self._store.row(
            "select * from samples where judge_id = ? and prompt_hash = ? and number = ?",
            (self._run.judge_id, *split_sample_key(key)),
        )
        return sample_of(row) if row else None

    def __setitem__(self, key: str, sample: Sample, /) -> None:
        prompt_hash, number = split_sample_key(key)
        with self._store.transaction():
            self._store.insert(
                "samples",
                judge_id=self._run.judge_id,
                prompt_hash=prompt_hash,
                number=number,
                answer=sample.answer,
                forced=sample.forced,
                probabilities=sample.probabilities and to_json(sample.probabilities),
                feedback=sample.feedback,
                prompt_tokens=sample.prompt_tokens,
                output_tokens=sample.output_tokens,
                run_id=self._run.id,
                created_at=now(),
            )


def sample_of(row: sqlite3.Row) -> Sample:
    return Sample(
        answer=row["answer"],
        feedback=row["feedback"],
        forced=bool(row["forced"]),
        probabilities=json.loads(row["probabilities"] or "null"),
        prompt_tokens=row["prompt_tokens"],
        output_tokens=row["output_tokens"],
    )


def save_grades(store: Store, grades: Sequence[tuple[Series, int, Grade]]) -> None:
    """Each comes with its series and its record's row."""
    with store.transaction():
        for series, row_id, grade in grades:
            prompt_hash, swapped_hash = (*grade.prompt_hashes, None, None)[:2]
            store.execute(
                f"""delete from grades
                where record_id = ? and setup_id = ? and status not in {_SETTLED}""",
                (row_id, series.setup_id),
            )
            store.execute(
                "insert or ignore into grades values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    series.setup_id,
                    row_id,
                    grade.status,
                    grade.score,
                    grade.winner,
                    favoured_position(grade),
                    grade.forced,
                    grade.reason,
                    prompt_hash,
                    swapped_hash,
                    series.run.id,
                    grade.reused,
                ),
            )


def usual_output_tokens(store: Store, run: Run) -> float | None:
    """The mean length of this judge's latest feedback."""
    latest = "select output_tokens from samples where +judge_id = ? order by id desc limit 1000"
    mean: float | None = store.value(f"select avg(output_tokens) from ({latest})", (run.judge_id,))
    return mean
