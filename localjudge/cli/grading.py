"""`grade`."""

import logging
import time
from collections import deque
from pathlib import Path
from typing import Any

import click

from localjudge.cli.common import (
    by_option,
    db_option,
    emit,
    invocation,
    options,
    output_options,
    take,
)
from localjudge.cli.importing import ImportOptions, import_options
from localjudge.cli.judging import judge_options, model_to_pull, rubric_option, samples_option
from localjudge.cli.nightly import nightly_options
from localjudge.errors import InputError
from localjudge.judge.grader import Grader
from localjudge.judge.options import JudgeOptions
from localjudge.readers.stream import STDIN
from localjudge.report.summary import exit_code_of, require_metadata, summarise
from localjudge.report.tables import format_summary
from localjudge.report.terminal import format_forecast, format_import
from localjudge.store.database import Store, open_store
from localjudge.store.datasets import Dataset, count_records, get_dataset
from localjudge.store.lock import hold_store
from localjudge.store.runs import Choice, latest_series, select
from localjudge.system.progress import logger, notice
from localjudge.workflows.choosing import load_choices, usual_choices
from localjudge.workflows.forecast import forecast
from localjudge.workflows.gates import Gates, apply_gates
from localjudge.workflows.grading import Plan, begin_run, grade_dataset
from localjudge.workflows.importing import import_source


@click.command()
@click.argument("target", metavar="[FILE or DATASET]", required=False)
@click.option("--pairwise", is_flag=True, help="Judge response against response_b, in both orders.")
@options(rubric_option, samples_option, by_option, judge_options, import_options)
@options(nightly_options, db_option, output_options)
def grade(
    target: str | None,
    rubrics: tuple[str, ...],
    by: str | None,
    max_time: float | None,
    db: Path,
    **settings: Any,
) -> None:
    """Import a file if given one, then grade what is pending.

    \b
    localjudge grade answers.csv
    localjudge grade answers -r faithfulness -r tone.toml
    localjudge grade app.db --table chats --max-time 6h --fail-under 3.5 --quiet
    """
    deadline = None if max_time is None else time.monotonic() + max_time
    call = invocation()
    if call.quiet:
        logger.setLevel(logging.ERROR)
    source = _Target(target, take(ImportOptions, settings), db)
    choices, plan, gates = load_choices(rubrics), take(Plan, settings), take(Gates, settings)
    if source.options.dry_run:
        _rehearse(source, choices, plan, settings)
        return
    call.leave_word(None)
    if model_to_pull(settings):
        source.check()  # before a long download
    # The lock comes first, so that a second run is turned away even while the store is busy.
    with (
        hold_store(db),
        open_store(db, create=bool(source.file)) as store,
        Grader(JudgeOptions(**settings)) as judge,
    ):
        with store.transaction():  # a wrong option leaves the import undone
            dataset = source.dataset(store)
            choices = choices or usual_choices(store, dataset, settings["template"])
            gates.validate(store, choices, judge.identity.hash, plan.pairwise)
            if by:
                require_metadata(store, dataset, dataset.revision, by)
        baseline = select(store, gates.fail_on_drop)[1] if gates.fail_on_drop else []
        try:
            series = grade_dataset(store, dataset, judge, choices, plan, deadline)
        except KeyboardInterrupt:
            call.result = summarise(store, dataset, latest_series(store, dataset))
            raise
        outcome = apply_gates(store, series, gates, baseline) if gates else None
        summary = call.result = summarise(store, dataset, series, by)
        if outcome:
            summary["gates"] = outcome
    code = exit_code_of(summary)
    if code or call.json or not call.quiet:
        emit(summary, format_summary(summary))
    click.get_current_context().exit(code)


class _Target:
    """The argument of `grade`: a file to import, or a dataset's name."""

    def __init__(self, argument: str | None, chosen: ImportOptions, db: Path) -> None:
        self.options, self.db, self._argument = chosen, db, argument
        path = Path(argument or ".")
        self.file = path if path == STDIN or (path.exists() and not path.is_dir()) else None
        if argument and not self.file and not db.exists():
            raise InputError(f"There is no file or dataset '{argument}'.")
        if not self.file and (chosen.maps or chosen.sql or chosen.table or chosen.append):
            raise InputError(
                f"The options for importing need a file, and '{argument or ''}' is none."
            )

    def check(self) -> None:
        if self.file and self.file.is_file() and not self.options.skip_bad:
            with self.options.reading(self.file, self.db).records() as records:
                deque(records, maxlen=0)

    def dataset(self, store: Store) -> Dataset:
        if not self.file:
            return get_dataset(store, self._argument or self.options.dataset)
        reading = self.options.reading(self.file, self.db)
        result = import_source(store, reading, self.options.dataset, append=self.options.append)
        notice(format_import(result))
        return get_dataset(store, result["dataset"])


def _rehearse(source: _Target, choices: list[Choice], plan: Plan, settings: dict[str, Any]) -> None:
    name = model_to_pull(settings)
    judge = None if name else Grader(JudgeOptions(**settings))
    with open_store(source.db, create=bool(source.file)) as store, store.rehearsal():
        dataset = source.dataset(store)
        choices = choices or usual_choices(store, dataset, settings["template"])
        if judge:
            result = forecast(
                store, *begin_run(store, dataset, judge.identity, choices, plan), judge
            )
        else:
            advice = f"For tokens, memory and time, first run `localjudge models pull {name}`."
            result = {"pending": count_records(store, dataset) * len(choices), "notices": [advice]}
    result = {"dataset": dataset.name, "judge": judge.identity.name if judge else name} | result
    emit(result, format_forecast(result))
