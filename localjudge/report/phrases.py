"""Figures in words, the same in the terminal and on a page."""

from collections.abc import Sequence

from localjudge.report.summary import Summary
from localjudge.store.results import UNGRADED

_LEFT_OUT = {
    "only_in_a": "only in A",
    "only_in_b": "only in B",
    "no_grade": "without both grades",
    "different_reference": "with a different reference",
    "different_rubric": "with a different rubric",
}


def number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def interval(ci: Sequence[float] | None, form: str = ".2f") -> str:
    return f"{ci[0]:{form}} to {ci[1]:{form}}" if ci else "-"


def caveats(figures: Summary) -> str:
    kinds = ("forced", *UNGRADED, "pending", "skipped")
    return ", ".join(f"{figures[kind]:,} {kind}" for kind in kinds if figures[kind])


def people_sentence(people: Summary) -> str:
    if people["mean"] is None:
        return (
            f"too few labels to estimate people's mean ({people['labels']} drawn at random from "
            f"these records; {people['needed']} needed)"
        )
    return (
        f"people would give {number(people['mean'])} ({interval(people['ci'])}), "
        f"going by {people['labels']:,} labels"
    )


def verdict_sentence(comparison: Summary) -> str:
    if comparison["verdict"] != "cannot tell":
        return f"B is {comparison['verdict']}"
    needed = comparison["records_needed"]
    return f"cannot tell; about {needed:,} records would tell" if needed else "cannot tell"


def left_out_sentence(comparison: Summary) -> str:
    parts = [f"{comparison[key]:,} {words}" for key, words in _LEFT_OUT.items() if comparison[key]]
    sentences = [f"Left out: {', '.join(parts)}."] if parts else []
    if count := comparison["different_instruction"]:
        sentences.append(f"In {count:,} of the pairs, the instruction differs.")
    return " ".join(sentences)


def duel_sentences(duel: Summary) -> list[str]:
    sentences = {
        "only_in_a": "Left out: {:,} only in A.",
        "only_in_b": "Left out: {:,} only in B.",
        "different_instruction": "Left out: {:,} whose instructions differ.",
        "different_reference": "Judged without a reference: {:,} whose references differ.",
        "different_context": "Judged without a context: {:,} whose contexts differ.",
    }
    return [sentence.format(duel[key]) for key, sentence in sentences.items() if duel[key]]
