"""JSON Lines, and JSON that is read one value at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Self, TextIO

from localjudge.errors import InputError
from localjudge.readers import json_layouts
from localjudge.readers.rows import MAX_DOCUMENT, MAX_NESTING, BadRowError, Recogniser, Row
from localjudge.readers.stream import Text

_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')
_BROKEN_OPENING = re.compile(r"\s*\{|[^\n,;\t]*\n\s*[\[{]")
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_TOO_DEEP = f"it is nested past the limit of {MAX_NESTING} levels"


class Written(float):
    """A number that remembers its spelling: as a response, 1.50 is not 1.5."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs) and any(
        result[key] is not v and result[key] != v for key, v in pairs
    ):
        raise BadRowError("an object has the same key twice, with different values")
    return result


_decoder = json.JSONDecoder(parse_float=Written, object_pairs_hook=_object, strict=False)


def parse(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except json.JSONDecodeError as error:
        raise BadRowError(f"it is not valid JSON ({_cause(error)})") from error
    except RecursionError:
        raise BadRowError(_TOO_DEEP) from None
    except ValueError:
        raise BadRowError("a number has too many digits") from None


def looks_like_json(start: str, suffixes: list[str]) -> bool:
    named_so = any(suffix.lower() in (".json", ".jsonl", ".ndjson") for suffix in suffixes)
    return bool(_OPENING.match(start) or (named_so and _BROKEN_OPENING.match(start)))


def read(text: Text, recognise: Recogniser) -> Iterator[Row]:
    if _is_json_lines(text.start(1 << 22)):
        for number, line in enumerate(text.lines(), start=1):
            if line := line.strip("\ufeff\x1a \t\r\n"):
                try:
                    yield json_layouts.object_row(f"line {number}", parse(line))
                except BadRowError as error:
                    yield Row(f"line {number}", {}, str(error))
        return
    with text.open() as stream:
        scanner = _Scanner(stream)
        if scanner.take("["):
            yield from json_layouts.list_rows(scanner.items(), recognise)
            return
        values = scanner.values()
        first = list(islice(values, 2))
        if len(first) == 1:
            yield from json_layouts.document_rows(*first[0], recognise)
        else:
            yield from (json_layouts.object_row(*one) for one in chain(first, values))


def _is_json_lines(start: str) -> bool:
    """Whether whole objects stand on lines of their own. The first line may be a broken one."""
    lines = list(islice(filter(str.strip, re.split("[\r\n]", start)), 3))
    if len(lines) < 2 or lines[0].strip() in ("[", "{") or re.match(r"\s*\[\s*\{", lines[0]):
        return False
    for line in lines[:2]:
        try:
            if isinstance(parse(line), dict):
                return True
        except BadRowError:
            continue
    return False


def _cause(error: json.JSONDecodeError) -> str:
    return f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"


class _Scanner:
    """Holds one value at a time, so that a long list takes no more memory than a short one."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._buffer, self._at, self._line = "", 0, 1

    def items(self) -> Iterator[tuple[str, Any]]:
        """The rest of a list whose bracket has been taken."""
        while not self.take("]"):
            yield self._value()
            if not (self.take(",") or self._next() == "]"):
                raise InputError(f"line {self._line}: the list lacks a comma here, or its end")
        if self._next():
            raise InputError(f"line {self._line}: there is more after the end of the list")

    def values(self) -> Iterator[tuple[str, Any]]:
        while self._next():
            yield self._value()

    def take(self, character: str) -> bool:
        found = self._next() == character
        self._at += found
        return found

    def _next(self) -> str:
        """The next character that is not space, or "" at the end."""
        while not (match := _NOT_SPACE.search(self._buffer, self._at)):
            self._move_to(len(self._buffer))
            if not self._read_more():
                return ""
        self._move_to(match.start())
        return match[0]

    def _value(self) -> tuple[str, Any]:
        self._next()
        place = f"line {self._line}"
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if cut_off and self._read_more():
                    continue
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                raise InputError(f"line {line}: it is not valid JSON ({_cause(error)})") from error
            except (RecursionError, BadRowError, ValueError) as error:
                cause = _TOO_DEEP if isinstance(error, RecursionError) else error
                raise InputError(f"{place}: {cause}") from None
            self._move_to(end)
            return place, value

    def _move_to(self, index: int) -> None:
        self._line += self._buffer.count("\n", self._at, index)
        self._at = index

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MAX_DOCUMENT:
            raise InputError(f"one JSON value is past the limit of {MAX_DOCUMENT:,} characters")
        more = self._stream.read(min(max(1 << 20, 3 * held), MAX_DOCUMENT + 1 - held))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
