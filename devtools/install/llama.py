"""Install llama-cpp-python by the quickest way that suits the machine."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from devtools.environment import say
from devtools.install import prebuilt, source, trial
from devtools.install.pip import LOG, Failed, pip

_FLAGS = {"cpu": ["-DGGML_METAL=OFF"], "cuda": ["-DGGML_CUDA=ON"], "metal": ["-DGGML_METAL=ON"]}


def default_build() -> str:
    return "metal" if (sys.platform, platform.machine()) == ("darwin", "arm64") else "cpu"


def install(version: str, build: str) -> None:
    """Install a wheel built here before, or the makers', or a new one. Raises Failed."""
    if build == "metal" and platform.system() != "Darwin":
        raise Failed("Metal is only on macOS. For an NVIDIA card, use LOCALJUDGE_BUILD=cuda.")
    own_flags = os.environ.get("CMAKE_ARGS", "").strip()
    flags = [*_FLAGS[build], own_flags]
    kept = _cache(version, flags)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        wheel = next(filter(trial.probe, kept.glob("*.whl")), None)
        if wheel is None and not own_flags:
            wheel = _suitable_prebuilt(version, build, Path(work))
        if wheel is None:
            wheel = _compiled(version, build, flags, kept, Path(work))
        pip("install", "--force-reinstall", "--no-deps", wheel)


def missing_tools(build: str) -> str | None:
    """Return what to install before llama.cpp can be compiled, if anything."""
    if platform.system() == "Windows":  # CMake finds Visual Studio, which is not on the PATH
        studio = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio")
        found = studio.exists() or "CXX" in os.environ or _on_path("cl", "g++", "clang++")
    elif platform.system() == "Darwin":  # where c++ exists even when it only offers to install
        asked = subprocess.run(["/usr/bin/xcode-select", "--print-path"], capture_output=True)
        found = asked.returncode == 0 or "CXX" in os.environ
    else:
        found = _on_path(*os.environ.get("CXX", "").split()[:1], "c++", "g++", "clang++")
    if not found:
        return (
            "A C++ compiler is missing, and llama.cpp needs one.\n"
            "Debian or Ubuntu: apt install build-essential    macOS: xcode-select --install\n"
            "Windows: Visual Studio's Build Tools, with 'Desktop development with C++'"
        )
    if build == "cuda" and not _on_path(os.environ.get("CUDACXX", "nvcc")):
        return "A CUDA build needs NVIDIA's CUDA Toolkit, with its nvcc on the PATH."
    return None


def _suitable_prebuilt(version: str, build: str, work: Path) -> Path | None:
    wheel = prebuilt.download(version, build, work)
    if wheel is None:
        if prebuilt.index():
            say("No prebuilt llama.cpp could be had for this machine.")
        return None
    found = trial.probe(wheel)
    if found is None:
        say("The prebuilt llama.cpp does not run on this machine.")
        return None
    if lack := trial.shortfall(found, build, trial.cpu_flags()):
        say(f"The prebuilt llama.cpp {lack}.")
        # Slow is better than nothing, but a GPU that was asked for must be there.
        if build != default_build() or not missing_tools(build):
            return None
        say("It will be slow, but there is no compiler to build a better one.")
    say("Using the prebuilt llama.cpp.")
    return wheel


def _compiled(version: str, build: str, flags: list[str], kept: Path, work: Path) -> Path:
    if missing := missing_tools(build):
        raise Failed(missing)
    say(f"Compiling llama.cpp for {build}. It takes some minutes, once on each machine.")
    archive = source.fetch(version, work)
    try:
        wheel = source.build(archive, flags, kept if _can_write(kept) else work / "lean")
    except Failed:
        say("That failed. Trying its makers' whole build, which takes longer.")
        whole = work / "whole"
        pip("wheel", "--no-deps", "--wheel-dir", whole, archive, CMAKE_ARGS=" ".join(flags))
        wheel = next(whole.glob("*.whl"))
    found = trial.probe(wheel)
    if found is None:
        say(f"This build did not pass its probe. See `localjudge doctor`, and {LOG}.")
    elif lack := trial.shortfall(found, build, trial.cpu_flags()):
        say(f"This build of llama.cpp {lack}.")
    return wheel


def _cache(version: str, flags: list[str]) -> Path:
    """Return where such a build is kept. Machines may share a home, so each kind has its own."""
    compilers = [os.environ.get(name) for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS")]
    machine = [platform.machine(), platform.processor(), platform.libc_ver(), trial.cpu_flags()]
    key = hashlib.sha256(repr([flags, compilers, machine]).encode()).hexdigest()[:12]
    caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(caches or Path.home() / ".cache", "localjudge", f"{source.NAME}-{version}-{key}")


def _can_write(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _on_path(*names: str) -> bool:
    return any(map(shutil.which, names))
