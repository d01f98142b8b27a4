"""Guess a sequence's next tokens from its earlier ones: feedback often quotes the prompt. Pure."""

# After a shorter match, a guess is wrong too often to pay for its place in the batch.
_MATCH_TOKENS = 3


def draft(tokens: list[int], most: int) -> tuple[int, ...]:
    """Return up to `most` tokens that followed the last time that the sequence ended as now."""
    text = "".join(map(chr, tokens))  # for str's fast search
    found = text.rfind(text[-_MATCH_TOKENS:], 0, -1)
    return tuple(tokens[found + _MATCH_TOKENS :][:most]) if found >= 0 else ()
