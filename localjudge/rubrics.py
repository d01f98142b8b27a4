"""Load, check and hash a rubric."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from localjudge.errors import InputError
from localjudge.hashing import hash_value
from localjudge.scale import FIVE_POINTS, Scale
from localjudge.system.files import bundled, read_text

Use = Literal["required", "optional", "never"]

SCORES = FIVE_POINTS.answers
OWN = "own"
"""Stands for the rubric that each record carries."""

STARTER = """\
# The question that the judge answers. Ask about one quality.
criteria = "Does the response ...?"

# "required", "optional" (used when the record has it) or "never".
reference = "optional"
context = "optional"

# What earns each score, from worst to best.
[scores]
1 = "The response ..."
2 = "The response ..."
3 = "The response ..."
4 = "The response ..."
5 = "The response ..."
"""


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


@dataclass(frozen=True, kw_only=True)
class Rubric:
    """A question for the judge, and what earns each score from 1 to 5."""

    name: str
    criteria: str
    scores: tuple[str, ...]
    reference: Use = "optional"
    context: Use = "optional"

    def __post_init__(self) -> None:
        if not _is_text(self.criteria):
            raise InputError("'criteria' must be text, and not empty")
        if not isinstance(self.scores, list | tuple) or len(self.scores) != len(SCORES):
            raise InputError("'scores' must list five descriptions, for 1 to 5")
        object.__setattr__(self, "scores", tuple(self.scores))
        for score, description in zip(SCORES, self.scores, strict=True):
            if not _is_text(description):
                raise InputError(f"score {score} needs a description")
        for field, use in (("reference", self.reference), ("context", self.context)):
            if use not in get_args(Use):
                raise InputError(f'\'{field}\' must be "required", "optional" or "never"')

    @property
    def scale(self) -> Scale:
        """The scores that it can give."""
        return FIVE_POINTS

    @cached_property
    def hash(self) -> str:
        """The rubric's identity: its content, not its name."""
        return hash_value(rubric_table(self))


IN_TEMPLATE = Rubric(name="template", criteria="In the template.", scores=("In the template.",) * 5)
"""Stands in where a user's template has its rubric written into it."""


def rubric_table(rubric: Rubric) -> dict[str, Any]:
    """The rubric as its TOML file has it."""
    return {
        "criteria": rubric.criteria,
        "scores": dict(zip(SCORES, rubric.scores, strict=True)),
        "reference": rubric.reference,
        "context": rubric.context,
    }


def parse_rubric(name: str, table: object) -> Rubric:
    """The inverse of `rubric_table`. Unknown keys are refused, since a typo would change grades."""
    if not isinstance(table, Mapping):
        raise InputError("a rubric must have 'criteria' and 'scores'")
    for key in table:
        if key not in ("criteria", "scores", "reference", "context"):
            raise InputError(f"unknown key '{key}' (use criteria, scores, reference and context)")
    scores = table.get("scores")
    if not isinstance(scores, Mapping):
        raise InputError("it needs a [scores] table with the keys 1 to 5")
    for key in scores:
        if key not in SCORES:
            raise InputError(f"[scores] takes only the keys 1 to 5; move '{key}' above it")
    return Rubric(
        name=name,
        criteria=table.get("criteria", ""),
        scores=tuple(scores.get(score, "") for score in SCORES),
        reference=table.get("reference", "optional"),
        context=table.get("context", "optional"),
    )


def parse_formatted(name: str, text: str) -> Rubric:
    """From the text that prometheus-eval makes of a rubric: "[criteria]", then "Score 1: ..."."""
    pattern = r"\[(.*?)\]" + "".join(rf"\s*\nScore {score}: (.*?)" for score in SCORES)
    match = re.fullmatch(pattern, text.strip(), re.DOTALL)
    if not match:
        raise InputError(
            "it must be '[criteria]' and then the lines 'Score 1: ...' to 'Score 5: ...'"
        )
    return Rubric(name=name, criteria=match[1], scores=match.groups()[1:])


def builtin_names() -> list[str]:
    return sorted(path.stem for path in bundled("rubrics").glob("*.toml"))


def rubric_path(name_or_path: str | os.PathLike[str]) -> Path:
    if name_or_path in builtin_names():
        return bundled("rubrics") / f"{name_or_path}.toml"
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(
            f"No rubric '{name_or_path}'. Give the path of a TOML file, "
            f"or one of: {', '.join(builtin_names())}."
        )
    return path


def load_rubric(name_or_path: str | os.PathLike[str]) -> Rubric:
    """Load a built-in rubric by its name, or any rubric from its TOML file."""
    path = rubric_path(name_or_path)
    try:
        return parse_rubric(path.stem, tomllib.loads(read_text(path)))
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Rubric {path}: {error}.") from error
