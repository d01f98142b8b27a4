"""Lint, types and tests: all of them, even after one has failed."""

import os
import subprocess
import sys

from devtools.environment import BIN, ROOT

STATIC_CHECKS = (
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports", "--no-logo"],
)
WHOLE_SUITE = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]


def main(pytest_arguments: list[str]) -> None:
    # Tests share the cores, and llama.cpp's threads would otherwise spin while they wait.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    commands = (
        [["pytest", *pytest_arguments]] if pytest_arguments else [*STATIC_CHECKS, WHOLE_SUITE]
    )
    failed = []
    for program, *arguments in commands:
        print("$", program, *arguments, flush=True)
        if subprocess.call([BIN / program, *arguments], cwd=ROOT):
            failed.append(" ".join([program, *arguments]))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
