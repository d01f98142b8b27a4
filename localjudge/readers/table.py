"""Rows whose first few have been looked at, so that columns can be found before they are read."""

import re
import shlex
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from localjudge.errors import InputError
from localjudge.readers.cells import text_of
from localjudge.readers.paths import ABSENT, follow
from localjudge.readers.privacy import HIDDEN, quotable_columns
from localjudge.readers.rows import BadRowError, Row, is_blank
from localjudge.system.escaping import list_names

Reject = Callable[[str, str], None]
"""Is given the place and the fault of a bad row, and may raise."""

SAMPLE_ROWS = 200


class Table:
    def __init__(self, label: str, rows: Iterator[Row], sample_rows: int = SAMPLE_ROWS) -> None:
        self.label, self._rest = label, rows
        self._first = list(islice(rows, sample_rows))
        self.sample = [row for row in self._first if not row.problem]
        self.columns = list({name: None for row in self.sample for name in row.values})

    def rows(self) -> Generator[Row, None, None]:
        yield from self._first
        yield from self._rest

    def find(self, path: str | None) -> str | None:
        """Return the column or dotted path as the table spells it, or None if it has none such."""
        if not path:
            return None
        if any(cell(row.values, path, ABSENT) is not ABSENT for row in self.sample):
            return path
        alike = [name for name in self.columns if name.strip().lower() == path.strip().lower()]
        return alike[0] if len(alike) == 1 else None

    def require(self, path: str, advice: str) -> str:
        if found := self.find(path):
            return found
        raise self.error(f"there is no column '{path}'", advice)

    def values(self, path: str) -> list[Any]:
        """Return the column's values in the first rows, without the blanks."""
        values = (cell(row.values, path) for row in self.sample)
        return [value for value in values if not is_blank(value) and value != []]

    def filled(self, test: Callable[[str], object]) -> list[str]:
        """Return the columns whose name passes the test, and that hold something."""
        return [name for name in self.columns if test(name) and self.values(name)]

    def only(self, candidates: Sequence[str], field: str) -> str | None:
        """Return the one candidate for a field, if any. Raise InputError if there are several."""
        if len(candidates) > 1:
            names = " and ".join(f"'{name}'" for name in self.quote(candidates[:10]))
            raise self.error(f"{names} could each be the {field}", self.advice(field, candidates))
        return next(iter(candidates), None)

    def quote(self, names: Iterable[str]) -> list[str]:
        """Return the names, with a placeholder for any that may be record text."""
        quotable = quotable_columns(self.sample) if self.sample else set()
        return [name if name in quotable else HIDDEN for name in names]

    def advice(self, field: str, candidates: Sequence[str] = ()) -> str:
        names = [name for name in self.quote(candidates[:10]) if name != HIDDEN] or ["COLUMN"]
        return "Add " + " or ".join(f"--map {shlex.quote(f'{field}={name}')}" for name in names)

    def error(self, problem: str, advice: str) -> InputError:
        found = list_names(self.quote(self.columns))
        return InputError(f"{self.label}: {problem}.\nColumns found: {found}\n{advice}")


def cell(values: dict[str, Any], path: str | None, default: Any = None) -> Any:
    """Return the value at a column or a dotted path."""
    if path is None:
        return default
    if path in values:
        return values[path]
    try:
        value = follow(values, path)
    except BadRowError:
        return default
    return default if value is ABSENT else value


def key_in(values: dict[str, Any], path: str) -> str:
    """Return a row's id, spelt alike whether its format holds 7, "7" or 7.0."""
    try:
        text = (text_of(cell(values, path)) or "").strip()
    except BadRowError as error:
        raise BadRowError(f"'{path}' {error}") from error
    if not text:
        raise BadRowError(f"it has no '{path}'")
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text
