"""The options of `grade` for runs that nobody watches."""

import math
import re

import click

from localjudge.cli.common import count_option, invocation_option, options

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)([smhd])"


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if text.replace(".", "").isdecimal():
        text += "s"
    if not re.fullmatch(f"({_PART})+", text):
        raise click.BadParameter("give a time such as 90s, 45m, 6h or 1h30m.")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))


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
        if not 1 <= score <= 5:
            raise click.BadParameter("give a score from 1 to 5, as in 3.5 or relevance=4.")
        floors.append((rubric or None, score))
    return floors


nightly_options = options(
    click.option("--max-time", metavar="TIME", callback=_duration, help="Stop by then, as in 6h."),
    count_option("--limit", help="Stop after this many records."),
    count_option("--subset", help="Grade this many new records; skip the rest."),
    click.option(
        "--fail-under",
        metavar="[RUBRIC=]SCORE",
        multiple=True,
        callback=_floors,
        help="Exit 3 if the new records' mean is lower.",
    ),
    click.option(
        "--fail-on-drop",
        metavar="[NAME@N]",
        is_flag=False,
        flag_value="",
        default=None,
        help="Exit 3 on a real fall from that run, or from recent nights.",
    ),
    click.option("--accept-baseline", is_flag=True, help="Make a failed night the new baseline."),
    click.option("--expect-new", is_flag=True, help="Exit 3 if no record is new or changed."),
    invocation_option("--quiet", is_flag=True, help="Print nothing on success."),
    invocation_option("--status-file", metavar="FILE", help="Write the outcome there, as JSON."),
    invocation_option("--junit", metavar="FILE", help="Write the outcome there, as JUnit XML."),
)
