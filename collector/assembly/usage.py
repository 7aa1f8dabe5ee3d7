"""Tokens and cost, counted once although parents repeat their children's."""

from msgspec import Struct

from tracegrade.collector import pricing
from tracegrade.collector.assembly.tree import Node
from tracegrade.collector.dialects.facts import Usage
from tracegrade.schemas.tools import Price


class _Below(Struct):
    """What the spans under one span add up to."""

    input: int = 0
    output: int = 0
    cached: int = 0
    calls: bool = False
    gaps: bool = False
    """A model call reported no usage, and no parent made up for it."""
    model: str | None = None


def count_once(nodes: list[Node]) -> bool:
    """Leaves on a parent only the usage that its model calls did not report. False when some is still unknown."""
    models = [node for node in nodes if node.kind == "model"]
    if models and all(node.usage or node.error for node in models):
        for node in nodes:
            if node.kind != "model":
                node.usage = None
        return True
    below: dict[Node | None, _Below] = {}
    for node in reversed(nodes):
        own = below.pop(node, None) or _Below()
        if node.kind == "model" or node.duplicate:
            own.calls = True
            own.gaps |= not (node.usage or node.error or node.duplicate)
            own.model = node.model or node.requested_model or own.model
        elif total := node.usage:
            rest = Usage(max(total.input - own.input, 0), max(total.output - own.output, 0))
            rest.cached = min(max(total.cached - own.cached, 0), rest.input)
            node.usage = rest if (own.gaps or not own.calls) and (rest.input or rest.output) else None
            node.model = node.model or own.model
            own.gaps &= node.usage is None
        if usage := node.usage:
            own.input, own.output, own.cached = (
                own.input + usage.input,
                own.output + usage.output,
                own.cached + usage.cached,
            )
        up = below.setdefault(node.parent, _Below())
        up.input, up.output, up.cached = up.input + own.input, up.output + own.output, up.cached + own.cached
        up.calls, up.gaps, up.model = up.calls or own.calls, up.gaps or own.gaps, up.model or own.model
    return not below[None].gaps


def cost(node: Node, usage: Usage, prices: dict[str, Price] | None) -> float | None:
    """The user's rates come first, then the list's, then what the span itself reports."""
    names = [node.model, node.requested_model]
    if prices and node.requested_model and pricing.own_price(node.requested_model, prices):
        names = names if node.model and pricing.own_price(node.model, prices) else names[1:]
    for name in names:
        found = pricing.cost(name, usage.input, usage.output, usage.cached, prices, usage.cache_written)
        if found is not None:
            return found
    return node.reported_cost if node.reported_cost and 0 < node.reported_cost < 1e6 else None
