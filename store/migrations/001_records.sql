-- Everything known about a trace, in the order in which it arrived. New rows sit together at the end,
-- so scoring them costs the same in a full store as in an empty one. A retried request is appended
-- again; readers take each span once.
CREATE TABLE IF NOT EXISTS records (
    arrived_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    signal Enum8('span' = 1, 'log' = 2, 'judgement' = 3, 'label' = 4),
    -- When the trace may be scored: never, after the timeout, once it has settled, or now.
    due Enum8('never' = 0, 'timeout' = 1, 'settle' = 2, 'now' = 3),
    keep_days UInt16,
    body String CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toDate(arrived_at)
ORDER BY (arrived_at, trace_id)
TTL toDateTime(arrived_at) + toIntervalDay(keep_days)
-- Parts do not overlap, so merging them early gains little and rewrites every body.
SETTINGS index_granularity = 512, ttl_only_drop_parts = 1, merge_selector_base = 20, old_parts_lifetime = 60;

-- The index to records: one row for each insert that held something of a trace.
CREATE TABLE IF NOT EXISTS arrivals (
    trace_id String,
    arrived_at DateTime64(6, 'UTC'),
    due UInt8,
    span_ids Array(UInt64),
    bytes UInt64,
    expires_at DateTime('UTC')
) ENGINE = MergeTree
ORDER BY (trace_id, arrived_at)
TTL expires_at
SETTINGS index_granularity = 1024, old_parts_lifetime = 60;

CREATE MATERIALIZED VIEW IF NOT EXISTS index_records TO arrivals AS
SELECT
    trace_id,
    arrived_at,
    max(toUInt8(records.due)) AS due,
    groupUniqArrayIf(reinterpretAsUInt64(unhex(span_id)), signal = 'span') AS span_ids,
    sum(length(body)) AS bytes,
    toDateTime(arrived_at, 'UTC') + toIntervalDay(max(keep_days)) AS expires_at
FROM records AS records
GROUP BY trace_id, arrived_at;

-- Arrivals that no verdict covers yet: +1 on arrival, -1 once scored. Merges drop the pairs, so the
-- table stays as small as the backlog, and a restart needs no cursor.
CREATE TABLE IF NOT EXISTS queue (
    trace_id String,
    arrived_at DateTime64(6, 'UTC'),
    due UInt8,
    waiting Int32
) ENGINE = SummingMergeTree(waiting)
ORDER BY (arrived_at, trace_id, due)
SETTINGS old_parts_lifetime = 60;

-- Fed from arrivals, not beside it, so that a crash between the three writes never queues what cannot be read.
CREATE MATERIALIZED VIEW IF NOT EXISTS queue_arrivals TO queue AS
SELECT trace_id, arrived_at, due, 1 AS waiting
FROM arrivals
WHERE due > 0;
