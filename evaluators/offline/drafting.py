"""Writes the case for a failed run, and checks that it fails there. Touches no store and no file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tracegrade.collector.assembly import join
from tracegrade.evaluators.offline import editing
from tracegrade.evaluators.offline.deriving import Keys, derive, merge
from tracegrade.evaluators.offline.grading import Grading
from tracegrade.evaluators.offline.masking import Masker
from tracegrade.evaluators.offline.recording import record
from tracegrade.evaluators.scoring import conclude
from tracegrade.schemas.badcase import BadCase
from tracegrade.schemas.config import Config
from tracegrade.schemas.errors import BadInput, CouldNotEvaluate
from tracegrade.schemas.files import parse_yaml, safe_name
from tracegrade.schemas.run import Run
from tracegrade.schemas.suite import Case, CaseSet, Suite
from tracegrade.schemas.verdict import Deduction

if TYPE_CHECKING:
    from tracegrade.evaluators.judge import Judge

_ASK = "Give an expectation: --contains, --not-contains, --calls, --never-calls, --expect or --rubric."


@dataclass
class Request:
    """What a person adds."""

    to: CaseSet = "capability"
    name: str | None = None
    note: str = ""
    stated: Keys = field(default_factory=dict)
    """The case's `expected_behavior` and `rubric`, beyond what is derived."""


@dataclass
class Draft:
    case: Keys
    fails: list[Deduction]
    """What the case finds in the run that it came from."""
    warnings: list[str]


def draft(
    bad: BadCase,
    runs: Sequence[Run],
    config: Config,
    request: Request,
    text: str,
    path: Path,
    judge: "Judge | None" = None,
) -> Draft:
    """The case for the last of a conversation's runs, as one more task of the suite in `text`."""
    run = runs[-1]
    prompts = _prompts(runs)
    expectations = merge(derive(run, bad.grader, config, path.resolve().parent), request.stated)
    label = run.verdict.label if run.verdict else None
    if judge and label and label.reason and not label.passed and not expectations:
        expectations = {"rubric": {"observation_points": [f"It is free of this fault: {label.reason}"]}}
    if not expectations:
        raise BadInput(
            f"nothing in {run.trace_id} shows what the agent should have done ({bad.title}). {_ASK}"
        )

    replay, lacking = record(runs)
    masker = Masker(config.redaction)
    traffic = masker.traffic({"prompt": prompts if len(prompts) > 1 else prompts[0], "replay": replay})
    name = request.name or safe_name(
        "-".join(filter(None, [*bad.grader.split(":")[-1:], bad.tool, run.trace_id[-6:]]))
    )
    head = {"task_name": name, "task_desc": masker.traffic(bad.title), "set": request.to}
    origin = {
        "trace_id": run.trace_id,
        "bad_case": bad.id,
        "service": run.service,
        "version": run.version,
        "seen": run.started_at.isoformat(timespec="seconds"),
    }
    # The run is not masked, so the check is made before the expectations are.
    fails = _failures(head | traffic | expectations, runs, config, text, path, judge)
    note = request.note or (label.reason if label else "") or _root_cause(run, bad)
    case = head | {"origin": merge(origin, {"note": masker.traffic(note)}), "prompt": traffic["prompt"]}
    case |= masker.expectation(expectations) | {"replay": traffic["replay"]}
    return Draft(case, fails, _warnings(runs, lacking, fails))


def _failures(
    task: Keys, runs: Sequence[Run], config: Config, text: str, path: Path, judge: "Judge | None"
) -> list[Deduction]:
    """What the case, as the suite will read it, finds in its origin. It must be enough to fail."""
    suite = parse_yaml(editing.append(text, "tasks", task), Suite, path).at(path)
    case: Case = suite.tasks[-1]
    if any(other.task_name == case.task_name for other in suite.tasks[:-1]):
        raise BadInput(f"{path} already has a case called {case.task_name!r}: give another --name")
    whole = join(list(runs)) if len(runs) > 1 else runs[0]
    grading = Grading(suite, case, config, judge)
    verdict = grading.verdict(whole.model_copy(update={"scores": {}, "verdict": None}))
    if not judge and case.rubric and runs[-1].verdict:  # the judge has answered this already
        verdict = conclude(verdict.deductions, verdict.unscored, grading.scoring, runs[-1].verdict.judgements)
    if not verdict.passed:
        return verdict.deductions
    if verdict.unscored:
        causes = "; ".join(f"{each.grader}: {each.cause}" for each in verdict.unscored)
        raise CouldNotEvaluate(f"cannot check that the case fails on {runs[-1].trace_id} ({causes})")
    expected = json.dumps(
        {k: task[k] for k in ("expected_behavior", "rubric", "graders") if k in task}, ensure_ascii=False
    )
    raise BadInput(f"the run {runs[-1].trace_id} meets {expected}, so that case would guard nothing. {_ASK}")


def _prompts(runs: Sequence[Run]) -> list[str]:
    """The user's turns: those that were only shown to the model, then those of the runs."""
    if runs[-1].input is None:
        hint = runs[-1].content_hint or "Turn on content capture, and promote a later run."
        raise BadInput(f"the prompt of {runs[-1].trace_id} was not captured. {hint}")
    prompts = [message.content for message in runs[0].history if message.role == "user"]
    for run in runs:
        prompts += [message.content for message in run.conversation if message.role == "user"] or [
            run.input or ""
        ]
    return prompts


def _root_cause(run: Run, bad: BadCase) -> str:
    deductions = run.verdict.deductions if run.verdict else []
    return next((each.reason for each in deductions if each.grader == bad.grader), bad.title)


def _warnings(runs: Sequence[Run], lacking: list[str], fails: list[Deduction]) -> list[str]:
    warnings = []
    if lacking:
        warnings.append(f"The results of {', '.join(lacking)} were not captured: add them to `replay.calls`.")
    if any(message.role == "user" for message in runs[0].history):
        warnings.append(
            "The earliest turns have no stored run, so their tool calls are not in the recording."
        )
    if any(each.grader in ("tool_calls", "trajectory", "effects", "invalid_tool_call") for each in fails):
        warnings.append("A right run makes calls that this one did not: add their results to `replay.calls`.")
    return warnings
