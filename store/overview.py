"""What the pages add up over production runs."""

from datetime import datetime
from typing import Any, NamedTuple

from tracegrade.store.database import Store
from tracegrade.store.runs import Filter

Row = dict[str, Any]
FACETS = ("service", "agent", "version", "model", "environment")

# No alias is a column's name, which it would replace in the filter.
_FIGURES = "count() AS runs, avgOrNull(passed) AS pass_rate, avgOrNull(score) AS mean_score"
_COUNTS = ("well_formed_outputs", "outputs", "recovered_errors", "errors", "violations", "safety_runs")


class Timeline(NamedTuple):
    buckets: dict[int, Row]
    """By their start, in epoch seconds. One with no run is left out."""
    total: Row | None


def extent(store: Store, where: Filter) -> tuple[datetime, datetime] | None:
    """The oldest and newest start. A clock that runs ahead counts only if there is nothing else."""
    condition, params = where.sql()
    # Without FINAL each is one step along the key. A replaced row can only widen the view.
    starts = f"SELECT toNullable(started_at) FROM runs WHERE {condition} AND NOT deleted"
    (row,) = store.query(
        f"""
        SELECT
            ({starts} ORDER BY started_at LIMIT 1) AS oldest,
            ({starts} AND started_at < now() + INTERVAL 1 HOUR ORDER BY started_at DESC LIMIT 1) AS past,
            ({starts} ORDER BY started_at DESC LIMIT 1) AS newest
        """,
        **params,
    )
    return (row["oldest"], row["past"] or row["newest"]) if row["oldest"] else None


def timeline(store: Store, where: Filter, step: int) -> Timeline:
    """The figures for every `step` seconds, and for them all. Past 8,192 runs, quantiles are of a sample."""
    condition, params = where.sql()
    rows = store.query(
        f"""
        SELECT intDiv(toUnixTimestamp64Milli(started_at), {{step:Int64}} * 1000) AS bucket,
               grouping(bucket) AS is_total, {_FIGURES},
               countIf(passed) AS passes,
               quantiles(0.5, 0.95)(duration_ms) AS latency,
               sum(input_tokens) AS tokens_in,
               sum(output_tokens) AS tokens_out,
               sum(cost_usd) AS cost,
               countIf(unscored > 0) AS unscored_runs,
               countIf(NOT complete) AS incomplete_runs,
               count(cost_usd) AS priced_runs,
               [{", ".join(f"sum({name})" for name in _COUNTS)}] AS counts
        FROM runs FINAL WHERE {condition}
        GROUP BY bucket WITH ROLLUP
        """,
        step=step,
        **params,
    )
    total = next((row for row in rows if row["is_total"] and row["runs"]), None)
    if total:
        counts = dict(zip(_COUNTS, total["counts"], strict=True))
        total["counts"] = counts | {"passed": total["passes"], "trials": total["runs"]}
    return Timeline({row["bucket"] * step: row for row in rows if not row["is_total"]}, total)


def pass_rate(store: Store, where: Filter) -> float | None:
    condition, params = where.sql()
    (row,) = store.query(f"SELECT avgOrNull(passed) AS rate FROM runs FINAL WHERE {condition}", **params)
    rate: float | None = row["rate"]
    return rate


def releases(store: Store, where: Filter, limit: int) -> list[Row]:
    """The figures of the busiest versions of each agent."""
    condition, params = where.sql()
    return store.query(
        f"""
        SELECT service, agent, version, {_FIGURES}, avg(duration_ms) AS mean_ms, avg(cost_usd) AS mean_cost
        FROM runs FINAL WHERE {condition}
        GROUP BY service, agent, version ORDER BY runs DESC, service, agent, version LIMIT {{limit:UInt32}}
        """,
        limit=limit,
        **params,
    )


def causes(store: Store, where: Filter, limit: int) -> list[Row]:
    """The bad cases with the most runs among these."""
    condition, params = where.sql()
    return store.query(
        f"""
        SELECT id, runs, title, status, severity, regression, service
        FROM badcases
        JOIN (
            SELECT toString(badcase_id) AS id, count() AS runs
            FROM runs FINAL WHERE {condition} AND badcase_id != ''
            GROUP BY badcase_id ORDER BY runs DESC, id LIMIT {{limit:UInt32}}
        ) AS top USING (id)
        ORDER BY runs DESC, id
        """,
        limit=limit,
        **params,
    )


def facets(store: Store, where: Filter) -> dict[str, list[str]]:
    """The values that each filter can take: all of them, or the 200 that were last seen."""
    condition, params = where.sql()
    rows = store.query(
        f"""
        SELECT {", ".join(FACETS)} FROM runs WHERE {condition} AND NOT deleted
        GROUP BY ALL ORDER BY max(started_at) DESC LIMIT 10000
        """,
        **params,
    )
    return {
        name: sorted(list(dict.fromkeys(row[name] for row in rows if row[name]))[:200]) for name in FACETS
    }


def badcase_counts(store: Store) -> dict[str, int]:
    return {
        row["status"]: row["n"]
        for row in store.query("SELECT status, count() AS n FROM badcases GROUP BY status")
    }


def badcase_runs(store: Store, badcase_id: str, step: int) -> dict[int, int]:
    """How many started in every `step` seconds, by the bucket's start."""
    rows = store.query(
        """
        SELECT intDiv(toUnixTimestamp64Milli(started_at), {step:Int64} * 1000) AS bucket, count() AS n
        FROM failures FINAL WHERE badcase_id = {id:String} GROUP BY bucket
        """,
        id=badcase_id,
        step=step,
    )
    return {row["bucket"] * step: row["n"] for row in rows}
