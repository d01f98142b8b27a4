"""Spell out control characters, so that no text can take over a terminal or forge a line."""

import json
import re
from collections.abc import Iterable

# Escape sequences, direction overrides, and the line breaks that only some programs know.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out each control character but tab and line feed."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def printable_json(value: object) -> str:
    """Return the value as one line of JSON that reads back exactly, with no control character."""
    line = json.dumps(value, ensure_ascii=False)
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def one_line(text: str) -> str:
    """Spell out line breaks too, for text with an id or a name in it."""
    return printable(text).replace("\n", "\\n")


def list_names(names: Iterable[str]) -> str:
    """Join the first few of some names, on one line."""
    names = list(map(one_line, names))
    return ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if len(names) > 30 else "")
