"""Set up the checkout's own environment in .venv, and run things in it.

The scripts import this with whatever Python the machine has, so it needs only the standard library
and must parse on old versions.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")
BUILDS = ("cpu", "cuda", "metal")
BUILD_RECORD = VENV / "llama-build"
STOPPED = "Stopped. The same command carries on with the installation."


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def prepare(extra: str = "", arguments: Sequence[str] = ()) -> None:
    """Install the project, unless it has been since its build's inputs last changed.

    `arguments` are those that localjudge is about to get, whose model can be fetched meanwhile.
    """
    build = os.environ.get("LOCALJUDGE_BUILD")
    if build and build not in BUILDS:
        sys.exit(f"LOCALJUDGE_BUILD is '{build}'. It can be: {', '.join(BUILDS)}.")
    inputs = [ROOT / "pyproject.toml", *sorted(ROOT.glob("localjudge/engine/kernel/*.[ch]"))]
    digest = hashlib.sha256(bytes(ROOT) + b"".join(map(Path.read_bytes, inputs))).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    is_current = PYTHON.exists() and stamp.exists() and stamp.read_text() == digest
    if is_current and (not build or build == recorded_build()):
        return
    try:
        if not (PYTHON.exists() and _has("pip")):
            _create()
    except KeyboardInterrupt:
        say(STOPPED)
        sys.exit(130)
    # Not -m, which would need PYTHONPATH, and pip's builds would inherit that.
    start = (
        f"import runpy, sys; sys.path.insert(0, {str(ROOT)!r}); "
        "runpy.run_module('devtools.install', run_name='__main__')"
    )
    if code := wait_for([str(PYTHON), "-P", "-c", start, extra, *arguments]):
        sys.exit(code)
    for done in {stamp, VENV / "installed-base"}:
        done.write_text(digest)


def recorded_build() -> str | None:
    """Return the kind of llama.cpp that was last installed, if that is known."""
    return BUILD_RECORD.read_text() if BUILD_RECORD.exists() else None


def become(*arguments: str) -> NoReturn:
    """Hand this process over to the environment's Python, so that signals reach it."""
    command = [str(PYTHON), *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(wait_for(command))
    os.execv(PYTHON, command)


def wait_for(command: list[str]) -> int:
    """Return a command's exit code. The terminal sends it Ctrl-C too, so that is left to it."""
    # A handler that does nothing, because the command would inherit SIG_IGN.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command)
    finally:
        signal.signal(signal.SIGINT, before)


def run_tool(module: str) -> NoReturn:
    """Run a module of devtools with this script's arguments."""
    prepare("dev")
    os.environ["PYTHONPATH"] = str(ROOT)
    become("-m", f"devtools.{module}", *sys.argv[1:])


def _create() -> None:
    candidates = [sys.executable, *(f"python3.{minor}" for minor in range(11, 16))]
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    for python in filter(None, map(shutil.which, candidates)):
        if subprocess.call([python, "-c", check], stderr=subprocess.DEVNULL) == 0:
            break
    else:
        sys.exit(f"localjudge needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    say(f"Creating an environment in {VENV}.")
    if subprocess.call([python, "-m", "venv", "--clear", str(VENV)], stdout=sys.stderr):
        sys.exit("Python's venv module is missing. On Debian or Ubuntu: apt install python3-venv")


def _has(module: str) -> bool:
    check = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{module}'))"
    return subprocess.call([str(PYTHON), "-c", check]) == 0
