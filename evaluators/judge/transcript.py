"""A run as the judge reads it: one JSON object a line, cut to a budget.

Ids, times and outside scores are left out. Equal runs then share a cached reply, and the judge
never sees the outcome that it is measured against.
"""

import json
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracegrade.schemas.run import Message, Run, Step, ToolCall

SHORTEST = 120  # cut further, a text says too little; whole entries are dropped instead
NOT_CAPTURED = "(not captured)"


@dataclass
class Entry:
    kind: str
    texts: dict[str, Any]
    span_id: str | None = None


@dataclass
class Transcript:
    text: str
    truncated: bool
    spans: dict[int, str | None] = field(default_factory=dict)
    """The span behind each step number."""


def of_run(run: Run, budget: int, earlier: Sequence[Run] = (), conversation: bool = False) -> Transcript:
    entries = [Entry("system_prompt", {"text": run.system_prompt})] if run.system_prompt else []
    if conversation:
        before = [entry for turn in earlier for entry in _timeline(turn)] or map(_said, run.history)
        entries += [Entry(f"earlier_{entry.kind}", entry.texts) for entry in before]
    return fit([*entries, *_timeline(run)], budget)


def _said(message: Message) -> Entry:
    return Entry(message.role, {"text": message.content})


def _timeline(run: Run) -> Iterator[Entry]:
    """What was said and done, in order. Messages have no times, so each follows the step that wrote it."""
    messages = deque(run.conversation or [Message(role="user", content=run.input or NOT_CAPTURED)])
    if messages[-1] == Message(role="assistant", content=run.output or ""):
        messages.pop()
    steps = [step for step in run.steps if step.kind in ("model", "retrieval")]
    events: list[Step | ToolCall] = [*steps, *run.tool_calls]
    last_span = None
    for event in sorted(events, key=lambda event: event.start_ms):
        while messages and messages[0].role == "user":
            yield _said(messages.popleft())
        if isinstance(event, ToolCall):
            yield _called(event)
        elif event.error:
            yield Entry(
                event.kind, {"name": event.name, "error": event.error_message or "failed"}, event.span_id
            )
        elif event.kind == "retrieval":
            yield Entry("retrieval", {"query": event.input, "result": event.output}, event.span_id)
        elif messages and event.output == messages[0].content:
            yield Entry("assistant", {"text": messages.popleft().content}, event.span_id)
        elif event.output == run.output:
            last_span = event.span_id
        elif event.output and isinstance(event.output, str):
            yield Entry("model", {"text": event.output}, event.span_id)
    yield from map(_said, messages)
    if run.error:
        yield Entry("run_error", {"text": run.error})
    if run.output is not None:
        yield Entry("final_answer", {"text": run.output}, last_span)


def _called(call: ToolCall) -> Entry:
    texts = {
        "name": call.name,
        "arguments": call.arguments if call.arguments_captured else NOT_CAPTURED,
        "result": call.result if call.result_captured else NOT_CAPTURED,
    }
    if call.error:
        texts["error"] = call.error_message or "failed"
    return Entry("tool_call", texts, call.span_id or None)


def fit(entries: list[Entry], budget: int) -> Transcript:
    """Shorten the longest texts first. If that is not enough, drop entries from the middle."""
    rows = [(number, entry.kind, _measured(entry.texts)) for number, entry in enumerate(entries, 1)]
    spans = {number: entry.span_id for number, entry in enumerate(entries, 1)}

    def render(keep: int, longest: int) -> str:
        head, dropped = keep // 2, len(rows) - keep
        lines = [
            _json({"step": number, "kind": kind} | {key: _cut(*text, longest) for key, text in texts.items()})
            for number, kind, texts in rows[:head] + rows[head + dropped :]
        ]
        if dropped:
            lines.insert(head, _json({"kind": "cut", "text": f"{dropped} steps are left out here"}))
        return "\n".join(lines)

    if len(whole := render(len(rows), budget)) <= budget:
        return Transcript(whole, False, spans)
    keep = max(1, bisect_right(range(1, len(rows) + 1), budget, key=lambda n: len(render(n, SHORTEST))))
    longest = bisect_right(range(1, budget), budget, key=lambda length: len(render(keep, length)))
    return Transcript(render(keep, longest), True, spans)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _measured(texts: dict[str, Any]) -> dict[str, tuple[Any, str]]:
    return {key: (value, value if isinstance(value, str) else _json(value)) for key, value in texts.items()}


def _cut(value: Any, text: str, longest: int) -> Any:
    if len(text) <= longest:
        return value
    half = longest // 2
    return f"{text[:half]}[{len(text) - 2 * half} characters cut]{text[len(text) - half :]}"
