"""Failed production runs with one cause."""

from datetime import datetime
from typing import Literal

from tracegrade.schemas.base import Model
from tracegrade.schemas.verdict import Dimension

Status = Literal["open", "promoted", "graduated", "dismissed"]
Action = Literal["opened", "promoted", "graduated", "dismissed", "reopened"]


class Cause(Model):
    id: str
    title: str
    service: str
    grader: str
    dimension: Dimension
    tool: str = ""
    error: str = ""
    """With ids and numbers masked."""
    specific: bool = True
    """False for feedback, the judge and review, which are told apart by `path` and `prompt` instead."""
    path: list[str] = []
    prompt: str = ""


class AuditEntry(Model):
    at: datetime
    action: Action
    actor: str = ""
    note: str = ""
    suite: str = ""
    case: str = ""


class BadCase(Cause):
    status: Status = "open"
    regression: bool = False
    """It came back after its case graduated."""
    count: int
    first_seen: datetime
    last_seen: datetime
    trace_ids: list[str] = []
    """Examples, newest first."""
    severity: Literal["critical", "major", "minor"] = "major"
    trend: Literal["rising", "steady", "falling"] = "steady"
    daily: list[int] = []
    """Runs in each of the last 14 days, oldest first."""
    versions: list[str] = []
    audit: list[AuditEntry] = []
