"""Turn a source's rows into records, choosing the mapping of columns on the way."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from localjudge.conversations.turns import Arrival, Turns
from localjudge.errors import InputError
from localjudge.readers.building import Builder
from localjudge.readers.mapping import choose_columns, could_be_field
from localjudge.readers.names import field_of
from localjudge.readers.privacy import (
    HIDDEN,
    is_usual_name,
    looks_like_name,
    quotable_columns,
)
from localjudge.readers.rows import BadRowError, Row
from localjudge.readers.source import Source, read_rows
from localjudge.system.escaping import list_names
from localjudge.system.progress import notice

_SAMPLE_ROWS = 200


@dataclass
class Reading:
    """The records of one source, and what was found out on the way."""

    source: Source
    overrides: Mapping[str, str] = field(default_factory=dict)
    skip_bad: bool = False
    turns: Turns = "last"
    strip_thinking: bool = False
    mapping: dict[str, str] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)
    """The columns' names in order, without any key that may be record text."""
    empty_responses: int = 0
    skipped: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What was guessed or chosen for the user, such as the encoding. The caller shows them."""
    _seen: set[str] = field(default_factory=set, init=False)
    _field_columns: list[str] = field(default_factory=list, init=False)
    _quotable: set[str] = field(default_factory=set, init=False)
    _sample: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False)

    @contextmanager
    def records(
        self, given: Generator[Row, None, None] | None = None, sample_rows: int = _SAMPLE_ROWS
    ) -> Iterator[Iterator[tuple[str, Arrival]]]:
        """Yield the records, each with its place. The first rows decide the mapping, on entry.

        `given` stands in for the source's own rows, once they have been grouped or joined.
        """
        with closing(given or read_rows(self.source, self._recognise, self.notices.append)) as rows:
            first = list(islice(rows, sample_rows))
            if good := [row for row in first if not row.problem]:
                self._choose_first(good)
            yield self._build(chain(first, rows))

    def reject(self, place: str, cause: str) -> None:
        """Stop at a bad row or, with `skip_bad`, list it as left out."""
        if not self.skip_bad:
            raise InputError(
                f"{self.source.label}, {place}: {cause}.\n"
                "Nothing was stored. Mend it, or leave such rows out with --skip-bad."
            )
        self.skipped.append(f"{place}: {cause}")
        notice(f"Left out {place}: {cause}.")

    def _build(self, rows: Iterable[Row]) -> Iterator[tuple[str, Arrival]]:
        builder, built = Builder(self.mapping, self._seen), 0
        for row in rows:
            try:
                if row.problem:
                    raise BadRowError(row.problem)
                if not (self.mapping and self._seen.issuperset(row.values)):
                    self._choose_again(row)
                    builder = Builder(self.mapping, self._seen)
                arrivals = builder.arrivals(row.values, self.turns, self.source.conversation_id)
            except BadRowError as error:
                self.reject(row.place, str(error))
                continue
            built += 1
            for arrival in arrivals:
                self.empty_responses += not arrival.record.response.strip()
                yield row.place, arrival
        if self.skipped and not built:
            raise InputError(f"{self.source.label}: every row was left out.")

    def _choose_first(self, rows: list[Row]) -> None:
        self._sample = [row.values for row in rows]
        self._quotable = quotable_columns(rows)
        counts = Counter(name for values in self._sample for name in values)
        for name, count in counts.items():
            self._add_column(name, is_repeated=count > 1)
        self.mapping = self._choose(counts, self._sample)

    def _choose_again(self, row: Row) -> None:
        """Take in a row's new columns. In JSON, one may first appear far down."""
        if not self.mapping:
            self._choose_first([row])
            return
        new = [name for name in row.values if name not in self._seen]
        for name in new:
            self._add_column(name, is_repeated=False)
        # Every row may bring a new key, so the work here must not grow with the keys seen.
        used = self.mapping.values()
        rivals = [n for n in row.values if n not in used and could_be_field(n, self.overrides)]
        if not rivals:
            return
        mapped = [path for path in used if path in self._seen]
        columns = dict.fromkeys([*self._field_columns, *mapped, *row.values])
        mapping = self._choose(columns, [*self._sample, row.values])
        if not self.mapping.items() <= mapping.items():
            names = list_names(name if is_usual_name(name) else HIDDEN for name in sorted(new))
            raise InputError(
                f"{self.source.label}, {row.place}: new columns ({names}) change "
                "what the earlier ones mean. Name the fields with --map FIELD=COLUMN."
            )
        if mapping != self.mapping:
            self.mapping = mapping
            self._sample.append(row.values)

    def _add_column(self, name: str, *, is_repeated: bool) -> None:
        self._seen.add(name)
        if field_of(name):
            self._field_columns.append(name)
        if is_repeated or looks_like_name(name):
            self.columns[name] = None

    def _choose(self, columns: Iterable[str], sample: list[dict[str, Any]]) -> dict[str, str]:
        quotable = self._quotable | set(self.overrides.values())
        try:
            return choose_columns(list(columns), sample, self.overrides, quotable)
        except (InputError, BadRowError) as error:
            raise InputError(f"{self.source.label}: {error}.") from error

    def _recognise(self, names: Iterable[str]) -> int:
        mapped = {part for path in self.overrides.values() for part in (path, path.split(".")[0])}
        return sum(
            bool(field_of(name)) or name.strip() in mapped for name in set(names) if name.strip()
        )
