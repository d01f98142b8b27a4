"""Set up the checkout's own environment in .venv, and run things in it.

The scripts import this with whatever Python the machine has, so it needs only the standard library
and must parse on old versions.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def prepare(extra: str = "") -> None:
    """Install the project, unless it has been since its build's inputs last changed."""
    inputs = [ROOT / "pyproject.toml", *sorted(ROOT.glob("localjudge/engine/kernel/*.[ch]"))]
    digest = hashlib.sha256(bytes(ROOT) + b"".join(map(Path.read_bytes, inputs))).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    if not (PYTHON.exists() and _has("pip")):
        _create()
    if not _has("llama_cpp"):
        _require_compiler()
        say("The first time on a machine, this compiles llama.cpp: about 8 minutes on two cores.")
    say("Installing localjudge and what it needs.")
    _install(f"{ROOT}[{extra}]" if extra else str(ROOT))
    for done in {stamp, VENV / "installed-base"}:
        done.write_text(digest)


def become(*arguments: str) -> NoReturn:
    """Hand this process over to the environment's Python, so that signals reach it."""
    command = [str(PYTHON), *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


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


def _require_compiler() -> None:
    names = [*os.environ.get("CXX", "").split()[:1], "c++", "g++", "clang++"]
    if os.name != "nt" and not any(map(shutil.which, names)):  # CMake finds Visual Studio itself
        sys.exit(
            "A C++ compiler is missing, and llama.cpp needs one.\n"
            "Debian or Ubuntu: apt install build-essential    macOS: xcode-select --install"
        )


def _install(target: str) -> None:
    log = VENV / "install.log"
    # With SOURCE_DATE_EPOCH set, llama.cpp builds without AVX2, and is several times slower.
    variables = {name: value for name, value in os.environ.items() if name != "SOURCE_DATE_EPOCH"}
    began = time.monotonic()
    with log.open("w") as output:
        pip = subprocess.Popen(
            [str(PYTHON), "-m", "pip", "install", "--editable", target],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=variables,
        )
        while pip.poll() is None:
            try:
                pip.wait(30)
            except subprocess.TimeoutExpired:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2].strip()
                say(f"  {(time.monotonic() - began) / 60:.1f} min: {last[:90]}")
    if pip.returncode:
        say("\n".join(log.read_text(errors="replace").splitlines()[-15:]))
        sys.exit(f"The installation failed. Its whole log is in {log}.")
