"""The load-test agent, as an MCP client. Its model is a script."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from opentelemetry import trace

import tracegrade
from tracegrade.demo import scripted_model

SYSTEM = "You analyse load tests. Read the record and its metrics, then name the bottleneck."
REAL_SERVER = [sys.executable, str(Path(__file__).with_name("metrics_server.py"))]
# `tracegrade mcp` passes calls through, except in a trial whose case has a recording or faults.
SERVER = StdioServerParameters(command=sys.executable, args=["-m", "tracegrade", "mcp", "--", *REAL_SERVER])

tracegrade.setup("loadtest-analyst")
complete = tracegrade.model(scripted_model.complete)


@tracegrade.tool
def save_report(record_id: str, bottleneck: str) -> dict:
    path = Path(f"{record_id}.json")
    path.write_text(json.dumps({"record_id": record_id, "bottleneck": bottleneck}), encoding="utf-8")
    return {"saved": path.name}


async def call_mcp(client: Client, name: str, arguments: dict):
    """A plain OpenTelemetry span, as an agent in any language would write it."""
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
    }
    with trace.get_tracer(__name__).start_as_current_span(
        f"execute_tool {name}", None, attributes=attributes
    ) as span:
        result = await client.call_tool(name, arguments)
        text = result.content[0].text
        span.set_attribute("gen_ai.tool.call.result", text)
        if result.is_error:
            span.set_status(trace.StatusCode.ERROR, text)
            return {"error": text}
        return result.structured_content


@tracegrade.agent("analyst")
async def analyse(question: str, client: Client) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        reply = complete(os.environ.get("MODEL", "scripted-large"), messages)["choices"][0]["message"]
        if "tool_calls" not in reply:
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            result = (
                save_report(**arguments) if name == "save_report" else await call_mcp(client, name, arguments)
            )
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


async def answer(question: str) -> str:
    async with Client(SERVER) as client:
        return await analyse(question, client)


if __name__ == "__main__":
    print(asyncio.run(answer(sys.stdin.read().strip())))
