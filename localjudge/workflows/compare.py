"""Compare the scores of two datasets, runs or baseline files."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from localjudge.errors import InputError
from localjudge.judge.options import JudgeOptions
from localjudge.report import page
from localjudge.report.comparison import Comparison, compare_sides
from localjudge.report.score_sets import ScoreSet
from localjudge.store.database import Store
from localjudge.store.datasets import require_metadata
from localjudge.store.lock import hold_store
from localjudge.store.opening import open_store
from localjudge.store.runs import RunPlan
from localjudge.store.selecting import select_rubrics
from localjudge.system.files import output_file
from localjudge.workflows.baselines import load_scores


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    db: Path
    a: str
    b: str
    rubrics: Sequence[str] = ()
    by: str | None = None
    html: Path | None = None
    max_time: float | None = None
    judge: JudgeOptions = field(default_factory=JudgeOptions)
    plan: RunPlan = field(default_factory=RunPlan)
    """With `max_time` and `judge`, for a comparison that grades."""


def compare_stored(options: CompareOptions) -> Comparison:
    """Compare grades that exist already."""
    needs_store = not all(Path(side).is_file() for side in (options.a, options.b))
    with open_store(options.db, create=not needs_store) as store:
        first, second = (load_scores(store, side, options.by) for side in (options.a, options.b))
        for side, score_sets in ((options.a, first), (options.b, second)):
            if not score_sets:
                raise InputError(
                    f"Both sides must have been graded, and '{side}' has no scores. Run "
                    "`localjudge grade` on it, or add --until-sure to grade only what is needed."
                )
        return finish_comparison(store, options, only_rubrics(first, options.rubrics), second)


def only_rubrics(score_sets: Sequence[ScoreSet], given: Sequence[str]) -> list[ScoreSet]:
    names = select_rubrics([scores.choice.name for scores in score_sets], given)
    return [scores for scores in score_sets if scores.choice.name in names]


def finish_comparison(
    store: Store, options: CompareOptions, first: Sequence[ScoreSet], second: Sequence[ScoreSet]
) -> Comparison:
    """Compare two sides' scores, and write the page if one is wanted."""
    comparison = compare_sides((options.a, options.b), first, second, options.by)
    runs = [side[0].rubric_run for side in (second, first) if side[0].rubric_run]
    if options.by and not any(row.group for scores in (*first, *second) for row in scores.rows):
        if not runs:
            raise InputError("--by needs metadata, which a baseline file does not hold.")
        require_metadata(store, runs[0].dataset, runs[0].run.revision, options.by)
    if options.html:
        if len(runs) < 2:
            raise InputError("--html shows both sides' text, which a baseline file does not hold.")
        with output_file(options.html) as stream:
            page.write_comparison(stream, store, comparison)
    return comparison


@contextmanager
def store_for_grading(options: CompareOptions) -> Iterator[Store]:
    """Hold and open the store, with the comparison's deadline."""
    deadline = math.inf if options.max_time is None else time.monotonic() + options.max_time
    with hold_store(options.db), open_store(options.db, deadline=deadline) as store:
        yield store
