-- A replay writes the same rows again. Merges drop the copies in time, and readers never count on that.

CREATE TABLE IF NOT EXISTS $db.event_log $on_cluster (
    workspace LowCardinality(String),
    position UInt64 CODEC(Delta, ZSTD(1)),
    sequence UInt64 CODEC(Delta, ZSTD(1)),
    previous_sequence UInt64 CODEC(Delta, ZSTD(1)),
    kind LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    type String CODEC(ZSTD(1)),
    operation String CODEC(ZSTD(1)),
    time_us Int64 CODEC(Delta, ZSTD(1)),
    connector String CODEC(ZSTD(1)),
    provider String CODEC(ZSTD(1)),
    content_key String,
    body String CODEC(ZSTD(1)),
    size UInt32 DEFAULT length(body) CODEC(ZSTD(1)),
    INDEX by_sequence sequence TYPE minmax GRANULARITY 32,
    INDEX by_previous previous_sequence TYPE minmax GRANULARITY 32
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, position)
SETTINGS index_granularity = 64, index_granularity_bytes = 1048576, $seldom_merged, $durable;

-- Which events belong to a run, and which have a type. Keys are hashed, as a type can be megabytes long.
CREATE TABLE IF NOT EXISTS $db.event_filters $on_cluster (
    workspace LowCardinality(String),
    filter Enum8('run' = 1, 'type' = 2),
    key FixedString(16),
    position UInt64 CODEC(Delta, ZSTD(1)),
    type_key FixedString(16),
    size UInt32 CODEC(ZSTD(1))
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, filter, key, position)
SETTINGS index_granularity = 1024, $seldom_merged, $durable;

CREATE MATERIALIZED VIEW IF NOT EXISTS $db.event_filters_feed $on_cluster TO $db.event_filters AS
SELECT
    workspace,
    filter,
    sipHash128(if(filter = 'run', run_id, type)) AS key,
    position,
    sipHash128(type) AS type_key,
    size
FROM $db.event_log
ARRAY JOIN if(run_id = '', ['type'], ['run', 'type']) AS filter;

CREATE TABLE IF NOT EXISTS $db.snapshot_log $on_cluster (
    workspace LowCardinality(String),
    run_id String,
    sequence UInt64,
    snapshot String CODEC(ZSTD(1)),
    labware String CODEC(ZSTD(1)),
    barcodes Array(String),
    INDEX by_barcode barcodes TYPE bloom_filter(0.001) GRANULARITY 4
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, run_id, sequence)
SETTINGS index_granularity = 64, index_granularity_bytes = 1048576, $durable;

CREATE TABLE IF NOT EXISTS $db.delivery_log $on_cluster (
    workspace LowCardinality(String),
    kind LowCardinality(String),
    run_id Nullable(String),
    connector Nullable(String),
    provider Nullable(String),
    id String CODEC(ZSTD(1)),
    keyed Bool,
    digest String,
    received_ms Int64 CODEC(Delta, ZSTD(1)),
    lenient Bool,
    framing LowCardinality(String),
    item_count UInt16,
    invalid_item_count UInt16,
    resubmission_of Nullable(String),
    source Nullable(String) CODEC(ZSTD(1)),
    log_offset Int64 CODEC(Delta, ZSTD(1)),
    state LowCardinality(String),
    duplicate_item_count UInt16,
    rejected_item_count UInt16,
    sequences Array(UInt64) CODEC(Delta, ZSTD(1)),
    errors String CODEC(ZSTD(1)),
    warnings String CODEC(ZSTD(1)),
    INDEX by_state state TYPE set(4) GRANULARITY 4
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, log_offset)
SETTINGS index_granularity = 1024, $seldom_merged, $durable;

-- The commit point. The highest row counts, so a late one from a former owner moves nothing back.
CREATE TABLE IF NOT EXISTS $db.watermarks $on_cluster (
    workspace String,
    log_partition UInt32,
    log_offset Int64,
    last_sequence UInt64,
    event_count UInt64,
    generation UInt64,
    structure_until UInt64
) ENGINE = ${replicated}ReplacingMergeTree(log_offset)
ORDER BY workspace
SETTINGS $durable;
