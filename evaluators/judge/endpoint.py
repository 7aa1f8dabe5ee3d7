"""Calling an OpenAI-compatible endpoint: politely, within a deadline, and unseen by instrumentation."""

import json
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx2
import openai
from opentelemetry import context, trace
from pydantic import BaseModel, Field

from tracegrade.evaluators.graders.grader import Unscored
from tracegrade.schemas.judge import JudgeConfig
from tracegrade.schemas.span import TRIAL_TRACE_PREFIX

FIRST_WAIT, LONGEST_WAIT = 0.5, 60
DOWN_AFTER, DOWN_FOR = 8, 10  # after so many failed calls in a row, the rest fail at once for some seconds
LARGEST_BODY = 4 << 20


class Unreachable(Unscored):
    """The model was not reached, so asking again later may work."""


class _Busy(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        self.cause, self.retry_after = cause, retry_after


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = Field(default=None, ge=0)
    completion_tokens: int | None = Field(default=None, ge=0)


class Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None

    def text(self) -> str:
        choice = self.choices[0]
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise Unscored(f"the judge refused: {(choice.message.refusal or 'content filter')[:120]}")
        if choice.finish_reason == "length":
            raise Unscored("the judge's reply was truncated at its token limit")
        return choice.message.content or ""


@dataclass
class Endpoint:
    config: JudgeConfig

    def __post_init__(self) -> None:
        self._key = os.environ.get(self.config.api_key_env, "").strip()
        self._slots = threading.Semaphore(self.config.concurrency)
        self._lock = threading.Lock()
        self._not_before = self._down_until = 0.0
        self._failures, self._last_failure = 0, ""
        self._unsupported: set[str] = set()

    @cached_property
    def _client(self) -> openai.OpenAI:
        base_url = self.config.base_url or os.environ.get("OPENAI_BASE_URL")
        # A local server needs no key. The variable is not named, in case the key was put in its place.
        if not self._key and (not base_url or "api_key_env" in self.config.model_fields_set):
            raise Unreachable(
                "no key: set the variable that judge.api_key_env names (default OPENAI_API_KEY)"
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise Unreachable("the judge's key has characters that a header cannot carry")
        key = self._key or "none"
        return openai.OpenAI(api_key=key, base_url=base_url, timeout=self.config.timeout, max_retries=0)

    def complete(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> Completion:
        with self._slots:
            if time.monotonic() < self._down_until:
                raise Unreachable(self._last_failure)
            for attempt in range(self.config.retries + 1):
                try:
                    completion = self._attempt(messages, schema)
                    self._failures = 0
                    return completion
                except _Busy as busy:
                    self._last_failure = busy.cause
                    with self._lock:  # a rate limit holds for every thread
                        self._not_before = max(self._not_before, time.monotonic() + busy.retry_after)
                    if attempt < self.config.retries:
                        time.sleep(min(FIRST_WAIT * 2**attempt, LONGEST_WAIT))
            self._failures += 1
            if self._failures >= DOWN_AFTER:
                self._down_until = time.monotonic() + DOWN_FOR
            raise Unreachable(self._last_failure)

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                if (wait := self._not_before - time.monotonic()) <= 0:
                    gap = 60 / (self.config.requests_per_minute or float("inf"))
                    self._not_before = time.monotonic() + gap
                    return
            if wait > max(LONGEST_WAIT, 60 / (self.config.requests_per_minute or 1)):
                raise Unreachable(f"the judge is rate limited for another {wait:.0f} s")
            time.sleep(wait)

    def _attempt(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> Completion:
        self._wait_for_turn()
        strict = {
            "type": "json_schema",
            "json_schema": {"name": "judgement", "strict": True, "schema": schema},
        }
        defaults = {"temperature": 0, "response_format": strict}
        offered = {name: value for name, value in defaults.items() if name not in self._unsupported}
        try:
            body = self._post(messages, offered | self.config.parameters)
        except openai.APIStatusError as error:
            status, said = error.status_code, self._without_key(str(error.body or ""))
            cause = f"the judge answered HTTP {status}: {said[:200]}"
            if status in (408, 409, 429) or status >= 500:
                raise _Busy(cause, _retry_after(error.response.headers)) from None
            if status in (401, 403, 404):  # a new key or config will mend it
                raise Unreachable(cause) from None
            # Some models take no temperature, and some servers no schema. The reply is checked either way.
            said = said.replace("json_schema", "response_format")
            if rejected := {name for name in offered.keys() - self.config.parameters if name in said}:
                self._unsupported |= rejected
                return self._attempt(messages, schema)
            raise Unscored(cause) from None
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            raise _Busy(f"the judge did not answer within {self.config.timeout:g} s") from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise _Busy(
                f"the judge is unreachable: {self._without_key(str(error.__cause__ or error))}"
            ) from None
        except (openai.OpenAIError, httpx2.InvalidURL, ValueError) as error:  # its text may hold the URL
            raise Unscored(
                f"no request could be made; check judge.base_url ({type(error).__name__})"
            ) from None
        try:
            return Completion.model_validate(json.loads(self._without_key(body)))
        except (ValueError, RecursionError):
            raise Unscored(f"the judge sent no chat completion: {self._without_key(body)[:120]!r}") from None

    def _post(self, messages: Any, parameters: dict[str, Any]) -> str:
        deadline, body = time.monotonic() + self.config.timeout, bytearray()
        with (
            _unobserved() as traceparent,
            self._client.chat.completions.with_streaming_response.create(
                model=self.config.model,
                messages=messages,
                extra_body={name: value for name, value in parameters.items() if value is not None},
                extra_headers={"traceparent": traceparent},
            ) as response,
        ):
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:  # the SDK's timeout starts again with every byte
                    raise TimeoutError
                if len(body) > LARGEST_BODY:
                    raise Unscored("the judge's reply is too large")
        return body.decode(errors="replace")

    def _without_key(self, text: str) -> str:
        """Some servers quote the key in their errors. A placeholder such as `x` is no secret."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _retry_after(headers: httpx2.Headers) -> float:
    try:
        return min(3600, float(headers.get("retry-after", 0)))
    except ValueError:  # a date
        return 0


@contextmanager
def _unobserved() -> Iterator[str]:
    """Keep the judge's calls from being evaluated in their turn.

    Instrumentation is told to stay out. Whatever traces the call anyway, here or in a gateway,
    inherits a trace id of the kind that collectors keep out of production.
    """
    trace_id, span_id = TRIAL_TRACE_PREFIX + secrets.token_hex(10), secrets.token_hex(8)
    parent = trace.NonRecordingSpan(trace.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True))
    quiet = context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True)
    token = context.attach(trace.set_span_in_context(parent, quiet))
    try:
        yield f"00-{trace_id}-{span_id}-00"
    finally:
        context.detach(token)
