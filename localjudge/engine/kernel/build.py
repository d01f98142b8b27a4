"""Compile the kernel. The package's build runs this file alone, so it imports nothing of ours."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).parent

_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
VARIANTS = {  # the fastest first
    "avx512": [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni"],
    "avx2": _AVX2,
}


def library_name(variant: str) -> str:
    return f"kernel-{variant}{ {'win32': '.dll', 'darwin': '.dylib'}.get(sys.platform, '.so') }"


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def build(variant: str, folder: Path, extra_flags: Sequence[str] = ()) -> Path:
    """Compile with GCC or Clang, and return the library. Raises OSError or CalledProcessError."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # Contraction is off so that both variants, and every compiler, round alike.
    flags = ["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off"]
    command = [*compiler, *flags, f"-DKERNEL_{variant.upper()}", *extra_flags]
    library = folder.absolute() / library_name(variant)
    with tempfile.TemporaryDirectory() as work:
        for arguments in (
            [*VARIANTS[variant], "-c", str(SOURCES / "matmul.c"), str(SOURCES / "attention.c")],
            ["-shared", str(SOURCES / "backend.c"), "matmul.o", "attention.o", "-o", str(library)],
        ):
            subprocess.run([*command, *arguments], cwd=work, check=True)
    return library
