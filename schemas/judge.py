"""How the judge is reached, what it is asked, and how far it is trusted."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from tracegrade.schemas.base import Model, Typed

ReadyRubric = Literal["task_completed", "grounded", "follows_policy", "tone"]
Trust = Literal["trusted", "distrusted", "uncalibrated"]


class TrustConfig(Typed):
    """What a judge version must show before it is trusted."""

    agreement: float = Field(default=0.85, ge=0, le=1)
    kappa: float = Field(default=0.6, gt=0, le=1)
    labels: int = Field(default=30, ge=2)
    of_each: int = Field(default=5, ge=1)
    """The labels must hold this many passes and this many failures."""


class JudgeConfig(Typed):
    model: str = Field(min_length=1)
    base_url: str | None = Field(default=None, pattern="^https?://")
    """Any OpenAI-compatible endpoint. Default: OPENAI_BASE_URL, else OpenAI."""
    api_key_env: str = "OPENAI_API_KEY"
    """The name of the environment variable that holds the key."""
    parameters: dict[str, JsonValue] = {}
    """Added to each request, such as `max_tokens`. `temperature` is 0 unless set here."""
    max_chars: int = Field(default=60_000, ge=1000)
    """The most trace text in one request."""
    timeout: float = Field(default=60, gt=0)
    """Seconds for one attempt."""
    retries: int = Field(default=2, ge=0)
    concurrency: int = Field(default=4, ge=1)
    requests_per_minute: float | None = Field(default=None, gt=0)
    daily_calls: int = Field(default=1000, ge=0)
    """Paid calls on production runs in one UTC day."""
    daily_budget_usd: float | None = Field(default=None, ge=0)
    trust: TrustConfig = Field(default_factory=TrustConfig)
    calibration: str | None = None
    """A file from `calibrate --save`, for machines whose store has no labels, such as CI."""


class RubricScoring(Typed):
    """The reply's fields. They are fixed, but the scores may have another range."""

    process_score: str = "0-100"
    result_score: str = "0-100"
    is_false_positive: Literal["boolean"] = "boolean"
    reasons: Any = {"type": "array", "items": "string"}

    @field_validator("process_score", "result_score")
    @classmethod
    def _is_range(cls, text: str) -> str:
        low, _, high = (part.strip() for part in text.partition("-"))
        if not (low.isdecimal() and high.isdecimal() and int(low) < int(high)):
            raise ValueError("expected a range from low to high, such as 0-100")
        return f"{int(low)}-{int(high)}"

    def range(self, score: str) -> tuple[int, int]:
        low, high = getattr(self, score).split("-")
        return int(low), int(high)


class Rubric(Typed):
    use: list[ReadyRubric] = []
    """Ready rubrics. `rubric: grounded` is short for `rubric: {use: [grounded]}`."""
    observation_points: list[str] = []
    """What the judge should check, in your own words."""
    conversation: bool = False
    """Show the judge the conversation's earlier turns too."""
    points: float = Field(default=100, ge=0, le=100)
    """The most that this rubric can cost."""
    scoring: RubricScoring = Field(default_factory=RubricScoring)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"use": value} if isinstance(value, str | list) else value

    @field_validator("use", "observation_points", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not (self.use or self.observation_points):
            raise ValueError("a rubric needs `observation_points`, or a ready rubric in `use`")
        return self


class ReportComparison(Typed):
    key_judgements: list[str] = []
    """The conclusions that must match the baseline's. Default: its main conclusions."""


class JudgeSummary(Model):
    """The judge's part in an experiment, apart from the agent's."""

    model: str
    trust: Trust
    """That of the least trusted version."""
    versions: dict[str, Trust] = {}
    judgements: int = 0
    unscored: int = 0
    truncated: int = 0
    cost_usd: float | None = None


class Pair(Model):
    """What a person and the judge said of one run. True is a pass."""

    id: str
    human: bool
    judge: bool
    human_reason: str = ""
    judge_reason: str = ""


class Confusion(Model):
    both_pass: int = 0
    both_fail: int = 0
    missed: int = 0
    """The person failed it and the judge passed it."""
    false_alarms: int = 0
    """The person passed it and the judge failed it."""


class Calibration(Model):
    """One judge version against people. A figure with no evidence is null."""

    judge_version: str | None = None
    model: str | None = None
    kind: Literal["rubric", "report"] | None = None
    last_used: datetime | None = None
    n: int = 0
    agreement: float | None = None
    agreement_interval: tuple[float, float] | None = None
    """95%, Wilson."""
    kappa: float | None = None
    confusion: Confusion = Field(default_factory=Confusion)
    precision: float | None = None
    """Of the runs that the judge failed, the share that people failed."""
    recall: float | None = None
    """Of the runs that people failed, the share that the judge failed."""
    unscored: int = 0
    """Labelled runs on which the judge gave no usable answer. They are not in `n`."""
    trusted: bool = False
    trust: Trust = "uncalibrated"
    why_not: list[str] = []
    disagreements: list[Pair] = []


class SavedCalibration(Model):
    """What `calibrate --save` writes."""

    format: Literal[1] = 1
    versions: list[Calibration]
