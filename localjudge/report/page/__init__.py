"""One HTML file that holds everything it needs, and can fetch nothing."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from localjudge.conversations.messages import title_of
from localjudge.records import Grade, Record, ToolResults
from localjudge.report import phrases
from localjudge.report.comparison import Comparison, HeadToHead
from localjudge.report.evidence import evidence_line
from localjudge.report.figures import headline
from localjudge.report.history import batch_entries
from localjudge.report.score_sets import change_of
from localjudge.report.scoreboard import Scoreboard
from localjudge.report.summary import Summary
from localjudge.scale import SHARE, Scale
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
    _write(stream, "report", _entries(grades, rubric_runs, redact), summary=summary, trends=trends)


def write_head_to_head(
    stream: TextIO, store: Store, result: HeadToHead, rubric_runs: Sequence[RubricRun]
) -> None:
    """Write the page of two datasets whose responses were judged against each other."""
    entries = _entries(all_grades(store, rubric_runs), rubric_runs)
    _write(stream, "duel", entries, summary=result.summary, sides=result, trends={})


def write_scoreboard(stream: TextIO, store: Store, board: Scoreboard) -> None:
    """Write the page of several systems' scores."""
    comparison = next(system.comparison for system in board.systems.values() if system.comparison)
    entries = _compared_entries(store, comparison)
    _write(stream, "comparison", entries, summary=comparison, sides=comparison)


def _entries(
    grades: Iterable[Grade],
    rubric_runs: Sequence[RubricRun],
    redact: Callable[[Grade], Grade] | None = None,
) -> Iterator[Entry]:
    scales = {rubric_run.name: rubric_run.scale for rubric_run in rubric_runs}
    for _, of_record in groupby(grades, key=lambda grade: grade.record):
        shown = [redact(grade) if redact else grade for grade in of_record]
        yield _texts(shown[0].record) | {"grades": [_result(g, scales[g.rubric]) for g in shown]}


def _texts(record: Record) -> Entry:
    names = ("id", "instruction", "response", "response_b", "reference", "context", "metadata")
    texts = {name: getattr(record, name) for name in names}
    title = title_of(record.instruction)
    return texts | {
        "title": None if title == record.instruction else title[:300],
        "context": None if isinstance(record.context, ToolResults) else record.context,
    }


def _result(grade: Grade, scale: Scale) -> Entry:
    names = ("rubric", "status", "score", "winner", "forced", "feedback", "reason")
    result = {name: value for name in names if (value := getattr(grade, name)) is not None}
    if grade.score is None:
        return result
    point = scale.nearest_point(grade.score)
    word = ("fail", "pass")[point] if scale.is_pass_fail else None
    return result | {
        "shade": _shade(grade.score, scale),
        "filter": word or (f"{grade.score:.1f}" if scale == SHARE else str(point)),
        "badge": word if word and grade.score == point else f"{round(grade.score, 2):g}",
    }


def _shade(score: float, scale: Scale) -> float:
    """Return where a score would stand from 1 to 5, which is how the page ranks and colours."""
    return round(1 + 4 * (score - scale.lowest) / scale.width, 3)


def _compared_entries(store: Store, comparison: Comparison) -> Iterator[Entry]:
    for name, rubric in comparison.rubrics.items():
        scale = rubric.sides[0].choice.scale
        for rows, scores in zip(rubric.pairs.rows, rubric.pairs.scores, strict=True):
            first, second = (
                grade_at(store, side.rubric_run, row.row_id)
                for side, row in zip(rubric.sides, rows, strict=True)
                if side.rubric_run
            )
            result = {"rubric": name, "before": _result(first, scale), "change": change_of(scores)}
            yield _texts(second.record) | {
                "response": first.record.response,
                "response_b": second.record.response,
                "grades": [_result(second, scale) | result],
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
            evidence_line=evidence_line,
            shade=lambda score, scale: round(_shade(score, scale)),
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
