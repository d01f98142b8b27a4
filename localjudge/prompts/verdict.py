"""Find the verdict that ends the judge's text."""

import re
from collections.abc import Sequence

MARKER = " [RESULT] "
"""What is appended to a text that has no verdict, for the model to complete."""

_ENDING = re.compile(
    r"""
    \[ \s* result \s* \]
    [\s:*]* [(\[]? \s*
    (?P<answer> [0-9a-z] )
    (?P<scale> \s* / \s* 5 )?
    [\s.*)\]]* \Z
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def find_verdict(text: str, answers: Sequence[str]) -> tuple[str, int] | None:
    """Return the legal answer that ends the text, and its index there.

    Only the end counts, because feedback may quote a response that holds a verdict of its own.
    """
    match = _ENDING.search(text)
    if not match:
        return None
    answer = match["answer"].upper()
    if answer not in answers or (match["scale"] and not answer.isdigit()):
        return None
    return answer, match.start("answer")


def feedback_of(text: str) -> str:
    """Return the text without the verdict that ends it."""
    match = _ENDING.search(text)
    return (text[: match.start()] if match else text).strip()
