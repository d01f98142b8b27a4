"""A dataset's runs, and what each grade can be traced to."""

from dataclasses import asdict

from localjudge.records import Grade
from localjudge.report.summary import Summary, describe_judge, figures, judge_notices
from localjudge.rubrics import rubric_table
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset
from localjudge.store.gates import gate_passed
from localjudge.store.results import generating_runs, tallies
from localjudge.store.runs import Run, Series, run_ids, series_of_run


def run_history(store: Store, dataset: Dataset) -> Summary:
    runs = [series_of_run(store, dataset, run_id) for run_id in run_ids(store, dataset).values()]
    return {
        "dataset": dataset.name,
        "runs": [
            _describe_run(series[0].run)
            | {
                "gates_passed": gate_passed(store, series[0].run),
                "rubrics": {one.name: figures(tallies(store, one), one.pairwise) for one in series},
            }
            for series in runs
        ],
        "notices": judge_notices(series[0] for series in runs),
    }


def trace(store: Store, series: Series, grade: Grade) -> Summary:
    """Everything that produced a grade. A reused sample names the run that generated it."""
    rubric = series.choice.rubric or grade.record.own_rubric
    return {
        "judge": describe_judge(series.run) | {"settings": series.run.settings},
        "rubric": rubric and {"hash": rubric.hash} | rubric_table(rubric),
        "prompt_sha256": list(grade.prompt_hashes),
        "samples": [asdict(sample) for sample in grade.samples],
        "generated_by": generating_runs(store, series, grade.prompt_hashes),
    }


def _describe_run(run: Run) -> Summary:
    names = ("number", "revision", "started_at", "ended_at", "options", "versions", "engine")
    return {name: getattr(run, name) for name in names} | {"judge": describe_judge(run)}
