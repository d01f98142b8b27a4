"""The options that choose a judge, for each command that grades."""

from pathlib import Path

import click

from localjudge import models
from localjudge.cli.common import COUNT, options
from localjudge.engine import CONTEXT_TOKENS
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
criterion_option = click.option(
    "--criterion",
    "criteria",
    metavar="NAME=QUESTION",
    multiple=True,
    help="A question that is pass or fail; repeatable.",
)
samples_option = click.option(
    "--samples",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=1,
    help="Generations to average in a grade.",
)
judge_options_but_model = options(
    click.option(
        "--max-tokens",
        type=COUNT,
        metavar="N",
        help="Of feedback.  [default: 1024, or the profile's]",
    ),
    click.option(
        "--temperature",
        type=float,
        metavar="NUMBER",
        help="0 is greedy.  [default: 1.0, or the profile's]",
    ),
    click.option(
        "--seed", metavar="N", default=0, show_default=True, help="Another seed is another judge."
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, 512),
        metavar="N",
        help="To compute on.  [default: the usable cores]",
    ),
    click.option("--memory", metavar="SIZE", help="To use at most, as 12GB.  [default: estimated]"),
    click.option(
        "--gpu-layers", metavar="N|all", default="0", callback=_layers, help="Offload to a GPU."
    ),
    click.option(
        "--no-kernel",
        "kernel",
        flag_value=False,
        default=True,
        help="Use stock llama.cpp: slower, and not repeatable to the bit.",
    ),
    click.option("--offline", is_flag=True, help="Use no network but loopback."),
    click.option(
        "--template", metavar="FILE", callback=_template, help="A jinja2 prompt of your own."
    ),
    click.option(
        "--profile",
        metavar="NAME or FILE",
        help="How to ask: prometheus (the default), general, quick, or a TOML file.",
    ),
    click.option(
        "--context-size",
        type=click.IntRange(1024, 2**20),
        metavar="N",
        default=CONTEXT_TOKENS,
        show_default=True,
        help="Tokens for a prompt and its reply.",
    ),
    click.option(
        "--api",
        type=click.Choice(["completions", "chat", "ollama"]),
        help="How --server is spoken to.  [default: detected]",
    ),
    click.option("--server", metavar="URL", help="Send the prompts to this inference server."),
    click.option(
        "--concurrency",
        type=click.IntRange(1, 100),
        metavar="N",
        default=8,
        show_default=True,
        help="Requests to it at once.",
    ),
    click.option("--cluster", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
)
judge_options = options(
    click.option(
        "--model",
        metavar="MODEL",
        help="A name, a GGUF, or hf:OWNER/REPO/FILE.  "
        f"[default: $LOCALJUDGE_MODEL, or {models.DEFAULT}]",
    ),
    judge_options_but_model,
)
