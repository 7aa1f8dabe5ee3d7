"""Production at a glance, and how its scores hold up."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Query
from fastapi.responses import HTMLResponse

from tracegrade.evaluators import metrics, stability
from tracegrade.evaluators.judge import calibration
from tracegrade.pages import web
from tracegrade.pages.scope import Scope, Window, window
from tracegrade.reports import formats
from tracegrade.reports.charts import Plot, Series
from tracegrade.schemas.metrics import Counts
from tracegrade.store import judgements, overview, runs

router = web.router()


@router.get("/")
def home(visit: web.Visit, scope: Annotated[Scope, Query()]) -> HTMLResponse:
    store, period = visit.store, window(visit.store, scope)
    facets = overview.facets(store, scope.period())
    where = period.narrow(scope.filter()) if period else scope.filter()
    timeline = overview.timeline(store, where, period.step) if period else None
    if not (period and timeline and timeline.total):
        anything = bool(runs.page(store, runs.Filter(), 1).rows)
        return visit.page("overview.html", scope=scope, facets=facets, total=None, anything=anything)
    return visit.page(
        "overview.html",
        scope=scope,
        facets=facets,
        window=period,
        old=scope.range in (None, "latest") and period.until < datetime.now(UTC) - timedelta(days=1),
        total=timeline.total,
        rate_before=overview.pass_rate(store, period.before().narrow(where)),
        plots=_plots(timeline, period, scope),
        causes=overview.causes(store, where, 6),
        releases=overview.releases(store, where, 8),
        metrics=metrics.figures(Counts(**timeline.total["counts"]), visit.config.scoring),
        blind=[row for row in runs.without_content(store) if scope.service in (None, row["service"])],
        judged=judgements.spent(store, period.since),
        judges=calibration.calibrations(store, visit.config) if visit.config.judge else [],
    )


@router.get("/stability")
def stable(visit: web.Visit) -> HTMLResponse:
    results = sorted(stability.report(visit.store, visit.config), key=lambda result: not result.decline)
    return visit.page(
        "stability.html", results=results, describe=stability.describe, size=visit.config.stability.window
    )


def _plots(timeline: overview.Timeline, period: Window, scope: Scope) -> dict[str, Plot]:
    rows = [timeline.buckets.get(bucket) for bucket in period.buckets()]

    def series(name: str, figure: Callable[[overview.Row], float | None], tone: str = "s0") -> Series:
        return Series(name, [figure(row) if row else None for row in rows], tone)

    every = period.slots(scope)
    # A rate means little without the number of runs behind it.
    failed = [
        slot._replace(title=f"{slot.title}, {formats.plural(row['runs'] if row else 0, 'run')}")
        for slot, row in zip(period.slots(scope, status="failed"), rows, strict=True)
    ]
    volume = [
        series("Failed", lambda row: row["runs"] - row["passes"], "failed"),
        series("Passed", lambda row: row["passes"], "quiet"),
    ]
    latency = [
        series("Median", lambda row: row["latency"][0]),
        series("p95", lambda row: row["latency"][1], "quiet"),
    ]
    tokens = [
        series("Input", lambda row: row["tokens_in"], "quiet"),
        series("Output", lambda row: row["tokens_out"]),
    ]
    return {
        "pass_rate": Plot(
            failed, [series("Pass rate", lambda row: row["pass_rate"])], formats.percent, top=1
        ),
        "score": Plot(every, [series("Mean score", lambda row: row["mean_score"])], formats.number, top=100),
        "runs": Plot(every, volume, formats.compact, bars=True),
        "latency": Plot(every, latency, formats.duration),
        "tokens": Plot(every, tokens, formats.compact, bars=True),
        "cost": Plot(every, [series("Cost", lambda row: row["cost"], "quiet")], formats.money, bars=True),
    }
