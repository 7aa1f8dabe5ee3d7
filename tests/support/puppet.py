"""An agent that runs its prompt as Python, and exports what happened. It needs no SDK, so it starts fast."""

import json
import os
import socket
import sys
import time


class Puppet:
    def __init__(self, traceparent=None, **attributes):
        self.trace_id, self.parent = (
            traceparent.split("-")[1:3] if traceparent else (os.urandom(16).hex(), "")
        )
        self.root, self.started, self.spans = os.urandom(8).hex(), time.time_ns(), []
        self.attributes = {"gen_ai.operation.name": "invoke_agent", **attributes}

    def tool(self, name, result="ok", **arguments):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        self.spans.append(self._span(attributes))
        return self

    def think(self, tokens, model="gpt-4o-mini", **request):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.output_tokens": 0,
        }
        self.spans.append(self._span(attributes | {f"gen_ai.request.{k}": v for k, v in request.items()}))
        return self

    def say(self, text):
        message = {"role": "assistant", "parts": [{"type": "text", "content": text}]}
        self.attributes["gen_ai.output.messages"] = json.dumps([message])
        return self

    def request(self):
        root = self._span(self.attributes)
        root |= {"spanId": self.root, "parentSpanId": self.parent, "startTimeUnixNano": self.started}
        return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [root, *self.spans]}]}]})

    def export(self, endpoint):
        """By hand, since importing http.client would take most of the puppet's time."""
        (host, port), body = endpoint.removeprefix("http://").split(":"), self.request()
        head = f"host: {host}:{port}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            assert connection.makefile("rb").readline().split()[1] == b"200"

    def _span(self, attributes):
        kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
        return {
            "traceId": self.trace_id,
            "spanId": os.urandom(8).hex(),
            "parentSpanId": self.root,
            "name": attributes["gen_ai.operation.name"],
            "startTimeUnixNano": time.time_ns(),
            "endTimeUnixNano": time.time_ns(),
            "attributes": [{"key": k, "value": {kinds[type(v)]: v}} for k, v in attributes.items()],
        }


if __name__ == "__main__":
    env = os.environ
    me = Puppet(None if "OWN_TRACE" in env else env["TRACEPARENT"])
    names = {"tool": me.tool, "think": me.think, "say": me.say, "trial": int(env["TRACEGRADE_TRIAL"])}
    try:
        exec(sys.stdin.read(), globals() | names)
    finally:
        me.export(env["OTEL_EXPORTER_OTLP_ENDPOINT"])
