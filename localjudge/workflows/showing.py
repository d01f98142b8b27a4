"""Find one record, with its grades and its prompts."""

from dataclasses import dataclass

from localjudge import models, prompts
from localjudge.errors import InputError, MissingValueError
from localjudge.judge.backends import wrapper_of
from localjudge.prompts.wrapper import MISTRAL
from localjudge.records import Grade, Record
from localjudge.store.database import Store
from localjudge.store.datasets import all_datasets, find_record, record_of
from localjudge.store.results import grade_of
from localjudge.store.runs import Series, select, select_revision
from localjudge.workflows.choosing import load_choice


@dataclass(frozen=True)
class Found:
    record: Record
    series: list[Series]
    grades: list[Grade]


def look_up(store: Store, key: str, reference: str | None) -> Found:
    names = (
        [reference]
        if reference
        else [name for name, one in all_datasets(store).items() if "path" in one.source]
    )
    matches = {name: found for name in names if (found := _look_in(store, key, name))}
    if not matches:
        raise InputError(f"No record has the id '{key}'. `localjudge export --records` lists them.")
    if len(matches) > 1:
        raise InputError(f"Several datasets have that id: {', '.join(matches)}. Give --dataset.")
    return next(iter(matches.values()))


def prompt_text(found: Found, rubric_name: str | None, model: str | None, *, pairwise: bool) -> str:
    """A rubric that the record was graded with is taken from the store, as it was then."""
    used = {one.name: one for one in found.series}
    if rubric_name is None and len(used) != 1:
        raise InputError("--prompt needs a rubric. Give one with -r.")
    rubric_name = rubric_name or next(iter(used))
    series = used.get(rubric_name)
    choice = series.choice if series else load_choice(rubric_name)
    rubric = choice.rubric or found.record.own_rubric
    if rubric is None:
        raise InputError("This record has no rubric of its own.")
    if missing := prompts.missing_field(found.record, rubric, pairwise=pairwise):
        raise MissingValueError(missing)
    wrapper = wrapper_of(models.resolve(model)) if model else MISTRAL
    template = series.run.settings["template"] if series else prompts.TEMPLATE
    return prompts.render(found.record, rubric, wrapper, pairwise=pairwise, template=template).text


def _look_in(store: Store, key: str, reference: str) -> Found | None:
    dataset, series = select(store, reference)
    row = find_record(store, dataset, key, select_revision(store, reference)[1])
    if row is None:
        return None
    record = record_of(row)
    return Found(record, series, [grade_of(store, one, row["id"], record) for one in series])
