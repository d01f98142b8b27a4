"""Decide which column is which field, or say why that cannot be decided. Pure."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from localjudge.errors import InputError
from localjudge.readers.cells import rubric_of, structure_in
from localjudge.readers.chat import messages_in, turns_of
from localjudge.readers.names import field_of, is_named_like_a_response, key_of
from localjudge.readers.rows import BadRowError, is_blank
from localjudge.records import FIELDS

MAPPABLE = tuple(field for field in FIELDS if field != "metadata")
ABSENT = object()

# Beside one of these, `answer` is the right answer, not the one to grade.
_GENERATED = ("predictedanswer", "raganswer", "ragresponse")


def parse_overrides(pairs: Sequence[str]) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for pair in pairs:
        field, equals, column = pair.partition("=")
        if not equals or field not in MAPPABLE:
            raise InputError(
                f"--map takes FIELD=COLUMN, where FIELD is one of: {', '.join(MAPPABLE)}."
            )
        if overrides.setdefault(field, column) != column:
            raise InputError(f"--map gives two columns for {field}.")
    return overrides


def follow(row: Any, path: str) -> Any:
    """A column, or a dotted path into nested JSON, even JSON in a text cell. Else ABSENT."""
    if isinstance(row, dict) and path in row:
        return row[path]
    if isinstance(row, list) and re.fullmatch(r"-?\d+", path):
        return row[int(path)] if -len(row) <= int(path) < len(row) else ABSENT
    for dot in re.finditer(r"\.", path) if isinstance(row, dict | list) else ():
        inner = follow(row, path[: dot.start()])
        if inner is not ABSENT:
            found = None if is_blank(inner) else follow(structure_in(inner), path[dot.end() :])
            if found is not ABSENT:
                return found
    return ABSENT


def is_conversation_column(name: str) -> bool:
    """Only in these is a text cell taken for a conversation; elsewhere JSON text stays text."""
    key = key_of(name.rpartition(".")[2])
    return key in ("message", "conversation", "chosen", "rejected") or key.endswith(
        "preferredoutput"
    )


def choose_columns(
    columns: Sequence[str], sample: Sequence[dict[str, Any]], overrides: Mapping[str, str]
) -> dict[str, str]:
    """Each field's column. A conversation may be both the instruction's and the response's."""
    return _Chooser(columns, sample).choose(overrides)


class _Chooser:
    def __init__(self, columns: Sequence[str], sample: Sequence[dict[str, Any]]) -> None:
        self._columns, self._sample = columns, sample
        self._free = list(columns)
        self._chosen: dict[str, str] = {}

    def choose(self, overrides: Mapping[str, str]) -> dict[str, str]:
        for field, path in overrides.items():
            self._take(field, path and self._existing(field, path))
        self._answer_as_reference()
        self._pick("id", self._named("id"))
        self._pick_response()
        self._pick_instruction()
        self._pick("reference", self._named("reference"))
        contexts = self._named("context")
        retrieved = [name for name in contexts if key_of(name).startswith("retriev")]
        self._pick("context", list(filter(self._has_values, retrieved)) or contexts)
        self._pick("response_b", self._named("response_b"))
        rubrics = self._named("own_rubric")
        self._pick(
            "own_rubric", [n for n in rubrics if n == "own_rubric" or self._any(n, rubric_of)]
        )
        if "response" not in overrides:
            self._check_leftovers()
        for field in ("response", "instruction"):
            if not self._chosen.get(field):
                raise self._stop(f"no column is recognised as the {field}", field, ["COLUMN"])
        return {field: self._chosen[field] for field in MAPPABLE if self._chosen.get(field)}

    def _answer_as_reference(self) -> None:
        answers = [name for name in self._free if key_of(name) == "answer"]
        generated = any(key_of(name) in _GENERATED for name in self._columns)
        if generated and not self._named("reference"):
            self._pick("reference", answers)

    def _pick_response(self) -> None:
        named = self._named("response")
        # Beside a response, a conversation that ends with a question is only the request.
        test = _is_answered if named else _has_answer
        if not any(self._any(name, _is_answered) for name in named):
            named += [name for name in self._named("conversation") if self._any(name, test)]
        self._pick("response", named)

    def _pick_instruction(self) -> None:
        response = self._chosen.get("response")
        if response and self._any(response, _has_answer):
            self._chosen.setdefault("instruction", response)
        chats = [name for name in self._named("conversation") if self._any(name, turns_of)]
        self._pick("instruction", self._named("instruction") or chats)

    def _check_leftovers(self) -> None:
        leftovers = [n for n in self._free if is_named_like_a_response(n) and self._has_values(n)]
        if leftovers and "response" in self._chosen:
            self._ambiguous("response", [self._chosen["response"], *leftovers])
        elif leftovers:
            raise self._stop("no column is recognised as the response", "response", leftovers)

    def _pick(self, field: str, candidates: list[str]) -> None:
        if field in self._chosen or not candidates:
            return
        candidates = list(filter(self._has_values, candidates)) or candidates[:1]
        if len(candidates) > 1:
            self._ambiguous(field, candidates)
        self._take(field, candidates[0])

    def _take(self, field: str, path: str) -> None:
        self._chosen[field] = path
        if path in self._free:
            self._free.remove(path)

    def _existing(self, field: str, path: str) -> str:
        if path in self._columns or any(follow(row, path) is not ABSENT for row in self._sample):
            return path
        alike = [name for name in self._columns if name.strip().lower() == path.strip().lower()]
        if len(alike) != 1:
            raise self._stop(f"there is no column '{path}'", field, ["COLUMN"])
        return alike[0]

    def _named(self, field: str) -> list[str]:
        return [name for name in self._free if field_of(name) == field]

    def _values(self, path: str) -> Iterator[Any]:
        values = (follow(row, path) for row in self._sample)
        return (value for value in values if value is not ABSENT and not is_blank(value))

    def _has_values(self, name: str) -> bool:
        return any(value != [] for value in self._values(name))

    def _any(self, path: str, test: Callable[[Any], object]) -> bool:
        for value in self._values(path):
            try:
                if test(messages_in(value) if is_conversation_column(path) else value):
                    return True
            except BadRowError:
                continue
        return False

    def _ambiguous(self, field: str, names: list[str]) -> None:
        listed = " and ".join(f"'{name}'" for name in names)
        raise self._stop(f"{listed} could each be the {field}", field, names)

    def _stop(self, problem: str, field: str, choices: Sequence[str]) -> InputError:
        commands = " or ".join(f"--map {shlex.quote(f'{field}={name}')}" for name in choices)
        if field == "response" and any(key_of(name) == "answer" for name in choices):
            answer = next(name for name in choices if key_of(name) == "answer")
            as_reference = shlex.quote(f"reference={answer}")
            commands += f" (and, if '{answer}' is the right answer, --map {as_reference})"
        shown = ", ".join(map(_safe_to_print, self._columns[:60]))
        return InputError(f"{problem}.\nColumns found: {shown}\nAdd {commands}")


def _has_answer(value: Any) -> bool:
    """Whether it is a conversation in which the assistant replies to something."""
    return any(role == "assistant" for role, _ in (turns_of(value) or [])[1:])


def _is_answered(value: Any) -> bool:
    turns = turns_of(value) or []
    return len(turns) > 1 and turns[-1][0] == "assistant"


def _safe_to_print(name: str) -> str:
    """In a file with no header, the supposed names are a record's text."""
    return (
        "(text, not a name)"
        if len(name.split()) > 4 or len(name) > 48 or name.endswith(("?", ".", "!"))
        else name
    )
