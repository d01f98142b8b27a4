"""Builds the kernel with the package. Where that fails, the package does without."""

import runpy
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = Path("localjudge/engine/kernel")


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        """Return Zig, which is 100 MB, only for a machine that has no compiler of its own."""
        script = self._script()
        return [script["ZIG"]] if script["is_x86"]() and not script["system_compiler"]() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = self._script()
        variants = script["VARIANTS"] if script["is_x86"]() else ()
        with ThreadPoolExecutor() as pool:
            libraries = pool.map(partial(self._build, script), variants)
        for library in filter(None, libraries):
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
            build_data["artifacts"].append((KERNEL / library.name).as_posix())

    def _build(self, script: dict[str, Any], variant: str) -> Path | None:
        folder = self.root / KERNEL
        (folder / script["library_name"](variant)).unlink(missing_ok=True)
        try:
            library: Path = script["build"](variant, folder)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The {variant} kernel was not built: {error}")
            return None
        return library

    def _script(self) -> dict[str, Any]:
        return runpy.run_path(str(self.root / KERNEL / "build.py"))
