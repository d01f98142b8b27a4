"""Download a wheel of llama-cpp-python from its makers' own index."""

import os
import re
import subprocess
from pathlib import Path

from devtools.install.pip import Failed, pip
from devtools.install.source import NAME

_INDEX = "https://abetlen.github.io/llama-cpp-python/whl"
_CUDA_VERSIONS = [(11, 8), (12, 1), (12, 2), (12, 3), (12, 4), (12, 5), (13, 0), (13, 2)]


def index() -> str | None:
    """Return the address under which each kind of build has an index, or None if turned off."""
    address = os.environ.get("LOCALJUDGE_WHEELS") or _INDEX
    return None if address == "off" else address.rstrip("/")


def download(version: str, build: str, folder: Path) -> Path | None:
    """Return the wheel for this platform, or None if there is none or it cannot be reached."""
    address = index()
    kind = address and (cuda_kind(_cuda_report()) if build == "cuda" else build)
    if not kind:
        return None
    options = ["--no-deps", "--only-binary", ":all:", "--retries", 1, "--timeout", 10]
    where = ["--index-url", f"{address}/{kind}", "--dest", folder]
    try:
        pip("download", *options, *where, f"{NAME}=={version}")
    except Failed:
        return None
    return next(folder.glob("*.whl"), None)


def cuda_kind(report: str) -> str | None:
    """Return the index, such as cu124, for the CUDA that nvcc or nvidia-smi reports."""
    found = re.search(r"(?:release|CUDA Version:) (\d+)\.(\d+)", report)
    if found is None:
        return None
    here = int(found[1]), int(found[2])
    # CUDA's libraries are named for their major version.
    usable = [version for version in _CUDA_VERSIONS if version[0] == here[0] and version <= here]
    return "cu{}{}".format(*usable[-1]) if usable else None


def _cuda_report() -> str:
    for command in (["nvcc", "--version"], ["nvidia-smi"]):
        try:
            return subprocess.check_output(command, text=True, errors="replace")
        except (OSError, subprocess.CalledProcessError):
            continue
    return ""
