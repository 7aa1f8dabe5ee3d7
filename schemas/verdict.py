"""What graders, the judge and people say of a run."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from tracegrade.schemas.base import Model

Dimension = Literal["result", "process", "efficiency", "safety", "experience"]


class Deduction(Model):
    dimension: Dimension = "result"
    points: float = Field(ge=0, allow_inf_nan=False)
    reason: str
    grader: str = ""
    span_id: str | None = None
    """The step that shows it."""
    tool: str | None = None
    """The tool at fault. With `error`, it decides which bad case a failed run joins."""
    error: str | None = None
    """What went wrong, without what differs from run to run (ids and numbers are masked later)."""


class UnscoredResult(Model):
    """A grader that could not say: neither a pass nor a failure."""

    grader: str
    cause: str


class Judgement(Model):
    """One answer of the model judge."""

    trace_id: str
    grader: str
    judge_version: str
    """A hash of the model, prompt and schema."""
    at: datetime
    deductions: list[Deduction] = []
    unscored: str | None = None
    """Why there is no answer."""
    reply: dict[str, Any] | None = None
    truncated: bool = False
    """The trace was cut to fit the budget."""
    cost_usd: float | None = None


class Label(Model):
    """A person's decision on a run."""

    trace_id: str
    reviewer: str
    passed: bool = Field(alias="pass")
    reason: str = ""
    span_id: str | None = None
    at: datetime


class Verdict(Model):
    score: float
    passed: bool = Field(alias="pass")
    """The label's outcome if there is one, else whether the score reaches the pass mark."""
    deductions: list[Deduction] = []
    unscored: list[UnscoredResult] = []
    judgements: list[Judgement] = []
    label: Label | None = None
