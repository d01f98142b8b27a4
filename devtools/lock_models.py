"""Fill in what models.lock lacks. What it has already is never changed."""

import sys
from pathlib import Path
from typing import Any

import tomlkit

from devtools.environment import ROOT
from localjudge.models import hub


def fill_in(path: Path) -> bool:
    """Whether the lock is now complete."""
    lock: Any = tomlkit.parse(path.read_text(encoding="utf-8"))
    complete = True
    for name, entry in lock.items():
        for file, facts in entry["files"].items():
            if "sha256" in facts:
                continue
            try:
                listing = hub.look_up(entry["repo"], file, entry.get("revision"))
            except hub.HubError as error:
                print(f"{name}: left as it is, because {error}")
                complete = False
                continue
            entry["revision"] = listing.revision
            facts.update(size=listing.size, sha256=listing.sha256)
            print(f"{name}: {file} is {listing.sha256}")
    path.write_text(tomlkit.dumps(lock), encoding="utf-8")
    return complete


if __name__ == "__main__":
    sys.exit(0 if fill_in(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "models.lock") else 1)
