"""Run a prepared platform's Python on this checkout."""

import os
import subprocess
from pathlib import Path
from typing import Any

from devtools.environment import ROOT
from devtools.platforms.targets import WINDOWS, Target

# These name this machine's programs and folders, which mean nothing there.
_LEFT_OUT = ("PYTHON", "PYTEST_", "LLAMA_SERVER", "OLLAMA", "LOCALJUDGE_TEST_DATA")


def run_python(target: Target, *arguments: object, **options: Any) -> Any:
    """Return what `subprocess.run` does, for the target's Python with these arguments."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith(_LEFT_OUT)}
    path = [ROOT, target.folder / "llama", target.folder / "packages"]
    python = target.folder / "python"
    command: list[object]
    if target is WINDOWS:
        variables |= {
            "WINEPREFIX": str(target.folder / "wine"),
            "WINEDEBUG": "-all",
            # numpy needs Microsoft's C library. No .NET, browser, desktop menu or crash dialog.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
            "WINEPATH": windows_path(python / "Library" / "bin"),
            "PYTHONPATH": ";".join(map(windows_path, path)),
        }
        if data := os.environ.get("LOCALJUDGE_TEST_DATA"):
            variables["LOCALJUDGE_TEST_DATA"] = windows_path(Path(data))
        if not (target.folder / "wine").exists():
            subprocess.run(["wine", "winecfg", "-v", "win10"], env=variables, check=True)
        # Wine shows this folder as a network share.
        (target.folder / "wine/dosdevices/unc/server/share").mkdir(parents=True, exist_ok=True)
        variables["LOCALJUDGE_TEST_SHARE"] = r"\\server\share"
        command = [target.runner, python / "python.exe"]
    else:
        variables["PYTHONPATH"] = ":".join(map(str, path))
        # Graviton 2's core: it has dot products, and no SVE, which qemu is very slow at.
        emulator = [target.runner, "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
        command = [*emulator, python / "bin" / "python"]
    return subprocess.run([*map(str, command), *map(str, arguments)], env=variables, **options)


def windows_path(path: Path) -> str:
    """Return the name that Wine gives one of this machine's files."""
    return "Z:" + str(path.absolute()).replace("/", "\\")
