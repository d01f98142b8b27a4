"""Fetch and build what a platform needs. Each part is made once, and kept in the cache."""

import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from devtools.environment import ROOT, say
from devtools.platforms.targets import CACHE, LLVM, PYTHON, WINDOWS, Target
from localjudge.engine.kernel import build as kernel

LLAMA = importlib.metadata.version("llama-cpp-python")
_RECIPE = Path(__file__).with_name("CMakeLists.txt")
_SOURCE = CACHE / f"llama_cpp_python-{LLAMA}"
_PIP = (sys.executable, "-m", "pip", "--quiet")
_MINGW_RUNTIME = ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll")
# pip reads markers for this machine, so it would miss the first two.
_FOR_WINDOWS_TESTS = (
    *("colorama", "tzdata", "pytest", "pytest-timeout", "hypothesis", "pyarrow", "tomlkit"),
    *("sentencepiece", "scikit-learn", "mistral-common", "haystack-ai", "distributed"),
    *("playwright", "pandas", "polars", "datasets", "ipykernel", "jupyter-client", "pip"),
)


def prepare(target: Target) -> None:
    """Make the target's Python, packages, llama.cpp and kernel, where missing or out of date."""
    target.folder.mkdir(parents=True, exist_ok=True)
    wanted = _requirements(target)
    with FileLock(CACHE / "lock"):
        _once(_SOURCE, LLAMA, _fetch_source)
        _once(target.folder / "python", PYTHON, partial(_fetch_python, target))
        _once(target.folder / "packages", str(wanted), partial(_fetch_packages, target, wanted))
        _register("localjudge", target.folder / "packages")
        _once(target.folder / "llama", LLAMA + _RECIPE.read_text(), partial(_build_llama, target))
        if target is WINDOWS:
            _complete_wine(target.folder / "python" / "bcryptprimitives.dll")
            sources = sorted([*kernel.SOURCES.glob("*.[ch]"), kernel.SOURCES / "build.py"])
            _once(target.folder / "kernel", "".join(map(Path.read_text, sources)), _build_kernel)
            for library in (target.folder / "kernel").glob("*.dll"):
                (kernel.SOURCES / library.name).unlink(missing_ok=True)  # a run may have it mapped
                shutil.copy(library, kernel.SOURCES)  # git ignores it there, and so does Linux


def _once(folder: Path, inputs: str, make: Callable[[Path], object]) -> None:
    stamp, digest = Path(f"{folder}.made"), hashlib.sha256(inputs.encode()).hexdigest()
    if folder.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    say(f"Making {folder}.")
    stamp.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    make(folder)
    stamp.write_text(digest)


def _requirements(target: Target) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ours = [line for line in project["dependencies"] if not line.startswith("llama-cpp-python")]
    ours = [line.partition(";")[0] for line in ours]  # the markers are about this Python
    of_llama = ["diskcache", "typing-extensions"]
    return [*ours, *of_llama, *(_FOR_WINDOWS_TESTS if target is WINDOWS else ())]


def _fetch_source(folder: Path) -> None:
    options = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", CACHE]
    _run(*_PIP, "download", *options, f"llama-cpp-python=={LLAMA}")
    with tarfile.open(f"{folder}.tar.gz") as archive:
        archive.extractall(CACHE, filter="data")


def _fetch_python(target: Target, folder: Path) -> None:
    options = ["--prefix", folder, "--platform", target.conda_platform, "--channel", "conda-forge"]
    _run("micromamba", "create", "--yes", "--quiet", *options, f"python={PYTHON}")


def _fetch_packages(target: Target, wanted: list[str], folder: Path) -> None:
    platforms = [f"--platform={name}" for name in target.wheel_platforms]
    options = ["--no-compile", "--only-binary=:all:", "--python-version", PYTHON, *platforms]
    _run(*_PIP, "install", "--target", folder, *options, *wanted)


def _build_llama(target: Target, folder: Path) -> None:
    """Make the llama_cpp package from its own Python files and cross-built libraries."""
    build = target.folder / "build"
    runtime = Path(_run(target.gcc, "-print-libgcc-file-name").strip()).parent
    linking = f"-fuse-ld=lld-{LLVM} -L{runtime}"
    settings = {
        "SOURCE": _SOURCE / "vendor" / "llama.cpp",
        "RUNTIME": runtime,
        "CMAKE_SYSTEM_NAME": target.system,
        "CMAKE_SYSTEM_PROCESSOR": target.processor,
        "CMAKE_C_COMPILER": f"clang-{LLVM}",
        "CMAKE_CXX_COMPILER": f"clang++-{LLVM}",
        "CMAKE_C_COMPILER_TARGET": target.triple,
        "CMAKE_CXX_COMPILER_TARGET": target.triple,
        "CMAKE_EXE_LINKER_FLAGS": linking,
        "CMAKE_SHARED_LINKER_FLAGS": linking,
    }
    # A copy, so that every checkout can share one build.
    shutil.copy(_RECIPE, target.folder)
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    _run("cmake", "-G", "Ninja", "-S", target.folder, "-B", build, *definitions)
    _run("cmake", "--build", build, "--target", "llama", "--parallel", os.cpu_count())
    shutil.copytree(_SOURCE / "llama_cpp", folder / "llama_cpp")
    libraries = folder / "llama_cpp" / "lib"
    shutil.copytree(build / "bin", libraries, symlinks=True)
    for name in _MINGW_RUNTIME if target is WINDOWS else ():
        shutil.copy(_run(target.gcc, f"-print-file-name={name}").strip(), libraries)
    _register("llama_cpp_python", folder)


def _register(name: str, folder: Path) -> None:
    """Record the version of a package that is on the path without having been installed."""
    record = folder / f"{name}.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {importlib.metadata.version(name)}\n")


def _complete_wine(library: Path) -> None:
    if not library.exists():
        source = _RECIPE.with_name(f"{library.stem}.c")
        _run(WINDOWS.gcc, "-x", "c", "-shared", source, "-o", library)


def _build_kernel(folder: Path) -> None:
    """Build with Zig, as an install on Windows does."""
    folder.mkdir()
    if importlib.util.find_spec("ziglang") is None:
        tools = CACHE / "zig"
        _once(tools, kernel.ZIG, lambda to: _run(*_PIP, "install", "--target", to, kernel.ZIG))
        sys.path.append(str(tools))
    for variant in kernel.VARIANTS:
        kernel.build(variant, folder, target="x86_64-windows-gnu")


def _run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return result.stdout
