"""What an agent exported. These are msgspec structs, since every span passes through them twice."""

from typing import Any

from msgspec import Struct

Attributes = dict[str, Any]

SERVER, CLIENT, CONSUMER = 2, 3, 5  # OTLP span kinds

# Trials get trace ids with this prefix, so that any collector can keep them out of production.
# W3C trace context needs only the last seven bytes to be random.
TRIAL_TRACE_PREFIX = "7e57ca5e0000"
# A resource or span with this attribute is stored but never becomes a production run.
NOT_PRODUCTION = "tracegrade.not_production"


class Event(Struct, omit_defaults=True, gc=False):
    name: str
    time_ns: int = 0
    attributes: Attributes = {}


class Span(Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    kind: int = 0
    start_ns: int = 0
    end_ns: int = 0
    error: bool = False
    status_message: str = ""
    flags: int = 0
    attributes: Attributes = {}
    events: list[Event] = []
    links: list[Attributes] = []
    resource: Attributes = {}
    scope: str = ""

    @property
    def is_root(self) -> bool:
        """No parent, or one in another process, which may never be exported here."""
        if not self.parent_id:
            return True
        if self.flags & 0x100:  # the exporter knows whether the parent is remote
            return bool(self.flags & 0x200)
        return self.kind == SERVER


class Log(Struct, omit_defaults=True, gc=False):
    """A log record that belongs to a trace. `name` is its event name, wherever it was carried."""

    trace_id: str
    span_id: str = ""
    name: str = ""
    time_ns: int = 0
    attributes: Attributes = {}
    body: Any = None


class Trace(Struct):
    """A trace's spans, each once and in any order, and its logs, each once and in arrival order."""

    trace_id: str
    spans: list[Span] = []
    logs: list[Log] = []
