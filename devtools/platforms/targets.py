"""The platforms that can be checked from here, and the programs that each one needs."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

# Found at import: a test may move the home folder.
CACHE = Path(
    os.environ.get("LOCALJUDGE_TEST_PLATFORMS")
    or platformdirs.user_cache_path("localjudge-platforms")
).absolute()
PYTHON = "3.11"
LLVM = 14  # Debian 12's


@dataclass(frozen=True)
class Target:
    name: str
    system: str
    processor: str
    """With `system`, as CMake names them."""
    conda_platform: str
    wheel_platforms: tuple[str, ...]
    runner: str
    triple: str
    gcc: str
    """Clang compiles, but with this GCC's C++ library."""
    debian_packages: str

    @property
    def folder(self) -> Path:
        return CACHE / self.name

    def lacks(self) -> str | None:
        """Return what to install before this platform can be run here, or None."""
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return "this needs Linux on x86-64"
        programs = (self.runner, self.gcc, "cmake", "ninja", f"clang-{LLVM}", f"lld-{LLVM}")
        if not all(map(shutil.which, programs)):
            return f"apt install cmake ninja-build clang-{LLVM} lld-{LLVM} {self.debian_packages}"
        return None if shutil.which("micromamba") else "install micromamba, which fetches Python"


WINDOWS = Target(
    name="windows",
    system="Windows",
    processor="AMD64",
    conda_platform="win-64",
    wheel_platforms=("win_amd64",),
    runner="wine",
    triple="x86_64-w64-mingw32",
    gcc="x86_64-w64-mingw32-g++-posix",
    debian_packages="wine wine64 g++-mingw-w64-x86-64-posix",
)
ARM = Target(
    name="arm",
    system="Linux",
    processor="aarch64",
    conda_platform="linux-aarch64",
    wheel_platforms=("manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 35))),
    runner="qemu-aarch64",
    triple="aarch64-linux-gnu",
    gcc="aarch64-linux-gnu-g++",
    debian_packages="qemu-user g++-aarch64-linux-gnu",
)
