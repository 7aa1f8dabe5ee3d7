"""What every page needs: the store, templates, links, and errors that are pages too."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from tracegrade.reports.formats import moment
from tracegrade.reports.templating import environment
from tracegrade.schemas.config import Config
from tracegrade.schemas.errors import BadInput, NotFound, TracegradeError
from tracegrade.schemas.experiment import Status
from tracegrade.schemas.verdict import Verdict
from tracegrade.store import Store

FOLDER = Path(__file__).parent
ROWS = 50
_NAME_COOKIE = "tracegrade_name"

Name = Annotated[str, Form(max_length=200)]
Remark = Annotated[str, Form(max_length=10_000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]


class _Visit:
    def __init__(self, request: Request) -> None:
        self.store: Store = request.app.state.store
        self.config: Config = request.app.state.config
        self._request = request

    def page(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        text = _templates.get_template(template).render(
            address=self.config.public_url or str(self._request.base_url).rstrip("/"),
            name=unquote(self._request.cookies.get(_NAME_COOKIE, "")),
            **context,
        )
        return HTMLResponse(text.encode(errors="replace"), status)


Visit = Annotated[_Visit, Depends(_Visit)]


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explained(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                status = 400
                message = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
            except TracegradeError as error:
                status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 503
                message = str(error)
            return _Visit(request).page("error.html", status, code=status, message=message)

        return explained


def router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


def link(*path: str, **query: Any) -> str:
    """A URL on this server. Empty parameters are left out."""
    given = urlencode({key: value for key, value in query.items() if value}, safe=":@", errors="replace")
    return "/" + "/".join(quote(part, safe="") for part in path) + f"?{given}" * bool(given)


def done(url: str, name: str) -> RedirectResponse:
    """Where a form leads. The browser keeps the name for the next one."""
    response = RedirectResponse(url, 303)
    response.set_cookie(_NAME_COOKIE, quote(name.strip()), max_age=365 * 86_400, httponly=True)
    return response


def download(text: str, filename: str, media_type: str) -> Response:
    headers = {"content-disposition": f'attachment; filename="{quote(filename, safe="")}"'}
    return Response(text.encode(errors="replace"), media_type=media_type, headers=headers)


def outcome(verdict: Verdict) -> Status:
    """A run that lost nothing only because a grader could not say is not shown as a pass."""
    if verdict.label:
        return "passed" if verdict.label.passed else "failed"
    return "failed" if not verdict.passed else "unscored" if verdict.unscored else "passed"


def ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    if not -60 < seconds < 30 * 86_400:
        return moment(at)[:10]
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


_templates = environment(FOLDER / "templates")
_templates.globals["link"] = link
_templates.filters |= {"outcome": outcome, "ago": ago}
