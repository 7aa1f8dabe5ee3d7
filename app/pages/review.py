"""The review queue, labels and flags, and the judge against people."""

from typing import Annotated, Literal

from fastapi import Form
from fastapi.responses import HTMLResponse, RedirectResponse

from tracegrade.evaluators.judge import calibration
from tracegrade.evaluators.online import review
from tracegrade.pages import web
from tracegrade.pages.runs import run_page
from tracegrade.schemas.review import Reason

router = web.router()
Outcome = Annotated[Literal["pass", "fail"], Form()]


@router.get("/review")
def queue(visit: web.Visit, reason: Reason | None = None, skip: web.Offset = 0) -> HTMLResponse:
    items, counts = review.survey(visit.store, visit.config, reason, web.ROWS + 1, skip)
    return visit.page(
        "review.html",
        items=items[: web.ROWS],
        counts=counts,
        reason=reason,
        skip=skip,
        next=len(items) > web.ROWS and skip + web.ROWS,
    )


@router.get("/review/calibration")
def calibrations(visit: web.Visit) -> HTMLResponse:
    return visit.page("calibration.html", results=calibration.calibrations(visit.store, visit.config))


@router.get("/review/next")
def following(visit: web.Visit, reason: Reason | None = None, skip: web.Offset = 0) -> RedirectResponse:
    """A labelled run leaves the queue, so only those that were skipped are stepped over."""
    for item in review.queue(visit.store, visit.config, reason, 1, skip):
        return RedirectResponse(web.link("review", item.trace_id, reason=reason, skip=skip), 303)
    return RedirectResponse(web.link("review", reason=reason), 303)


@router.get("/review/{trace_id}")
def one(
    visit: web.Visit, trace_id: str, step: str = "", reason: Reason | None = None, skip: web.Offset = 0
) -> HTMLResponse:
    return run_page(visit, trace_id, step, queue={"reason": reason, "skip": skip})


@router.post("/runs/{trace_id}/label")
def label(
    visit: web.Visit,
    trace_id: str,
    outcome: Outcome,
    name: web.Name = "",
    why: web.Remark = "",
    span_id: web.Name = "",
    advance: bool = False,
    reason: Reason | None = None,
    skip: web.Offset = 0,
) -> RedirectResponse:
    given = review.label(
        visit.store,
        visit.config,
        trace_id,
        passed=outcome == "pass",
        reviewer=name,
        reason=why,
        span_id=span_id,
    )
    after = (
        web.link("review", "next", reason=reason, skip=skip) if advance else web.link("runs", given.trace_id)
    )
    return web.done(after, name)


@router.post("/runs/{trace_id}/flag")
def flag(visit: web.Visit, trace_id: str, name: web.Name = "", why: web.Remark = "") -> RedirectResponse:
    return web.done(
        web.link("runs", review.flag(visit.store, visit.config, trace_id, by=name, note=why)), name
    )
