"""Run pip with its output in a log, and a line of progress now and then."""

import os
import subprocess
import sys
import time
from pathlib import Path

from devtools.environment import say

LOG = Path(sys.prefix) / "install.log"


class Failed(Exception):
    """A step of the installation failed. The message is for the user."""


def pip(*arguments: object, **variables: str) -> None:
    """Run pip in this environment, with these variables added. Raises Failed."""
    # With SOURCE_DATE_EPOCH set, llama.cpp builds without AVX2, and is several times slower.
    inherited = {name: value for name, value in os.environ.items() if name != "SOURCE_DATE_EPOCH"}
    began = time.monotonic()
    with LOG.open("a") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pip", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=inherited | variables,
        )
        while process.poll() is None:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                say(f"  {(time.monotonic() - began) / 60:.1f} min: {_tail(1).strip()[:90]}")
    if process.returncode:
        raise Failed(f"{_tail(15)}\nThe installation failed. Its whole log is in {LOG}.")


def settings() -> dict[str, str]:
    """Return pip's configuration, such as `index-url`, with the environment's over the files'."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    found = {}
    for section in ("global.", "install.", ":env:."):
        for line in lines:
            if line.startswith(section):
                name, _, value = line.removeprefix(section).partition("=")
                found[name] = value.strip("'")
    return found


def _tail(lines: int) -> str:
    return "\n".join(LOG.read_text(errors="replace").strip().splitlines()[-lines:])
