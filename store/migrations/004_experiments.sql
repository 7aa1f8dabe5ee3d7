-- `result` is result.json without its trials, so it holds no run text.
CREATE TABLE IF NOT EXISTS experiments (
    experiment_id String,
    suite String,
    suites Array(String),
    started_at DateTime64(3, 'UTC'),
    status LowCardinality(String),
    interrupted Bool,
    git_commit String,
    result String CODEC(ZSTD),
    saved_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(saved_at)
ORDER BY experiment_id;

-- pass_at_k[k] and pass_hat_k[k] are the figures for k.
CREATE TABLE IF NOT EXISTS experiment_variants (
    experiment_id String,
    suite String,
    variant String,
    started_at DateTime64(3, 'UTC'),
    status LowCardinality(String),
    passed_cases UInt32,
    failed_cases UInt32,
    unscored_cases UInt32,
    pass_at_k Array(Float64),
    pass_hat_k Array(Float64),
    saved_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(saved_at)
ORDER BY (experiment_id, variant);

-- Leave out `status = 'unscored'` when taking a rate or a mean.
CREATE TABLE IF NOT EXISTS trials (
    experiment_id String,
    experiment_at DateTime64(3, 'UTC'),
    suite LowCardinality(String),
    task_type LowCardinality(String),
    variant LowCardinality(String),
    case_id String,
    case_set LowCardinality(String),
    trial UInt32,
    trace_id String,
    session_id String,
    user_id String,
    started_at DateTime64(3, 'UTC'),
    status LowCardinality(String),
    passed Bool,
    score Nullable(Float64),
    steps Nullable(UInt32),
    tokens Nullable(UInt64),
    cost_usd Nullable(Float64),
    duration_ms Nullable(Float64),
    model LowCardinality(String),
    version String,
    git_commit String,
    result String CODEC(ZSTD),
    run String CODEC(ZSTD),
    saved_at DateTime64(6, 'UTC'),
    INDEX by_trace trace_id TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree(saved_at)
ORDER BY (experiment_id, suite, variant, case_id, trial);
