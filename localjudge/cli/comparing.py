"""`compare` and `agree`."""

from pathlib import Path
from typing import Any

import click

from localjudge.cli.common import db_option, emit, html_option, options, output_options
from localjudge.cli.judging import judge_options, rubric_option, samples_option
from localjudge.errors import InputError
from localjudge.judge.grader import Grader
from localjudge.judge.options import JudgeOptions
from localjudge.report import page
from localjudge.report.agreement import against_judge, against_people
from localjudge.report.comparison import compare_series, summarise_comparison, summarise_duel
from localjudge.report.summary import exit_code_of, summarise
from localjudge.report.tables import format_agreement, format_comparison, format_duel
from localjudge.store.database import open_store
from localjudge.store.lock import hold_store
from localjudge.store.runs import only, select
from localjudge.system.files import output_file
from localjudge.workflows.choosing import load_choices, usual_choices
from localjudge.workflows.duel import make_pairs
from localjudge.workflows.grading import Plan, grade_dataset


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--pairwise", is_flag=True, help="Judge the responses head to head.")
@options(rubric_option, html_option, samples_option, judge_options, db_option, output_options)
def compare(
    a: str,
    b: str,
    pairwise: bool,
    rubrics: tuple[str, ...],
    html: Path | None,
    db: Path,
    **settings: Any,
) -> None:
    """Say whether B is better than A. Each is a dataset, or a run as NAME@N.

    The options of the judge apply only with --pairwise.

    \b
    localjudge compare old new --html change.html
    localjudge compare answers@1 answers@2
    localjudge compare old new --pairwise -r helpfulness
    """
    if pairwise:
        _head_to_head(a, b, rubrics, html, db, settings)
        return
    context = click.get_current_context()
    if any(
        context.get_parameter_source(name) is click.ParameterSource.COMMANDLINE for name in settings
    ):
        raise InputError("Without --pairwise, compare uses stored grades, and takes no judge.")
    with open_store(db) as store:
        compared = compare_series(store, only(select(store, a)[1], rubrics), select(store, b)[1])
        comparison = summarise_comparison(a, b, compared)
        if html:
            with output_file(html) as stream:
                page.write_comparison(stream, store, comparison, compared)
    emit(comparison, format_comparison(comparison))


def _head_to_head(
    a: str, b: str, rubrics: tuple[str, ...], html: Path | None, db: Path, settings: dict[str, Any]
) -> None:
    plan = Plan(samples=settings.pop("samples"), pairwise=True)
    with hold_store(db), open_store(db) as store:
        choices = load_choices(rubrics) or usual_choices(store, select(store, a)[0])
        with store.rehearsal():  # to refuse before a model is downloaded
            make_pairs(store, a, b, choices)
        with Grader(JudgeOptions(**settings)) as judge:
            dataset, unmatched = make_pairs(store, a, b, choices)
            series = grade_dataset(store, dataset, judge, choices, plan)
        duel = summarise_duel(a, b, summarise(store, dataset, series), unmatched)
        if html:
            with output_file(html) as stream:
                page.write_report(stream, store, duel, series)
    emit(duel, format_duel(duel))
    click.get_current_context().exit(exit_code_of(duel))


@click.command()
@click.argument("dataset", required=False)
@click.argument("other", required=False)
@click.option("--labeller", metavar="NAME", help="Only these labels.  [default: everyone's mean]")
@options(rubric_option, db_option, output_options)
def agree(
    dataset: str | None, other: str | None, labeller: str | None, rubrics: tuple[str, ...], db: Path
) -> None:
    """Measure the judge against people's labels, or another judge.

    \b
    localjudge agree answers
    localjudge agree answers@1 answers@2
    """
    with open_store(db) as store:
        series = only(select(store, dataset)[1], rubrics)
        if other:
            agreement = against_judge(store, series, select(store, other)[1])
        else:
            agreement = against_people(store, series, labeller)
    emit(agreement, format_agreement(agreement))
