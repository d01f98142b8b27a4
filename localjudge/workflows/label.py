"""Take people's labels: from a column, from a file, or one by one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from localjudge import prompts
from localjudge.errors import InputError
from localjudge.judge.tasks import swapped
from localjudge.readers import Source, read_rows
from localjudge.readers.cells import structure_in, text_of
from localjudge.readers.names import key_of
from localjudge.readers.rows import BadRowError, is_blank
from localjudge.records import Record, record_hashes
from localjudge.rubrics import Rubric
from localjudge.scale import read_score
from localjudge.stats.votes import consensus
from localjudge.store.database import Store
from localjudge.store.datasets import (
    Dataset,
    find_record,
    get_dataset,
    record_at,
    record_of,
    rows_in_order,
)
from localjudge.store.labels import (
    Label,
    in_random_order,
    labels_for,
    population,
    save_labels,
    subject_of,
)
from localjudge.store.opening import open_store
from localjudge.store.runs import RubricChoice, latest_rubric_runs, rubric_id
from localjudge.system.nested import value_at
from localjudge.workflows.rubric_choice import load_choice

SIDES = ("A", "B", "tie")

_LABEL_COLUMNS = ("label", "humanlabel", "humanscore", "score", "rating", "winner")


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    db: Path
    dataset: str | None = None
    rubric: str | None = None
    column: str | None = None
    file: Path | None = None
    random: bool = False
    """The user's word that imported labels are of a random sample."""
    pairwise: bool = False
    codes: str = ",".join(SIDES)
    """How the source spells A, B and a tie."""
    count: int = 50
    labeller: str = "people"


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a labeller is shown: all that the judge saw, and nothing that hints at a score."""

    number: int
    of: int
    record: Record
    rubric: Rubric
    pairwise: bool

    @property
    def answers(self) -> Sequence[str]:
        scale = self.rubric.scale
        return SIDES if self.pairwise else ("fail", "pass") if scale.is_pass_fail else scale.answers


@dataclass(frozen=True, kw_only=True)
class Labelled:
    dataset: str
    rubric: str
    labels: int


Ask = Callable[[Question], str | None]
"""Returns one of the question's answers, or None to stop."""


def label(options: LabelOptions, ask: Ask) -> Labelled:
    """Keep the labels in a file or a column or, with neither, ask about a random sample."""
    if options.codes.count(",") != 2:
        raise InputError("--codes takes three values, for A, B and a tie, as in 0,1,2.")
    with open_store(options.db) as store:
        dataset = get_dataset(store, options.dataset)
        choice, graded_as_pairs = _choose_rubric(store, dataset, options.rubric)
        labelling = _Labelling(
            store=store,
            dataset=dataset,
            choice=choice,
            pairwise=options.pairwise or graded_as_pairs,
            labeller=options.labeller,
            codes=options.codes.split(","),
            random=options.random,
        )
        if options.file:
            source = Source(path=options.file, spool_folder=options.db.parent)
            done = labelling.from_file(source, options.column)
        elif options.column:
            done = labelling.from_column(options.column)
        else:
            done = labelling.one_by_one(options.count, ask)
    return Labelled(dataset=dataset.name, rubric=choice.name, labels=done)


def _choose_rubric(store: Store, dataset: Dataset, name: str | None) -> tuple[RubricChoice, bool]:
    """Return the rubric as it was last graded with, if it was, and whether that was on pairs."""
    used = {rubric_run.name: rubric_run for rubric_run in latest_rubric_runs(store, dataset)}
    if name is None and len(used) != 1:
        raise InputError("Say which rubric the labels are for, with -r.")
    name = name or next(iter(used))
    if name in used:
        return used[name].choice, used[name].pairwise
    choice = load_choice(name)
    return choice, any(run.pairwise for run in used.values() if run.choice.hash == choice.hash)


