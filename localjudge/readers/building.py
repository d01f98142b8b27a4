"""Build a record from a row, given which column is which field."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from localjudge.checks.retrieval import ID_FIELDS
from localjudge.conversations.messages import Message, transcript
from localjudge.conversations.turns import Arrival, Turns, arrivals_of
from localjudge.readers import cells, chat
from localjudge.readers.mapping import ABSENT, MAPPABLE, follow, is_conversation_column
from localjudge.readers.rows import BadRowError, is_blank
from localjudge.records import Record

Value = TypeVar("Value")


class Builder:
    def __init__(self, mapping: Mapping[str, str], columns: Collection[str]) -> None:
        self._mapping = mapping
        self._used = set(mapping.values())
        self._conversation_columns = set(filter(is_conversation_column, self._used))
        self._is_our_export = all(field in columns for field in MAPPABLE)

    def arrivals(self, row: dict[str, Any], turns: Turns, cluster: str | None) -> list[Arrival]:
        """Return the row's record or, if it is a conversation, those that `turns` asks for.

        `cluster` is the column that says which rows are turns of one conversation.
        """
        record, messages = self.record(row), self._messages(row)
        if not messages:
            arrivals = [Arrival(record)]
        elif turns != "last" and record.response_b is not None:
            raise BadRowError("it has two responses, which only --turns last can compare")
        else:
            has_own_id = not is_blank(self._field(row, "id", cells.text_of))
            arrivals = list(arrivals_of(record, messages, turns, has_own_id=has_own_id))
        conversation = cells.text_of(row.get(cluster)) if cluster else None
        return (
            [replace(a, conversation=conversation) for a in arrivals] if conversation else arrivals
        )

    def _messages(self, row: dict[str, Any]) -> list[Message]:
        """Return the whole conversation, or nothing if neither field holds messages."""
        answer = self._field(row, "response", chat.turns_of)
        if self._mapping["instruction"] == self._mapping["response"]:
            return answer or []
        request = self._field(row, "instruction", chat.turns_of)
        if not (request or answer):
            return []
        if not request:
            question = self._field(row, "instruction", cells.text_of)
            request = [Message("user", question or "")]
        if not answer:
            text = self._field(row, "response", _response)
            answer = [Message("assistant", text or "")]
        return request + answer

    def record(self, row: dict[str, Any]) -> Record:
        instruction = self._field(row, "instruction", self._instruction)
        response = self._field(row, "response", _response)
        if is_blank(instruction) or instruction is None:
            raise BadRowError(f"it has no instruction ('{self._mapping['instruction']}')")
        if response is None:
            raise BadRowError(f"it has no '{self._mapping['response']}'")
        response_b = self._field(row, "response_b", _response)
        if self._is_our_export and _marks_no_pair(row):
            response_b = None
        key = self._field(row, "id", cells.text_of)
        return Record(
            id=key if key and key.strip() else "",
            instruction=instruction,
            response=response,
            reference=self._field(row, "reference", self._reference),
            context=self._field(row, "context", cells.passages_of),
            response_b=response_b,
            own_rubric=self._field(row, "own_rubric", cells.rubric_of),
            metadata=self._metadata(row),
        )

    def _field(
        self, row: dict[str, Any], field: str, convert: Callable[[Any], Value]
    ) -> Value | None:
        path = self._mapping.get(field)
        if path is None:
            return None
        try:
            value = follow(row, path)
            if value is ABSENT:
                return None
            if path in self._conversation_columns:
                value = chat.messages_in(value)
            return convert(value)
        except BadRowError as error:
            raise BadRowError(f"'{path}' {error}") from error

    def _instruction(self, value: Any) -> str | None:
        if turns := chat.turns_of(value):
            if self._mapping["instruction"] == self._mapping["response"]:
                turns, _ = chat.split_off_answer(turns)
            value = transcript(turns)
        return cells.text_of(value)

    def _reference(self, value: Any) -> str | None:
        """Return the reference, with several right answers joined one to a line."""
        if isinstance(value, list) or self._mapping["reference"].lower().endswith("truths"):
            value = "\n".join(cells.passages_of(value) or ())
        text = cells.text_of(value)
        return None if is_blank(text) else text

    def _metadata(self, row: dict[str, Any]) -> dict[str, Any]:
        metadata = {name: value for name, value in row.items() if name not in self._used}
        if self._is_our_export:
            metadata = {name.removeprefix("metadata."): value for name, value in metadata.items()}
        for field in filter(self._mapping.__contains__, ID_FIELDS):
            metadata[field] = self._field(row, field, cells.structure_in)
        nested = metadata.get("metadata")
        if isinstance(nested, dict) and not nested.keys() & (metadata.keys() - {"metadata"}):
            metadata = metadata.pop("metadata") | metadata
        try:
            return dict(cells.plain(metadata))
        except BadRowError as error:
            raise BadRowError(f"a column of its metadata {error}") from error


def _marks_no_pair(exported: dict[str, Any]) -> bool:
    """Return whether our export says that there is no second response: null, or blank in CSV."""
    is_csv = "metadata" not in exported
    return exported.get("response_b") is None or (is_csv and exported["response_b"] == "")


def _response(value: Any) -> str:
    if turns := chat.turns_of(value):
        _, value = chat.split_off_answer(turns)
    return cells.text_of(value) or ""
