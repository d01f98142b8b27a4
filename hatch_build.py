"""Builds the kernel with the package. Where that fails, the package does without."""

import runpy
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = Path("localjudge/engine/kernel")


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = self.root / KERNEL
        script = runpy.run_path(str(folder / "build.py"))
        for variant in script["VARIANTS"] if script["is_x86"]() else ():
            (folder / script["library_name"](variant)).unlink(missing_ok=True)
            try:
                library = script["build"](variant, folder)
            except (OSError, subprocess.CalledProcessError) as error:
                self.app.display_warning(f"The {variant} kernel was not built: {error}")
                continue
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
            build_data["artifacts"].append((KERNEL / library.name).as_posix())
