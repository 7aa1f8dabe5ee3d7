"""A small agent on the real decorators, whose model follows a script."""

import json
from contextlib import suppress

import tracegrade

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
DECLARED = [
    {"type": "function", "function": {"name": "get_order", "parameters": ORDER}},
    {"type": "function", "function": {"name": "refund", "parameters": ORDER}},
]


def shop(*moves, world=None):
    """A move is a `(tool, arguments)` call, an answer, a whole reply, or an exception from the model.

    `world` maps a tool to what it returns or raises. With none, the live tools are off.
    """

    def live(name, **arguments):
        if world is None:
            raise SystemExit(f"{name} ran live")
        if isinstance(world[name], Exception):
            raise world[name]
        return world[name]

    @tracegrade.model("scripted")
    def complete(messages, tools, move):
        if isinstance(move, Exception):
            raise move
        if isinstance(move, tuple):
            function = {"name": move[0], "arguments": json.dumps(move[1])}
            return {"tool_calls": [{"id": f"call-{len(messages)}", "function": function}]}
        return move

    @tracegrade.agent("clerk", version="1")
    def agent(question):
        messages = [{"role": "user", "content": question}]
        for move in moves:
            reply = complete(messages, DECLARED, move)
            if not isinstance(move, tuple):
                return reply
            result = {}  # what the model is told of a tool that raised
            with suppress(Exception):
                result = tracegrade.tool(move[0])(lambda name=move[0], **kw: live(name, **kw))(**move[1])
            answer = {"role": "tool", "tool_call_id": f"call-{len(messages)}", "content": json.dumps(result)}
            messages += [{"role": "assistant", **reply}, answer]

    def ask(question="Refund order A1"):
        with suppress(ConnectionError):
            agent(question)

    return ask
