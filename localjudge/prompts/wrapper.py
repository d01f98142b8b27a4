"""The chat markup that a model expects around a prompt."""

from dataclasses import dataclass
from typing import NoReturn

from localjudge.errors import InputError


@dataclass(frozen=True)
class Wrapper:
    """The text before the system message, between it and the user's, and after that."""

    before: str
    between: str
    after: str


MISTRAL = Wrapper("[INST] ", "\n", " [/INST]")

_SYSTEM, _USER = "LOCALJUDGE-SYSTEM", "LOCALJUDGE-USER"


def wrapper_from_template(chat_template: str, bos: str, eos: str) -> Wrapper:
    """Return the markup of a GGUF's chat template. It runs in a sandbox, and sees no record."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    with_system = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": _USER}]
    user_only = [{"role": "user", "content": f"{_SYSTEM}\n{_USER}"}]
    problem = "it leaves out the prompt"
    for messages in (with_system, user_only):
        try:
            text = sandbox.from_string(chat_template).render(
                messages=messages,
                add_generation_prompt=True,
                bos_token=bos,
                eos_token=eos,
                raise_exception=_raise,
                # A fixed date, or the judge would be another one every day.
                strftime_now=lambda _format: "1 January 2025",
            )
        except Exception as error:  # a stranger's template can fail in any way
            problem = str(error)
            continue
        before, _, rest = text.partition(_SYSTEM)
        between, found, after = rest.partition(_USER)
        if found:
            return Wrapper(before, between, after)
    raise InputError(f"The model's chat template cannot be used: {problem}.")


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
