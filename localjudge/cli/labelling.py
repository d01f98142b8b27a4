"""`label`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from localjudge import prompts
from localjudge.cli.common import count_option, db_option, emit, options, output_options
from localjudge.errors import InputError
from localjudge.judge.tasks import swapped
from localjudge.readers import Source
from localjudge.records import Record, record_hashes
from localjudge.report.terminal import format_record
from localjudge.rubrics import SCORES, Rubric
from localjudge.store.database import open_store
from localjudge.store.datasets import get_dataset
from localjudge.system.progress import count_of, notice
from localjudge.workflows.choosing import choice_for_labels
from localjudge.workflows.labelling import SIDES, Labelling


@click.command()
@click.argument("dataset", required=False)
@click.option(
    "-r", "--rubric", metavar="RUBRIC", help="What the labels rate.  [default: the only one used]"
)
@click.option("--column", metavar="COLUMN", help="Take them from this column.")
@click.option(
    "--file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Take them from a file with ids.",
)
@click.option("--random", is_flag=True, help="Those records were drawn at random.")
@click.option("--pairwise", is_flag=True, help="The labels say which response is better.")
@click.option(
    "--codes",
    metavar="A,B,TIE",
    default=",".join(SIDES),
    show_default=True,
    help="How A, B and a tie are written.",
)
@count_option("--count", default=50, show_default=True, help="To ask about.")
@click.option(
    "--labeller", metavar="NAME", default="people", show_default=True, help="Who gave them."
)
@options(db_option, output_options)
def label(
    dataset: str | None,
    rubric: str | None,
    column: str | None,
    file: Path | None,
    random: bool,
    pairwise: bool,
    codes: str,
    count: int,
    labeller: str,
    db: Path,
) -> None:
    """Add people's labels. With no --column or --file, ask about a random sample.

    \b
    localjudge label -r relevance
    localjudge label -r correctness --column human_score
    localjudge label -r helpfulness --pairwise --file votes.csv --codes 0,1,2
    """
    if codes.count(",") != 2:
        raise InputError("--codes takes three values, for A, B and a tie, as in 0,1,2.")
    with open_store(db) as store:
        chosen = get_dataset(store, dataset)
        choice, graded_as_pairs = choice_for_labels(store, chosen, rubric)
        pairwise = pairwise or graded_as_pairs
        labelling = Labelling(
            store=store,
            dataset=chosen,
            choice=choice,
            pairwise=pairwise,
            labeller=labeller,
            codes=codes.split(","),
            random=random,
        )
        if file:
            done = labelling.from_file(Source(path=file, spool_folder=db.parent), column)
        elif column:
            done = labelling.from_column(column)
        else:
            done = labelling.one_by_one(count, partial(_ask, count=count, pairwise=pairwise))
    emit(
        {"dataset": chosen.name, "rubric": choice.name, "labels": done},
        f"{count_of(done, 'label')} for {choice.name}. Next: `localjudge agree`.",
    )


def _ask(record: Record, rubric: Rubric, number: int, count: int, pairwise: bool) -> str | None:
    """A person sees what the judge saw, and nothing that hints at a score."""
    with_reference, with_context = prompts.fields_used(record, rubric)
    turn_round = pairwise and int(record_hashes(record)[0], 16) % 2  # people follow position too
    shown = replace(
        swapped(record) if turn_round else record,
        reference=record.reference if with_reference else None,
        context=record.context if with_context else None,
        metadata={},
        own_rubric=None,
    )
    scale = (
        []
        if pairwise
        else [f"  {n}  {text}" for n, text in zip(SCORES, rubric.scores, strict=True)]
    )
    text = format_record(shown if pairwise else replace(shown, response_b=None), [])
    notice("\n".join([f"\n--- {number} of {count} ---", text, "", rubric.criteria, *scale]))
    legal = click.Choice([*(SIDES if pairwise else SCORES), "quit"], case_sensitive=False)
    try:
        answer: str = click.prompt("Your label", type=legal, err=True)
    except click.Abort:
        return None
    if answer == "quit":
        return None
    return {"A": "B", "B": "A"}.get(answer, answer) if turn_round else answer
