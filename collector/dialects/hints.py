"""The setting that makes each instrumentation export content."""

from tracegrade.collector.dialects.facts import Facts

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_VERCEL = "set recordInputs and recordOutputs to true in the AI SDK's telemetry options"
_BY_SCOPE = {
    "pydantic-ai": "pass include_content=True to pydantic-ai's InstrumentationSettings",
    "gcp.vertex.agent": f"set {_CAPTURE}=SPAN_ONLY, and leave ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS unset",
    "opentelemetry.instrumentation.openai_v2": f"set {_CAPTURE}=true, and export logs as well as traces",
    "gen_ai": _VERCEL,
}
_BY_DIALECT = {
    "openinference": "unset the OPENINFERENCE_HIDE_* variables, such as OPENINFERENCE_HIDE_INPUTS",
    "openllmetry": "set TRACELOOP_TRACE_CONTENT=true",
    "vercel": _VERCEL,
    "langfuse": "set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and remove any capture_input=False",
}


def content_hint(spans: list[Facts]) -> str:
    """From a run's agent, model and tool spans, outermost first."""
    for facts in spans:
        if hint := _BY_SCOPE.get(facts.span.scope) or _BY_DIALECT.get(facts.dialect):
            return hint
    return f"set {_CAPTURE}=SPAN_ONLY"
