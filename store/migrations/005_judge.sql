-- These tables have no TTL: calibration rests on labels and judgements long after their runs expire.

-- Every time the judge was asked, on production runs, trials and recorded runs alike.
CREATE TABLE IF NOT EXISTS judgements (
    trace_id String,
    grader LowCardinality(String),
    at DateTime64(6, 'UTC'),
    production Bool,
    judge_version LowCardinality(String),
    model LowCardinality(String),
    kind LowCardinality(String),
    cache_key String,
    paid Bool,
    cost_usd Nullable(Float64),
    points Nullable(Float64),
    reason String CODEC(ZSTD),
    reply String CODEC(ZSTD),
    spans UInt32,
    attempt UInt8,
    settled_until DateTime('UTC'),
    INDEX by_time at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree
ORDER BY (trace_id, grader, at);

-- `reviewed` is false for a known outcome that was given only to measure the judge.
CREATE TABLE IF NOT EXISTS labels (
    trace_id String,
    at DateTime64(6, 'UTC'),
    reviewer String,
    passed Bool,
    reason String,
    span_id Nullable(String),
    reviewed Bool
) ENGINE = ReplacingMergeTree
ORDER BY (trace_id, at, reviewer);

CREATE TABLE IF NOT EXISTS flags (
    trace_id String,
    at DateTime64(6, 'UTC'),
    flagged_by String,
    note String
) ENGINE = ReplacingMergeTree(at)
ORDER BY trace_id;

-- The newest score of the last decline that was announced, for each agent and task type.
CREATE TABLE IF NOT EXISTS declines (
    source LowCardinality(String),
    name String,
    until DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(until)
ORDER BY (source, name);
