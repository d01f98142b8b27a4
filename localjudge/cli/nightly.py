"""The options of `grade` for runs that nobody watches."""

import math

import click

from localjudge.cli.common import COUNT, options, read_ahead
from localjudge.system.durations import parse_duration


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (seconds := parse_duration(text)) is None:
        raise click.BadParameter("give a time such as 90s, 45m, 6h or 1h30m.")
    return seconds


def _floors(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str | None, float]]:
    floors = []
    for text in texts:
        rubric, _, number = text.rpartition("=")
        try:
            score = float(number)
        except ValueError:
            score = math.nan
        if not 0 <= score <= 100:  # no scale goes further; the rubric's own is checked later
            raise click.BadParameter(
                "give a score on the rubric's scale, as in 3.5 or relevance=4."
            )
        floors.append((rubric or None, score))
    return floors


max_time_option = click.option(
    "--max-time", metavar="TIME", callback=_duration, help="Stop by then, as in 6h."
)
budget_options = options(
    max_time_option,
    click.option("--limit", type=COUNT, metavar="N", help="Stop after this many records."),
    click.option("--until-sure", is_flag=True, help="Stop as soon as the answer is settled."),
)
nightly_options = options(
    budget_options,
    click.option("--subset", type=COUNT, metavar="N", help="Grade N of each batch; skip the rest."),
    click.option(
        "--fail-under",
        metavar="[RUBRIC=]SCORE",
        multiple=True,
        callback=_floors,
        help="Exit 3 if a batch's mean is lower.",
    ),
    click.option(
        "--gate-on",
        type=click.Choice(["new", "all"]),
        default="new",
        help="What --fail-under averages: each new batch (the default), or all records.",
    ),
    click.option(
        "--fail-on-drop",
        metavar="[NAME@N or FILE]",
        is_flag=False,
        flag_value="",
        help="Exit 3 on a real fall from that run or baseline file, or from recent nights.",
    ),
    click.option("--accept-baseline", is_flag=True, help="Make a failed night the new baseline."),
    click.option("--expect-new", is_flag=True, help="Exit 3 if no record is new or changed."),
    click.option("--quiet", is_flag=True, help="Print nothing on success."),
    read_ahead("--status-file", metavar="FILE", help="Write the outcome there, as JSON."),
    read_ahead("--junit", metavar="FILE", help="Write the outcome there, as JUnit XML."),
)
