"""One HTML file that holds everything it needs, and can fetch nothing."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from localjudge.records import Grade, Record
from localjudge.report import phrases
from localjudge.report.comparison import Comparison, HeadToHead
from localjudge.report.figures import headline
from localjudge.report.history import batch_entries
from localjudge.report.score_sets import change_of
from localjudge.report.summary import Summary
from localjudge.store.database import Store, now
from localjudge.store.grades import all_grades, grade_at
from localjudge.store.runs import RubricRun

Entry = dict[str, Any]
"""A record and its grades, as the page's script reads them."""

_TREND_BATCHES = 30


def write_report(
    stream: TextIO,
    store: Store,
    summary: Summary,
    rubric_runs: Sequence[RubricRun],
    redact: Callable[[Grade], Grade] | None = None,
) -> None:
    """Write the page of one dataset."""
    grades = all_grades(store, rubric_runs, summary.batch)
    batches = batch_entries(store, rubric_runs[0].dataset, rubric_runs)
    trends = {
        name: [
            batch
            for batch in batches
            if name in batch.rubrics and batch.rubrics[name].figures.counts.n
        ][-_TREND_BATCHES:]
        for name in summary.rubrics
    }
    _write(stream, "report", _entries(grades, redact), summary=summary, trends=trends)


def write_head_to_head(
    stream: TextIO, store: Store, result: HeadToHead, rubric_runs: Sequence[RubricRun]
) -> None:
    """Write the page of two datasets whose responses were judged against each other."""
    entries = _entries(all_grades(store, rubric_runs))
    _write(stream, "duel", entries, summary=result.summary, sides=result, trends={})


def write_comparison(stream: TextIO, store: Store, comparison: Comparison) -> None:
    """Write the page of two runs' scores."""
    entries = _compared_entries(store, comparison)
    _write(stream, "comparison", entries, summary=comparison, sides=comparison)


def _entries(
    grades: Iterable[Grade], redact: Callable[[Grade], Grade] | None = None
) -> Iterator[Entry]:
    for _, of_record in groupby(grades, key=lambda grade: grade.record):
        shown = [redact(grade) if redact else grade for grade in of_record]
        yield _texts(shown[0].record) | {"grades": list(map(_result, shown))}


def _texts(record: Record) -> Entry:
    names = ("id", "instruction", "response", "response_b", "reference", "context", "metadata")
    return {name: getattr(record, name) for name in names}


def _result(grade: Grade) -> Entry:
    names = ("rubric", "status", "score", "winner", "forced", "feedback", "reason")
    return {name: value for name in names if (value := getattr(grade, name)) is not None}


def _compared_entries(store: Store, comparison: Comparison) -> Iterator[Entry]:
    for name, rubric in comparison.rubrics.items():
        for rows, scores in zip(rubric.pairs.rows, rubric.pairs.scores, strict=True):
            first, second = (
                grade_at(store, side.rubric_run, row.row_id)
                for side, row in zip(rubric.sides, rows, strict=True)
                if side.rubric_run
            )
            result = {"rubric": name, "before": _result(first), "change": change_of(scores)}
            yield _texts(second.record) | {
                "response": first.record.response,
                "response_b": second.record.response,
                "grades": [_result(second) | result],
            }


def _write(stream: TextIO, kind: str, entries: Iterable[Entry], **results: object) -> None:
    import jinja2

    folder = Path(__file__).parent
    script, style = (
        (folder / name).read_text(encoding="utf-8") for name in ("page.js", "page.css")
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    stream.writelines(
        environment.get_template("page.html").generate(
            results,
            kind=kind,
            headline=headline,
            entries=map(_embeddable, entries),
            phrases=phrases,
            date=now()[:10],
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=style,
        )
    )


def _embeddable(entry: Entry) -> str:
    """Return JSON with no "<" in it, which cannot end its script element or open a comment."""
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
