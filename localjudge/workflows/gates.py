"""Judge a night's records against the user's standards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from localjudge.errors import InputError
from localjudge.stats.drop import has_dropped
from localjudge.stats.means import mean_and_variance
from localjudge.store.database import Store
from localjudge.store.gates import Batch, baseline_batches, batch_tallies, next_batch, save_gate
from localjudge.store.results import UNGRADED, score_counts, tallies
from localjudge.store.runs import Choice, Series, select
from localjudge.system.progress import count_of

_BASELINE_NIGHTS = 7
_MOST_UNGRADABLE = 0.05


@dataclass(frozen=True)
class Check:
    gate: str
    rubric: str | None
    passed: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class Gates:
    fail_under: Sequence[tuple[str | None, float]]
    """A floor for one rubric, or with None for all the others."""
    fail_on_drop: str | None
    """A run, or "" for the recent nights."""
    accept_baseline: bool
    expect_new: bool

    def __bool__(self) -> bool:
        return bool(self.fail_under or self.fail_on_drop is not None or self.expect_new)

    def validate(
        self, store: Store, choices: Sequence[Choice], judge_hash: str, pairwise: bool
    ) -> None:
        """Before the night's work, not after it."""
        names = [choice.name for choice in choices]
        if self.accept_baseline and self.fail_on_drop != "":
            raise InputError("--accept-baseline goes with --fail-on-drop, and no named run.")
        if pairwise and (self.fail_under or self.fail_on_drop is not None):
            raise InputError(
                "--fail-under and --fail-on-drop test scores, which pairs do not have."
            )
        for name, _ in self.fail_under:
            if name not in (None, *names):
                raise InputError(
                    f"--fail-under names '{name}', and the rubrics are: {', '.join(names)}."
                )
        if self.fail_on_drop:
            named = select(store, self.fail_on_drop)[1]
            for choice in choices:
                if not _counterpart(named, choice, judge_hash):
                    raise InputError(
                        f"{self.fail_on_drop} was not scored by this judge with this "
                        f"'{choice.name}', so it cannot be a baseline."
                    )


def apply_gates(
    store: Store, series: Sequence[Series], gates: Gates, named: Sequence[Series]
) -> dict[str, Any]:
    """Record the outcome, and give it as JSON. `named` is the run that --fail-on-drop names."""
    run = series[0].run
    batch, is_new = next_batch(store, series[0].dataset, run.revision)
    checks = []
    if gates.expect_new:
        message = f"{'there are' if is_new else 'there are no'} new or changed records"
        checks.append(Check("expect-new", None, is_new, message))
    for one in series:
        checks += _RubricGates(store, one, batch, gates, named, len(series)).checks()

    passed = all(check.passed for check in checks)
    accepted = gates.accept_baseline and not passed
    if accepted:
        checks = [
            Check(c.gate, c.rubric, True, f"{c.message}; accepted as the new baseline")
            if c.gate == "fail-on-drop" and not c.passed
            else c
            for c in checks
        ]
        passed = all(check.passed for check in checks)
    save_gate(store, run, batch, passed=passed, accepted=accepted)
    return {
        "passed": passed,
        "new": is_new,
        "records": sum(group.count for group in batch_tallies(store, series[0], batch)),
        "checks": [asdict(check) for check in checks],
    }


def _counterpart(named: Sequence[Series], choice: Choice, judge_hash: str) -> Series | None:
    def content(choice: Choice) -> str | None:
        return choice.rubric.hash if choice.rubric else None

    alike = (one for one in named if one.run.judge_hash == judge_hash and not one.pairwise)
    return next((one for one in alike if content(one.choice) == content(choice)), None)


@dataclass(frozen=True)
class _RubricGates:
    store: Store
    series: Series
    batch: Batch
    gates: Gates
    named: Sequence[Series]
    rubrics: int

    def checks(self) -> list[Check]:
        floors = dict(self.gates.fail_under)
        floor = floors.get(self.series.name, floors.get(None))
        if floor is None and self.gates.fail_on_drop is None:
            return []
        groups = batch_tallies(self.store, self.series, self.batch)
        scores = score_counts(groups)
        if not scores:
            return [self._check("gradable", False, "there is no grade to judge")]
        checks = []
        ungradable = sum(group.count for group in groups if group.status in UNGRADED)
        tried = ungradable + scores.total()
        if ungradable > _MOST_UNGRADABLE * tried:
            message = f"{ungradable:,} of {tried:,} records could not be graded, which is over 5%"
            checks.append(self._check("gradable", False, message))
        mean = mean_and_variance(scores)[0]
        found = f"the mean of {count_of(scores.total(), 'record')} is {mean:.2f}"
        if floor is not None:
            passed = mean >= floor - 1e-9
            message = f"{found}, {'not ' if passed else ''}under {floor:g}"
            checks.append(self._check("fail-under", passed, message))
        if self.gates.fail_on_drop is not None:
            checks.append(self._drop(scores, found))
        return checks

    def _drop(self, scores: Counter[float], found: str) -> Check:
        if other := _counterpart(self.named, self.series.choice, self.series.run.judge_hash):
            baseline, source = score_counts(tallies(self.store, other)), other.label
            if not baseline:
                return self._check("gradable", False, f"{source} has no scores to compare with")
        else:
            batches = baseline_batches(self.store, self.series, self.batch, _BASELINE_NIGHTS)
            groups = [
                group for one in batches for group in batch_tallies(self.store, self.series, one)
            ]
            baseline, source = score_counts(groups), count_of(len(batches), "earlier night")
            if not baseline:
                message = "the first night to pass with this judge and rubric sets the baseline"
                return self._check("fail-on-drop", True, message)
        dropped = has_dropped(baseline, scores, self.rubrics)
        before = f"{mean_and_variance(baseline)[0]:.2f} in {source}"
        return self._check(
            "fail-on-drop",
            not dropped,
            f"{found}, {'a' if dropped else 'no'} real fall from {before}",
        )

    def _check(self, gate: str, passed: bool, message: str) -> Check:
        return Check(gate, self.series.name, passed, message)
