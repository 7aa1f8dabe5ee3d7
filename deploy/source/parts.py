"""The few kinds of panel and variable that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from inspect import cleandoc
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

CLICKHOUSE = kinds.DataSourceRef("grafana-clickhouse-datasource", "tracegrade-clickhouse")
ALL = "__all"
FORMATS = {"timeseries": 0, "table": 1, "traces": 3}

# Short for the `unit` of a figure.
RATE, MS, USD, COUNT = "percentunit", "ms", "currencyUSD", "short"
Link = tuple[str, str]
"""A title and a URL."""
CELL = "${__value.raw:percentencode}"
RUN_PAGE = "Open the run", f"${{pages:raw}}/runs/{CELL}"
RUN_LINKS = [RUN_PAGE, ("See its spans", f"/d/tracegrade-trace?var-trace_id={CELL}")]


class Sql(Builder[UnknownDataquery]):
    """A query of the ClickHouse plugin, for which the SDK has no model."""

    def __init__(self, sql: str, kind: str = "table") -> None:
        self.sql, self.kind = cleandoc(sql), kind

    def build(self) -> UnknownDataquery:
        return UnknownDataquery(
            {
                "refId": "A",
                "datasource": CLICKHOUSE,
                "editorType": "sql",
                "queryType": self.kind,
                "format": FORMATS[self.kind],
                "rawSql": self.sql,
            }
        )


def value(variable: str) -> str:
    """A variable as SQL text. Grafana's own SQL quoting leaves backslashes, which ClickHouse obeys."""
    return f"decodeURLComponent('${{{variable}:percentencode}}')"


def chosen(variables: Sequence[str], time: str | None = "started_at") -> str:
    """The dashboard's time range and variables as a condition. Each variable is named after its column."""
    conditions = [f"$__timeFilter({time})"] if time else []
    conditions += [f"({value(name)} = '{ALL}' OR {name} = {value(name)})" for name in variables]
    return " AND ".join(conditions)


def choice(name: str, view: str) -> dashboard.QueryVariable:
    listed = f"$__timeFilter(started_at) AND {name} != ''"
    sql = f"SELECT DISTINCT {name} FROM {view} WHERE {listed} ORDER BY 1 LIMIT 1000"
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(CLICKHOUSE)
        .query(sql)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .include_all(True)
        .all_value(ALL)
        .current(models.VariableOption(text="All", value="$__all"))
    )


def board(uid: str, title: str, panels: Sequence[Any], variables: Sequence[Any], since: str = "24h") -> Any:
    siblings = dashboard.DashboardLink("tracegrade").type(models.DashboardLinkType.DASHBOARDS)
    siblings.build().placement = None  # the SDK's default would hide the links in a menu
    result = (
        dashboard.Dashboard(title)
        .uid(f"tracegrade-{uid}")
        .tags(["tracegrade"])
        .link(siblings.tags(["tracegrade"]).keep_time(True).include_vars(True))
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .variables(list(variables))
    )
    for number, panel in enumerate(panels, 1):
        if isinstance(panel, str):
            result.with_row(dashboard.Row(panel).id(number))
        else:
            result.with_panel(panel.id(number))
    return result


def _asking(panel: Any, title: str, query: Any, about: str) -> Any:
    return (
        panel.title(title)
        .description(about)
        .datasource(query.build().to_json()["datasource"])
        .with_target(query)
    )


def figure(title: str, query: Any, unit: str, about: str = "", width: int = 4) -> Any:
    """One number. No evidence shows as a dash, never as 0."""
    plain = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text")
    panel = stat.Panel().unit(unit).no_value("–").graph_mode(kinds.BigValueGraphMode.NONE).color_scheme(plain)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return _asking(panel, title, query, about).span(width).height(4)


def chart(title: str, query: Any, unit: str, about: str = "", width: int = 12, stacked: bool = False) -> Any:
    panel = timeseries.Panel().unit(unit).min(0).max_data_points(200).interval("1m").line_width(2)
    panel.legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    if unit == RATE:
        panel.max(1)
    if stacked:
        panel.draw_style(kinds.GraphDrawStyle.BARS).fill_opacity(80).line_width(0)
        panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
    if isinstance(query, Sql) and " AS series" in query.sql:
        panel.display_name("${__field.labels.series}")
    for name, color in ("passed", "green"), ("failed", "red"):
        panel.override_by_name(name, [_setting("color", {"mode": "fixed", "fixedColor": color})])
    return _asking(panel, title, query, about).span(width).height(8)


def listing(
    title: str,
    sql: str,
    about: str = "",
    width: int = 24,
    units: Mapping[str, str] = {},
    links: Mapping[str, Sequence[Link]] = {},
) -> Any:
    """`units` and `links` are by column."""
    panel = table.Panel()
    for column, unit in units.items():
        panel.override_by_name(column, [_setting("unit", unit)])
    for column, targets in links.items():
        panel.override_by_name(column, [_setting("links", [{"title": t, "url": url} for t, url in targets])])
    return _asking(panel, title, Sql(sql), about).span(width).height(10)


def _setting(name: str, setting: object) -> models.DynamicConfigValue:
    return models.DynamicConfigValue(name, setting)


def over_time(columns: str, view: str, where: str, series: str = "") -> Sql:
    """A line for each column or, with one column, for each value of `series`."""
    select = "$__timeInterval(started_at) AS time, " + f"{series} AS series, " * bool(series)
    keys = "time, series" if series else "time"
    return Sql(
        f"SELECT {select}{columns}\nFROM {view}\nWHERE {where}\nGROUP BY {keys}\nORDER BY {keys}",
        "timeseries",
    )


def total(expression: str, view: str, where: str) -> Sql:
    return Sql(f"SELECT {expression} AS value\nFROM {view}\nWHERE {where}")
