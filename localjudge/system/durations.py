"""Lengths of time, as people type them."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)([smhd])"


def parse_duration(text: str) -> float | None:
    """Return the seconds in a text such as 90, 45m or 1h30m, or None if it is no time."""
    if text.replace(".", "").isdecimal():
        text += "s"
    if not re.fullmatch(f"({_PART})+", text):
        return None
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))
