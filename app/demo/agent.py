"""An agent that finds the bottleneck in a load test. It has a bug, which the demo finds."""

import json
import os
from typing import Any

import tracegrade
from tracegrade.demo import records, scripted_model

VERSION = "1.0"
SYSTEM = "You analyse load tests. Read the record and its metrics, then name the bottleneck."
TOOLS = {tool.__name__: tracegrade.tool(tool) for tool in (records.get_test, records.get_metrics)}

tracegrade.setup("loadtest-analyst", version=VERSION, environment="production")
complete = tracegrade.model(scripted_model.complete)


@tracegrade.agent("analyst", version=VERSION)
def analyse(question: str, history: list[dict[str, Any]] | None = None) -> str:
    messages = [
        {"role": "system", "content": SYSTEM},
        *(history or []),
        {"role": "user", "content": question},
    ]
    while True:
        reply = complete(os.environ.get("MODEL", "scripted-large"), messages)["choices"][0]["message"]
        if "tool_calls" not in reply:
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = run_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def run_tool(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return TOOLS[name](**arguments)
    except Exception:
        return {}
