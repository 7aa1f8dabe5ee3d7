"""The tools that a model was offered. A list that cannot be read in full is no list."""

from functools import lru_cache
from typing import Any

from tracegrade.collector.dialects.values import first, label, mapping, parsed, plain
from tracegrade.schemas.run import ToolDefinition

_SCHEMA = ("parameters", "inputSchema", "input_schema", "parameters_json_schema")


def definitions(value: Any) -> tuple[ToolDefinition, ...]:
    if not value:
        return ()
    if isinstance(value, str):
        return _remembered(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return _remembered(f"[{','.join(value)}]")
    return _read(value)


@lru_cache(maxsize=128)
def _remembered(text: str) -> tuple[ToolDefinition, ...]:
    """An agent sends the same list with every call."""
    return _read(parsed(text))


def _read(value: Any) -> tuple[ToolDefinition, ...]:
    found = []
    for item in map(mapping, value if isinstance(value, list) else ()):
        group = item.get("function_declarations")
        for tool in map(mapping, group if isinstance(group, list) else [item.get("function", item)]):
            if not (name := label(tool.get("name"))):
                return ()
            description = label(tool.get("description")) or ""
            found.append(ToolDefinition(name=name, description=description, parameters=_schema(tool)))
    return tuple(found)


def _schema(tool: dict[str, Any]) -> dict[str, Any] | None:
    schema = mapping(first(tool, *_SCHEMA))
    schema = plain(schema.get("json", schema))
    # Gemini's own schemas spell their types in capitals, and are not JSON Schema.
    return (
        schema if isinstance(schema, dict) and schema and schema.get("type", "object") == "object" else None
    )
