"""How to start an agent."""

from tracegrade.schemas.base import Typed


class Agent(Typed):
    command: str | None = None
