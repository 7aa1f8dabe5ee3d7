"""The order and the words in which every report tells of an experiment."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tracegrade.reports.formats import money, plural
from tracegrade.schemas.experiment import CaseResult, Experiment
from tracegrade.schemas.judge import JudgeSummary

GATE = {"passed": "Gate passed", "failed": "Gate failed", "unscored": "Could not evaluate"}
TRUST = {
    "trusted": "It agrees with people well enough to be trusted.",
    "distrusted": "It disagrees with people too often: do not rely on its scores.",
    "uncalibrated": "It has not been checked against enough labels: read its scores with care.",
}


class Case(NamedTuple):
    """One case, with its result under each variant."""

    first: CaseResult
    results: dict[str, CaseResult]
    worst: CaseResult


def urgency(case: CaseResult) -> tuple[bool, bool, bool]:
    """What blocks the gate sorts first, and what passed last."""
    return case.passed, case.set == "capability", case.status == "unscored"


def cases(experiment: Experiment) -> list[Case]:
    grouped: dict[tuple[str, str], list[CaseResult]] = {}
    for case in experiment.cases:
        grouped.setdefault((case.suite, case.case_id), []).append(case)
    found = [Case(same[0], {c.variant: c for c in same}, min(same, key=urgency)) for same in grouped.values()]
    return sorted(found, key=lambda case: urgency(case.worst))


def headline(experiment: Experiment) -> str:
    """Why the gate stands as it does."""
    gated = Counter(case.status for case in experiment.cases if case.set == "regression")
    noun = "regression case" if len(experiment.variants) < 2 else "regression result"
    total = plural(gated.total(), noun)
    if not gated:
        return "No regression case was run." if experiment.scored_trials else "No trial was scored."
    if gated["failed"]:
        unscored = f", and {gated['unscored']:,} could not be scored" if gated["unscored"] else ""
        return f"{gated['failed']:,} of {total} failed{unscored}."
    if gated["unscored"]:
        return f"{gated['unscored']:,} of {total} could not be scored."
    return f"{gated['passed']:,} of {total} passed."


def tally(case: CaseResult) -> str:
    if not case.trials:
        return "no trials"
    scored = [f"{case.passed_trials} of {plural(case.scored_trials, 'trial')} passed"] * bool(
        case.scored_trials
    )
    return ", ".join(scored + [f"{case.unscored_trials} unscored"] * bool(case.unscored_trials))


def main_reason(case: CaseResult) -> str:
    """The costliest deduction that its failed trials share most, else why it is unscored."""
    failed = [trial for trial in case.trials if trial.status == "failed" and trial.deductions]
    reasons = (max(trial.deductions, key=lambda d: d.points).reason for trial in failed)
    causes = (result.cause for trial in case.trials for result in trial.unscored)
    if case.status == "unscored":
        return _commonest(causes)
    return _commonest(reasons) or _commonest(causes)


def judge_line(judge: JudgeSummary) -> str:
    parts = [plural(judge.judgements, "judgement")]
    parts += [f"{judge.unscored} unscored"] * bool(judge.unscored)
    parts += [f"{judge.truncated} on a trace cut to fit"] * bool(judge.truncated)
    cost = (
        "cost unknown" if judge.cost_usd is None else f"{money(judge.cost_usd)} apart from the agent's cost"
    )
    return f"{', '.join(parts)}; {cost}. {TRUST[judge.trust]}"


def _commonest(texts: Iterable[str]) -> str:
    return next((text for text, _ in Counter(texts).most_common(1)), "")
