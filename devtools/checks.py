"""Lint, types and tests: all of them, even after one has failed."""

import subprocess
import sys

from devtools.environment import BIN, ROOT

STATIC_CHECKS = (
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports", "--no-logo"],
)


def main(pytest_arguments: list[str]) -> None:
    commands = [*(() if pytest_arguments else STATIC_CHECKS), ["pytest", *pytest_arguments]]
    failed = []
    for program, *arguments in commands:
        print("$", program, *arguments, flush=True)
        if subprocess.call([BIN / program, *arguments], cwd=ROOT):
            failed.append(" ".join([program, *arguments]))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
