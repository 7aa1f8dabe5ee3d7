"""A trace after normalizing. Times within a run are milliseconds from its start."""

from datetime import datetime
from typing import Any, Literal

from tracegrade.schemas.base import Model
from tracegrade.schemas.verdict import Verdict

StepKind = Literal["agent", "model", "tool", "retrieval", "other"]
FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "error"]


class Message(Model):
    role: Literal["user", "assistant"]
    content: str


class Step(Model):
    span_id: str
    parent_id: str | None = None
    kind: StepKind
    name: str
    start_ms: float = 0
    duration_ms: float = 0
    error: bool = False
    error_message: str | None = None
    input: Any = None
    """A tool's arguments, or the newest message that an agent or model was given."""
    output: Any = None
    model: str | None = None
    input_tokens: int | None = None
    """Set only where they are counted, so that the steps' tokens add up to the run's."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    finish_reason: FinishReason | None = None


class ToolCall(Model):
    name: str
    arguments: dict[str, Any] = {}
    result: Any = None
    error: bool = False
    error_message: str | None = None
    span_id: str = ""
    """Its own span or, for a call rebuilt from messages, the model step that asked for it."""
    start_ms: float = 0
    duration_ms: float = 0
    batch: int | None = None
    """Shared by the calls that one model reply asked for; their order means nothing."""
    turn: int = 0
    """In a run joined from a conversation's traces, how many turns came before its own."""
    arguments_captured: bool = True
    result_captured: bool = True
    raised: bool = False
    """Its span failed with no result of its own; `result` is then only what the model was told."""


class ToolDefinition(Model):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class Score(Model):
    """A score from outside: user feedback, a reward, another evaluator."""

    name: str
    value: float | None = None
    label: str | None = None
    comment: str = ""


class Run(Model):
    trace_id: str
    service: str = ""
    agent: str | None = None
    version: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    model: str | None = None
    started_at: datetime
    duration_ms: float = 0
    complete: bool = True
    """False when the root span never came."""

    input: str | None = None
    """The user's own words; null when they were not captured."""
    output: str | None = None
    """The final answer; null when it was not captured, empty when the agent said nothing."""
    system_prompt: str | None = None
    history: list[Message] = []
    """The turns before `input`, as far as the model was shown them."""
    conversation: list[Message] = []
    """What the user and the agent said within this run, from `input` to `output`."""
    ended_on_tool_call: bool = False
    error: str | None = None
    """Why the root or the top agent span failed."""

    model_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    """Null when unknown, never 0."""

    steps: list[Step] = []
    tool_calls: list[ToolCall] = []
    tool_definitions: list[ToolDefinition] = []
    scores: dict[str, Score] = {}
    response_ids: list[str] = []
    attributes: dict[str, Any] = {}
    """Scalar attributes of the resource and of the root and top agent spans, content aside."""
    content_hint: str | None = None
    """Set when the spans carry no content: the setting that turns it on."""
    verdict: Verdict | None = None
