"""When a tool's result is an error, although nothing was raised."""

import re
from fnmatch import fnmatchcase
from typing import Any

from tracegrade.collector.dialects.messages import shown
from tracegrade.collector.dialects.values import written
from tracegrade.schemas.patterns import regex
from tracegrade.schemas.tools import Tools

# Matched against the start of the text alone. "Error rate: 2%" and "错误率" report on errors, and are none.
_OPENING = re.compile(
    r"\s*((tool |mcp )?error\b(?![ -](rate|ratio|count|budget|log)s?\b)|(?-i:[\w.]*(Error|Exception)):"
    r"|an error occurred|traceback \(most recent|(错误|錯誤|出错|出错了|失败|异常)\s*[:：])",
    re.IGNORECASE,
)
_OPENING_LENGTH = 80
_RETRY = "Fix the errors and try again."  # how pydantic-ai refuses a call


def failure(name: str, result: Any, flagged: bool, tools: Tools | None) -> str | None:
    """The error's text, if the result is one."""
    if isinstance(result, dict) and (result.get("isError") is True or result.get("is_error") is True):
        flagged, result = True, shown(result.get("content") or result)
    for pattern, rule in tools.errors.items() if tools else ():
        if fnmatchcase(name, pattern):
            text = written(result)
            return (text or "failed") if rule is not False and (flagged or regex(rule).search(text)) else None
    if isinstance(result, dict):
        error = result.get("error") or (result.get("status") == "error" and result.get("error_message"))
        if isinstance(error, dict):
            error = error.get("message") or error
        if error:
            return written(result.get("message") or result if error is True else error)
    elif isinstance(result, str) and (_OPENING.match(result[:_OPENING_LENGTH]) or result.endswith(_RETRY)):
        return result
    return (written(result) if result else "failed") if flagged else None
