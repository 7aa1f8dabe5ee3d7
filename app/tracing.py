"""Decorators that give an uninstrumented agent standard GenAI spans, and its tools replay."""

import inspect
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, TypeVar, cast, overload

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic_core import to_jsonable_python

from tracegrade import replies
from tracegrade.exporting import setup
from tracegrade.replay import reviving
from tracegrade.replay.player import Player, Reply

__all__ = ["agent", "model", "setup", "tool", "turn"]

F = TypeVar("F", bound=Callable[..., Any])

_CONTENT = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
)
_tracer = trace.get_tracer("tracegrade")
_tools: set[str] = set()


@dataclass
class Turn:
    session_id: str | None = None
    user_id: str | None = None
    traceparent: str | None = None
    trace_id: str | None = None
    """Set once the agent starts. Feedback is posted against it."""


_turn: ContextVar[Turn | None] = ContextVar("tracegrade.turn", default=None)


@contextmanager
def turn(
    *, session_id: str | None = None, user_id: str | None = None, traceparent: str | None = None
) -> Iterator[Turn]:
    """Say whose conversation the agent call inside belongs to, and learn its trace id."""
    current = Turn(session_id, user_id, traceparent)
    token = _turn.set(current)
    try:
        yield current
    finally:
        _turn.reset(token)


@overload
def agent(function: F, /) -> F: ...
@overload
def agent(name: str | None = None, *, version: str | None = None) -> Callable[[F], F]: ...
def agent(name: Any = None, *, version: str | None = None) -> Any:
    """Trace the function that takes the user's words (or messages) and returns the answer."""
    return _decorator(name, partial(_agent, version=version))


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(name: str | None = None) -> Callable[[F], F]: ...
def tool(name: Any = None) -> Any:
    """Trace a tool. In a trial it answers from the case's recording, and suffers the case's faults."""
    _tools.add(str(name))
    Player.find()
    return _decorator(name, _tool)


@overload
def model(function: F, /) -> F: ...
@overload
def model(name: str | None = None, *, provider: str | None = None) -> Callable[[F], F]: ...
def model(name: Any = None, *, provider: str | None = None) -> Any:
    """Trace a function that calls a model, and returns an OpenAI or Anthropic reply, or text."""
    return _decorator(name, partial(_model, provider=provider))


@dataclass
class _Call:
    function: Callable[..., Any]
    name: str | None
    arguments: dict[str, Any]
    live: bool = field(default=True, init=False)
    result: Any = field(default=None, init=False)


def _decorator(name: Any, around: Callable[[_Call], AbstractContextManager[None]]) -> Any:
    if callable(name):
        return _decorator(None, around)(name)

    def decorate(function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} is a generator: decorate a function that returns the whole")
        signature = inspect.signature(function)

        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, name, _arguments(signature, args, kwargs))
            with around(call):
                if call.live:
                    call.result = function(*args, **kwargs)
            return call.result

        @wraps(function)
        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, name, _arguments(signature, args, kwargs))
            with around(call):
                if call.live:
                    call.result = await function(*args, **kwargs)
            return call.result

        return cast(F, async_wrapper if inspect.iscoroutinefunction(function) else wrapper)

    return decorate


@contextmanager
def _agent(call: _Call, version: str | None) -> Iterator[None]:
    name, current = call.name or call.function.__name__, _turn.get() or Turn()
    with _span("invoke_agent", name) as span:
        current.trace_id = _trace_id(span)
        if _tools:
            Player.find(current.trace_id)
        given = [value for value in call.arguments.values() if isinstance(value, str | list | dict)]
        attributes = {
            "gen_ai.agent.name": name,
            "gen_ai.agent.version": version,
            "gen_ai.conversation.id": current.session_id and str(current.session_id),
            "user.id": current.user_id and str(current.user_id),
            "gen_ai.input.messages": replies.messages(given[0]) if given else None,
        }
        _set(span, attributes)
        yield
        with suppress(Exception):  # tracing must not break the agent
            answer = replies.response(_json(call.result)).get("gen_ai.output.messages")
            _set(span, {"gen_ai.output.messages": answer})


@contextmanager
def _tool(call: _Call) -> Iterator[None]:
    name = call.name or call.function.__name__
    with _span("execute_tool", name) as span:
        _set(span, {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": call.arguments})
        player = Player.find(_trace_id(span))
        reply = player.answer(name, call.arguments, _defaults(call.function)) if player else Reply(live=True)
        if reply.error is not None:
            if reply.result is None:
                raise reviving.exception(reply.error)
            span.set_status(trace.StatusCode.ERROR, reply.error)
        call.live, call.result = reply.live, reply.result
        yield
        if reply.fault or not reply.live:
            call.result = reviving.result(call.function, reply.spoiled(_json(call.result)))
        _set(span, {"gen_ai.tool.call.result": "null" if call.result is None else _json(call.result)})


@contextmanager
def _model(call: _Call, provider: str | None) -> Iterator[None]:
    name = str(call.arguments.get("model") or call.name or _defaults(call.function).get("model") or "")
    with _span("chat", name, trace.SpanKind.CLIENT) as span:
        _set(span, {"gen_ai.request.model": name or None, "gen_ai.provider.name": provider})
        with suppress(Exception):
            _set(span, replies.request(call.arguments))
        yield
        with suppress(Exception):
            _set(span, replies.response(_json(call.result)))


@contextmanager
def _span(operation: str, name: str, kind: trace.SpanKind = trace.SpanKind.INTERNAL) -> Iterator[trace.Span]:
    attributes = {"gen_ai.operation.name": operation}
    with _tracer.start_as_current_span(f"{operation} {name}".strip(), _parent(), kind, attributes) as span:
        try:
            yield span
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            raise


def _parent() -> Context | None:
    """A span that is under way comes first; then the caller's trace context."""
    header = (_turn.get() or Turn()).traceparent or os.environ.get("TRACEPARENT")
    if not header or trace.get_current_span().get_span_context().is_valid:
        return None
    carrier = {"traceparent": header, "tracestate": os.environ.get("TRACESTATE", "")}
    return TraceContextTextMapPropagator().extract(carrier)


def _trace_id(span: trace.Span) -> str:
    return trace.format_trace_id(span.get_span_context().trace_id)


def _set(span: trace.Span, attributes: dict[str, Any]) -> None:
    capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
    for key, value in attributes.items():
        if value is not None and not (key in _CONTENT and capture in ("false", "no_content")):
            as_is = isinstance(value, str | tuple) or key.startswith("gen_ai.usage.")
            span.set_attribute(key, value if as_is else json.dumps(value, ensure_ascii=False))


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """What the caller passed, as JSON, without what no model could have: `self`, a context, a connection."""
    try:
        passed = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:  # the call itself is about to say so
        passed = kwargs
    found: dict[str, Any] = {}
    for name, value in passed.items():
        spread = (
            name in signature.parameters and signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        )
        for key, each in value.items() if spread else [(name, value)]:
            if key not in ("self", "cls") and "Context" not in type(each).__name__:
                plain = _json(each, fallback=lambda _: None)
                if plain is not None or each is None:
                    found[key] = plain
    return found


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: _json(p.default, lambda _: None) for p in parameters if p.default is not p.empty}


def _json(value: Any, fallback: Callable[[Any], Any] = str) -> Any:
    if isinstance(value, Iterator):  # reading it would leave nothing for the agent
        return None
    try:
        return to_jsonable_python(value, fallback=fallback, bytes_mode="base64", inf_nan_mode="strings")
    except ValueError:  # it contains itself, or text that is not Unicode
        return fallback(ascii(value))
