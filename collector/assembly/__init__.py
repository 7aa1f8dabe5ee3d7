"""Turns a trace into a run. The rules here go by what spans mean; `dialects` knows how they are written."""

from datetime import UTC, datetime

from msgspec import UNSET

from tracegrade.collector.assembly import calls, context, dialogue, duplicates, steps, tool_calls, tree, usage
from tracegrade.collector.assembly.joining import join
from tracegrade.collector.assembly.tree import Node
from tracegrade.collector.dialects.hints import content_hint
from tracegrade.schemas.run import Run
from tracegrade.schemas.span import TRIAL_TRACE_PREFIX, Trace
from tracegrade.schemas.tools import Price, Tools

__all__ = ["assemble", "join"]


def assemble(trace: Trace, tools: Tools | None = None, prices: dict[str, Price] | None = None) -> Run | None:
    """None when the trace has no agent or model activity."""
    nodes = tree.build(trace)
    duplicates.merge_nested(nodes)
    timeline = sorted(nodes, key=_start)
    models = duplicates.merge_siblings([node for node in timeline if node.kind == "model"])
    tool_spans = duplicates.merge_siblings([node for node in timeline if node.kind == "tool"])
    agents = [node for node in timeline if node.kind == "agent"]
    if not (models or agents or any(node.span.parent_id for node in tool_spans)):
        return None

    activity = [node for node in timeline if node.kind in ("model", "tool")]
    main = dialogue.main_line(activity)
    ends = [node for node in main if node.kind == "model"] or main or agents or activity
    opening, closing = ends[0].lineage(), ends[-1].lineage()
    # Where the root or a parent never came, an agent may be cut off from its calls.
    if agents and not any(node.kind == "agent" for node in opening):
        opening, closing = agents[0].lineage() + opening, agents[0].lineage() + closing
    made = calls.pair(activity)
    said = dialogue.read(main, opening if models else opening + timeline, closing, made)
    made = tool_calls.without_delegation(made, nodes)
    definitions = tool_calls.offered(made, nodes)
    zero = next((node.span.start_ns for node in timeline if node.span.start_ns), 0)
    called = tool_calls.tool_calls(made, definitions, models[-1] if models else None, zero, tools)

    all_counted = usage.count_once(nodes)
    costs = {node: usage.cost(node, node.usage, prices) for node in nodes if node.usage}
    tokens = [node.usage for node in costs if node.usage]
    priced = all_counted and None not in costs.values()
    top_agents = [node for node in opening if node.kind == "agent" and node in agents]
    attributes = context.attributes([opening[0], *top_agents[:1]], nodes)
    silent = (
        said.input is None and said.output is None and (models or all(c.arguments is UNSET for c in made))
    )
    return Run(
        trace_id=trace.trace_id,
        **context.identity(opening, attributes),
        agent=_agent_name(top_agents),
        model=ends[-1].model or ends[-1].requested_model,
        started_at=datetime.fromtimestamp(zero / 1e9, UTC),
        duration_ms=max(max(node.span.end_ns for node in nodes) - zero, 0) / 1e6 if zero else 0,
        complete=_has_root(trace, nodes),
        input=said.input,
        output=said.output,
        system_prompt=said.system_prompt,
        history=said.history,
        conversation=said.conversation,
        ended_on_tool_call=said.ended_on_tool_call,
        error=_error(closing, said.answered_by),
        model_calls=len(models),
        input_tokens=sum(each.input for each in tokens) if tokens else None,
        output_tokens=sum(each.output for each in tokens) if tokens else None,
        cost_usd=(sum(filter(None, costs.values())) or None) if priced else None,
        steps=[steps.step(node, zero, costs.get(node)) for node in timeline],
        tool_calls=called,
        tool_definitions=list(definitions.values()),
        scores=context.scores(trace, nodes),
        response_ids=[node.id for node in models if node.id],
        attributes=attributes,
        content_hint=content_hint([*agents, *activity]) if silent else None,
    )


def _start(node: Node) -> int:
    return node.span.start_ns


def _has_root(trace: Trace, nodes: list[Node]) -> bool:
    """A trial's parent is the runner's, and is never exported."""
    return trace.trace_id.startswith(TRIAL_TRACE_PREFIX) or any(
        node.span.is_root for node in nodes if not node.parent
    )


def _agent_name(agents: list[Node]) -> str | None:
    """A name that was given comes before one taken from a span's name."""
    for node in agents:
        if node.name and (
            "gen_ai.agent.name" in node.span.attributes or "agent.name" in node.span.attributes
        ):
            return node.name
    return next((node.name for node in agents if node.name), None)


def _error(closing: list[Node], answered_by: Node | None) -> str | None:
    """Of the root, or of an agent that made the last call, unless one above it went on to answer."""
    for node in closing:
        if node.error and (
            node.kind == "agent" or (not node.parent and (node.kind == "other" or node.span.is_root))
        ):
            return node.error
        if node is answered_by and node.kind == "agent" and node.reply and node.reply.text:
            break
    return None
