"""A pydantic-ai agent that exports to tracegrade. The framework and tools are real; the model is scripted."""

import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

# All that tracegrade needs. The exporter reads OTEL_EXPORTER_OTLP_ENDPOINT, by default http://localhost:4318.
provider = TracerProvider(resource=Resource.create({"service.name": "orders-agent"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))

ORDERS = {"A-100": "shipped", "A-200": "packing"}


def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Cancels the order that the user names, and has a bug: it reports success whatever the tool said."""
    newest = messages[-1].parts[-1]
    if isinstance(newest, ToolReturnPart):
        return ModelResponse([TextPart("Done, your order has been cancelled.")])
    order_id = str(getattr(newest, "content", "")).split()[-1]
    return ModelResponse([ToolCallPart("cancel_order", {"order_id": order_id})])


# To use a real model, name it instead: Agent("openai:gpt-4o-mini", ...).
agent = Agent(FunctionModel(scripted), name="orders", instructions="You manage customers' orders.")


@agent.tool_plain
def cancel_order(order_id: str) -> dict[str, str]:
    """Cancel an order that has not shipped."""
    if ORDERS.get(order_id) != "packing":
        return {"error": f"order {order_id} is {ORDERS.get(order_id, 'unknown')} and cannot be cancelled"}
    ORDERS[order_id] = "cancelled"
    return {"order_id": order_id, "status": "cancelled"}


if __name__ == "__main__":
    for question in sys.argv[1:] or ["Please cancel order A-200", "Please cancel order A-100"]:
        print(question, "->", agent.run_sync(question, conversation_id="customer-7").output)
    provider.shutdown()
