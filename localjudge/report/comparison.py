"""Is B better than A? Two sets of grades, compared record by record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from localjudge.errors import InputError
from localjudge.report.summary import Summary, describe_judge, judge_notices
from localjudge.stats.means import Counts, mean_difference, records_needed
from localjudge.store.database import Store
from localjudge.store.pairing import Pairing, Sketch, pair_records
from localjudge.store.results import briefs
from localjudge.store.runs import Series

_REGRESSIONS_LISTED = 5


@dataclass(frozen=True, slots=True)
class ScoredPair:
    first: Sketch
    second: Sketch
    first_score: float
    second_score: float

    @property
    def change(self) -> float:
        return round(self.second_score - self.first_score, 9)


@dataclass(frozen=True)
class Compared:
    first: Series
    second: Series
    pairs: list[ScoredPair]
    left_out: dict[str, int]
    different_instruction: int


def compare_series(
    store: Store, first: Sequence[Series], second: Sequence[Series]
) -> list[Compared]:
    pairings: dict[tuple[int, int], Pairing] = {}
    compared = []
    for a, b in match_rubrics(first, second):
        if a.pairwise or b.pairwise:
            raise InputError(f"'{a.name}' was last used on pairs, which have no scores to compare.")
        _require_same_judge(a, b)
        revisions = a.run.revision, b.run.revision
        if revisions not in pairings:
            pairings[revisions] = pair_records(
                store, (a.dataset, revisions[0]), (b.dataset, revisions[1])
            )
        compared.append(_compare(store, a, b, pairings[revisions]))
    return compared


def match_rubrics(first: Sequence[Series], second: Sequence[Series]) -> list[tuple[Series, Series]]:
    """By content, whatever they were called. One name for two contents is refused."""
    if not first or not second:
        raise InputError("Both sides must have been graded. Run `localjudge grade` on each.")
    matches = []
    for a in first:
        same = sorted(
            (b for b in second if b.rubric_id == a.rubric_id), key=lambda b: b.name != a.name
        )
        if same:
            matches.append((a, same[0]))
        elif namesake := next((b for b in second if b.name == a.name), None):
            raise InputError(
                f"The rubric '{a.name}' differs between {a.label} and {namesake.label}, so their "
                "scores measure different things. Grade both with the same one."
            )
    if not matches:
        names = (", ".join(one.name for one in side) for side in (first, second))
        raise InputError("The two sides have no rubric in common: {} against {}.".format(*names))
    return matches


def summarise_comparison(first: str, second: str, compared: Sequence[Compared]) -> Summary:
    return {
        "a": first,
        "b": second,
        "judge": describe_judge(compared[0].first.run),
        "rubrics": {one.first.name: _rubric_comparison(one) for one in compared},
        "notices": judge_notices(one.first for one in compared),
    }


def summarise_duel(first: str, second: str, summary: Summary, unmatched: Summary) -> Summary:
    """From the summary of the dataset of their pairs. As with scores, figures speak of B."""
    rubrics = {}
    for name, rubric in summary["rubrics"].items():
        winners = rubric["winners"]
        margins = {1.0: winners["B"], 0.0: winners["inconclusive"], -1.0: winners["A"]}
        rubrics[name] = rubric | {"verdict": "cannot tell", "records_needed": None}
        if rubric["n"]:
            low, high = (1 - bound for bound in reversed(rubric["ci"]))
            rubrics[name] |= {"win_rate": 1 - rubric["win_rate"], "ci": [low, high]}
            rubrics[name] |= _verdict(low - 0.5, high - 0.5, margins, 1)
    return summary | {"a": first, "b": second, "rubrics": rubrics} | unmatched


def _require_same_judge(a: Series, b: Series) -> None:
    if a.run.judge_hash == b.run.judge_hash:
        return
    if a.run.model != b.run.model:
        cause = f"the models are {a.run.judge_name} and {b.run.judge_name}"
    else:
        cause = "they differ in " + ", ".join(
            name for name, value in a.run.settings.items() if b.run.settings.get(name) != value
        )
    raise InputError(
        f"{a.label} and {b.label} had different judges: {cause}. Grade both with the same one, "
        "or compare the judges themselves with `localjudge agree`."
    )


def _compare(store: Store, a: Series, b: Series, pairing: Pairing) -> Compared:
    first_scores, second_scores = (
        {one.row_id: one.score for one in briefs(store, s)} for s in (a, b)
    )
    rubric = a.choice.rubric
    left_out = dict.fromkeys(("no_grade", "different_reference", "different_rubric"), 0)
    pairs = []
    for first, second in pairing.pairs:
        first_score, second_score = first_scores[first.row_id], second_scores[second.row_id]
        if first_score is None or second_score is None:
            left_out["no_grade"] += 1
        elif rubric is None and first.own_rubric != second.own_rubric:
            left_out["different_rubric"] += 1
        elif first.reference != second.reference and (
            rubric is None or rubric.reference != "never"
        ):
            left_out["different_reference"] += 1
        else:
            pairs.append(ScoredPair(first, second, first_score, second_score))
    left_out |= {"only_in_a": pairing.only_first, "only_in_b": pairing.only_second}
    reworded = sum(pair.first.instruction != pair.second.instruction for pair in pairs)
    return Compared(a, b, pairs, left_out, reworded)


def _rubric_comparison(compared: Compared) -> Summary:
    pairs = compared.pairs
    changes = Counter(pair.change for pair in pairs)
    difference = mean_difference(changes, 4) if pairs else None
    fallen = sorted((pair for pair in pairs if pair.change < 0), key=lambda pair: pair.change)
    return {
        "n": len(pairs),
        "mean_a": fmean(pair.first_score for pair in pairs) if pairs else None,
        "mean_b": fmean(pair.second_score for pair in pairs) if pairs else None,
        "difference": difference and difference.value,
        "ci": difference and difference.ci,
        **(
            _verdict(difference.low, difference.high, changes, 4)
            if difference
            else {"verdict": "cannot tell", "records_needed": None}
        ),
        "rose": sum(pair.change > 0 for pair in pairs),
        "fell": len(fallen),
        "regressions": [
            {"id": pair.second.key, "a": pair.first_score, "b": pair.second_score}
            for pair in fallen[:_REGRESSIONS_LISTED]
        ],
        **compared.left_out,
        "different_instruction": compared.different_instruction,
    }


def _verdict(low: float, high: float, changes: Counts, largest: float) -> Summary:
    if low > 0 or high < 0:
        return {"verdict": "better" if low > 0 else "worse", "records_needed": None}
    return {"verdict": "cannot tell", "records_needed": records_needed(changes, largest)}
