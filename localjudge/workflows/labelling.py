"""Take people's labels: from a column, from a file, or one by one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from localjudge import prompts
from localjudge.errors import InputError
from localjudge.readers import Source, read_rows
from localjudge.readers.cells import structure_in, text_of
from localjudge.readers.names import key_of
from localjudge.readers.rows import BadRowError, is_blank
from localjudge.records import Record, metadata_at
from localjudge.rubrics import Rubric
from localjudge.stats.votes import consensus
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, find_record, record_at, record_of, rows_in_order
from localjudge.store.labels import (
    Label,
    in_random_order,
    labels_for,
    population,
    save_labels,
    subject_of,
)
from localjudge.store.runs import Choice, rubric_id

SIDES = ("A", "B", "tie")

_LABEL_COLUMNS = ("label", "humanlabel", "humanscore", "score", "rating", "winner")


@dataclass(frozen=True, kw_only=True)
class Labelling:
    store: Store
    dataset: Dataset
    choice: Choice
    pairwise: bool
    labeller: str
    codes: Sequence[str] = SIDES
    """How the source spells A, B and a tie."""
    random: bool = False
    """The user's word that imported labels are of a random sample."""

    def from_column(self, column: str) -> int:
        rows = rows_in_order(self.store, self.dataset, {self.dataset.revision})
        return self._save_all(
            (
                f"record {row['position']}",
                subject_of(row, self.choice),
                metadata_at(record_of(row).metadata, column),
            )
            for row in rows
        )

    def from_file(self, source: Source, column: str | None) -> int:
        return self._save_all(self._file_cells(source, column))

    def one_by_one(self, count: int, ask: Callable[[Record, Rubric, int], str | None]) -> int:
        """Until the sample has `count` labels of this labeller's. Each is kept at once.

        `ask` is told which label this is, and gives it, or None to stop.
        """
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
            given = (one.value for one in known.get(subject, ()) if one.labeller == self.labeller)
            value = next(given, None) or ask(record, rubric, done + 1)
            if value is None:
                break
            label = Label(self.labeller, value, drawn_from)
            save_labels(self.store, rubric_row, self.pairwise, [(subject, label)])
            done += 1
            if done == count:
                break
        return done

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
        """Several labels of one text, in a list or in several rows, make one."""
        given: dict[str, list[str]] = {}
        for place, subject, cell in cells:
            if not is_blank(cell):
                listed = structure_in(cell)
                values = listed if isinstance(listed, list) else [cell]
                given.setdefault(subject, []).extend(self._parse(place, one) for one in values)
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
        try:
            score = float(text.replace(",", "."))
        except ValueError:
            score = 0
        if not 1 <= score <= 5:
            raise InputError(
                f"{place}: a label must be a score from 1 to 5. For pairs, add --pairwise."
            )
        return str(score)

    def _rubric_id(self) -> int:
        with self.store.transaction():
            return rubric_id(self.store, self.choice.rubric)
