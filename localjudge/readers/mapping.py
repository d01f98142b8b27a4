"""Decide which column is which field, or say why that cannot be decided."""

import re
import shlex
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from localjudge.checks.retrieval import ID_FIELDS
from localjudge.errors import InputError
from localjudge.readers.cells import rubric_of, structure_in
from localjudge.readers.chat import messages_in, turns_of
from localjudge.readers.names import field_of, is_named_like_a_response, key_of
from localjudge.readers.privacy import HIDDEN, is_usual_name
from localjudge.readers.rows import BadRowError, is_blank
from localjudge.records import FIELDS
from localjudge.system.escaping import list_names

MAPPABLE = tuple(field for field in FIELDS if field != "metadata")
ABSENT = object()

# Beside one of these, `answer` is the right answer, not the one to grade.
_GENERATED = ("predictedanswer", "raganswer", "ragresponse")


def parse_overrides(pairs: Sequence[str]) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for pair in pairs:
        field, equals, column = pair.partition("=")
        if not equals or field not in (*MAPPABLE, *ID_FIELDS):
            known = ", ".join([*MAPPABLE, *ID_FIELDS])
            raise InputError(f"--map takes FIELD=COLUMN, where FIELD is one of: {known}.")
        if overrides.setdefault(field, column) != column:
            raise InputError(f"--map gives two columns for {field}.")
    return overrides


def follow(row: Any, path: str) -> Any:
    """Return the value at a column or a dotted path, even in a text cell's JSON, or ABSENT."""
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
    """Return whether text in this column is read as a conversation. Elsewhere it stays text."""
    key = key_of(name.rpartition(".")[2])
    return key in ("message", "conversation", "chosen", "rejected") or key.endswith(
        "preferredoutput"
    )


def could_be_field(name: str, overrides: Mapping[str, str]) -> bool:
    """Return whether a column of this name can bear on what `choose_columns` decides."""
    return (
        bool(field_of(name))
        or ("response" not in overrides and is_named_like_a_response(name))
        or any(name.strip().lower() == path.strip().lower() for path in overrides.values())
    )


def choose_columns(
    columns: Sequence[str],
    sample: Sequence[dict[str, Any]],
    overrides: Mapping[str, str],
    quotable: Container[str],
) -> dict[str, str]:
    """Return each field's column. A conversation may be both the instruction's and the response's.

    An error names a column only if it is `quotable`, or a usual name.
    """
    return _Chooser(columns, sample, quotable).choose(overrides)


class _Chooser:
    def __init__(
        self, columns: Sequence[str], sample: Sequence[dict[str, Any]], quotable: Container[str]
    ) -> None:
        self._columns, self._sample, self._quotable = columns, sample, quotable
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
            "own_rubric", [n for n in rubrics if n == "own_rubric" or self._any_value(n, rubric_of)]
        )
        if "response" not in overrides:
            self._check_leftovers()
        for field in ("response", "instruction"):
            if not self._chosen.get(field):
                raise self._stop(f"no column is recognised as the {field}", field, [])
        return {
            field: self._chosen[field]
            for field in (*MAPPABLE, *ID_FIELDS)
            if self._chosen.get(field)
        }

    def _answer_as_reference(self) -> None:
        answers = [name for name in self._free if key_of(name) == "answer"]
        generated = any(key_of(name) in _GENERATED for name in self._columns)
        if generated and not self._named("reference"):
            self._pick("reference", answers)

    def _pick_response(self) -> None:
        named = self._named("response")
        # Beside a response, a conversation that ends with a question is only the request.
        test = _is_answered if named else _has_answer
        if not any(self._any_value(name, _is_answered) for name in named):
            named += [name for name in self._named("conversation") if self._any_value(name, test)]
        self._pick("response", named)

    def _pick_instruction(self) -> None:
        response = self._chosen.get("response")
        if response and self._any_value(response, _has_answer):
            self._chosen.setdefault("instruction", response)
        chats = [name for name in self._named("conversation") if self._any_value(name, turns_of)]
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
            raise self._stop(f"there is no column '{path}'", field, [])
        return alike[0]

    def _named(self, field: str) -> list[str]:
        return [name for name in self._free if field_of(name) == field]

    def _values(self, path: str) -> Iterator[Any]:
        values = (follow(row, path) for row in self._sample)
        return (value for value in values if value is not ABSENT and not is_blank(value))

    def _has_values(self, name: str) -> bool:
        return any(value != [] for value in self._values(name))

    def _any_value(self, path: str, test: Callable[[Any], object]) -> bool:
        for value in self._values(path):
            try:
                if test(messages_in(value) if is_conversation_column(path) else value):
                    return True
            except BadRowError:
                continue
        return False

    def _ambiguous(self, field: str, names: list[str]) -> None:
        listed = " and ".join(
            f"'{name}'" if self._may_quote(name) else "another column" for name in names[:10]
        )
        raise self._stop(f"{listed} could each be the {field}", field, names)

    def _may_quote(self, name: str) -> bool:
        return name in self._quotable or is_usual_name(name)

    def _stop(self, problem: str, field: str, candidates: Sequence[str]) -> InputError:
        """Return the error that gives the problem, the columns found, and what to type."""
        named = [name if self._may_quote(name) else "COLUMN" for name in candidates[:10]]
        choices = list(dict.fromkeys(named)) or ["COLUMN"]
        commands = " or ".join(f"--map {shlex.quote(f'{field}={name}')}" for name in choices)
        if field == "response" and any(key_of(name) == "answer" for name in choices):
            answer = next(name for name in choices if key_of(name) == "answer")
            as_reference = shlex.quote(f"reference={answer}")
            commands += f" (and, if '{answer}' is the right answer, --map {as_reference})"
        names = [name if self._may_quote(name) else HIDDEN for name in self._columns]
        found = list_names(names)
        if HIDDEN in names:
            found += (
                "\nA name is not shown if it may be record text. A table needs a header, "
                "and JSON needs keys such as 'question' and 'answer'."
            )
        return InputError(f"{problem}.\nColumns found: {found}\nAdd {commands}")


def _has_answer(value: Any) -> bool:
    """Return whether it is a conversation in which the assistant replies to something."""
    return any(turn.role == "assistant" for turn in (turns_of(value) or [])[1:])


def _is_answered(value: Any) -> bool:
    turns = turns_of(value) or []
    return len(turns) > 1 and turns[-1].role == "assistant"
