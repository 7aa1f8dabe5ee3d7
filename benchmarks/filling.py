"""Four weeks of plausible traffic, made in SQL, with failures, experiments and unmerged parts."""

from tracegrade.store import Store

# Every value is a function of the run's number, so the tables agree with one another.
RUN = """
    lower(hex(MD5(toString(number)))) AS id,
    toDateTime64({end:UInt32} - ({runs:UInt32} - number) * 2419200 / {runs:UInt32}, 3, 'UTC') AS began,
    toDateTime64(toStartOfInterval(began, INTERVAL 10 SECOND) + 20, 6, 'UTC') AS arrived,
    cityHash64(number) AS dice,
    ['support', 'billing', 'search', 'ops', '客服', 'travel', 'coding'][dice % 7 + 1] AS who,
    concat('v', toString(intDiv(number * 12, {runs:UInt32}))) AS release,
    ['gpt-4o-mini', 'gpt-4o', 'qwen-max', 'deepseek-chat'][dice % 4 + 1] AS llm,
    concat('tool_', toString(dice % 23)) AS first_tool,
    dice % 100 < 12 AS fails,
    dice % 100 < 20 AS loses,
    dice % 100 = 0 AS unsafe,
    unsafe ? 'secret_leak' : ['tool_error', 'loop', 'false_success', 'run_error'][dice % 97 % 4 + 1] AS cause,
    unsafe ? 'safety' : 'process' AS area,
    fails ? 100 : (loses ? 10 : 0) AS lost,
    fails ? substring(lower(hex(MD5(concat(who, cause, toString(dice % 23 % 8))))), 1, 12) : '' AS bad_case,
    exp(6.5 + dice % 1009 / 400) AS took,
    concat('Where is order ', toString(dice % 999983), '? It was due last week. 请帮我查一下订单。') AS asked,
    concat(repeat('It left the warehouse on Monday and is with the courier. ', 4), id) AS answered
"""
RUNS = f"""
INSERT INTO runs (
    trace_id, started_at, arrived_at, graded_at, expires_at, service, agent, version, environment, model,
    session_id, user_id, input, output, complete, duration_ms, spans, model_calls, tool_calls, input_tokens,
    output_tokens, cost_usd, tools.name, tools.duration_ms, tools.error, models.name, models.duration_ms,
    models.error, models.input_tokens, models.output_tokens, models.cost_usd, score, passed, rules_score,
    rules_passed, graders, badcase_id, verdict, well_formed_outputs, outputs, recovered_errors, errors,
    violations, safety_runs
)
WITH {RUN}, range(dice % 5 + 1) AS calls, range(dice % 3 + 2) AS turns, 400 + dice % 2000 AS read
SELECT
    id, began, arrived, arrived + 2, arrived + INTERVAL 90 DAY, who,
    concat(who, '-agent'), release, dice % 11 = 0 ? 'staging' : 'production', llm,
    concat('chat-', toString(intDiv(number, 3))), concat('user-', toString(dice % 50021)), asked, answered,
    true, took, 1 + length(calls) + length(turns), length(turns), length(calls), read * length(turns),
    80 * length(turns), read * length(turns) / 1e6,
    arrayMap(i -> concat('tool_', toString((dice + i * 7) % 23)), calls),
    arrayMap(i -> took / (9 + i), calls), arrayMap(i -> loses AND i = 0, calls),
    arrayMap(i -> llm, turns), arrayMap(i -> took / (5 + i), turns), arrayMap(i -> dice % 211 = i, turns),
    arrayMap(i -> read, turns), arrayMap(i -> 80, turns), arrayMap(i -> read / 1e6, turns),
    100 - lost, NOT fails, 100 - lost, NOT fails, loses ? [cause] : [], bad_case,
    concat(
        '{{"score":', toString(100 - lost), ',"pass":', fails ? 'false' : 'true', ',"deductions":[',
        loses ? concat(
            '{{"dimension":"', area, '","points":', toString(lost), ',"grader":"', cause,
            '","tool":"', first_tool, '","span_id":"0000000000000003","reason":"', first_tool,
            ' failed for order ', toString(dice % 999983), ' and no later call succeeded"}}'
        ) : '',
        ']}}'
    ),
    dice % 53 > 0, 1, loses AND NOT fails, loses, unsafe, 1
FROM numbers({{first:UInt32}}, {{count:UInt32}})
"""
FAILURES = f"""
INSERT INTO failures (
    trace_id, arrived_at, first_arrived_at, started_at, graded_at, expires_at, badcase_id, family, title,
    service, version, grader, dimension, points, tool, error, specific, path, prompt
)
WITH {RUN}
SELECT
    id, arrived, arrived, began, arrived + 2, arrived + INTERVAL 90 DAY, bad_case, bad_case,
    concat(cause, ' in ', first_tool), who, release, cause, area, lost, first_tool, 'timeout', true,
    [first_tool], asked
FROM numbers({{first:UInt32}}, {{count:UInt32}})
WHERE fails
"""
RECORDS = f"""
INSERT INTO records (arrived_at, trace_id, span_id, signal, due, keep_days, body)
WITH {RUN}, ['invoke_agent', 'chat', 'execute_tool', 'chat'][step] AS operation
SELECT
    arrived, id, leftPad(toString(step), 16, '0') AS span, 'span', 'never', 90,
    concat(
        '{{"trace_id":"', id, '","span_id":"', span, '","parent_id":"', step = 1 ? '' : '0000000000000001',
        '","name":"', operation, '","start_ns":', toString(toUnixTimestamp64Milli(began) + step), '000000',
        ',"end_ns":', toString(toUnixTimestamp64Milli(began) + toInt64(took / step)), '000000',
        ',"attributes":{{"gen_ai.operation.name":"', operation, '","',
        step = 3 ? concat('gen_ai.tool.name":"', first_tool) : concat('gen_ai.request.model":"', llm),
        '"}},"resource":{{"service.name":"', who, '"}}}}'
    )
FROM numbers({{first:UInt32}}, {{count:UInt32}})
ARRAY JOIN [1, 2, 3, 4] AS step
"""
EXPERIMENT = """
    concat('e', toString(number)) AS id, toDateTime({end:UInt32} - number * 4000) AS began,
    concat('suite-', toString(number % 5)) AS name, arrayJoin(['small', 'large']) AS kind
"""
VARIANTS = f"""
INSERT INTO experiment_variants (
    experiment_id, suite, variant, started_at, status, passed_cases, failed_cases, pass_at_k, pass_hat_k
)
WITH {EXPERIMENT}
SELECT id, name, kind, began, 'failed', 17, 3, [0.9, 0.95, 0.97, 0.99, 1], [0.9, 0.88, 0.87, 0.86, 0.85]
FROM numbers(500)
"""
TRIALS = f"""
INSERT INTO trials (
    experiment_id, experiment_at, suite, variant, case_id, trial, trace_id, started_at, status, passed, score,
    steps, tokens, cost_usd, duration_ms
)
WITH {EXPERIMENT}, arrayJoin(range(100)) AS n, cityHash64(id, kind, n) AS dice, dice % 10 > 0 AS good
SELECT
    id, began, name, kind, concat('case-', toString(intDiv(n, 5))), n % 5 + 1,
    lower(hex(MD5(toString(dice)))), began, good ? 'passed' : 'failed', good, good * 100,
    dice % 7, dice % 5000, dice % 5000 / 1e6, dice % 9000
FROM numbers(500)
"""


def fill(store: Store, runs: int, end: int) -> None:
    for first in range(0, runs, 100_000):
        for sql in RUNS, FAILURES, RECORDS:
            store.execute(sql, runs=runs, end=end, first=first, count=min(100_000, runs - first))
    store.execute(VARIANTS, end=end)
    store.execute(TRIALS, end=end)


def unsettle(store: Store) -> None:
    """Stop merges, and repeat rows in eleven small parts: ten from the last day, one from all four weeks."""
    recent = [
        f"started_at > now() - INTERVAL 1 DAY AND cityHash64(trace_id) % 200 = {part}" for part in range(10)
    ]
    for table in "runs", "failures":
        store.execute(f"SYSTEM STOP MERGES {table}")
        for which in [*recent, "cityHash64(trace_id) % 1000 = 0"]:
            store.execute(f"INSERT INTO {table} SELECT * FROM {table} FINAL WHERE {which}")
