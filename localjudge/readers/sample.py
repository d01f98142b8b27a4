"""A source's first rows, and what their values show about each column."""

import re
import shlex
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from localjudge.readers.chat import UnreadMessageError, is_conversation, messages_in
from localjudge.readers.names import is_conversation_column
from localjudge.readers.paths import ABSENT, columns_in, follow
from localjudge.readers.privacy import is_usual_name
from localjudge.readers.rows import BadRowError, is_blank

_OUTCOME = re.compile(
    r"pass(ed)?|fail(ed|ure)?|success|ok|error|skip(ped)?|(partially |in)?correct|partial|wrong"
    r"|good|bad|win|loss|tie|[✅❌✓✗]",
    re.I,
)
_LABEL = re.compile(r"true|false|yes|no|nan|-?[\d.]+%?", re.I)


@dataclass(frozen=True)
class Sample:
    rows: Sequence[dict[str, Any]]
    quotable: Container[str]
    """The names that are surely not record text."""

    def has(self, path: str) -> bool:
        return any(follow(row, path) is not ABSENT for row in self.rows)

    def values(self, path: str) -> Iterator[Any]:
        values = (follow(row, path) for row in self.rows)
        return (v for v in values if v is not ABSENT and not is_blank(v) and v != [])

    def has_values(self, path: str) -> bool:
        return any(True for _ in self.values(path))

    def any_value(self, path: str, test: Callable[[Any], object]) -> bool:
        for value in self.values(path):
            try:
                if test(messages_in(value) if is_conversation_column(path) else value):
                    return True
            except UnreadMessageError:
                return True  # so that the row is refused, with its place and the true cause
            except BadRowError:
                continue
        return False

    def holds_outcomes(self, path: str) -> bool:
        """Return whether every value is a word such as "pass", which no model was asked for."""
        return all(isinstance(v, bool) or _OUTCOME.fullmatch(str(v)) for v in self.values(path))

    def holds_text(self, path: str) -> bool:
        """Return whether any value is more than a number, a yes or no, or an outcome."""

        def is_text(value: Any) -> bool:
            if isinstance(value, list) and not is_conversation(value):
                value = value[0]
            if isinstance(value, str):
                return not (_LABEL.fullmatch(value.strip()) or _OUTCOME.fullmatch(value.strip()))
            return is_conversation(value)

        return any(map(is_text, self.values(path)))

    def holds_sentences(self, path: str) -> bool:
        return any(map(_is_wordy, self.values(path)))

    def holds_classes(self, path: str) -> bool:
        """Return whether the values are a few single words, over and over."""
        values = list(map(str, self.values(path)))
        return not self.holds_sentences(path) and len(set(values)) <= min(5, len(values) // 2)

    def may_quote(self, path: str) -> bool:
        return all(
            name in self.quotable
            or (
                all(key.isdecimal() or is_usual_name(key) for key in name.split("."))
                and not name.replace(".", "").isdecimal()
            )
            for name in columns_in(path)
        )

    def quote(self, path: str) -> str:
        return f"'{path}'" if self.may_quote(path) else "another column"

    def options(self, field: str, paths: Iterable[str]) -> str:
        """Return the --map for each of these paths, ready for a shell."""
        shown = dict.fromkeys(path if self.may_quote(path) else "COLUMN" for path in paths)
        choices = list(shown)[:10] or ["COLUMN"]
        return " or ".join(f"--map {shlex.quote(f'{field}={path}')}" for path in choices)


def _is_wordy(value: object) -> bool:
    """Return whether it is more than a name or a code. Chinese has no spaces to show that."""
    if isinstance(value, str):
        return " " in value.strip() or not value.isascii()
    return isinstance(value, list) and any(isinstance(v, dict) or _is_wordy(v) for v in value)
