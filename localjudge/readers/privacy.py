"""Which of a file's names a message may quote.

In a CSV with no header, or JSON keyed by question, the supposed names are record text. A short
answer looks just like a name, so looks alone never decide.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from localjudge.readers.names import FIELD_WORDS, field_of, words_of
from localjudge.readers.rows import Row

HIDDEN = "(not shown)"

_OTHER_WORDS = """agent assistant body bot category column completion content created customer data
    date dev doc document error eval example final generation gpt gt human idx index item label
    latency llm metadata msg name new old pred qid raw record result row sample score session source
    split summary system tag target task test text time timestamp title token topic train turn type
    uuid val validation value version baseline candidate case chat choice chunk current
    evidence golden history knowledge ref right run solution true truth"""
_COLUMN_WORDS = {word for word in (*FIELD_WORDS, *_OTHER_WORDS.split()) if len(word) > 1}


def quotable_columns(sample: Sequence[Row]) -> set[str]:
    """Return the names in these first rows that are surely names."""
    first = sample[0].values
    counts = Counter(name for row in sample for name in row.values)
    repeated = {name for name, count in counts.items() if count > 1}
    is_declared = sample[0].has_own_names and 2 * len(repeated & first.keys()) > len(first)
    if not _is_header(first, is_declared):
        return set(filter(is_usual_name, counts))
    return {
        name
        for name in counts
        if is_usual_name(name) or (looks_like_name(name) and (name in repeated or name in first))
    }


def quote_keys(keys: Collection[str]) -> list[str]:
    """Return the keys of one JSON object, with a placeholder for any that may be record text."""
    is_header = _is_header(keys, is_declared=False)
    return [key if is_header or is_usual_name(key) else HIDDEN for key in keys]


def quote_title(title: str) -> str:
    """Return the name of a table or a sheet, unless it reads like a sentence."""
    return title if looks_like_name(title) else HIDDEN


def looks_like_name(name: str) -> bool:
    return (
        len(name) <= 48
        and len(name.split()) <= 4
        and name.isprintable()
        and not name.rstrip().endswith(tuple("?.!\uff1f\u3002\uff01"))
    )


def is_usual_name(name: str) -> bool:
    """Return whether it is made only of words that we know as names, so that it tells nothing."""
    if not (looks_like_name(name) and name.isascii()):
        return False
    words = [word for word in words_of(name) if len(word) > 1]
    return bool(field_of(name)) or (
        bool(words) and all({word, word.removesuffix("s")} & _COLUMN_WORDS for word in words)
    )


def _is_header(names: Collection[str], is_declared: bool) -> bool:
    return all(map(looks_like_name, names)) and (is_declared or sum(map(is_usual_name, names)) > 1)
