"""Runs: what was asked, of which revision, and by which judge."""

import json
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from localjudge.errors import InputError
from localjudge.judge.identity import Identity
from localjudge.rubrics import OWN, Rubric, parse_rubric, rubric_table
from localjudge.store.database import Store, now, to_json
from localjudge.store.datasets import Dataset, all_datasets, get_dataset


@dataclass(frozen=True)
class Choice:
    """A rubric, and where it came from."""

    source: str
    rubric: Rubric | None
    """None for the rubric inside each record."""

    @property
    def name(self) -> str:
        return self.rubric.name if self.rubric else OWN


@dataclass(frozen=True, kw_only=True)
class Run:
    id: int
    number: int
    revision: int
    judge_id: int
    judge_name: str
    judge_notice: str | None
    judge_hash: str
    model: str
    settings: dict[str, Any]
    options: dict[str, Any]
    versions: dict[str, str]
    engine: dict[str, Any] | None
    started_at: str
    ended_at: str | None


@dataclass(frozen=True, kw_only=True)
class Series:
    """One rubric's grades in one run."""

    dataset: Dataset
    run: Run
    choice: Choice
    setup_id: int
    rubric_id: int
    pairwise: bool
    samples: int

    @property
    def name(self) -> str:
        return self.choice.name

    @property
    def label(self) -> str:
        return f"{self.dataset.name}@{self.run.number}"

    @property
    def parameters(self) -> dict[str, int]:
        """For the queries that select its records and grades."""
        return {
            "dataset": self.dataset.id,
            "revision": self.run.revision,
            "setup": self.setup_id,
            "run": self.run.id,
            "subset": bool(self.run.options.get("subset")),
        }


def start_run(
    store: Store,
    dataset: Dataset,
    judge: Identity,
    choices: Sequence[Choice],
    *,
    samples: int,
    pairwise: bool,
    options: dict[str, Any],
    versions: dict[str, str],
) -> list[Series]:
    with store.transaction():
        judge_id = store.find_or_insert(
            "judges", {"hash": judge.hash}, model=judge.model, settings=to_json(judge.settings)
        )
        sql = "select coalesce(max(number), 0) + 1 from runs where dataset_id = ?"
        run_id = store.insert(
            "runs",
            dataset_id=dataset.id,
            number=store.value(sql, (dataset.id,)),
            revision=dataset.revision,
            judge_id=judge_id,
            judge_name=judge.name,
            judge_notice=judge.notice,
            options=to_json(options),
            versions=to_json(versions),
            host=socket.gethostname(),
            pid=os.getpid(),
            started_at=now(),
        )
        for choice in choices:
            setup = {"judge_id": judge_id, "rubric_id": rubric_id(store, choice.rubric)}
            setup_id = store.find_or_insert(
                "setups", setup | {"pairwise": pairwise, "samples": samples}
            )
            store.insert(
                "run_rubrics",
                run_id=run_id,
                name=choice.name,
                source=choice.source,
                setup_id=setup_id,
            )
    return series_of_run(store, dataset, run_id)


def end_run(store: Store, run: Run, engine: dict[str, Any] | None) -> None:
    with store.transaction():
        store.execute(
            "update runs set ended_at = ?, engine = ? where id = ?",
            (now(), engine and to_json(engine), run.id),
        )


def rubric_id(store: Store, rubric: Rubric | None) -> int:
    content = rubric and to_json(rubric_table(rubric))
    return store.find_or_insert(
        "rubrics", {"hash": rubric.hash if rubric else OWN}, content=content
    )


def run_ids(store: Store, dataset: Dataset) -> dict[int, int]:
    """Each run's id by its number, oldest first."""
    sql = "select number, id from runs where dataset_id = ? order by number"
    return {row["number"]: row["id"] for row in store.rows(sql, (dataset.id,))}


def get_run(store: Store, run_id: int) -> Run:
    (row,) = store.rows(
        """select runs.id, number, revision, judge_id, judge_name, judge_notice, hash as judge_hash,
            model, settings, options, versions, engine, started_at, ended_at
        from runs join judges on judges.id = judge_id where runs.id = ?""",
        (run_id,),
    )
    fields = dict(row)
    for name in ("settings", "options", "versions", "engine"):
        fields[name] = json.loads(fields[name] or "null")
    return Run(**fields)


def series_of_run(store: Store, dataset: Dataset, run_id: int) -> list[Series]:
    run = get_run(store, run_id)
    rows = store.rows(
        """select * from run_rubrics
        join setups on setups.id = setup_id join rubrics on rubrics.id = rubric_id
        where run_id = ? order by run_rubrics.rowid""",
        (run_id,),
    )
    return [
        Series(
            dataset=dataset,
            run=run,
            choice=Choice(
                row["source"],
                row["content"] and parse_rubric(row["name"], json.loads(row["content"])),
            ),
            setup_id=row["setup_id"],
            rubric_id=row["rubric_id"],
            pairwise=bool(row["pairwise"]),
            samples=row["samples"],
        )
        for row in rows
    ]


def latest_series(store: Store, dataset: Dataset) -> list[Series]:
    """Each rubric's latest run, finished or not."""
    sql = "select name, run_id from latest_rubrics where dataset_id = ?"
    latest = {row["name"]: row["run_id"] for row in store.rows(sql, (dataset.id,))}
    return [
        series
        for run_id in sorted(set(latest.values()))
        for series in series_of_run(store, dataset, run_id)
        if latest[series.name] == run_id
    ]


def history(store: Store, series: Series, most: int) -> list[Series]:
    """The latest runs that graded the dataset in the same way, oldest first, up to this one."""
    rows = store.rows(
        """select distinct run_id from run_rubrics join runs on runs.id = run_id
        where dataset_id = :dataset and setup_id = :setup and run_id <= :run
        order by run_id desc limit :most""",
        series.parameters | {"most": most},
    )
    return [replace(series, run=get_run(store, run_id)) for (run_id,) in reversed(rows)]


def only(series: Sequence[Series], names: Sequence[str]) -> list[Series]:
    """Those that `-r` names, by name or by file; all, if it names none."""
    known = [one.name for one in series]
    wanted = [name if name in known else PurePath(name).stem for name in names]
    for name in wanted:
        if name not in known:
            raise InputError(
                f"Nothing was graded with '{name}'. There is: {', '.join(known) or 'nothing'}."
            )
    return [one for one in series if not wanted or one.name in wanted]


def select(store: Store, reference: str | None) -> tuple[Dataset, list[Series]]:
    """`NAME` means each rubric's latest run, and `NAME@N` means run N."""
    match = re.fullmatch(r"(.*)@(\d+)", reference or "")
    if not match or reference in all_datasets(store):
        dataset = get_dataset(store, reference)
        return dataset, latest_series(store, dataset)
    dataset = get_dataset(store, match[1] or None)
    runs = run_ids(store, dataset)
    if int(match[2]) not in runs:
        known = f"Its latest is {max(runs)}" if runs else "It has not been graded yet"
        raise InputError(f"The dataset '{dataset.name}' has no run {match[2]}. {known}.")
    return dataset, series_of_run(store, dataset, runs[int(match[2])])


def select_revision(store: Store, reference: str | None) -> tuple[Dataset, int]:
    """`NAME` means the current records, and `NAME@N` those that run N saw."""
    dataset, series = select(store, reference)
    is_current = reference in (None, dataset.name)
    return dataset, dataset.revision if is_current else series[0].run.revision
