"""Records, imports and forecasts as plain text, made safe for a terminal."""

import json
import re
import textwrap
from collections.abc import Sequence

from localjudge.records import Grade, Record
from localjudge.report.summary import Summary
from localjudge.system.files import format_size
from localjudge.system.progress import count_of, format_duration

# Escape sequences and direction overrides in a record must not take over the terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def format_import(result: Summary) -> str:
    fields = [[f"  {field}", "<-", column] for field, column in result["mapping"].items()]
    if result["metadata"]:
        fields.append(["  metadata", "<-", ", ".join(result["metadata"])])
    counts = "{added:,} new, {changed:,} changed, {removed:,} gone".format(**result)
    if result["skipped"]:
        counts += f", {len(result['skipped']):,} left out"
    lines = [f"{result['dataset']}: {count_of(result['records'], 'record')} ({counts})"]
    lines += [f"{field:<13} {arrow} {column}" for field, arrow, column in fields]
    for record in result.get("preview", ()):
        shown = {
            name: json.dumps(value, ensure_ascii=False)
            for name, value in record.items()
            if value or value == ""
        }
        lines += [
            "",
            *(f"{name:>13}  {text[:80]}{'...' * (len(text) > 80)}" for name, text in shown.items()),
        ]
    return "\n".join([*lines, *(["", "Nothing was stored."] if "preview" in result else [])])


def format_forecast(forecast: Summary) -> str:
    lines = [f"{count_of(forecast['pending'], 'grade')} pending, for {forecast['judge']}."]
    if forecast.get("samples") is not None:
        seconds, memory = forecast["seconds"], forecast["memory_bytes"]
        lines += [
            "To generate: {samples:,} samples; {too_long:,} more would be too long.".format(
                **forecast
            ),
            "Tokens: {prompt_tokens:,} of prompt ({shared_tokens:,} shared, so computed once), "
            "and about {output_tokens:,} of feedback.".format(**forecast),
            f"Memory: about {format_size(memory)}." if memory else "Memory: not enough.",
            "Time: not known until this model has run on this machine."
            if seconds is None
            else f"Time: about {format_duration(seconds)}, going by earlier runs here.",
        ]
    return "\n".join([*lines, *forecast["notices"], "Nothing was stored."])


def format_record(record: Record, grades: Sequence[Grade]) -> str:
    sections = [
        ("Instruction", record.instruction),
        *((f"Passage {number}", text) for number, text in enumerate(record.context or (), 1)),
        ("Response" if record.response_b is None else "Response A", record.response or "(empty)"),
        ("Response B", "(empty)" if record.response_b == "" else record.response_b),
        ("Reference", record.reference),
        ("Own rubric", record.own_rubric and record.own_rubric.criteria),
        ("Metadata", json.dumps(record.metadata, ensure_ascii=False) if record.metadata else None),
    ]
    blocks = [f"Record {record.id}", *(_section(name, text) for name, text in sections if text)]
    for grade in grades:
        result = f"{grade.score:.3g}" if grade.score else grade.winner or grade.status
        title = f"{grade.rubric}: {result}{' (forced)' if grade.forced else ''}"
        texts = [sample.feedback for sample in grade.samples]
        if len(texts) > 1:
            texts = [f"[{sample.answer}] {sample.feedback}" for sample in grade.samples]
        blocks.append(_section(title, grade.reason or "\n\n".join(texts)))
    return "\n\n".join(blocks)


def _section(title: str, text: str) -> str:
    return f"{title}\n{textwrap.indent(text, '    ')}".rstrip()
