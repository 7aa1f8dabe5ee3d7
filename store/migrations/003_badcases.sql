-- Each failed production run with its primary cause. A bad case is the rows that share an id, so it
-- is withdrawn, counted and erased along with its runs.
CREATE TABLE IF NOT EXISTS failures (
    trace_id String,
    arrived_at DateTime64(6, 'UTC'),
    first_arrived_at DateTime64(6, 'UTC'),
    started_at DateTime64(3, 'UTC'),
    graded_at DateTime64(6, 'UTC') DEFAULT now64(6),
    expires_at DateTime('UTC'),
    deleted UInt8,
    badcase_id LowCardinality(String),
    family LowCardinality(String),  -- the cause before the likeness of prompts splits it
    title String,
    service LowCardinality(String),
    version LowCardinality(String),
    grader LowCardinality(String),
    dimension LowCardinality(String),
    points Float64,
    tool LowCardinality(String),
    error String,
    specific Bool,
    path Array(LowCardinality(String)),
    prompt String,
    pinned Bool,  -- an example, which outlives retention
    run String CODEC(ZSTD(1))  -- the whole run, if pinned
) ENGINE = ReplacingMergeTree(arrived_at, deleted)
ORDER BY trace_id
TTL expires_at DELETE WHERE NOT pinned
SETTINGS old_parts_lifetime = 60;

CREATE TABLE IF NOT EXISTS badcase_events (
    badcase_id String,
    at DateTime64(6, 'UTC') DEFAULT now64(6),
    action LowCardinality(String),
    actor String,
    note String,
    suite String,
    `case` String
) ENGINE = ReplacingMergeTree
ORDER BY (badcase_id, at, action);

-- A specific cause that first arrives after graduation reopens its bad case.
CREATE VIEW IF NOT EXISTS badcases AS
SELECT
    id,
    cause.1 AS title,
    cause.2 AS service,
    cause.3 AS grader,
    cause.4 AS tool,
    dimension = 'safety' ? 'critical' : (points >= 100 ? 'major' : 'minor') AS severity,
    action = 'reopened' OR (action = 'graduated' AND specific AND last_arrival > acted_at) AS regression,
    regression OR action IN ('', 'opened') ? 'open' : toString(action) AS status,
    count,
    first_seen,
    last_seen,
    versions
FROM (
    SELECT
        toString(badcase_id) AS id,
        argMin((title, toString(service), toString(grader), toString(tool)), first_arrived_at) AS cause,
        any(dimension) AS dimension,
        any(specific) AS specific,
        max(points) AS points,
        count() AS count,
        min(started_at) AS first_seen,
        max(started_at) AS last_seen,
        max(first_arrived_at) AS last_arrival,
        arraySort(groupUniqArrayIf(20)(toString(version), version != '')) AS versions
    FROM failures FINAL
    GROUP BY badcase_id
) AS grouped
LEFT JOIN (
    SELECT badcase_id AS id, argMax(action, at) AS action, max(at) AS acted_at
    FROM badcase_events
    GROUP BY badcase_id
) AS acted USING (id);

-- Webhook messages. The key makes each go out once.
CREATE TABLE IF NOT EXISTS announcements (
    key String,
    at DateTime('UTC') DEFAULT now(),
    text String,
    sent UInt8
) ENGINE = ReplacingMergeTree(sent)
ORDER BY key;
