"""Run as a program: install the project with an extra, ahead of a command line of localjudge."""

import os
import re
import sys
import tomllib
from collections.abc import Sequence
from importlib.metadata import distributions
from typing import Any

from devtools.environment import BUILD_RECORD, ROOT, STOPPED, recorded_build, say
from devtools.install import llama, prefetch
from devtools.install.pip import LOG, Failed, pip
from devtools.install.source import NAME


def main(extra: str, arguments: Sequence[str]) -> None:
    LOG.write_text("")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needs = [*project["dependencies"], *requirements_of(project, extra)]
    pin = next(need for need in needs if need.startswith(f"{NAME}=="))
    version = pin.partition("==")[2]
    previous = recorded_build() or llama.default_build()
    build = os.environ.get("LOCALJUDGE_BUILD") or previous

    say("Installing localjudge and what it needs.")
    if build == previous and any(found.version == version for found in distributions(name=NAME)):
        pip("install", "--editable", f"{ROOT}[{extra}]" if extra else ROOT)
    else:
        # The rest goes first: the download and the probe need it.
        pip("install", *(need for need in needs if need != pin))
        pip("install", "--no-deps", "--editable", ROOT)
        with prefetch.meanwhile(arguments):
            llama.install(version, build)
    BUILD_RECORD.write_text(build)


def requirements_of(project: dict[str, Any], extra: str) -> list[str]:
    """Return an extra's requirements, with those of the other extras that it names."""
    needs = []
    for need in project["optional-dependencies"][extra] if extra else ():
        # Given our own name, pip would fetch a stranger's package.
        if own := re.fullmatch(rf"{project['name']}\[(.*)\]", need):
            for name in own[1].split(","):
                needs += requirements_of(project, name.strip())
        else:
            needs.append(need)
    return needs


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2:])
    except Failed as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        say(STOPPED)
        sys.exit(130)
