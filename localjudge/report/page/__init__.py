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
from localjudge.report.comparison import Compared
from localjudge.report.summary import Summary, figures
from localjudge.store.database import Store, now
from localjudge.store.results import all_grades, grade_at, tallies
from localjudge.store.runs import Series, history

Entry = dict[str, Any]

_TREND_RUNS = 30


def write_report(
    stream: TextIO,
    store: Store,
    summary: Summary,
    series: Sequence[Series],
    redact: Callable[[Grade], Grade] | None = None,
) -> None:
    """`summary` is a dataset's, or that of two datasets judged head to head."""
    by_record = groupby(all_grades(store, series), key=lambda grade: grade.record)
    entries = (_entry(list(map(redact, grades) if redact else grades)) for _, grades in by_record)
    is_duel = "a" in summary
    trends = {} if is_duel else {one.name: _trend(store, one) for one in series}
    _write(stream, "duel" if is_duel else "report", summary, entries, trends)


def write_comparison(
    stream: TextIO, store: Store, comparison: Summary, compared: Sequence[Compared]
) -> None:
    _write(stream, "comparison", comparison, _compared_entries(store, compared), {})


def _entry(grades: Sequence[Grade]) -> Entry:
    return _texts(grades[0].record) | {"grades": list(map(_result, grades))}


def _texts(record: Record) -> Entry:
    names = ("id", "instruction", "response", "response_b", "reference", "context", "metadata")
    return {name: getattr(record, name) for name in names}


def _result(grade: Grade) -> Entry:
    names = ("rubric", "status", "score", "winner", "forced", "feedback", "reason")
    return {name: value for name in names if (value := getattr(grade, name))}


def _compared_entries(store: Store, compared: Sequence[Compared]) -> Iterator[Entry]:
    for one in compared:
        for pair in one.pairs:
            first = grade_at(store, one.first, pair.first.row_id)
            second = grade_at(store, one.second, pair.second.row_id)
            result = _result(second) | {
                "rubric": first.rubric,
                "before": _result(first),
                "change": pair.change,
            }
            yield _texts(second.record) | {
                "response": first.record.response,
                "response_b": second.record.response,
                "grades": [result],
            }


def _trend(store: Store, series: Series) -> list[Summary]:
    """A point for each revision that was graded with this judge and rubric, from its last run."""
    points = []
    for one in {one.run.revision: one for one in history(store, series, _TREND_RUNS)}.values():
        found = figures(tallies(store, one), one.pairwise)
        value, date = found["win_rate" if one.pairwise else "mean"], one.run.started_at[:10]
        if found["n"]:
            points.append({"value": value, "ci": found["ci"], "run": one.run.number, "date": date})
    return points


def _write(
    stream: TextIO, kind: str, summary: Summary, entries: Iterable[Entry], trends: Summary
) -> None:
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
            kind=kind,
            summary=summary,
            trends=trends,
            entries=map(_embeddable, entries),
            phrases=phrases,
            date=now()[:10],
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=style,
        )
    )


def _embeddable(entry: Entry) -> str:
    """With no "<" in it, JSON cannot end its script element or open a comment."""
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
