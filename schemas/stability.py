"""How an agent's scores hold up over time."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tracegrade.schemas.base import Model, Typed

MIN_SCORES = 10


class StabilityConfig(Typed):
    window: int = Field(default=100, ge=MIN_SCORES, le=100_000)
    """How many of the latest scores are looked at."""


class Arrival(Model):
    """A version or model that is new in the window, or took over in its second half."""

    kind: Literal["version", "model"]
    name: str
    previous: str | None = None
    first_seen: datetime


class Stability(Model):
    """The latest scores of one production agent or task type. With fewer than ten, the figures are null."""

    source: Literal["production", "trials"] = "production"
    name: str = ""
    n: int
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    cv: float | None = None
    """The standard deviation over the mean."""
    first_half: float | None = None
    second_half: float | None = None
    change: float | None = None
    """The second half's mean against the first's, as a share of the first's."""
    trend: Literal["improving", "stable", "declining", "insufficient_data"] = "insufficient_data"
    p_value: float | None = None
    exceeds_noise: bool = False
    decline: bool = False
    """Declining, by more than noise."""
    arrived: list[Arrival] = []
    scores: list[float] = []
    """Oldest first."""
