"""Who may do what: tokens, and the checks that keep other websites out of a user's browser."""

import binascii
import ipaddress
import os
import re
import secrets
from base64 import b64decode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.collector.receivers import PATHS
from tracegrade.schemas.errors import BadInput

Right = Literal["send", "read", "change"]

SENDING = {*PATHS, "/v1/metrics", "/api/v1/scores"}
MAX_API_BODY = 8 << 20
_GRANTED_BY: dict[Right, tuple[Right, ...]] = {
    "send": ("send",),
    "read": ("read", "change"),
    "change": ("change",),
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@dataclass(frozen=True, repr=False)
class Tokens:
    by_right: Mapping[Right, str]

    @classmethod
    def from_environment(cls, host: str, needed: Iterable[Right]) -> "Tokens":
        names = {right: f"TRACEGRADE_{right.upper()}_TOKEN" for right in _GRANTED_BY}
        tokens = {
            right: token for right, name in names.items() if (token := os.environ.get(name, "").strip())
        }
        missing = [names[right] for right in needed if right not in tokens]
        if missing and (tokens or not is_loopback(host)):
            why = "once one token is set, all are needed" if is_loopback(host) else f"{host} is not loopback"
            raise BadInput(f"{why}: set {', '.join(missing)} (say, from `openssl rand -hex 24`)")
        if len(set(tokens.values())) < len(tokens):
            raise BadInput("the send, read and change tokens must differ")
        return cls(tokens)

    def allow(self, right: Right, headers: Mapping[str, str]) -> bool:
        if not self.by_right:
            return True
        shown = _token(headers.get("authorization", ""))
        granting = [self.by_right[other] for other in _GRANTED_BY[right] if other in self.by_right]
        return any(secrets.compare_digest(shown, token.encode()) for token in granting)


def _token(authorization: str) -> bytes:
    """A bearer token, or the password of Basic, which is what a browser and Langfuse's SDK send."""
    scheme, _, value = authorization.encode(errors="replace").partition(b" ")
    try:
        return b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else value.strip()
    except binascii.Error:
        return b""


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, public_url: str | None) -> None:
        self._app, self._tokens = app, tokens
        self._public = urlsplit(public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["method"], scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, method: str, path: str, headers: Headers) -> Response | None:
        if path == "/healthz":
            return None
        reading, host = method in ("GET", "HEAD"), headers.get("host", "")
        # With no tokens, a name that an attacker points at 127.0.0.1 would make their page same-origin.
        name = re.sub(r":[0-9]{1,5}$", "", host.lower()).strip("[]")
        if not self._tokens.by_right and not is_loopback(name) and name != self._public.hostname:
            return _error(403, "this server answers to localhost only; set `public_url` to add a name")
        origin = headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] not in (host, self._public.netloc or host)
        if foreign or (not reading and headers.get("sec-fetch-site", "none") not in ("same-origin", "none")):
            return _error(403, "requests from other websites are refused")
        right: Right = "read" if reading else "send" if path in SENDING else "change"
        if not self._tokens.allow(right, headers):
            challenge = {"www-authenticate": 'Basic realm="tracegrade", charset="UTF-8"'}
            return _error(401, f"this needs the {right} token, as a bearer token or a password", challenge)
        if not reading and path not in PATHS and path != "/v1/metrics":
            if "transfer-encoding" in headers:
                return _error(411, "send a content-length")
            if int(headers.get("content-length") or 0) > MAX_API_BODY:
                return _error(413, f"the body is larger than {MAX_API_BODY >> 20} MiB")
        return None


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"message": message}, status, headers)
