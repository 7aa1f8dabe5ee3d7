"""Production runs: one narrow row each."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from tracegrade.schemas.errors import BadInput
from tracegrade.store.database import Store

Row = dict[str, Any]

SUMMARY = """
    trace_id, started_at, arrived_at, service, agent, version, environment, model, session_id, user_id,
    input, output, complete, content_hint, duration_ms, spans, model_calls, tool_calls, input_tokens,
    output_tokens, cost_usd, score, passed, labelled, unscored, graders, badcase_id, verdict
"""
_EARLIEST, _LATEST = datetime.fromtimestamp(0, UTC), datetime(2299, 1, 1, tzinfo=UTC)
_CONDITIONS = {
    "since": "started_at >= {since:DateTime64(3, 'UTC')}",
    "until": "started_at < {until:DateTime64(3, 'UTC')}",
    "arrived_since": "arrived_at >= {arrived_since:DateTime64(6, 'UTC')}",
    "passed": "passed = {passed:Bool}",
    "complete": "complete = {complete:Bool}",
    "unscored": "(unscored > 0) = {unscored:Bool}",
    "grader": "has(graders, {grader:String})",
    "tool": "has(tools.name, {tool:String})",
    "message_id": "(has(message_ids, {message_id:String}) OR trace_id = {message_id:String})",
    "search": """(
        positionCaseInsensitive(input, {search:String}) OR positionCaseInsensitive(output, {search:String})
        OR startsWith(trace_id, {search:String}) OR session_id = {search:String} OR user_id = {search:String}
    )""",
}


def storable(moment: datetime) -> datetime:
    """The nearest time that a DateTime64 holds."""
    return min(max(moment, _EARLIEST), _LATEST)


@dataclass(frozen=True)
class Filter:
    since: datetime | None = None
    until: datetime | None = None
    arrived_since: datetime | None = None
    service: str | None = None
    agent: str | None = None
    version: str | None = None
    model: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    message_id: str | None = None
    badcase_id: str | None = None
    grader: str | None = None
    tool: str | None = None
    passed: bool | None = None
    complete: bool | None = None
    unscored: bool | None = None
    search: str | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        """A condition on `runs`, and its parameters."""
        params = {name: value for name, value in asdict(self).items() if value not in (None, "")}
        params |= {name: storable(value) for name, value in params.items() if isinstance(value, datetime)}
        conditions = [_CONDITIONS.get(name, f"{name} = {{{name}:String}}") for name in params]
        return " AND ".join(conditions) or "1", params


class Page(NamedTuple):
    rows: list[Row]
    next: str | None


def page(store: Store, where: Filter, limit: int = 50, cursor: str | None = None) -> Page:
    """Newest first. Keys are picked first and wide columns second, which keeps the sort narrow."""
    condition, params = where.sql()
    if cursor:
        milliseconds, _, trace_id = cursor.rpartition("_")
        if not (milliseconds.isascii() and milliseconds.isdigit() and len(milliseconds) < 15):
            raise BadInput("the cursor is not one that this API gave out")
        moment = "fromUnixTimestamp64Milli({before:Int64}, 'UTC')"
        condition += f" AND started_at <= {moment} AND (started_at < {moment} OR trace_id < {{last:String}})"
        params |= {"before": int(milliseconds), "last": trace_id}
    # A search may have to read every row, which reading in order would do on one core.
    keys = store.query(
        f"""
        SELECT toUnixTimestamp64Milli(started_at) AS at, trace_id
        FROM runs FINAL
        WHERE {condition}
        ORDER BY started_at DESC, trace_id DESC
        LIMIT {{limit:UInt32}}
        SETTINGS optimize_read_in_order = {int(not where.search)}
        """,
        limit=limit + 1,
        **params,
    )
    shown = keys[:limit]
    if not shown:
        return Page([], None)
    rows = store.query(
        f"""
        SELECT {SUMMARY}
        FROM runs FINAL
        WHERE started_at IN (SELECT fromUnixTimestamp64Milli(arrayJoin({{moments:Array(Int64)}}), 'UTC'))
            AND trace_id IN {{ids:Array(String)}}
        ORDER BY started_at DESC, trace_id DESC
        """,
        moments=[key["at"] for key in shown],
        ids=[key["trace_id"] for key in shown],
    )
    return Page(rows, f"{shown[-1]['at']}_{shown[-1]['trace_id']}" if len(keys) > limit else None)


def pages(store: Store, where: Filter, size: int = 500) -> Iterator[list[Row]]:
    current = page(store, where, size)
    while current.rows:
        yield current.rows
        current = page(store, where, size, current.next) if current.next else Page([], None)


def by_id(store: Store, trace_ids: Sequence[str]) -> list[Row]:
    return [
        row
        for start in range(0, len(trace_ids), 1000)  # a server limits the size of a parameter
        for row in store.query(
            f"SELECT {SUMMARY} FROM runs FINAL WHERE trace_id IN {{ids:Array(String)}}",
            ids=list(trace_ids[start : start + 1000]),
        )
    ]


def starting_with(store: Store, prefix: str) -> list[str]:
    sql = "SELECT DISTINCT trace_id FROM runs WHERE startsWith(trace_id, {prefix:String}) LIMIT 2"
    return [row["trace_id"] for row in store.query(sql, prefix=prefix)]


def count(store: Store, where: Filter | None = None) -> int:
    condition, params = (where or Filter()).sql()
    return int(store.query(f"SELECT count() AS n FROM runs FINAL WHERE {condition}", **params)[0]["n"])


def earlier(store: Store, trace_ids: Sequence[str], since: int) -> list[Row]:
    """Rows that these traces were given before. None can be older than their first arrival."""
    return store.query(
        """
        SELECT DISTINCT trace_id, started_at
        FROM runs
        WHERE graded_at >= fromUnixTimestamp64Micro({since:Int64}, 'UTC') AND trace_id IN {ids:Array(String)}
        """,
        ids=list(trace_ids),
        since=since,
    )


def during(store: Store, rows: Sequence[Row], lead: timedelta, lone: bool) -> list[Row]:
    """Runs of the same services that overlap these in time: lone model calls, or all the others.

    Rows that were since replaced come too, which is harmless here and much cheaper than FINAL.
    """
    return store.query(
        """
        SELECT
            trace_id, service, started_at, arrived_at, expires_at, duration_ms, complete, message_ids,
            models.input_tokens, models.output_tokens, models.duration_ms
        FROM runs
        WHERE started_at BETWEEN {earliest:DateTime64(3, 'UTC')} AND {end:DateTime64(3, 'UTC')}
            AND addMilliseconds(started_at, toInt64(duration_ms) + 1) >= {start:DateTime64(3, 'UTC')}
            AND service IN {services:Array(String)} AND model_calls > 0 AND (spans = 1) = {lone:Bool}
        LIMIT 20000
        """,
        start=(start := min(row["started_at"] for row in rows)),
        earliest=start - lead,
        end=max(row["started_at"] + timedelta(milliseconds=min(row["duration_ms"], 1e8)) for row in rows),
        services=list({row["service"] for row in rows}),
        lone=lone,
    )


def without_content(store: Store) -> list[Row]:
    """Services whose newest run carried no content, with the setting that turns it on."""
    return store.query(
        """
        SELECT service, argMax(content_hint, started_at) AS hint, countIf(content_hint != '') AS runs
        FROM runs FINAL
        WHERE service IN (SELECT service FROM runs WHERE content_hint != '')
        GROUP BY service
        HAVING hint != ''
        ORDER BY runs DESC
        LIMIT 20
        """
    )
