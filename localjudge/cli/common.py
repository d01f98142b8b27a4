"""Options and output that the commands share."""

import json
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from localjudge.cli.outcome import Invocation
from localjudge.report.terminal import printable

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Group = TypeVar("Group", bound="DataclassInstance")
Function = TypeVar("Function", bound=Callable[..., Any])


def options(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Several click options as one decorator."""

    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def count_option(
    name: str, most: int | None = None, **settings: Any
) -> Callable[[Function], Function]:
    """An option that takes a whole number, from 1 up. IntRange would clutter the help."""

    def check(_context: click.Context, _option: click.Parameter, value: int | None) -> int | None:
        if value is not None and not 1 <= value <= (most or value):
            raise click.BadParameter(f"give a number from 1 {f'to {most}' if most else 'up'}.")
        return value

    return click.option(name, type=int, metavar="N", callback=check, **settings)


def invocation() -> Invocation:
    return click.get_current_context().ensure_object(Invocation)


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    setattr(context.ensure_object(Invocation), str(option.name), value)


def invocation_option(name: str, **settings: Any) -> Callable[[Function], Function]:
    """An option that is kept in the Invocation, before any other option can fail."""
    return click.option(name, expose_value=False, is_eager=True, callback=_remember, **settings)


debug_option = invocation_option("--debug", is_flag=True, help="Show a traceback on an error.")
output_options = options(
    invocation_option("--json", is_flag=True, help="Print one JSON object."), debug_option
)
db_option = click.option(
    "--db",
    type=click.Path(path_type=Path),
    metavar="FILE",
    callback=lambda _context, _option, path: path.expanduser(),
    default="localjudge.db",
    envvar="LOCALJUDGE_DB",
    show_default=True,
    show_envvar=True,
    help="The store.",
)


html_option = click.option(
    "--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write a page to send on."
)
by_option = click.option("--by", metavar="COLUMN", help="Break the results down by metadata.")


def take(kind: type[Group], settings: dict[str, Any]) -> Group:
    """Move the options that a dataclass names out of `settings`, and into one."""
    return kind(**{field.name: settings.pop(field.name) for field in fields(kind)})


def emit(data: dict[str, Any], text: str, *, exact: bool = False) -> None:
    """Print the result: `data` with --json, or else `text`. A pipe gets `exact` text unchanged."""
    if invocation().json:
        click.echo(json.dumps(data, indent=2))
    elif exact and not sys.stdout.isatty():
        sys.stdout.write(text)
    else:
        click.echo(printable(text))
