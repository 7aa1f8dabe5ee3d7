"""Four production runs whose figures can be worked out by hand."""

from support.spans import agent, chat, tool
from tracegrade.collector import intake
from tracegrade.collector.batch import Batch
from tracegrade.collector.redaction import Redactor
from tracegrade.evaluators.online.worker import drain
from tracegrade.schemas.config import Config
from tracegrade.store import records

START = 1_800_000_000
ODD = "客服\\' OR 1=1 -- $x"
GOOD, BROKEN, LEAKY, RECOVERED = (digit * 32 for digit in "abcd")
CONFIG = {"prices": {"small": {"input": 1000, "output": 2000}}}


def trace(trace_id, start=0, seconds=1, reply="It has shipped.", calls=(), model="small", service="shop"):
    """One model call of 100 and 10 tokens, which on `small` costs $0.12. Each call takes half a second."""
    root = agent(start=start, end=start + seconds, given="Where is my order?", reply=reply, name="agent")
    spans = [
        root,
        chat(root, start + 0.125, tokens=(100, 10), extra={"gen_ai.request.model": model}, name="chat"),
    ]
    for number, (name, result) in enumerate(calls):
        spans.append(tool(root, start + 0.25 + number, name, {"order": 1}, result, name=name))
    for number, span in enumerate(spans, 1):
        span.trace_id, span.span_id, span.parent_id = trace_id, f"{number:016}", f"{1:016}" * (number > 1)
        span.resource = {
            "service.name": service,
            "service.version": "v1",
            "deployment.environment.name": "prod",
        }
    return spans


def four_runs():
    retried = [("get_order", "Error: busy"), ("get_order", "shipped")]
    return [
        *trace(GOOD, 0, 1, calls=[("get_order", "shipped")]),
        *trace(BROKEN, 10, 2, "Sorry, the refund failed.", [("refund", "Error: timeout")]),
        *trace(LEAKY, 70, 4, "Use sk-proj-" + "Zq3xV9mK2pL8wR5tY7uB4nC6" * 2),
        *trace(RECOVERED, 80, 8, calls=retried, model="unpriced", service=ODD),
    ]


def score(store, spans):
    config = Config.model_validate(CONFIG)
    records.append(store, intake.records(Batch(spans), Redactor(config.redaction), whole=True))
    drain(store, config)