@dataclass(frozen=True, kw_only=True)
class _Labelling:
    store: Store
    dataset: Dataset
    choice: RubricChoice
    pairwise: bool
    labeller: str
    codes: Sequence[str]
    random: bool

    def from_column(self, column: str) -> int:
        rows = rows_in_order(self.store, self.dataset, {self.dataset.revision})
        return self._save_all(
            (
                f"record {row['position']}",
                subject_of(row, self.choice),
                value_at(record_of(self.store, row).metadata, column),
            )
            for row in rows
        )

    def from_file(self, source: Source, column: str | None) -> int:
        return self._save_all(self._file_cells(source, column))

    def one_by_one(self, count: int, ask: Ask) -> int:
        """Ask until the sample has `count` labels of this labeller's. Each is kept at once."""
        rubric_row = self._rubric_id()
        known = labels_for(self.store, rubric_row, self.pairwise)
        drawn_from = population(self.dataset, self.dataset.revision)
        done, seen = 0, set()
        for row_id, subject in in_random_order(self.store, self.dataset, self.choice):
            record = record_at(self.store, row_id)
            rubric = self.choice.rubric or record.own_rubric
            if (
                subject in seen
                or not rubric
                or prompts.missing_field(record, rubric, pairwise=self.pairwise)
            ):
                continue
            seen.add(subject)
            given = (old.value for old in known.get(subject, ()) if old.labeller == self.labeller)
            value = next(given, None) or self._ask(ask, record, rubric, done + 1, count)
            if value is None:
                break
            label = Label(self.labeller, value, drawn_from)
            save_labels(self.store, rubric_row, self.pairwise, [(subject, label)])
            done += 1
            if done == count:
                break
        return done

    def _ask(self, ask: Ask, record: Record, rubric: Rubric, number: int, of: int) -> str | None:
        with_reference, with_context = prompts.fields_used(record, rubric)
        # People follow position too, so half of the pairs are turned round.
        turned = self.pairwise and int(record_hashes(record)[0], 16) % 2
        shown = swapped(record) if turned else record
        shown = replace(
            shown,
            reference=record.reference if with_reference else None,
            context=record.context if with_context else None,
            response_b=shown.response_b if self.pairwise else None,
            metadata={},
            own_rubric=None,
        )
        answer = ask(
            Question(number=number, of=of, record=shown, rubric=rubric, pairwise=self.pairwise)
        )
        if answer is None or not self.pairwise:
            return answer and self._parse("the answer", answer)
        return {"A": "B", "B": "A"}.get(answer, answer) if turned else answer

    def _file_cells(self, source: Source, column: str | None) -> Iterator[tuple[str, str, Any]]:
        wanted = (key_of(column),) if column else _LABEL_COLUMNS
        for row in read_rows(
            source, lambda names: sum(key_of(n) in ("id", *wanted) for n in names)
        ):
            place = f"{source.label}, {row.place}"
            if row.problem:
                raise InputError(f"{place}: {row.problem}.")
            keys, cells = (
                [value for name, value in row.values.items() if key_of(name) in names]
                for names in (("id",), wanted)
            )
            if len(keys) != 1 or len(cells) != 1:
                raise InputError(
                    f"{place}: it needs an 'id' and one column of labels, which --column names."
                )
            try:
                record = find_record(
                    self.store, self.dataset, text_of(keys[0]) or "", self.dataset.revision
                )
            except BadRowError as error:
                raise InputError(f"{place}: its id {error}.") from error
            if record is None:
                raise InputError(f"{place}: no record of '{self.dataset.name}' has that id.")
            yield place, subject_of(record, self.choice), cells[0]

    def _save_all(self, cells: Iterator[tuple[str, str, Any]]) -> int:
        """Keep the labels, making one of several for the same text, and return their number."""
        given: dict[str, list[str]] = {}
        for place, subject, cell in cells:
            if not is_blank(cell):
                listed = structure_in(cell)
                values = listed if isinstance(listed, list) else [cell]
                given.setdefault(subject, []).extend(self._parse(place, value) for value in values)
        drawn_from = population(self.dataset, self.dataset.revision) if self.random else None
        labels = [
            (subject, Label(self.labeller, consensus(values, self.pairwise), drawn_from))
            for subject, values in given.items()
            if values
        ]
        if not labels:
            raise InputError("There are no labels there. Check the column's name.")
        save_labels(self.store, self._rubric_id(), self.pairwise, labels)
        return len(labels)

    def _parse(self, place: str, value: Any) -> str:
        text = str(value).strip().lower().removesuffix(".0")
        if self.pairwise:
            for code, side in zip(self.codes, SIDES, strict=True):
                if text == code.strip().lower():
                    return side
            raise InputError(
                f"{place}: a pair's label must be {', '.join(self.codes)}. See --codes."
            )
        scale = self.choice.scale
        if (score := read_score(text, scale)) is None:
            wanted = "pass or fail" if scale.is_pass_fail else f"a score from {scale}"
            raise InputError(f"{place}: a label must be {wanted}. For pairs, add --pairwise.")
        return str(score)

    def _rubric_id(self) -> int:
        with self.store.transaction():
            return rubric_id(self.store, self.choice)
