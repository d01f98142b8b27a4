"""Grading 100,000 records with checks alone."""

import json
import tempfile
from pathlib import Path

from devtools.bench.measure import measure

RECORDS = 100_000
_FILES = {
    "cites": "check = 'regex'\npattern = '\\[\\d+\\]'",
    "shape": "check = 'json-schema'\nschema = { required = ['answer'] }",
}
_BUILT_IN = ("valid-json", "exact-match", "retrieval-mrr")


def report_checks() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "records.jsonl").open("w") as stream:
            stream.writelines(json.dumps(_record(n)) + "\n" for n in range(RECORDS))
        rubrics = list(_BUILT_IN)
        for stem, text in _FILES.items():
            (folder / f"{stem}.toml").write_text(text)
            rubrics.append(str(folder / f"{stem}.toml"))
        options = ["--db", folder / "store.db", "--fail-under", 0.1, "--json"]
        options += [f"--rubric={rubric}" for rubric in rubrics]
        run = measure("-m", "localjudge", "grade", folder / "records.jsonl", *options)
    print(
        f"checks: {RECORDS:,} records imported, given {json.loads(run.output)['graded']:,} grades "
        f"by {len(rubrics)} checks, and gated, in {run.seconds:.0f} s and "
        f"{run.peak_bytes / 1e6:.0f} MB"
    )


def _record(n: int) -> dict[str, object]:
    answer = json.dumps({"answer": f"Number {n}, at about the length of a short reply [{n}]. " * 3})
    return {
        "id": f"{n * 2654435761 % 2**32:08x}",
        "question": f"What is number {n}?",
        "answer": answer if n % 5 else answer[:-1],
        "reference": answer,
        "context_ids": [n % 7, n % 11, n % 13],
        "relevant_ids": [n % 3],
    }
