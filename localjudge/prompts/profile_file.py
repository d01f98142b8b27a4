"""Load a profile by its name, or read and check a user's TOML file."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from localjudge import prompts
from localjudge.errors import InputError
from localjudge.prompts.profile import BUILT_IN, GENERAL, PROMETHEUS, QUICK, Profile
from localjudge.system.files import read_text

# A verdict is looked for only near the end of a reply.
_LONGEST_VERDICT = 80


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_word(value: Any) -> bool:
    return _is_text(value) and bool(re.fullmatch(r"\w{1,20}", value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_verdict(value: Any) -> bool:
    if not (_is_text(value) and value.count("{}") == 1 and len(value) <= _LONGEST_VERDICT):
        return False
    return bool(value.partition("{}")[0].replace("*", "").strip())


_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "system": (_is_text, "text"),
    "pairwise_system": (_is_text, "text"),
    "template": (_is_text, "a file's name"),
    "pairwise_template": (_is_text, "a file's name"),
    "verdict": (
        _is_verdict,
        f'a label and then one {{}}, as in "Verdict: {{}}", within {_LONGEST_VERDICT} characters',
    ),
    "feedback": (lambda value: isinstance(value, bool), "true or false"),
    "pass_answer": (_is_word, 'one word, in quotes, such as "Yes" or "1"'),
    "fail_answer": (_is_word, 'one word, in quotes, such as "No" or "0"'),
    "temperature": (lambda value: _is_number(value) and value >= 0, "0 or more"),
    "top_p": (lambda value: _is_number(value) and 0 < value <= 1, "above 0, and at most 1"),
    "repetition_penalty": (lambda value: _is_number(value) and value > 0, "above 0"),
    "max_tokens": (lambda value: type(value) is int and value >= 1, "a whole number, 1 or more"),
}


def load_profile(name_or_path: str | os.PathLike[str] | None) -> Profile:
    """Return a built-in profile, or that of a file. None means the default."""
    if name_or_path is None:
        return PROMETHEUS
    if isinstance(name_or_path, str) and name_or_path in BUILT_IN:
        return BUILT_IN[name_or_path]
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(
            f"No profile '{name_or_path}'. Give the path of a TOML file, "
            f"or one of: {', '.join(BUILT_IN)}."
        )
    try:
        return _parse(tomllib.loads(read_text(path)), path.parent)
    except OSError as error:
        raise InputError(
            f"Profile {path}: cannot read {error.filename}: {error.strerror}."
        ) from error
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Profile {path}: {str(error).rstrip('.')}.") from error


def _parse(table: dict[str, Any], folder: Path) -> Profile:
    for key, value in table.items():
        if key not in _KEYS:
            nearest = difflib.get_close_matches(key, _KEYS, n=1)
            advice = f"did you mean '{nearest[0]}'?" if nearest else f"use {', '.join(_KEYS)}"
            raise InputError(f"unknown key '{key}' ({advice})")
        is_valid, wanted = _KEYS[key]
        if not is_valid(value):
            raise InputError(f"'{key}' must be {wanted}")
    for key in table.keys() & {"template", "pairwise_template"}:
        try:
            table[key] = prompts.checked_template(read_text(folder / table[key]))
        except InputError as error:
            raise InputError(f"{table[key]}: {error}") from error
    if "system" in table:
        table.setdefault("pairwise_system", table["system"])
    profile = replace(GENERAL if table.get("feedback", True) else QUICK, **table)
    shorter, longer = sorted((profile.pass_answer.lower(), profile.fail_answer.lower()), key=len)
    if longer.startswith(shorter):
        raise InputError("'pass_answer' and 'fail_answer' must begin differently")
    return profile
