"""The dashboards that read ClickHouse."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard

from .parts import (
    CLICKHOUSE,
    COUNT,
    MS,
    RATE,
    USD,
    Sql,
    board,
    chart,
    choice,
    chosen,
    figure,
    listing,
    over_time,
    total,
    value,
)

FILTERS = "service", "agent", "version", "environment", "model"
RUNS = chosen(FILTERS)
CELL = "${__value.raw:percentencode}"
RUN_PAGE = "Open the run", f"${{pages:raw}}/runs/{CELL}"
RUN_LINKS = [RUN_PAGE, ("See its spans", f"/d/tracegrade-trace?var-trace_id={CELL}")]
TASK_METRICS = {
    "Success rate": ("countIf(passed) / nullIf(count(), 0)", "Runs that passed, of all runs."),
    "Format compliance": (
        "sum(well_formed_outputs) / nullIf(sum(outputs), 0)",
        "Well-formed outputs, of all outputs.",
    ),
    "Error recovery rate": (
        "sum(recovered_errors) / nullIf(sum(errors), 0)",
        "Errors recovered from, of all errors.",
    ),
    "Safety violation rate": (
        "sum(violations) / nullIf(sum(safety_runs), 0)",
        "Runs with a violation, of those checked.",
    ),
}
# Within 1%, the same on every refresh, and quick on millions of values.
P50, P95 = "quantileBFloat16(0.5)(duration_ms)", "quantileBFloat16(0.95)(duration_ms)"


def production(pages: Any) -> Any:
    def stat(title: str, expression: str, unit: str, about: str = "", width: int = 4) -> Any:
        return figure(title, total(expression, "verdicts", RUNS), unit, about, width)

    def trend(title: str, columns: str, unit: str, series: str = "", **options: Any) -> Any:
        return chart(title, over_time(columns, "verdicts", RUNS, series), unit, **options)

    metrics = ", ".join(f"{sql} AS `{title}`" for title, (sql, _) in TASK_METRICS.items())
    panels = [
        stat("Runs", "count()", COUNT),
        stat("Pass rate", "avgOrNull(passed)", RATE),
        stat("Mean score", "avgOrNull(score)", COUNT),
        stat("Partly unscored", "avgOrNull(unscored > 0)", RATE, "Runs on which a grader could not say."),
        stat("95th percentile latency", f"ifNotFinite({P95}, NULL)", MS),
        stat("Cost", "sum(cost_usd)", USD, "Of the runs whose tokens and price are known."),
        "Quality",
        trend("Pass rate by service", "avg(passed) AS rate", RATE, "service"),
        trend(
            "Runs by outcome",
            "countIf(verdicts.passed) AS passed, countIf(NOT verdicts.passed) AS failed",
            COUNT,
            stacked=True,
        ),
        listing(
            "Top causes",
            f"""
            SELECT arrayJoin(graders) AS grader, count() AS runs, countIf(NOT passed) AS failed,
                argMax(trace_id, started_at) AS latest
            FROM verdicts
            WHERE {RUNS}
            GROUP BY grader
            ORDER BY failed DESC, runs DESC, grader
            LIMIT 50
            """,
            "The graders that took points.",
            width=12,
            links={"latest": RUN_LINKS},
        ),
        listing(
            "Versions",
            f"""
            SELECT service, version, count() AS runs, avg(passed) AS pass_rate, avg(score) AS mean_score,
                avg(cost_usd) AS cost_per_run
            FROM verdicts
            WHERE {RUNS}
            GROUP BY service, version
            ORDER BY min(started_at) DESC, service
            LIMIT 100
            """,
            "Newest first.",
            width=12,
            units={"pass_rate": RATE, "cost_per_run": USD},
        ),
        listing(
            "Latest failed runs",
            f"""
            SELECT started_at, trace_id, service, score, arrayStringConcat(graders, ', ') AS causes, input
            FROM verdicts
            WHERE (started_at, trace_id) IN (
                SELECT started_at, trace_id FROM verdicts
                WHERE {RUNS} AND NOT passed
                ORDER BY started_at DESC
                LIMIT 50
            )
            ORDER BY started_at DESC
            """,
            links={"trace_id": RUN_LINKS},
        ),
        "Task metrics",
        *(stat(title, sql, RATE, about, width=6) for title, (sql, about) in TASK_METRICS.items()),
        trend("Task metrics over time", metrics, RATE, width=24),
        "Time and cost",
        trend("Latency", f"{P50} AS median, {P95} AS `95th percentile`", MS, width=8),
        trend(
            "Tokens", "sum(input_tokens) AS input, sum(output_tokens) AS output", COUNT, width=8, stacked=True
        ),
        trend("Cost by service", "sum(cost_usd) AS cost", USD, "service", width=8, stacked=True),
    ]
    return board("production", "Production", panels, [*(choice(n, "verdicts") for n in FILTERS), pages])


def calls(pages: Any) -> Any:
    units = {"error_rate": RATE, "median": MS, "p95": MS}
    health = f"count() AS calls, avg(error) AS error_rate, {P50} AS median, {P95} AS p95"
    outcomes = "countIf(NOT error) AS passed, countIf(error) AS failed"
    panels = [
        "Tools",
        listing(
            "Tools",
            f"""
            SELECT tool, {health},
                argMaxIf(trace_id, started_at, error) AS latest_error
            FROM tool_calls
            WHERE {RUNS}
            GROUP BY tool
            ORDER BY countIf(error) DESC, calls DESC, tool
            LIMIT 200
            """,
            units=units,
            links={"latest_error": RUN_LINKS},
        ),
        chart("Tool calls", over_time(outcomes, "tool_calls", RUNS), COUNT, stacked=True),
        chart(
            "Errors by tool",
            over_time("count() AS errors", "tool_calls", f"{RUNS} AND error", "tool"),
            COUNT,
            stacked=True,
        ),
        "Models",
        listing(
            "Models",
            f"""
            SELECT model, {health},
                sum(input_tokens) AS input, sum(output_tokens) AS output, sum(cost_usd) AS cost
            FROM model_calls
            WHERE {RUNS}
            GROUP BY model
            ORDER BY calls DESC, model
            LIMIT 200
            """,
            "A cost is empty where the model's price is unknown.",
            units=units | {"cost": USD},
        ),
        chart(
            "Cost by model",
            over_time("sum(cost_usd) AS cost", "model_calls", RUNS, "model"),
            USD,
            stacked=True,
        ),
        chart("95th percentile by model", over_time(f"{P95} AS p95", "model_calls", RUNS, "model"), MS),
    ]
    return board("calls", "Tools and models", panels, [*(choice(n, "verdicts") for n in FILTERS), pages])


def badcases(pages: Any) -> Any:
    cases, runs = chosen(["service"], time=None), chosen(["service"])
    panels = [
        figure("Open", total("countIf(status = 'open')", "badcases", cases), COUNT, "At any time.", 6),
        figure(
            "Open and critical",
            total("countIf(status = 'open' AND severity = 'critical')", "badcases", cases),
            COUNT,
            "Safety failures.",
            6,
        ),
        figure(
            "Regressions",
            total("countIf(regression)", "badcases", cases),
            COUNT,
            "Causes that came back after their case graduated.",
            6,
        ),
        figure(
            "New", total("countIf($__timeFilter(first_seen))", "badcases", cases), COUNT, "In this range.", 6
        ),
        listing(
            "Bad cases",
            f"""
            SELECT id, title, status, severity, service, count AS runs, last_seen,
                arrayStringConcat(versions, ', ') AS affects
            FROM badcases
            WHERE {cases} AND last_seen >= $__fromTime AND first_seen <= $__toTime
            ORDER BY status != 'open', severity, runs DESC, id
            LIMIT 200
            """,
            "Those seen in this range, with all their runs.",
            links={"id": [("Open the bad case", f"${{pages:raw}}/badcases/{CELL}")]},
        ),
        chart(
            "Failed runs by grader",
            over_time("count() AS runs", "badcase_runs", runs, "grader"),
            COUNT,
            stacked=True,
            width=24,
        ),
        listing(
            "Latest examples",
            f"""
            SELECT started_at, trace_id, title, service, version
            FROM badcase_runs
            WHERE {runs}
            ORDER BY started_at DESC
            LIMIT 50
            """,
            links={"trace_id": RUN_LINKS},
        ),
    ]
    return board("badcases", "Bad cases", panels, [choice("service", "badcase_runs"), pages], since="7d")


def experiments(pages: Any) -> Any:
    results = chosen(["suite", "variant"])
    trials = chosen(["suite", "variant"], "experiment_at") + " AND status != 'unscored'"

    def history(title: str, column: str, about: str) -> Any:
        sql = f"""
            SELECT started_at AS time, concat(suite, if(variant = '', '', ' / '), variant) AS series,
                {column}[greatest(toUInt16OrZero({value("k")}) AS k, 1)] AS rate
            FROM experiment_results
            WHERE {results} AND k BETWEEN 1 AND length({column})
            ORDER BY time, series
        """
        return chart(title, Sql(sql, "timeseries"), RATE, about).span_nulls(True)

    panels = [
        history(
            "pass^k",
            "pass_hat_k",
            "The chance that all of k trials pass. Experiments with fewer are left out.",
        ),
        history("pass@k", "pass_at_k", "The chance that one of k trials passes."),
        listing(
            "Variants",
            f"""
            SELECT suite, variant, count() AS trials, avg(status = 'passed') AS pass_rate,
                avg(score) AS mean_score, avg(steps) AS mean_steps, avg(tokens) AS mean_tokens,
                avg(cost_usd) AS cost_per_trial, avg(duration_ms) AS mean_duration
            FROM trial_results
            WHERE {trials}
            GROUP BY suite, variant
            ORDER BY suite, variant
            """,
            "Over the scored trials of this range. `tracegrade compare` tells a difference from noise.",
            units={"pass_rate": RATE, "cost_per_trial": USD, "mean_duration": MS},
        ),
        listing(
            "Experiments",
            f"""
            SELECT started_at, experiment_id, suite, variant, status,
                passed_cases, failed_cases, unscored_cases
            FROM experiment_results
            WHERE {results}
            ORDER BY started_at DESC, variant
            LIMIT 200
            """,
            links={"experiment_id": [("Open the experiment", f"${{pages:raw}}/experiments/{CELL}")]},
        ),
        listing(
            "Cases that fail most",
            f"""
            SELECT suite, case_id, count() AS trials, countIf(status = 'failed') AS failed,
                argMaxIf(trace_id, experiment_at, status = 'failed') AS latest_failure
            FROM trial_results
            WHERE {trials}
            GROUP BY suite, case_id
            HAVING failed > 0
            ORDER BY failed DESC, suite, case_id
            LIMIT 100
            """,
            links={"latest_failure": [RUN_PAGE]},
        ),
    ]
    variables = [choice(name, "experiment_results") for name in ("suite", "variant")]
    return board("experiments", "Experiments", panels, [*variables, _box("k", "k", "1"), pages], since="30d")


def trace(pages: Any) -> Any:
    this = f"trace_id = lower(trimBoth({value('trace_id')}))"
    pairs = "arrayMap((k, v) -> map('key', k, 'value', v), mapKeys({0}), mapValues({0}))"
    waterfall = f"""
        SELECT trace_id AS traceID, span_id AS spanID, parent_id AS parentSpanID, service AS serviceName,
            name AS operationName, toUnixTimestamp64Micro(started_at) / 1000 AS startTime,
            duration_ms AS duration,
            {pairs.format("attributes")} AS tags,
            {pairs.format("resource")} AS serviceTags,
            if(error, 2, 0) AS statusCode, status_message AS statusMessage
        FROM spans
        WHERE {this}
        ORDER BY startTime, spanID
    """
    spans = dashboard.Panel().type("traces").title("Spans").datasource(CLICKHOUSE)
    panels = [
        listing(
            "Run",
            f"SELECT trace_id, started_at, service, passed, score, input, output FROM verdicts WHERE {this}",
            links={"trace_id": [RUN_PAGE]},
        ).height(4),
        listing(
            "Deductions", f"SELECT points, dimension, grader, reason, span_id FROM deductions WHERE {this}"
        ).height(5),
        spans.with_target(Sql(waterfall, "traces")).span(24).height(18),
    ]
    return board("trace", "Trace", panels, [_box("trace_id", "Trace id", ""), pages]).refresh("")


def _box(name: str, label: str, default: str) -> Any:
    return dashboard.TextBoxVariable(name).label(label).default_value(default)
