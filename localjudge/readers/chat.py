"""Conversations, as chat APIs and preference datasets write them."""

import json
import re
from typing import Any

from localjudge.conversations.messages import Message
from localjudge.readers.cells import structure_in

_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
_SPEAKER = re.compile(r"\n\n(Human|Assistant): ?")


def messages_in(cell: Any) -> Any:
    """Return the messages that a text cell spells in JSON or after "Human:", or else the cell."""
    if isinstance(cell, str) and cell.startswith("\n\nHuman:"):
        parts = _SPEAKER.split(cell)
        pairs = zip(parts[1::2], parts[2::2], strict=True)
        return [{"role": role, "content": text} for role, text in pairs]
    parsed = structure_in(cell)
    return parsed if turns_of(parsed) else cell


def turns_of(value: Any) -> list[Message] | None:
    """Return a conversation's turns, or None if the value is no conversation."""
    if isinstance(value, dict):
        choices = value.get("choices")
        if isinstance(choices, list) and choices and isinstance(choices[0], dict):
            value = choices[0].get("message")
        value = value.get("messages", [value]) if isinstance(value, dict) else None
    if isinstance(value, list) and value and all(map(_is_message, value)):
        return list(map(_message, value))
    return None


def split_off_answer(turns: list[Message]) -> tuple[list[Message], str]:
    """Return what came before the last assistant turn, and its text: empty, if there is none."""
    for index in reversed(range(len(turns))):
        if turns[index].role == "assistant":
            return turns[:index], turns[index].text
    return turns, ""


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and (
        bool(value.get("role")) or {"from", "value"} <= value.keys()
    )


def _message(turn: dict[str, Any]) -> Message:
    speaks = not turn.get("tool_calls") or bool(_content(turn | {"tool_calls": None}).strip())
    return Message(_role(turn.get("role") or turn["from"]), _content(turn), speaks)


def _role(name: object) -> str:
    return _ROLES.get(str(name).lower(), str(name).lower())


def _content(message: dict[str, Any]) -> str:
    content = message.get("content", message.get("value"))
    parts = content if isinstance(content, list) else [content]
    texts = [_part_text(part) for part in (*parts, message.get("refusal")) if part is not None]
    if calls := message.get("tool_calls"):
        texts.append(json.dumps(calls, ensure_ascii=False, default=str))
    return "\n".join(filter(None, texts))


def _part_text(part: object) -> str:
    if not isinstance(part, dict):
        return str(part)
    text = part.get("text")
    return text if isinstance(text, str) else f"[{part.get('type', 'attachment')}]"
