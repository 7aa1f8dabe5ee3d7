"""The SQL in deploy/grafana, as Grafana and its ClickHouse plugin would send it."""

import json
import re
from pathlib import Path
from urllib.parse import quote

GRAFANA = Path(__file__).parent.parent / "deploy" / "grafana"


def queries(start: int, end: int, interval: int, **chosen: str) -> dict[str, str]:
    """By `dashboard/title`, `dashboard/$variable` or `alert/title`. Times are in seconds."""
    found = {}
    for path in sorted(GRAFANA.glob("dashboards/*.json")):
        board = json.loads(path.read_bytes())
        variables = board["templating"]["list"]
        values = {v["name"]: v.get("allValue", v["query"]) for v in variables} | chosen
        sql = {f"${v['name']}": v["query"] for v in variables if v["type"] == "query"}
        sql |= {panel["title"]: t["rawSql"] for panel in board["panels"] for t in panel.get("targets", [])}
        found |= {
            f"{path.stem}/{name}": _expand(text, start, end, interval, values) for name, text in sql.items()
        }
    for rule in alert_rules():
        query = rule["data"][0]
        since = end - query["relativeTimeRange"]["from"]
        found[f"alert/{rule['title']}"] = _expand(query["model"]["rawSql"], since, end, interval, {})
    return found


def alert_rules() -> list[dict]:
    return json.loads((GRAFANA / "provisioning/alerting/tracegrade.yaml").read_bytes())["groups"][0]["rules"]


def _expand(sql: str, start: int, end: int, interval: int, values: dict[str, str]) -> str:
    for pattern, replacement in {
        r"\$\{(\w+):percentencode\}": lambda match: quote(values[match[1]], safe=""),
        r"\$__timeFilter\((\w+)\)": r"\1 >= $__fromTime AND \1 <= $__toTime",
        r"\$__timeInterval\((\w+)\)": rf"toStartOfInterval(toDateTime(\1), INTERVAL {interval} second)",
        r"\$__fromTime": f"toDateTime({start})",
        r"\$__toTime": f"toDateTime({end})",
    }.items():
        sql = re.sub(pattern, replacement, sql)
    if "$" in sql:
        raise ValueError(f"an unknown macro, or a variable that is not percent-encoded: {sql}")
    return sql
