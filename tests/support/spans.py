"""Small traces in the GenAI conventions. Times are in seconds."""

import itertools
import json

from tracegrade.collector.assembly import assemble
from tracegrade.schemas.span import Span, Trace

TRACE_ID = "ab" * 16
_ids = itertools.count(1)


def span(attributes=None, parent=None, start=0, end=None, **fields):
    start_ns, end_ns = (int((1_800_000_000 + t) * 1e9) for t in (start, start + 0.5 if end is None else end))
    parent_id = parent.span_id if isinstance(parent, Span) else parent or ""
    attributes = {key: value for key, value in (attributes or {}).items() if value is not None}
    return Span(
        TRACE_ID,
        f"{next(_ids):016x}",
        parent_id,
        start_ns=start_ns,
        end_ns=end_ns,
        attributes=attributes,
        **fields,
    )


def say(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts],
    }


def ask(name, call_id=None, /, **arguments):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def told(call_id, response):
    return say("tool", {"type": "tool_call_response", "id": call_id, "response": response})


def _content(given, reply, tokens, tools):
    given = [say("user", given)] if isinstance(given, str) else given
    reply = [reply] if isinstance(reply, (str, dict)) else reply
    return {
        "gen_ai.input.messages": given and json.dumps(given),
        "gen_ai.output.messages": None if reply is None else json.dumps([say("assistant", *reply)]),
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
        "gen_ai.tool.definitions": tools and json.dumps([{"name": name} for name in tools]),
    }


def agent(
    parent=None, start=0, end=100, given=None, reply=None, tokens=None, called="helper", extra=None, **fields
):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": called}
    return span(
        attributes | _content(given, reply, tokens, None) | (extra or {}), parent, start, end, **fields
    )


def chat(parent=None, start=1, given=None, reply=None, tokens=None, tools=None, extra=None, **fields):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
    return span(attributes | _content(given, reply, tokens, tools) | (extra or {}), parent, start, **fields)


def tool(parent, start, called, arguments=None, result=None, call_id=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": called,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(arguments),
        "gen_ai.tool.call.result": result
        if result is None or isinstance(result, str)
        else json.dumps(result),
    }
    return span(attributes, parent, start, **fields)


def run_of(*spans, logs=(), trace_id=TRACE_ID, **options):
    return assemble(Trace(trace_id, list(spans), list(logs)), **options)
