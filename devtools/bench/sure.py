"""What --until-sure saves on a floor, in grades and in seconds, against a full run.

The twin's scores mean nothing, so the judge is a scripted model: its scores are left to chance, and
its feedback is as long as Prometheus's. A token costs it next to nothing, so only ratios count.
Its prompts are short. A real judge also reads those in flight at the stop, and so saves a bit less.
"""

import json
import tempfile
from itertools import pairwise
from pathlib import Path

from devtools import ggufs
from devtools.bench.measure import measure
from devtools.bench.workloads import OUTPUT_TOKENS
from devtools.ggufs import END, START

RECORDS = 1000
FLOOR = 3.5
# A mean of 4.1. No chance is under a tenth, or top-p would cut it off.
_SCORES = {"2": 0.11, "3": 0.16, "4": 0.25, "5": 0.48}
_TOKENS_PER_WORD = 5


def report_sure() -> None:
    print(f"sure, {RECORDS:,} records, --fail-under {FLOOR}; a scripted judge, with chance scores")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ["-m", "localjudge", "grade", _write_records(folder), "-r", "relevance", "--json"]
        command += ["--model", _write_judge(folder), "--fail-under", FLOOR]
        # This model reads a byte at a time, so the real prompt would take most of the run.
        (template := folder / "short.j2").write_text("{{ criteria[:20] }} {{ response }}")
        command += ["--template", template, "--threads", 1]
        results = []
        for title, options in (("full", []), ("until sure", ["--until-sure"])):
            run = measure(*command, *options, "--db", folder / f"{title}.db")
            summary = json.loads(run.output)
            written = RECORDS - summary.get("saved", 0)
            results.append((run.seconds, written))
            print(
                f"  {title:<11}{run.seconds:6.1f} s, {written:,} grades written and "
                f"{summary['graded']:,} used; mean {summary['rubrics']['relevance']['mean']:.2f}",
                flush=True,
            )
    seconds, grades = (full / early for full, early in zip(*results, strict=True))
    print(
        f"  --until-sure against a full run: {seconds:.1f} times in seconds, {grades:.1f} in grades"
    )


def _write_records(folder: Path) -> Path:
    path = folder / "answers.jsonl"
    rows = ({"id": n, "question": f"Q{n}?", "answer": f"A{n}."} for n in range(RECORDS))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def _write_judge(folder: Path) -> Path:
    """Write a judge that repeats each of its words a few times, so that lengths vary."""
    words = [f" w{n}" for n in range(OUTPUT_TOKENS // _TOKENS_PER_WORD)]
    onward = 1 / _TOKENS_PER_WORD
    script: dict[str, dict[str, float]] = {START: {words[0]: 1}, " [RESULT] ": _SCORES}
    for word, following in pairwise([*words, " [RESULT] "]):
        script[word] = {word: 1 - onward, following: onward}
    script |= {score: {END: 1} for score in _SCORES}
    return ggufs.scripted(folder / "judge.gguf", script)
