"""End the command with its cause when a part of the mapped model can no longer be read."""

import contextlib
import os
import signal
import sys
import threading
from queue import SimpleQueue

import click

from localjudge.cli.invocation import Invocation

_MESSAGE = "The model's file has changed, or its disk has failed. Finished grades are kept."


def exit_if_weights_are_lost(invocation: Invocation) -> None:
    """From now on, answer SIGBUS with an error, the status files and exit code 1."""
    if sys.platform == "win32":
        return
    signals: SimpleQueue[int] = SimpleQueue()

    def report() -> None:
        signals.get()
        try:
            click.echo(f"Error: {_MESSAGE}", err=True)
            with contextlib.suppress(OSError):
                invocation.status_files.write(1, error=_MESSAGE)
        finally:
            os._exit(1)  # llama.cpp's threads are stuck, so there is no tidy way out

    threading.Thread(target=report, daemon=True).start()
    # Each of llama.cpp's threads faults again and again. A handler written in Python would be
    # interrupted by itself before it could finish, and `put` is not written in Python.
    signal.signal(signal.SIGBUS, signals.put)  # type: ignore[arg-type]
