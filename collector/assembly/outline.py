"""Which spans a run's story runs through."""

from msgspec import Struct

from tracegrade.collector.assembly import duplicates, tree
from tracegrade.collector.assembly.tree import Node
from tracegrade.schemas.span import Trace


class Outline(Struct):
    nodes: list[Node]
    """Parents before children. The other lists are in start order."""
    timeline: list[Node]
    agents: list[Node]
    models: list[Node]
    activity: list[Node]
    """Model and tool calls, each once."""
    main: list[Node]
    """Those of the agent that faces the user."""
    opening: list[Node]
    """From the root down to that agent's first model call."""
    closing: list[Node]
    """And to its last."""


def outline(trace: Trace) -> Outline | None:
    """None when there is no agent or model activity. A tool server's own trace is none."""
    nodes = tree.build(trace)
    duplicates.merge_nested(nodes)
    timeline = sorted(nodes, key=lambda node: node.span.start_ns)
    models = duplicates.merge_siblings([node for node in timeline if node.kind == "model"])
    tools = duplicates.merge_siblings([node for node in timeline if node.kind == "tool"])
    agents = [node for node in timeline if node.kind == "agent"]
    if not (models or agents or any(node.span.parent_id for node in tools)):
        return None
    activity = [node for node in timeline if node.kind in ("model", "tool")]
    main = _main_line(activity, agents)
    ends = [node for node in main if node.kind == "model"] or main or agents or activity
    opening, closing = ends[0].lineage(), ends[-1].lineage()
    if agents and not agents[0].in_tool and not any(node.kind == "agent" for node in opening):
        cut_off = agents[0].lineage()  # from its calls, by a parent that never came
        opening, closing = cut_off + opening, cut_off + closing
    return Outline(nodes, timeline, agents, models, activity, main, opening, closing)


def _main_line(activity: list[Node], agents: list[Node]) -> list[Node]:
    """Not the calls within a tool, nor side calls beside the agent, such as one that titles the chat."""
    outer = [node for node in activity if not node.in_tool]
    inside = [node for node in outer if node.in_agent]
    if any(node.kind == "model" for node in inside):
        return inside
    if agents and agents[0].in_tool and not any(node.kind == "model" for node in outer):
        return [node for node in activity if node.owner is agents[0]]  # an agent served as a tool
    return outer
