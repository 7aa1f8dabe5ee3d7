-- A production run's figures and verdict. Read it with FINAL: a late span replaces the row, and if it
-- moves the run's start, a row with `deleted` retires the old one.
CREATE TABLE IF NOT EXISTS runs (
    trace_id String,
    started_at DateTime64(3, 'UTC') CODEC(Delta, LZ4),
    arrived_at DateTime64(6, 'UTC'),  -- of the newest record that the verdict covers
    graded_at DateTime64(6, 'UTC') DEFAULT now64(6),
    expires_at DateTime('UTC'),
    deleted UInt8,
    root_span_id String,  -- of the top agent step, where an exported verdict is attached

    service LowCardinality(String),
    agent LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    model LowCardinality(String),
    session_id String,
    user_id String,
    message_ids Array(String),
    input String CODEC(ZSTD(1)),  -- this and output are cut to 1,000 characters
    output String CODEC(ZSTD(1)),
    complete Bool,
    content_hint LowCardinality(String),

    duration_ms Float64,
    spans UInt32,
    model_calls UInt32,
    tool_calls UInt32,
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    cost_usd Nullable(Float64),
    `tools.name` Array(LowCardinality(String)),
    `tools.duration_ms` Array(Float32),
    `tools.error` Array(Bool),
    `models.name` Array(LowCardinality(String)),
    `models.duration_ms` Array(Float32),
    `models.error` Array(Bool),
    `models.input_tokens` Array(UInt64),
    `models.output_tokens` Array(UInt64),
    `models.cost_usd` Array(Nullable(Float64)),

    score Float64,
    passed Bool,
    rules_score Float64,  -- before the judge and people
    rules_passed Bool,
    labelled Bool,
    unscored UInt16,
    graders Array(LowCardinality(String)),  -- those that took points
    rubrics Array(LowCardinality(String)),  -- the monitors whose rubric the judge should apply
    badcase_id LowCardinality(String),
    verdict String CODEC(ZSTD(1)),

    -- Task metrics as counts: a rate is the sum of one over the sum of the next.
    well_formed_outputs UInt32,
    outputs UInt32,
    recovered_errors UInt32,
    errors UInt32,
    violations UInt32,
    safety_runs UInt32,

    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_session session_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX by_grading graded_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(arrived_at, deleted)
ORDER BY (started_at, trace_id)
TTL expires_at
SETTINGS old_parts_lifetime = 60;
