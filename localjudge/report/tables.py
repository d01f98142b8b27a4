"""Summaries, comparisons and agreement as plain-text tables."""

from collections.abc import Iterator

from localjudge.report import phrases
from localjudge.report.phrases import interval, number
from localjudge.report.summary import Summary
from localjudge.report.terminal import table
from localjudge.system.progress import count_of

_SCORE_HEADER = ["rubric", "n", "mean", "95% interval", "of 5", "1s/2s/3s/4s/5s", "notes"]
_OUTCOMES = {True: "passed", False: "FAILED", None: "-"}
_MEASURES = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "kendall": "Kendall's tau-b",
    "kappa": "weighted kappa",
    "bias": "bias (judge minus other)",
    "accuracy": "accuracy, without ties",
    "accuracy_when_conclusive": "accuracy when conclusive",
}


def format_summary(summary: Summary) -> str:
    if not (rubrics := summary["rubrics"]):
        return "\n".join(summary["notices"])
    people = [
        f"{name}: {phrases.people_sentence(one['people'])}."
        for name, one in rubrics.items()
        if one["people"]
    ]
    return _paragraphs(
        f"{summary['dataset']}, run {summary['run']}, {_judged_by(summary)}",
        _table_of(_SCORE_HEADER, summary, pairwise=False),
        _table_of(_pair_header("A"), summary, pairwise=True),
        "\n".join(people),
        _totals(summary),
        _gates(summary["gates"]) if summary.get("gates") else "",
        *summary["notices"],
    )


def format_history(history: Summary) -> str:
    rows = []
    for run in history["runs"]:
        rubrics = run["rubrics"]
        results = (
            f"{name} {number(one.get('win_rate', one['mean']))}" for name, one in rubrics.items()
        )
        rows.append(
            [
                run["number"],
                run["started_at"],
                run["ended_at"] or "not ended",
                run["judge"]["name"],
                *(sum(one[total] for one in rubrics.values()) for total in ("graded", "pending")),
                _OUTCOMES[run["gates_passed"]],
                ", ".join(results),
            ]
        )
    header = ["run", "started", "ended", "judge", "graded", "pending", "gates", "results"]
    return _paragraphs(table(header, rows), *history["notices"])


def format_comparison(comparison: Summary) -> str:
    rows, details = [], []
    for name, one in comparison["rubrics"].items():
        means = [number(one["mean_a"]), number(one["mean_b"]), number(one["difference"], "+.2f")]
        rows.append(
            [name, one["n"], *means, interval(one["ci"], "+.2f"), phrases.verdict_sentence(one)]
        )
        lines = [
            f"{name}: {one['rose']:,} rose, {one['fell']:,} fell. " + phrases.left_out_sentence(one)
        ]
        lines += ["  {a:.3g} to {b:.3g}  {id}".format(**fall) for fall in one["regressions"]]
        details.append("\n".join(map(str.rstrip, lines)))
    header = ["rubric", "pairs", "A", "B", "B - A", "95% interval", "verdict"]
    return _paragraphs(_sides(comparison), table(header, rows), *details, *comparison["notices"])


def format_duel(duel: Summary) -> str:
    verdicts = [
        f"{name}: {phrases.verdict_sentence(one)}." for name, one in duel["rubrics"].items()
    ]
    return _paragraphs(
        _sides(duel),
        _table_of(_pair_header("B"), duel, pairwise=True),
        "\n".join([*verdicts, *phrases.duel_sentences(duel)]),
        _totals(duel),
        *duel["notices"],
    )


def format_agreement(agreement: Summary) -> str:
    parts = [f"{agreement['dataset']}, {_judged_by(agreement)}, against {agreement['against']}"]
    for name, one in agreement["rubrics"].items():
        form = ".0%" if one["pairwise"] else ".2f"
        measures = [
            [title, number(one[key]["value"], form), interval(one[key]["ci"], form)]
            for key, title in _MEASURES.items()
            if key in one
        ]
        judge, other = (
            (["A", "B", last] for last in ("inconclusive", "tie"))
            if one["pairwise"]
            else [list("12345")] * 2
        )
        matrix = [[answer, *row] for answer, row in zip(judge, one["confusion"], strict=True)]
        worst = [
            [gap["id"], _answer(gap["judge"]), _answer(gap["other"])]
            for gap in one["disagreements"]
        ]
        parts += [
            table([f"{name}, {one['n']:,} records", "value", "95% interval"], measures),
            "" if one["pairwise"] or one["bias"]["ci"] else "Intervals need 30 records.",
            table(["judge \\ other", *other], matrix),
            table(["furthest apart", "judge", "other"], worst) if worst else "",
        ]
    return _paragraphs(*parts, *agreement["notices"])


def _gates(gates: Summary) -> str:
    scope = "new or changed since the last gated run" if gates["new"] else "of the last gated batch"
    return "\n".join(
        [
            f"Gates, on the {count_of(gates['records'], 'record')} {scope}:",
            *(
                f"  {_OUTCOMES[one['passed']]}  {one['rubric'] or 'all'}: {one['message']}"
                for one in gates["checks"]
            ),
        ]
    )


def _answer(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _judged_by(summary: Summary) -> str:
    return f"judged by {summary['judge']['name']} ({summary['judge']['model'][:12]})"


def _sides(comparison: Summary) -> str:
    return f"A is {comparison['a']} and B is {comparison['b']}, {_judged_by(comparison)}"


def _totals(summary: Summary) -> str:
    totals = "{graded:,} graded, {reused:,} reused, {ungraded:,} ungraded, {pending:,} pending"
    return (totals + (", {skipped:,} skipped" if summary["skipped"] else "")).format(**summary)


def _pair_header(side: str) -> list[str]:
    return [
        "rubric",
        "n",
        f"{side}'s win rate",
        "95% interval",
        "A/inconclusive/B",
        "followed position",
        "notes",
    ]


def _table_of(header: list[str], summary: Summary, *, pairwise: bool) -> str:
    rows = list(_rows(summary, pairwise))
    return table(header, rows) if rows else ""


def _rows(summary: Summary, pairwise: bool) -> Iterator[list[object]]:
    for name, rubric in summary["rubrics"].items():
        if rubric["pairwise"] == pairwise:
            notes = [phrases.caveats(rubric)]
            if rubric["samples"] > 1:
                notes.append(f"{rubric['samples']} samples each")
            if rubric["run"] != summary["run"]:
                notes.append(f"from run {rubric['run']}, by {rubric['judge']}")
            yield [name, *_cells(rubric, pairwise), ", ".join(filter(None, notes))]
            for value, group in rubric.get("by", {}).items():
                yield [
                    f"- {value[:40] or '(none)'}",
                    *_cells(group, pairwise),
                    phrases.caveats(group),
                ]


def _cells(one: Summary, pairwise: bool) -> list[object]:
    spread = "/".join(map(str, one["winners" if pairwise else "distribution"].values()))
    if pairwise:
        rate, followed = (number(one[key], ".0%") for key in ("win_rate", "followed_position"))
        return [one["n"], rate, interval(one["ci"], ".0%"), spread, followed]
    return [one["n"], number(one["mean"]), interval(one["ci"]), number(one["share"], ".0%"), spread]
