"""Run the Prometheus 2 paper's benchmarks through localjudge, and print both results."""

import json
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

import click

from devtools.bench.workloads import bench_records
from localjudge import Record, cli, models
from localjudge.readers import Reading, Source
from localjudge.records import record_fields
from localjudge.report.phrases import interval, number
from localjudge.report.terminal import table
from localjudge.scale import SHARE
from localjudge.stats.means import bounded_mean
from localjudge.stats.moments import Moments

# Prometheus 2 7B, in arXiv 2405.01535.
PAPER = {"vicuna": 0.642, "mt-bench": 0.543, "autoj": 0.738}

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--vicuna", type=_FILE, help="vicuna_eval.json, from prometheus-eval's repository.")
@click.option("--mt-bench", type=_FILE, help="mt_bench_eval.json, from the same.")
@click.option("--autoj", type=_FILE, help="autoj_pairwise.json, from the same.")
@click.option("--model", default=models.DEFAULT, envvar="LOCALJUDGE_MODEL", show_default=True)
@click.option(
    "--sample", type=click.IntRange(min=1), help="Only this many records of each, at random."
)
@click.option("--db", default="paper.db", show_default=True, help="A stopped run carries on here.")
def main(model: str, sample: int | None, db: str, **files: Path | None) -> None:
    """Give at least one file."""
    rows, notices = [], []
    for option, path in files.items():
        if path:
            name = option.replace("_", "-")
            records = list(_pairs(path) if name == "autoj" else _scored(path))
            if sample:
                records = random.Random(0).sample(records, min(sample, len(records)))
            agreement = _agreement(name, records, model, db)
            rows.append(_row(name, agreement))
            notices = [f"Judged by {agreement['judge']['name']}.", *agreement["notices"]]
    if not rows:
        raise click.UsageError("Give --vicuna, --mt-bench or --autoj.")
    print(
        table(["benchmark", "measure", "n", "ours", "95% interval", "paper"], rows),
        *notices,
        sep="\n",
    )


def _scored(path: Path) -> Iterator[Record]:
    for record in bench_records(path):
        yield replace(record, metadata={"label": record.metadata["gpt4_score"]})


def _pairs(path: Path) -> Iterator[Record]:
    with Reading(Source(path=path)).records() as records:
        yield from (a.record for _, a in records if a.record.metadata["label"] != 2)  # no ties


def _agreement(name: str, records: Iterable[Record], model: str, db: str) -> Any:
    rubric = ["-r", "helpfulness", "--pairwise"] if name == "autoj" else ["-r", "own"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "records.jsonl")
        file.write_text("".join(json.dumps(record_fields(record)) + "\n" for record in records))
        _localjudge("import", str(file), "--dataset", name, "--db", db)
    samples = "1" if name == "autoj" else "3"
    _localjudge("grade", name, *rubric, "--samples", samples, "--model", model, "--db", db)
    _localjudge("label", name, *rubric, "--column", "label", "--codes", "0,1,2", "--db", db)
    return _localjudge("agree", name, "--db", db)


def _row(name: str, agreement: Any) -> list[object]:
    (result,) = agreement["rubrics"].values()
    if name != "autoj":
        ours = result["pearson"]
        return [
            name,
            "Pearson with GPT-4",
            result["n"],
            number(ours["value"], ".3f"),
            interval(ours["ci"]),
            PAPER[name],
        ]
    # The paper shows each pair in one order. Where our two orders disagree, one of them was right.
    (a_right, _, _), (_, b_right, _), split = result["confusion"]
    counts = {1.0: a_right + b_right, 0.5: sum(split)}
    accuracy = bounded_mean(
        Moments.of_counts(counts | {0.0: result["n"] - sum(counts.values())}), SHARE
    )
    figures = [number(accuracy.value, ".1%"), interval(accuracy.ci, ".0%"), f"{PAPER[name]:.1%}"]
    return [name, "accuracy without ties", result["n"], *figures]


def _localjudge(*arguments: str) -> Any:
    with redirect_stdout(StringIO()) as output:
        if code := cli.run([*arguments, "--json"]):
            sys.exit(code)
    return json.loads(output.getvalue())


if __name__ == "__main__":
    main(prog_name="scripts/paper-table")
