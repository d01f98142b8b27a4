"""A record and a rubric in, the judge's prompt out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from localjudge.errors import InputError
from localjudge.prompts.wrapper import Wrapper
from localjudge.records import Record, has_context, has_reference
from localjudge.rubrics import Rubric

if TYPE_CHECKING:
    import jinja2

TEMPLATE = "prometheus-2"
"""Names the built-in templates in a judge's identity."""

_FIELD_VARIABLES = {"instruction", "response", "rubric", "criteria", "scores"}
"""Always set, so that no key of the metadata can stand in for them."""

# Part of Prometheus 2's input format, like the templates.
_SCORE_SYSTEM = (
    "You are a fair judge assistant tasked with providing clear, objective feedback based on "
    "specific criteria, ensuring each assessment reflects the absolute standards set for "
    "performance."
)
_PAIRWISE_SYSTEM = (
    "You are a fair judge assistant assigned to deliver insightful feedback that compares "
    "individual performances, highlighting how each stands relative to others within the same "
    "cohort."
)


@dataclass(frozen=True)
class Prompt:
    """Only `opening` and `closing` may hold control tokens. `body` is plain text."""

    opening: str
    body: str
    closing: str

    @property
    def text(self) -> str:
        return self.opening + self.body + self.closing


def missing_field(record: Record, rubric: Rubric, *, pairwise: bool = False) -> str | None:
    """Return the field that the record would need to be graded, if it lacks one."""
    if pairwise and record.response_b is None:
        return "response_b"
    if rubric.reference == "required" and not has_reference(record):
        return "reference"
    if rubric.context == "required" and not has_context(record):
        return "context"
    return None


def fields_used(record: Record, rubric: Rubric) -> tuple[bool, bool]:
    """Return whether the prompt holds the reference, and whether it holds the context."""
    return (
        rubric.reference != "never" and has_reference(record),
        rubric.context != "never" and has_context(record),
    )


def render(
    record: Record,
    rubric: Rubric,
    wrapper: Wrapper,
    *,
    pairwise: bool = False,
    template: str = TEMPLATE,
) -> Prompt:
    """Return the prompt. Raises MissingValueError if a user's template needs an absent field."""
    with_reference, with_context = fields_used(record, rubric)
    fields: dict[str, Any] = {
        "instruction": record.instruction,
        "response": record.response,
        "response_b": record.response_b,
        "reference": record.reference if with_reference else None,
        "rubric": rubric.criteria if pairwise else formatted_rubric(rubric.criteria, rubric.scores),
    }
    if template != TEMPLATE:
        from localjudge.prompts.custom import fill

        fields["context"] = list(record.context or ()) if with_context else None
        text = fill(
            template,
            fields | {"criteria": rubric.criteria, "scores": rubric.scores},
            record.metadata,
        )
    else:
        if with_context:
            fields["instruction"] = _instruction_with_context(record)
        text = body(pairwise=pairwise, **fields)
    system = _PAIRWISE_SYSTEM if pairwise else _SCORE_SYSTEM
    return Prompt(wrapper.before + system + wrapper.between, text, wrapper.after)


def body(*, pairwise: bool, **fields: str | None) -> str:
    """Return a built-in template, filled in."""
    return _template("pairwise.j2" if pairwise else "score.j2").render(fields)


def formatted_rubric(criteria: str, scores: Sequence[str]) -> str:
    return "\n".join([f"[{criteria}]", *(f"Score {n}: {text}" for n, text in enumerate(scores, 1))])


def checked_template(source: str | None) -> str:
    """Return a user's template if it is valid, or for None the name of the built-in ones."""
    if source is None:
        return TEMPLATE
    if not _variables(source):
        raise InputError("The template uses nothing of the record, such as {{ response }}.")
    return source


def uses_rubric(template: str) -> bool:
    """Return whether a template prints the rubric, and so needs one."""
    return template == TEMPLATE or bool(_variables(template) & {"rubric", "criteria", "scores"})


def uses_metadata(template: str) -> bool:
    """Return whether a record's metadata could change what a template prints."""
    return template != TEMPLATE and bool(_variables(template) - _FIELD_VARIABLES)


def _variables(source: str) -> set[str]:
    from localjudge.prompts.custom import variables_of

    return variables_of(source)


def _instruction_with_context(record: Record) -> str:
    """Return the instruction with the passages inside: the format has no section for them."""
    passages = "\n\n".join(passage for passage in record.context or () if passage.strip())
    rule = "-" * 21
    return (
        f"These passages were retrieved for the query.\n{rule}\n{passages}\n{rule}\n"
        f"Answer the query from the passages.\nQuery: {record.instruction}"
    )


@cache
def _template(name: str) -> "jinja2.Template":
    import jinja2  # slow to import, and most commands render nothing

    source = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
