"""Compile the kernel. The package's build runs this file alone, so it imports nothing of ours."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).parent

ZIG = "ziglang>=0.17,<0.18"
"""Clang as a Python package, for a machine with no compiler and for other systems' kernels."""

_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-DKERNEL_AVX512"]
_VNNI = "-DKERNEL_VNNI"  # its one instruction is written as assembly
VARIANTS = {
    "avx512": [*_AVX512, _VNNI],
    "avx512bw": _AVX512,
    "avxvnni": [*_AVX2, _VNNI],
    "avx2": _AVX2,
}
_OPERATIONS = ("matmul", "attention", "cells")


def library_name(variant: str, target: str | None = None) -> str:
    """Return the name of the kernel's file, on this system or on the target."""
    system = target.split("-")[1] if target else sys.platform
    suffixes = {"win32": ".dll", "windows": ".dll", "darwin": ".dylib", "macos": ".dylib"}
    return f"kernel-{variant}{suffixes.get(system, '.so')}"


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def split_command(command: str, windows: bool = os.name == "nt") -> list[str]:
    """Return the words of a command such as CC. On Windows, a backslash is part of a path."""
    if shutil.which(command):  # a path with spaces, and no quotes
        return [command]
    return shlex.split(command.replace("\\", "\\\\") if windows else command)


def system_compiler() -> list[str] | None:
    """Return the command that CC names, or else a GCC or Clang that works here, if any."""
    if named := os.environ.get("CC", "").strip():
        return split_command(named)
    if os.name == "nt":  # MinGW's GCC does not align the stack for AVX
        return None
    return next(([path] for name in ("cc", "gcc", "clang") if (path := _working(name))), None)


def build(
    variant: str, folder: Path, extra_flags: Sequence[str] = (), *, target: str | None = None
) -> Path:
    """Compile one variant, and return the library. Raises OSError or CalledProcessError.

    `target` is another system, as Zig names it: x86_64-windows-gnu, for one. It needs ziglang.
    """
    compiler = _zig(target) if target else system_compiler() or _zig(None)
    # Contraction is off so that every variant, and every compiler, rounds alike.
    flags = ["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off"]
    command = [*compiler, *flags, *extra_flags]
    definitions = [flag for flag in VARIANTS[variant] if flag.startswith("-D")]
    library = folder.absolute() / library_name(variant, target)
    with tempfile.TemporaryDirectory() as work:
        for name in _OPERATIONS:
            compiling = [*VARIANTS[variant], "-c", str(SOURCES / f"{name}.c"), "-o", f"{name}.o"]
            subprocess.run([*command, *compiling], cwd=work, check=True)
        parts = [str(SOURCES / "backend.c"), *(f"{name}.o" for name in _OPERATIONS)]
        linking = [*definitions, "-shared", *parts, "-o", library.name]
        subprocess.run([*command, *linking], cwd=work, check=True)
        # Linkers for Windows leave other files beside it. And a run may have the old one mapped.
        library.unlink(missing_ok=True)
        shutil.move(Path(work, library.name), library)
    return library


@cache
def _working(name: str) -> str | None:
    """Return a compiler's path, unless it lacks its headers or is macOS's offer to install one."""
    path = shutil.which(name)
    if path is None:
        return None
    if sys.platform == "darwin" and path.startswith("/usr/bin/"):
        check = ["/usr/bin/xcode-select", "--print-path"]  # running the stub would open a dialog
    else:
        check = [path, "-E", "-x", "c", "-"]
    result = subprocess.run(check, input=b"#include <stdlib.h>\n", capture_output=True)
    return None if result.returncode else path


def _zig(target: str | None) -> list[str]:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise FileNotFoundError(f"There is no C compiler. This is one: pip install '{ZIG}'")
    if target is None and os.name == "nt":
        target = "x86_64-windows-gnu"  # so that it does not look for Visual Studio
    # Left alone, Zig builds for this very processor.
    options = ["-mcpu=baseline", "-g0", *(["-target", target] if target else [])]
    return [str(Path(package.origin).with_name("zig")), "cc", *options]
