"""A hash of the words that we put into a prompt, for the judge's identity."""

from functools import cache
from itertools import product

from localjudge import prompts
from localjudge.hashing import hash_value
from localjudge.prompts.verdict import MARKER
from localjudge.prompts.wrapper import Wrapper
from localjudge.records import Record
from localjudge.rubrics import Rubric

# The wording of version 0.1.0, whose judges were hashed without it. Never edit these: that would
# give a new wording the hash of the old, and mix their grades.
_FIRST_WORDINGS = (
    "625577121e9494cf27b0b1ec08755ae161169859eaa0b141ea5ee5f37c5dd23d",  # the built-in templates
    "a04d74c349be939044370e12fef2d4f035243557eaa48e45367de5698ae460d4",  # around a user's template
)

# Stands for any user's template, by printing all that we can hand to one.
_EVERY_FIELD = (
    "{{ [instruction, response, response_b, reference, context, rubric, criteria, scores]"
    " | select | list | tojson }}"
)


def changed_wording(template: str) -> str | None:
    """Return a hash of our wording in this template's prompts, or None if it is that of 0.1.0."""
    wording = _hash_wording(template if template == prompts.TEMPLATE else _EVERY_FIELD)
    return None if wording in _FIRST_WORDINGS else wording


@cache
def _hash_wording(template: str) -> str:
    """Hash every form of the prompt, as rendered: words count wherever in the code they stand."""
    rubric = Rubric(name="name", criteria="criteria", scores=("a", "b", "c", "d", "e"))
    texts = [MARKER]
    for pairwise, reference, context in product((False, True), repeat=3):
        record = Record(
            instruction="instruction",
            response="response",
            response_b="response_b",
            reference="reference" if reference else None,
            context=("first passage", "second passage") if context else None,
        )
        wrapper = Wrapper("<before>", "<between>", "<after>")
        prompt = prompts.render(record, rubric, wrapper, pairwise=pairwise, template=template)
        texts.append(prompt.text)
    return hash_value(texts)
