"""Several traces, or the turns of a conversation, as one run."""

from datetime import timedelta
from typing import TypeVar

from tracegrade.schemas.run import Run

N = TypeVar("N", int, float)

_IDENTITY = (
    "service",
    "agent",
    "version",
    "environment",
    "session_id",
    "user_id",
    "model",
    "system_prompt",
    "input",
)


def join(runs: list[Run]) -> Run:
    """In the order given, under the first one's trace id. The time between them is not counted."""
    trace_id = runs[0].trace_id
    runs = [run for run in runs if not any(echoes(run, other) for other in runs)]
    first, last = runs[0], runs[-1]
    if len(runs) == 1:
        return first.model_copy(update={"trace_id": trace_id, "verdict": None})
    joined = Run(
        trace_id=trace_id,
        started_at=min(run.started_at for run in runs),
        complete=all(run.complete for run in runs),
        output=last.output,
        history=first.history,
        ended_on_tool_call=last.ended_on_tool_call,
        error=next((run.error for run in runs if run.error), None),
        model_calls=sum(run.model_calls for run in runs),
        input_tokens=_total([run.input_tokens for run in runs]),
        output_tokens=_total([run.output_tokens for run in runs]),
        content_hint=first.content_hint if all(run.content_hint for run in runs) else None,
    )
    for field in _IDENTITY:
        setattr(
            joined, field, next(filter(None, (getattr(run, field) for run in runs)), getattr(first, field))
        )
    costs = [run.cost_usd for run in runs if run.input_tokens or run.output_tokens]
    joined.cost_usd = None if None in costs else _total(costs)
    if all(run.tool_definitions for run in runs if run.tool_calls):
        joined.tool_definitions = list(
            {tool.name: tool for run in runs for tool in run.tool_definitions}.values()
        )

    batches, turn, previous = 0, -1, None
    for run in runs:
        offset, continues = joined.duration_ms, _continues(run, previous)
        turn += not continues
        joined.steps += [step.model_copy(update={"start_ms": step.start_ms + offset}) for step in run.steps]
        for call in run.tool_calls:
            batch = None if call.batch is None else call.batch + batches
            joined.tool_calls.append(
                call.model_copy(update={"start_ms": call.start_ms + offset, "batch": batch, "turn": turn})
            )
        batches += max((call.batch + 1 for call in run.tool_calls if call.batch is not None), default=0)
        joined.conversation += run.conversation[1:] if continues else run.conversation
        joined.duration_ms += run.duration_ms
        joined.response_ids += run.response_ids
        joined.scores |= run.scores
        joined.attributes = run.attributes | joined.attributes
        previous = run
    return joined


def echoes(run: Run, other: Run) -> bool:
    """Whether `run` is only a second record, in a trace of its own, of a model call in `other`."""
    if len(run.steps) != 1 or run.model_calls != 1 or len(other.steps) < 2:
        return False
    if not other.started_at <= run.started_at <= other.started_at + timedelta(milliseconds=other.duration_ms):
        return False
    if run.response_ids and other.response_ids:
        return run.response_ids[0] in other.response_ids
    call = run.steps[0]
    return any(
        (step.input_tokens, step.output_tokens) == (call.input_tokens, call.output_tokens)
        if step.input_tokens and call.input_tokens
        else call.output is not None and step.output == call.output
        for step in other.steps
        if step.kind == "model"
    )


def _continues(run: Run, previous: Run | None) -> bool:
    """Without a root span every model call is a trace, and each repeats the question."""
    return bool(previous and previous.ended_on_tool_call and run.input and run.input == previous.input)


def _total(values: list[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
