"""A stand-in for your agent, with no model in it, so that the starter suite runs as it is."""

import re

import tracegrade

tracegrade.setup(service="example-agent")


@tracegrade.tool
def get_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped"}


@tracegrade.agent
def answer(question: str) -> str:
    if not (order_id := re.search(r"[A-Z]-\d+", question)):
        return "Which order do you mean?"
    try:
        return f"Order {order_id[0]} has {get_order(order_id[0])['status']}."
    except TimeoutError:
        return "I could not reach the order system. Please try again later."
