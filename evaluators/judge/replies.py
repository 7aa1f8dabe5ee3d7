"""Reading what a model wrote."""

import json
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tracegrade.evaluators.graders.grader import Unscored

MOST_BRACES = 200  # each is tried as the start of an object; the limit keeps that linear

# NaN passes any minimum and maximum. Read as text, it fails the schema.
_DECODER = json.JSONDecoder(parse_constant=str, strict=False)


def read(text: str, schema: dict[str, Any]) -> dict[str, Any]:
    """The one object in the text that answers the schema, with prose or a code fence around it or not."""
    fields = schema["properties"]
    if text.lstrip().startswith("<think>"):  # a reasoning model's drafts are not its answer
        text = text.partition("</think>")[2]
    found = [{key: item[key] for key in fields if key in item} for item in _objects(text)]
    if not (answers := [answer for answer in found if answer]):
        raise Unscored(f"the judge's reply is unreadable: {text.strip()[:120]!r}")
    if any(answer != answers[0] for answer in answers):  # one may be quoted from the trace
        raise Unscored("the judge's reply holds several different answers")
    if error := best_match(Draft202012Validator(schema).iter_errors(answers[0])):
        place = "".join(f"{part}: " for part in error.absolute_path)
        raise Unscored(f"the judge's reply breaks the schema: {place}{error.message[:120]}")
    # JSON can spell half a surrogate pair, which nothing downstream could store.
    reply: dict[str, Any] = json.loads(json.dumps(answers[0], ensure_ascii=False).encode(errors="replace"))
    if "total_deduction" in reply:
        reply["total_deduction"] = sum(item["points"] for item in reply["deductions"])
    return reply


def _objects(text: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    end = 0
    for _ in range(MOST_BRACES):
        if (start := text.find("{", end)) < 0:
            return found
        try:
            item, end = _DECODER.raw_decode(text, start)
            found.append(item)
        except (ValueError, RecursionError):
            end = start + 1
    return []
