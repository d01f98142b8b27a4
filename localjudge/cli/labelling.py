"""`label` and `agree`."""

from pathlib import Path
from typing import Any

import click

from localjudge.cli.common import COUNT, FILE, db_option, emit, options, output_options
from localjudge.cli.judging import rubric_option
from localjudge.report.agreement_tables import format_agreement
from localjudge.report.terminal import format_record
from localjudge.system.progress import count_of, notice
from localjudge.workflows.agree import agree
from localjudge.workflows.label import LabelOptions, Question, label


@click.command("label")
@click.argument("dataset", required=False)
@click.option(
    "-r", "--rubric", metavar="RUBRIC", help="What the labels rate.  [default: the only one used]"
)
@click.option("--column", metavar="COLUMN", help="Take them from this column.")
@click.option("--file", type=FILE, metavar="FILE", help="Take them from a file with ids.")
@click.option("--random", is_flag=True, help="Those records were drawn at random.")
@click.option("--pairwise", is_flag=True, help="The labels say which response is better.")
@click.option(
    "--codes",
    metavar="A,B,TIE",
    default=LabelOptions.codes,
    show_default=True,
    help="How A, B and a tie are written.",
)
@click.option(
    "--count", type=COUNT, metavar="N", default=50, show_default=True, help="To ask about."
)
@click.option(
    "--labeller", metavar="NAME", default="people", show_default=True, help="Who gave them."
)
@options(db_option, output_options)
def label_command(**settings: Any) -> None:
    """Add people's labels. With no --column or --file, ask about a random sample.

    \b
    localjudge label -r relevance
    localjudge label -r correctness --column human_score
    localjudge label -r helpfulness --pairwise --file votes.csv --codes 0,1,2
    """
    result = label(LabelOptions(**settings), _ask)
    text = f"{count_of(result.labels, 'label')} for {result.rubric}. Next: `localjudge agree`."
    emit(result, text)


def _ask(question: Question) -> str | None:
    rubric = question.rubric
    lines = [f"\n--- {question.number} of {question.of} ---", format_record(question.record, [])]
    lines += ["", rubric.criteria]
    if rubric.scores and not question.pairwise:
        lines += [f"  {n}  {text}" for n, text in zip(question.answers, rubric.scores, strict=True)]
    notice("\n".join(lines))
    legal = click.Choice([*question.answers, "quit"], case_sensitive=False)
    try:
        answer: str = click.prompt("Your label", type=legal, err=True)
    except click.Abort:
        return None
    return None if answer == "quit" else answer


@click.command("agree")
@click.argument("dataset", required=False)
@click.argument("other", required=False)
@click.option("--labeller", metavar="NAME", help="Only these labels.  [default: everyone's mean]")
@options(rubric_option, db_option, output_options)
def agree_command(dataset: str | None, other: str | None, db: Path, **settings: Any) -> None:
    """Measure the judge against people's labels, or another judge.

    \b
    localjudge agree answers
    localjudge agree answers@1 answers@2
    """
    agreement = agree(db, dataset, other, **settings)
    emit(agreement, format_agreement(agreement))
