"""A run that a person approved, and how another run lines up against it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import field_validator

from tracegrade.schemas.base import Model

FORMAT = 1
StepStatus = Literal["same", "missing", "extra", "misplaced", "different"]


class BaselineStep(Model):
    """A tool call as it was made. It is normalized when compared, so a suite's `tools` may change later."""

    name: str
    arguments: dict[str, Any] | None = {}
    """Null when they were not captured."""
    error: bool = False
    batch: int | None = None
    """Shared by parallel calls."""
    span_id: str = ""


class Baseline(Model):
    format: int = FORMAT
    case: str
    trace_id: str
    approved_by: str
    approved_at: datetime

    prompt: list[str] = []
    """The case's prompt at the time, a turn an item."""
    model: str | None = None
    tool_definitions: dict[str, str] = {}
    """A hash of each."""

    steps: list[BaselineStep] = []
    answer: str | None = None
    files: list[str] = []
    """What the run left in its workspace."""
    started_at: datetime
    duration_ms: float = 0
    model_calls: int = 0
    tokens: int | None = None
    cost_usd: float | None = None

    @field_validator("format")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > FORMAT:
            raise ValueError(f"format {version} was written by a newer tracegrade; upgrade to read it")
        return version


class AlignedStep(Model):
    status: StepStatus
    """`different`: the same tool with other arguments. A misplaced step is shown where the run made it."""
    baseline: BaselineStep | None = None
    run: BaselineStep | None = None
    write: bool = False


class Alignment(Model):
    steps: list[AlignedStep] = []
    first_divergence: int | None = None
    """The index in `steps` at which the paths part; null when the paths agree."""
