"""`report`, `show` and `export`."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from localjudge.cli.common import (
    by_option,
    db_option,
    debug_option,
    emit,
    html_option,
    options,
    output_options,
)
from localjudge.errors import InputError
from localjudge.records import FIELDS, record_fields
from localjudge.report import export as exporting
from localjudge.report import page
from localjudge.report.history import run_history, trace
from localjudge.report.redaction import redactor
from localjudge.report.summary import judge_notices, summarise
from localjudge.report.tables import format_history, format_summary
from localjudge.report.terminal import format_record
from localjudge.store.database import open_store
from localjudge.store.datasets import metadata_names, record_of, rows_in_order
from localjudge.store.results import all_grades
from localjudge.store.runs import select, select_revision
from localjudge.system.files import output_file
from localjudge.system.progress import notice
from localjudge.workflows.showing import look_up, prompt_text

redaction_options = options(
    click.option(
        "--scores-only", is_flag=True, help="No text or metadata, and ids as keyed hashes."
    ),
    click.option(
        "--keep", metavar="COLUMN", multiple=True, help="Metadata that --scores-only keeps."
    ),
)


@click.command()
@click.argument("dataset", required=False)
@click.option("--runs", is_flag=True, help="List the dataset's runs.")
@options(by_option, html_option, redaction_options, db_option, output_options)
def report(
    dataset: str | None,
    runs: bool,
    by: str | None,
    html: Path | None,
    scores_only: bool,
    keep: tuple[str, ...],
    db: Path,
) -> None:
    """Summarise a dataset. NAME@N means its run N.

    \b
    localjudge report --by topic
    localjudge report answers@2 --html report.html
    """
    if runs and (by or html):
        raise InputError("--runs cannot go with --by or --html.")
    if keep and not scores_only:
        raise InputError("--keep goes with --scores-only.")
    with open_store(db) as store:
        chosen, series = select(store, dataset)
        summary = run_history(store, chosen) if runs else summarise(store, chosen, series, by)
        if html and not series:
            raise InputError(summary["notices"][0])
        if html:
            redact = redactor(store, series, keep) if scores_only else None
            with output_file(html) as stream:
                page.write_report(stream, store, summary, series, redact)
    emit(summary, format_history(summary) if runs else format_summary(summary))


@click.command()
@click.argument("record_id", metavar="ID")
@click.option("--dataset", metavar="NAME", help="NAME or NAME@N, if several have this id.")
@click.option("--prompt", is_flag=True, help="Print the judge's exact prompt, and nothing else.")
@click.option(
    "-r", "--rubric", metavar="RUBRIC", help="The rubric of the prompt, or the only grade to show."
)
@click.option("--pairwise", is_flag=True, help="The prompt that compares the two responses.")
@click.option("--model", metavar="MODEL", help="Use this model's chat wrapper, not Prometheus's.")
@options(db_option, output_options)
def show(
    record_id: str,
    dataset: str | None,
    prompt: bool,
    rubric: str | None,
    pairwise: bool,
    model: str | None,
    db: Path,
) -> None:
    """One record and its grades, or its prompt.

    \b
    localjudge show 007
    localjudge show 007 --json     (with all that each grade can be traced to)
    localjudge show 007 --prompt -r correctness
    """
    with open_store(db) as store:
        found = look_up(store, record_id, dataset)
        results = [
            exporting.result_fields(grade) | {"trace": trace(store, one, grade)}
            for one, grade in zip(found.series, found.grades, strict=True)
            if rubric in (None, grade.rubric)
        ]
    if prompt:
        text = prompt_text(found, rubric, model, pairwise=pairwise)
        emit({"prompt": text}, text, exact=True)
        return
    grades = [grade for grade in found.grades if rubric in (None, grade.rubric)]
    notices = judge_notices(found.series)
    data = record_fields(found.record) | {
        "grades": results,
        "notices": notices,
    }
    emit(data, "\n\n".join([format_record(found.record, grades), *notices]))


@click.command()
@click.argument("dataset", required=False)
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="[default: jsonl]")
@click.option("--records", is_flag=True, help="Only the records, with no grades.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="[default: standard output]",
)
@options(redaction_options, db_option, debug_option)
def export(
    dataset: str | None,
    form: str | None,
    records: bool,
    output: Path | None,
    scores_only: bool,
    keep: tuple[str, ...],
    db: Path,
) -> None:
    """Write a line for each record and rubric.

    \b
    localjudge export > grades.jsonl
    localjudge export rag@2 --format csv -o grades.csv
    localjudge export --scores-only --keep team
    """
    if (records and scores_only) or (keep and not scores_only):
        raise InputError("--keep goes with --scores-only, and --records does not.")
    with open_store(db) as store:
        chosen, series = select(store, dataset)
        columns: Sequence[str]
        if records:
            columns, revisions = FIELDS, {select_revision(store, dataset)[1]}
            rows: Iterable[exporting.Row] = map(
                record_fields, map(record_of, rows_in_order(store, chosen, revisions))
            )
        else:
            columns = exporting.SCORE_COLUMNS if scores_only else exporting.GRADE_COLUMNS
            revisions, grades = {one.run.revision for one in series}, all_grades(store, series)
            if scores_only:
                grades = map(redactor(store, series, keep), grades)
            rows = (exporting.grade_row(grade, columns) for grade in grades)
            for message in judge_notices(series):
                notice(message)
            if not series:
                notice(f"'{chosen.name}' has not been graded yet. --records gives its records.")
        with output_file(output) if output else nullcontext(sys.stdout) as stream:
            if form == "csv" or (not form and output and output.suffix.lower() == ".csv"):
                metadata = keep if scores_only else metadata_names(store, chosen, revisions)
                exporting.write_csv(rows, columns, metadata, stream)
            else:
                exporting.write_jsonl(rows, stream)
