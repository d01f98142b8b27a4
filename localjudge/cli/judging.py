"""The options that choose a judge, for each command that grades."""

from pathlib import Path
from typing import Any

import click

from localjudge import models
from localjudge.cli.common import count_option, options
from localjudge.errors import InputError
from localjudge.system.files import read_text


def _layers(_context: click.Context, _option: click.Parameter, value: str) -> int | str:
    if value != "all" and not value.isdecimal():
        raise click.BadParameter("give a number, or 'all'.")
    return value if value == "all" else int(value)


def _template(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    try:
        return None if name is None else read_text(Path(name))
    except (OSError, InputError) as error:
        raise click.BadParameter(f"{getattr(error, 'strerror', error)}.") from error


rubric_option = click.option(
    "-r",
    "--rubric",
    "rubrics",
    metavar="RUBRIC",
    multiple=True,
    help="A name or a TOML file; repeatable.",
)
samples_option = count_option(
    "--samples", most=1000, default=1, help="Generations to average in a grade."
)
judge_options = options(
    click.option(
        "--model", metavar="MODEL", help=f"A name, or a GGUF.  [default: {models.DEFAULT}]"
    ),
    count_option("--max-tokens", help="Of feedback.  [default: 1024]"),
    click.option("--temperature", type=float, default=1.0, show_default=True, help="0 is greedy."),
    click.option(
        "--seed", metavar="N", default=0, show_default=True, help="Another seed is another judge."
    ),
    count_option("--threads", most=512, help="To compute on.  [default: the usable cores]"),
    click.option(
        "--gpu-layers", metavar="N|all", default="0", callback=_layers, help="Offload to a GPU."
    ),
    click.option(
        "--no-kernel", "kernel", flag_value=False, default=True, help="Use stock llama.cpp."
    ),
    click.option("--offline", is_flag=True, help="Use no network but loopback."),
    click.option(
        "--template", metavar="FILE", callback=_template, help="A jinja2 prompt of your own."
    ),
    click.option("--server", metavar="URL", help="Send the prompts to this inference server."),
    count_option(
        "--concurrency", most=100, default=8, show_default=True, help="Requests to it at once."
    ),
    click.option("--cluster", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
)


def model_to_pull(settings: dict[str, Any]) -> str | None:
    name = settings["model"] or models.DEFAULT
    return name if not settings["server"] and models.needs_pull(name) else None
