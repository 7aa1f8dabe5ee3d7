"""Turns a trace into a run."""

import json
from datetime import UTC, datetime
from typing import Any

from tracegrade.collector.pricing import cost
from tracegrade.schemas.run import Message, Run, Score, Step, StepKind, ToolCall, ToolDefinition
from tracegrade.schemas.span import Trace
from tracegrade.schemas.tools import Price, Tools

KINDS: dict[str, StepKind] = {"chat": "model", "invoke_agent": "agent", "execute_tool": "tool"}


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value


def _said(value: Any, role: str) -> str | None:
    if value is None:
        return None
    messages = [m for m in _parsed(value) if m["role"] == role][-1:]
    return "".join(p["content"] for m in messages for p in m["parts"] if p["type"] == "text")


def assemble(trace: Trace, tools: Tools | None = None, prices: dict[str, Price] | None = None) -> Run | None:
    spans = sorted(trace.spans, key=lambda s: (s.start_ns, -s.end_ns))
    if not any(s.attributes.get("gen_ai.operation.name") in KINDS for s in spans):
        return None
    top, zero = spans[0], spans[0].start_ns
    facts = top.resource | top.attributes
    run = Run(
        trace_id=trace.trace_id,
        service=facts.get("service.name", ""),
        agent=facts.get("gen_ai.agent.name"),
        session_id=facts.get("gen_ai.conversation.id") or facts.get("session.id"),
        started_at=datetime.fromtimestamp(zero / 1e9, UTC),
        duration_ms=(max(s.end_ns for s in spans) - zero) / 1e6,
        error=(top.status_message or "failed") if top.error else None,
        attributes={k: v for k, v in facts.items() if not k.endswith("messages")},
    )
    for span in spans:
        get = span.attributes.get
        step = Step(
            span_id=span.span_id,
            parent_id=span.parent_id or None,
            kind=KINDS.get(get("gen_ai.operation.name", ""), "other"),
            name=get("gen_ai.tool.name", span.name),
            start_ms=(span.start_ns - zero) / 1e6,
            duration_ms=(span.end_ns - span.start_ns) / 1e6,
            error=span.error,
            error_message=span.status_message or None,
            input=_said(get("gen_ai.input.messages"), "user"),
            output=_said(get("gen_ai.output.messages"), "assistant"),
        )
        run.steps.append(step)
        run.input = run.input or step.input
        run.output = run.output if step.output is None else step.output
        if step.kind == "model":
            run.model_calls += 1
            run.model = step.model = get("gen_ai.request.model")
            run.tool_definitions = [ToolDefinition(**d) for d in _parsed(get("gen_ai.tool.definitions", []))]
            if get("gen_ai.usage.input_tokens") is not None:
                step.input_tokens = int(get("gen_ai.usage.input_tokens", 0))
                step.output_tokens = int(get("gen_ai.usage.output_tokens", 0))
                run.input_tokens = (run.input_tokens or 0) + step.input_tokens
                run.output_tokens = (run.output_tokens or 0) + step.output_tokens
                run.cost_usd = cost(run.model, run.input_tokens, run.output_tokens, prices=prices)
        elif step.kind == "tool":
            step.input = _parsed(get("gen_ai.tool.call.arguments", {}))
            step.output = result = _parsed(get("gen_ai.tool.call.result"))
            if str(result).startswith("Error") or (isinstance(result, dict) and result.get("error")):
                step.error, step.error_message = True, str(result)
            shared = step.model_dump(exclude={"input", "output"})
            run.tool_calls.append(ToolCall(**shared, arguments=step.input, result=result))
    run.conversation = [Message(role="user", content=run.input)] if run.input else []
    run.conversation += [Message(role="assistant", content=run.output)] if run.output else []
    for log in trace.logs:
        if name := log.attributes.get("gen_ai.evaluation.name"):
            run.scores[name] = Score(name=name, value=log.attributes.get("gen_ai.evaluation.score.value"))
    return run


def join(runs: list[Run]) -> Run:
    joined = runs[0].model_copy(deep=True)
    for run in runs[1:]:
        joined.steps += run.steps
        joined.tool_calls += run.tool_calls
        joined.conversation += run.conversation
        joined.model_calls += run.model_calls
        joined.output = run.output
    return joined
