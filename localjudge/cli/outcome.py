"""What a command line leaves behind for a scheduler: the status file and JUnit XML."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from localjudge.store.database import now
from localjudge.system.files import output_file

_STATUS = {
    None: "running",
    0: "ok",
    3: "gate_failed",
    4: "incomplete",
    75: "held",
    130: "stopped",
    143: "stopped",
}


@dataclass
class Invocation:
    """What has to be known of a command line however it ends."""

    debug: bool = False
    json: bool = False
    quiet: bool = False
    status_file: str | None = None
    junit: str | None = None
    result: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Sequence[str]) -> Self:
        """Read ahead of click, which gives up at a mistyped option before it has seen these."""
        words = [
            part
            for word in arguments
            for part in (word.split("=", 1) if word[:2] == "--" else [word])
        ]
        after = dict(pairwise(words)) if words[:1] == ["grade"] else {}
        return cls(
            json="--json" in words,
            status_file=after.get("--status-file"),
            junit=after.get("--junit"),
        )

    def leave_word(self, exit_code: int | None) -> None:
        """None means still running, which is what a killed run leaves."""
        outcome = {
            "status": _STATUS.get(exit_code, "error"),
            "exit_code": exit_code,
            "written_at": now(),
        }
        if self.status_file:
            _write(self.status_file, json.dumps(outcome | self.result, indent=2) + "\n")
        if self.junit:
            from localjudge.report.junit import junit_xml

            unfinished = {"error": "The run has not ended."} if exit_code is None else {}
            _write(self.junit, junit_xml(unfinished | self.result))


def _write(name: str, text: str) -> None:
    with output_file(Path(name)) as stream:
        stream.write(text)
