"""Reads a span, in whatever dialect, as facts. What the facts add up to is for `assembly` to say."""

from collections.abc import Callable, Sequence

from tracegrade.collector.dialects import (
    adk,
    genai,
    genai_events,
    langfuse,
    openinference,
    openllmetry,
    vercel,
)
from tracegrade.collector.dialects.facts import Facts
from tracegrade.collector.dialects.values import content, label
from tracegrade.schemas.span import Attributes, Event, Log, Span

# An attribute that gives the dialect away, its name, and its reader.
_DIALECTS: tuple[tuple[str, str, Callable[[Facts, Attributes], None]], ...] = (
    ("openinference.span.kind", "openinference", openinference.read),
    ("traceloop.span.kind", "openllmetry", openllmetry.read),
    ("gcp.vertex.agent.event_id", "adk", adk.read),
    ("gcp.vertex.agent.llm_request", "adk", adk.read),
    ("langfuse.observation.type", "langfuse", langfuse.read),
    ("ai.operationId", "vercel", vercel.read),
    ("llm.request.type", "openllmetry", openllmetry.read),
    ("gen_ai.prompt.0.content", "openllmetry", openllmetry.read),
    ("llm.token_count.prompt", "openinference", openinference.read),  # when a span limit evicted the kind
)


def read(facts: Facts, logs: Sequence[Log] = ()) -> None:
    """Fill in the facts of `facts.span`."""
    span = facts.span
    attributes = span.attributes
    if span.error or "error.type" in attributes:
        facts.error = _error(span)
    facts.kind = genai.kind(attributes, span.name)
    if facts.kind != "other":
        facts.dialect = "genai"
        events: Sequence[Event | Log] = [*span.events, *logs] if logs else span.events
        genai.read(facts, genai_events.with_details(attributes, events) if events else attributes)
        if events:
            genai_events.read(facts, events)
    for marker, name, reader in _DIALECTS:
        if marker in attributes:
            facts.dialect = name
            reader(facts, attributes)
            break
    else:
        if facts.kind in ("other", "agent"):  # what people set by hand on a span of their own
            facts.input = content(attributes.get("input.value"))
            facts.output = content(attributes.get("output.value"))
    if facts.kind == "tool":
        facts.name = facts.name or span.name.removeprefix("execute_tool ")


def _error(span: Span) -> str:
    message = span.status_message
    if not message or "Traceback" in message:
        for event in span.events:
            if event.name == "exception":
                words = (label(event.attributes.get(f"exception.{key}")) for key in ("type", "message"))
                message = ": ".join(filter(None, words)) or message
    return message or label(span.attributes.get("error.type")) or "failed"
