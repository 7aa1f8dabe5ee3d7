"""How an agent's scores hold up over time."""

from tracegrade.schemas.base import Typed


class StabilityConfig(Typed):
    window: int = 100
