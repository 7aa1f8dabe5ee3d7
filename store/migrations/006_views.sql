-- What Grafana and users query; docs/sql.md describes each column. The views hide what is not yet
-- merged, and their columns stay while the tables beneath them change.
CREATE VIEW IF NOT EXISTS verdicts AS
SELECT
    trace_id, started_at, graded_at, service, agent, version, environment, model, session_id, user_id,
    input, output, complete, duration_ms, model_calls, tool_calls, input_tokens, output_tokens, cost_usd,
    score, passed, labelled, unscored, graders, badcase_id,
    well_formed_outputs, outputs, recovered_errors, errors, violations, safety_runs
FROM runs FINAL;

CREATE VIEW IF NOT EXISTS deductions AS
SELECT
    trace_id, started_at, graded_at, service, agent, version, environment, model, passed,
    d.grader AS grader, d.dimension AS dimension, d.points AS points, d.reason AS reason,
    d.tool AS tool, d.span_id AS span_id
FROM (
    SELECT trace_id, started_at, graded_at, service, agent, version, environment, model, passed, verdict
    FROM runs FINAL
    WHERE notEmpty(graders)
)
ARRAY JOIN JSONExtract(
    verdict,
    'deductions',
    'Array(Tuple(grader String, dimension String, points Float64, reason String, tool String, span_id String))'
) AS d;

CREATE VIEW IF NOT EXISTS tool_calls AS
SELECT
    trace_id, started_at, service, agent, version, environment, model, passed,
    call_tool AS tool, call_ms AS duration_ms, call_error AS error
FROM runs FINAL
ARRAY JOIN `tools.name` AS call_tool, `tools.duration_ms` AS call_ms, `tools.error` AS call_error;

CREATE VIEW IF NOT EXISTS model_calls AS
SELECT
    trace_id, started_at, service, agent, version, environment, passed,
    call_model AS model, call_ms AS duration_ms, call_error AS error,
    call_input AS input_tokens, call_output AS output_tokens, call_cost AS cost_usd
FROM runs FINAL
ARRAY JOIN
    `models.name` AS call_model,
    `models.duration_ms` AS call_ms,
    `models.error` AS call_error,
    `models.input_tokens` AS call_input,
    `models.output_tokens` AS call_output,
    `models.cost_usd` AS call_cost;

CREATE VIEW IF NOT EXISTS badcase_runs AS
SELECT toString(badcase_id) AS badcase_id, trace_id, started_at, title, service, version, grader, tool
FROM failures FINAL;

-- `records` is ordered by arrival. A condition on trace_id reaches `arrivals`, and the join then
-- reads only the moments found there.
CREATE VIEW IF NOT EXISTS spans AS
SELECT
    trace_id,
    span_id,
    JSONExtractString(body, 'parent_id') AS parent_id,
    JSONExtractString(body, 'name') AS name,
    JSONExtractString(body, 'resource', 'service.name') AS service,
    fromUnixTimestamp64Nano(JSONExtractInt(body, 'start_ns'), 'UTC') AS started_at,
    greatest(JSONExtractInt(body, 'end_ns') - JSONExtractInt(body, 'start_ns'), 0) / 1e6 AS duration_ms,
    toBool(JSONExtractBool(body, 'error')) AS error,
    JSONExtractString(body, 'status_message') AS status_message,
    JSONExtract(body, 'attributes', 'Map(String, String)') AS attributes,
    JSONExtract(body, 'resource', 'Map(String, String)') AS resource
FROM (
    SELECT trace_id, span_id, argMax(body, arrived_at) AS body
    FROM records
    INNER JOIN (SELECT trace_id, arrived_at FROM arrivals) AS arrived USING (arrived_at, trace_id)
    WHERE signal = 'span'
    GROUP BY trace_id, span_id
);

CREATE VIEW IF NOT EXISTS pending AS
SELECT trace_id, max(arrived_at) AS last_arrived_at, toBool(max(due) >= 2) AS has_root
FROM (SELECT trace_id, arrived_at, due FROM queue GROUP BY arrived_at, trace_id, due HAVING sum(waiting) > 0)
GROUP BY trace_id;

CREATE VIEW IF NOT EXISTS experiment_results AS
SELECT
    experiment_id, started_at, suite, variant, status, passed_cases, failed_cases, unscored_cases,
    pass_at_k, pass_hat_k
FROM experiment_variants FINAL;

CREATE VIEW IF NOT EXISTS trial_results AS
SELECT
    experiment_id, experiment_at, suite, task_type, variant, case_id, case_set, trial, trace_id, status,
    score, steps, tokens, cost_usd, duration_ms, model, version, git_commit
FROM trials FINAL;

-- How far each evaluator has exported its verdicts.
CREATE TABLE IF NOT EXISTS exports (
    shards UInt32,
    shard UInt32,
    until DateTime64(6, 'UTC'),
    last_id String,
    saved_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ReplacingMergeTree(saved_at)
ORDER BY (shards, shard)
SETTINGS old_parts_lifetime = 60;
