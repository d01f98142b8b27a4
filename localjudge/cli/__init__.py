"""The `localjudge` command: its subcommands, and how it ends."""

import contextlib
import io
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

import click

from localjudge.cli import (
    comparing,
    grading,
    importing,
    labelling,
    models,
    results,
    rubrics,
    upkeep,
)
from localjudge.cli.outcome import Invocation
from localjudge.errors import LocalJudgeError
from localjudge.report.terminal import printable
from localjudge.system.progress import logger


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled as Ctrl-C is."""


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="localjudge")
def localjudge() -> None:
    """Grade LLM and RAG answers with the Prometheus 2 judge, on your own CPU.

    \b
    localjudge grade answers.jsonl
    localjudge report
    localjudge export --format csv -o grades.csv
    """


for command in (
    importing.import_,
    grading.grade,
    results.report,
    results.show,
    results.export,
    comparing.compare,
    labelling.label,
    comparing.agree,
    rubrics.rubrics,
    models.models,
    upkeep.doctor,
    upkeep.purge,
):
    localjudge.add_command(command)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # cron and Windows may default to less
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    signal.signal(signal.SIGTERM, _terminate)
    code = run(sys.argv[1:])
    if code > 128:  # llama.cpp may still be loading, and would not survive a tidy exit
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit code."""
    invocation = Invocation.of(arguments)
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.WARNING)
    code = _guarded(invocation, lambda: _invoke(arguments, invocation))
    invocation.json = False  # the one object has been printed
    return _guarded(invocation, lambda: invocation.leave_word(code)) or code


def _invoke(arguments: Sequence[str], invocation: Invocation) -> None:
    with localjudge.make_context("localjudge", list(arguments), obj=invocation) as context:
        localjudge.invoke(context)
    sys.stdout.flush()


def _guarded(invocation: Invocation, work: Callable[[], None]) -> int:
    try:
        work()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:  # as in `export | head`
        return 141
    except (Exception, KeyboardInterrupt) as error:
        code, message = _explain(error)
        if invocation.debug:
            traceback.print_exc()
        if isinstance(error, click.UsageError):
            error.show()
        elif message != invocation.result.get("error"):
            click.echo(printable(message if code > 128 else f"Error: {message}"), err=True)
        invocation.result |= {"error": message, "exit_code": code}
        if invocation.json:
            click.echo(json.dumps(invocation.result))
        return code
    return 0


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, LocalJudgeError):
        return error.exit_code, str(error)
    if isinstance(error, click.ClickException):
        return error.exit_code, error.format_message()
    if isinstance(error, KeyboardInterrupt | click.Abort):
        code = 143 if isinstance(error, Terminated) else 130
        return code, "Stopped. Finished work is kept, and the same command carries on."
    if isinstance(error, OSError) and error.strerror:
        return 1, f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return 1, "Out of memory."
    # Its message might quote a record.
    return 1, f"A fault in localjudge itself ({type(error).__name__}). --debug shows where."


def _terminate(*_: object) -> NoReturn:
    raise Terminated


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)
