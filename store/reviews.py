"""Labels, flags, and the runs that wait for a person."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import compress
from math import inf
from typing import Any, NamedTuple

from tracegrade.schemas.review import Reason, ReviewConfig
from tracegrade.schemas.verdict import Label
from tracegrade.store.database import Store

Row = dict[str, Any]


class Usual(NamedTuple):
    low: float
    median: float
    high: float


Ranges = dict[int, dict[str, Usual]]
"""By `agent_key`, then by measure."""


def save(store: Store, labels: Sequence[Label], reviewed: bool = True) -> None:
    store.insert("labels", [label.model_dump(by_alias=False) | {"reviewed": reviewed} for label in labels])


def labels(store: Store) -> list[Label]:
    """Oldest first, with those that a later label replaced."""
    return [
        Label(**row) for row in store.query("SELECT * FROM labels FINAL WHERE reviewed ORDER BY at, trace_id")
    ]


def latest(store: Store, trace_id: str) -> Label | None:
    sql = "SELECT * FROM labels WHERE reviewed AND trace_id = {id:String} ORDER BY at DESC LIMIT 1"
    return next((Label(**row) for row in store.query(sql, id=trace_id)), None)


def flag(store: Store, trace_id: str, by: str, note: str) -> None:
    store.insert("flags", [{"trace_id": trace_id, "at": datetime.now(UTC), "flagged_by": by, "note": note}])


_FLAGGED = """
    SELECT trace_id, flagged_by, note, at FROM flags AS flags FINAL
    LEFT JOIN (
        SELECT trace_id, max(at) AS labelled_at FROM labels WHERE reviewed GROUP BY trace_id
    ) AS labelled USING (trace_id) WHERE at > labelled_at
"""


def flagged(store: Store) -> list[Row]:
    """Flags that no label has answered, newest first."""
    return store.query(f"{_FLAGGED} ORDER BY at DESC")


_MEASURES = {
    "tokens": "input_tokens + ifNull(output_tokens, 0)",
    "duration_ms": "duration_ms",
    "calls": "model_calls + tool_calls",
}
# Hashed one by one, the names are hashed once each and not once a row.
_AGENT_KEY = "bitXor(cityHash64(service), sipHash64(agent))::UInt64"
_RECENT = "graded_at >= now() - toIntervalDay({days:UInt32})"


def quartiles(store: Store, days: int, least: int) -> list[Row]:
    """Of each measure, for the busiest agents."""
    figures = ", ".join(
        f"quantilesBFloat16(0.25, 0.5, 0.75)(toFloat32({sql})) AS {name}_quartiles, "
        f"count({sql}) AS {name}_count"
        for name, sql in _MEASURES.items()
    )
    return store.query(
        f"""
        SELECT {_AGENT_KEY} AS agent_key, {figures} FROM runs FINAL WHERE {_RECENT} AND complete
        GROUP BY agent_key HAVING count() >= {{least:UInt32}} ORDER BY count() DESC LIMIT 200
        """,
        days=days,
        least=least,
    )


def _judged(outcome: str) -> str:
    return f"""trace_id IN (
        SELECT trace_id FROM (
            SELECT trace_id, argMax(points, at) AS lost FROM judgements
            WHERE production AND points IS NOT NULL GROUP BY trace_id, grader
        ) GROUP BY trace_id HAVING 100 - max(lost) {outcome} {{pass_score:Float64}}
    )"""


_OUTSIDE = " OR ".join(
    f"ifNull({sql} < {{{name}_low:Array(Float64)}}[usual], false)"
    f" OR ifNull({sql} > {{{name}_high:Array(Float64)}}[usual], false)"
    for name, sql in _MEASURES.items()
)
# Most urgent first.
_REASONS: dict[Reason, str] = {
    "safety": "violations > 0",
    "disagreement": f"if(rules_passed, {_judged('<')}, {_judged('>=')})",
    "near_line": "abs(score - {pass_score:Float64}) < {margin:Float64}",
    "outlier": f"complete AND usual > 0 AND ({_OUTSIDE})",
    # Salted, or the sample would be one evaluator's shard.
    "sample": "cityHash64(trace_id, 'review') % 1000000 < {sample:Float64} * 1000000",
}
_WAITING = f"""
    SELECT trace_id, toUnixTimestamp64Milli(started_at) AS moment,
           indexOf({{agents:Array(UInt64)}}, {_AGENT_KEY}) AS usual,
           {", ".join(f"{sql} AS is_{reason}" for reason, sql in _REASONS.items())}
    FROM runs FINAL
    WHERE {_RECENT} AND ({" OR ".join(f"is_{reason}" for reason in _REASONS)})
        AND trace_id NOT IN (SELECT trace_id FROM labels WHERE reviewed)
        AND trace_id NOT IN (SELECT trace_id FROM flags)
"""
_EAGERLY = "SETTINGS short_circuit_function_evaluation = 'disable'"  # faster for conditions this cheap


def _params(config: ReviewConfig, pass_score: float, ranges: Ranges) -> Row:
    params = config.model_dump() | {"pass_score": pass_score, "agents": list(ranges)}
    for name in _MEASURES:
        usual = [measures.get(name, Usual(-inf, 0, inf)) for measures in ranges.values()]
        params |= {f"{name}_low": [u.low for u in usual], f"{name}_high": [u.high for u in usual]}
    return params


def waiting(
    store: Store,
    config: ReviewConfig,
    pass_score: float,
    ranges: Ranges,
    reason: Reason | None,
    limit: int,
    offset: int,
) -> tuple[list[Row], dict[Reason, int]]:
    """Unlabelled, unflagged runs with their `reasons`, the most urgent and then the newest first; and, from
    the same pass over the table, how many wait for each reason."""
    flags = f"[{', '.join(f'is_{name}' for name in _REASONS)}]"
    rank = "0" if reason else f"indexOf({flags}, true)"
    wanted = f"is_{reason}" if reason in _REASONS else "true"
    (found,) = store.query(
        f"""
        SELECT groupArraySortedIf({{most:UInt32}})(({rank}, -moment, trace_id, {flags}), {wanted}) AS first,
               sumForEach({flags}) AS counts
        FROM ({_WAITING}) {_EAGERLY}
        """,
        most=min(offset + limit, 1_000_000),
        **_params(config, pass_score, ranges),
    )
    keys = found["first"][offset:]
    rows = store.query(
        f"""
        SELECT trace_id, service, agent, started_at, input, score, passed, rules_passed,
               {_AGENT_KEY} AS agent_key,
               {", ".join(f"{sql} AS {name}" for name, sql in _MEASURES.items())}
        FROM runs FINAL
        WHERE started_at IN (SELECT fromUnixTimestamp64Milli(arrayJoin({{moments:Array(Int64)}}), 'UTC'))
        """,
        moments=[-age for _, age, _, _ in keys],
    )
    runs = {row["trace_id"]: row for row in rows}
    shown = [
        runs[trace_id] | {"reasons": list(compress(_REASONS, holds))}
        for _, _, trace_id, holds in keys
        if trace_id in runs
    ]
    return shown, dict(zip(_REASONS, found["counts"] or [0] * len(_REASONS), strict=True))
