"""Fill any template but Prometheus's, in a sandbox, since it may be a stranger's."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from localjudge.errors import InputError, MissingValueError

# As Haystack and its cookbook name them.
_ALIASES = {
    "instruction": ("query", "question"),
    "response": ("generated_answer", "predicted_answer"),
    "reference": ("reference_answer", "ground_truth_answer"),
    "context": ("contexts",),
}


class _Absent(jinja2.Undefined):
    """May be tested with `if`, but printing it must not quietly give nothing."""

    def _missing(self) -> Any:
        raise MissingValueError(self._undefined_name)

    __str__ = __iter__ = _missing


_sandbox = ImmutableSandboxedEnvironment(undefined=_Absent)


def variables_of(source: str) -> set[str]:
    try:
        return jinja2.meta.find_undeclared_variables(_sandbox.parse(source))
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"The template, line {error.lineno}: {error.message}") from error


def fill(
    source: str, fields: Mapping[str, Any], grading: Mapping[str, Any], metadata: Mapping[str, Any]
) -> str:
    """Return the template, filled in. `grading` says how the question is to be answered."""
    if grading["judges"] == "context":  # the response must not come back in under another name
        hidden = ("response_b", *_ALIASES["response"])
        metadata = {name: value for name, value in metadata.items() if name not in hidden}
    aliases = {alias: fields[field] for field, names in _ALIASES.items() for alias in names}
    layers = ({"grading": grading}, aliases, metadata, fields)
    values = {name: value for layer in layers for name, value in layer.items() if value is not None}
    try:
        return _compile(source).render(values)
    except MissingValueError:
        raise
    except jinja2.UndefinedError:
        raise MissingValueError("value that the template uses") from None
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"The template fails on a record, with {type(error).__name__}.") from error


@lru_cache(16)
def _compile(source: str) -> jinja2.Template:
    return _sandbox.from_string(source)
