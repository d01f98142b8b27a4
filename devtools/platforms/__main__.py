"""Run another platform's Python: `python -m devtools.platforms windows -m pytest`."""

import sys

from devtools.platforms.prepare import prepare
from devtools.platforms.running import run_python
from devtools.platforms.targets import ARM, WINDOWS

target = {"windows": WINDOWS, "arm": ARM}.get("".join(sys.argv[1:2]))
if target is None:
    sys.exit("Usage: python -m devtools.platforms windows|arm [ARGUMENTS FOR PYTHON]")
if lacking := target.lacks():
    sys.exit(f"Cannot run {target.name} here: {lacking}.")
prepare(target)
sys.exit(run_python(target, *sys.argv[2:]).returncode)
