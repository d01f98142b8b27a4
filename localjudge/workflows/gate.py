"""Give a verdict on each batch that is owed one, and record it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from localjudge.errors import InputError
from localjudge.records import UNTRIED
from localjudge.report.gates import GateCheck, GateReport, overall_outcome
from localjudge.report.score_sets import ScoreSet
from localjudge.stats.drop import FALSE_ALARMS
from localjudge.store.batches import newest_batch
from localjudge.store.database import Store
from localjudge.store.results import Scope, count_grades, grade_rows
from localjudge.store.runs import RubricChoice, RubricRun, RunPlan, previous_run
from localjudge.store.verdicts import Verdict, save_verdicts, standing_verdicts, verdicts_so_far
from localjudge.workflows.baselines import AdmittedBatches, against_named
from localjudge.workflows.gate_rules import Rules


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    fail_under: Sequence[tuple[str | None, float]] = ()
    """A floor for one rubric, or with None for all the others."""
    fail_on_drop: str | None = None
    """A run, a baseline file, or "" for the recent batches that passed."""
    gate_on: Literal["new", "all"] = "new"
    accept_baseline: bool = False
    expect_new: bool = False

    @property
    def tests_scores(self) -> bool:
        return bool(self.fail_under) or self.fail_on_drop is not None

    @property
    def is_gated(self) -> bool:
        return self.tests_scores or self.expect_new

    def floor_for(self, rubric: str) -> float | None:
        floors = dict(self.fail_under)
        return floors.get(rubric, floors.get(None))

    def validate(self, choices: Sequence[RubricChoice], plan: RunPlan) -> None:
        """Raise InputError for options that do not fit, before the night's work and not after."""
        names = [choice.name for choice in choices]
        if self.accept_baseline and self.fail_on_drop != "":
            raise InputError("--accept-baseline goes with --fail-on-drop, and no named run.")
        if self.gate_on == "all" and not self.fail_under:
            raise InputError("--gate-on all goes with --fail-under.")
        if plan.until_sure and (plan.subset or not self.tests_scores):
            raise InputError(
                "--until-sure goes with --fail-under or --fail-on-drop, and no --subset."
            )
        if plan.pairwise and self.tests_scores:
            raise InputError(
                "--fail-under and --fail-on-drop test scores, which pairs do not have."
            )
        for name, _ in self.fail_under:
            if name not in (None, *names):
                raise InputError(
                    f"--fail-under names '{name}', and the rubrics are: {', '.join(names)}."
                )
        for choice in choices:
            if (floor := self.floor_for(choice.name)) is not None and floor not in choice.scale:
                raise InputError(
                    f"--fail-under takes a score from {choice.scale} for '{choice.name}'. "
                    "Give each rubric its own floor as RUBRIC=SCORE."
                )


class Gates:
    """One run's gates."""

    def __init__(
        self,
        store: Store,
        rubric_runs: Sequence[RubricRun],
        options: GateOptions,
        named: Mapping[str, ScoreSet],
    ) -> None:
        """`named` has each rubric's scores in the run or file that --fail-on-drop names."""
        self._store, self._first, self.options = store, rubric_runs[0], options
        gated = [
            rubric_run
            for rubric_run in rubric_runs
            if options.floor_for(rubric_run.name) is not None or options.fail_on_drop is not None
        ]
        self.by_rubric = {
            run.name: RubricGate(store, run, options, named.get(run.name), len(gated))
            for run in gated
        }

    def apply(self, batches_at_once: int = 0) -> GateReport:
        """Judge every batch that is owed a verdict, and record the outcome.

        The batches share one allowance for false alarms, split `batches_at_once` ways if that
        had to be fixed before they were graded.
        """
        store, newest = self._store, newest_batch(self._store, self._first)
        last_gated = previous_run(store, self._first, gated=True)
        is_new = (newest or 0) > (last_gated.revision if last_gated else 0)
        checks, verdicts = [], []
        if self.options.expect_new:
            checks.append(
                GateCheck(
                    gate="expect-new",
                    rubric=None,
                    outcome="passed" if is_new else "failed",
                    message=f"there are {'' if is_new else 'no '}new or changed records",
                )
            )
        for gate in self.by_rubric.values():
            owed = gate.owed_batches()
            found, given = gate.judge(owed, batches_at_once or len(owed))
            checks += found
            verdicts += given
        outcome = overall_outcome(checks)
        save_verdicts(store, self._first.run, outcome, verdicts)
        batches = sorted({verdict.batch for verdict in verdicts} or filter(None, [newest]))
        scopes: Sequence[Scope] = ["current"] if self.options.gate_on == "all" else batches
        records = sum(g.count for s in scopes for g in count_grades(store, self._first, s))
        return GateReport(
            outcome=outcome, new=is_new, records=records, batches=batches, checks=checks
        )


