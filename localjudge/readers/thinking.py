"""The reasoning that some models write before their answer."""

import re

# A block that is never closed was cut off before the answer began.
_BLOCKS = re.compile(r"(?:\s*<(think|thinking|thought|reasoning)>.*?(?:</\1>\s*|\Z))+", re.S)
_END = re.compile(r"(?:^</think>|</think>$)\s*", re.M)


def without_thinking(text: str) -> str:
    """Return the answer that follows the thinking. A tag that is only mentioned stays."""
    if found := _BLOCKS.match(text):
        return text[found.end() :]
    # Some chat templates put the opening tag in the prompt.
    if "</think>" in text and "<think>" not in text and (found := _END.search(text)):
        return text[found.end() :]
    return text