class RubricGate:
    """The score gates of one rubric."""

    def __init__(
        self,
        store: Store,
        rubric_run: RubricRun,
        options: GateOptions,
        named: ScoreSet | None,
        rubrics: int,
    ) -> None:
        self._store, self._run, self._options, self._named = store, rubric_run, options, named
        self._rubrics = rubrics
        self._earlier = verdicts_so_far(store, rubric_run)
        self._admitted = AdmittedBatches(store, rubric_run)

    def owed_batches(self) -> list[int]:
        """Return the newest batch, and each with grades that no verdict has seen, oldest first."""
        statuses: dict[int, Counter[str]] = defaultdict(Counter)
        for grades in count_grades(self._store, self._run, "all batches"):
            statuses[grades.batch]["untried" if grades.status in UNTRIED else "tried"] += (
                grades.count
            )
            statuses[grades.batch]["pending"] += grades.count * (grades.status == "pending")
        last = {verdict.batch: verdict for verdict in self._earlier}
        owed = {
            batch
            for batch, counts in statuses.items()
            if counts["tried"]
            and self._is_owed(last.get(batch), counts["tried"], counts["pending"])
        }
        newest = newest_batch(self._store, self._run) or max(statuses, default=None)
        return sorted(owed | {newest} if newest else owed)

    def judge(self, batches: Sequence[int], at_once: int) -> tuple[list[GateCheck], list[Verdict]]:
        """Test these batches, oldest first, so that each may serve as the next one's baseline."""
        floor, standing = self._options.floor_for(self._run.name), standing_verdicts(self._earlier)
        on_all = floor is not None and self._options.gate_on == "all"
        shared = self._floor_checks(self._rules(None), floor) if on_all or not batches else []
        checks, verdicts = list(shared), []
        for batch in batches:
            rules, before = self._rules(batch), standing.get(batch)
            own = []
            if not on_all or self._options.fail_on_drop is not None:
                own = self._floor_checks(rules, None if on_all else floor)
            was_accepted = bool(before and before.outcome == "accepted")
            if self._options.fail_on_drop is not None and _has_score(rules):
                error_rate = FALSE_ALARMS / (self._rubrics * at_once)
                own += self._drop_checks(rules, batch, standing, error_rate)
            accept = self._options.accept_baseline and _can_be_accepted([*shared, *own])
            if accept or (was_accepted and not self._named):
                own = [_accepted(check) for check in own]
            verdict = self._verdict(rules, batch, [*shared, *own], before, accept or was_accepted)
            standing = standing_verdicts([*standing.values(), verdict])
            checks += own
            verdicts.append(verdict)
        return checks, verdicts

    def _is_owed(self, last: Verdict | None, tried: int, pending: int) -> bool:
        if last is None:
            return True
        if last.setup_id != self._run.setup_id:  # more samples do not reopen a finished batch
            return bool(last.pending)
        return tried != last.tried or (last.outcome == "undecided" and not pending)

    def _rules(self, batch: int | None) -> Rules:
        return Rules(
            rows=grade_rows(self._store, self._run, batch or "current"),
            choice=self._run.choice,
            batch=batch,
            until_sure=bool(self._run.run.options.get("until_sure")),
            rubrics=self._rubrics,
        )

    def _floor_checks(self, rules: Rules, floor: float | None) -> list[GateCheck]:
        has_floor = floor is not None and _has_score(rules)
        return rules.gradable() + ([rules.floor(floor)] if has_floor and floor is not None else [])

    def _drop_checks(
        self, rules: Rules, batch: int, standing: Mapping[int, Verdict], error_rate: float
    ) -> list[GateCheck]:
        if self._named is None:
            baseline = self._admitted.baseline_for(batch, standing)
            return rules.drop(baseline, error_rate) if baseline else [rules.first_night()]
        baseline = against_named(self._store, self._run, batch, self._named)
        if not baseline.scores:
            message = f"{baseline.name} has no scores to compare with"
            return [
                GateCheck(gate="gradable", rubric=self._run.name, outcome="failed", message=message)
            ]
        return rules.drop(baseline, error_rate)

    def _verdict(
        self,
        rules: Rules,
        batch: int,
        checks: list[GateCheck],
        before: Verdict | None,
        accepted: bool,
    ) -> Verdict:
        # A failure stands until the gate that found it passes the batch: an easier one will not do.
        applied = {"gradable", *(check.gate for check in checks if check.outcome != "undecided")}
        failed = {check.gate for check in checks if check.outcome == "failed"}
        failed |= set(before.failed_gates if before else ()) - applied
        return Verdict(
            run_id=self._run.run.id,
            setup_id=self._run.setup_id,
            batch=batch,
            outcome="accepted" if accepted else "failed" if failed else overall_outcome(checks),
            failed_gates=sorted(failed),
            tried=sum(row.status not in UNTRIED for row in rules.rows),
            pending=sum(row.status == "pending" for row in rules.rows),
        )


def _has_score(rules: Rules) -> bool:
    return any(row.status == "ok" for row in rules.rows)


def _can_be_accepted(checks: list[GateCheck]) -> bool:
    """Only scores can be accepted, so a batch that could not be graded cannot."""
    return overall_outcome(checks) == "failed" and all(c.gate != "gradable" for c in checks)


def _accepted(check: GateCheck) -> GateCheck:
    if check.gate != "fail-on-drop" or check.passed:
        return check
    message = f"{check.message}; accepted as the new baseline"
    return replace(check, outcome="passed", message=message, worst=[])
