-- Derived from event_log. Writing a row twice changes nothing, and neither does the order of events.

CREATE TABLE IF NOT EXISTS $db.node_log $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    position UInt64,
    id UInt64,
    kind LowCardinality(String),
    connector String CODEC(ZSTD(1)),
    namespace String CODEC(ZSTD(1)),
    name String CODEC(ZSTD(1)),
    reported Bool,
    folded_namespace String CODEC(ZSTD(1)),
    folded_name String CODEC(ZSTD(1))
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, generation, position, id, reported)
SETTINGS index_granularity = 1024, $durable;

CREATE TABLE IF NOT EXISTS $db.link_log $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    position UInt64,
    id UInt64,
    kind LowCardinality(String),
    members Array(UInt64) CODEC(ZSTD(1))
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, generation, position, id)
SETTINGS index_granularity = 1024, $durable;

CREATE TABLE IF NOT EXISTS $db.shape_log $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    position UInt64,
    id UInt64,
    owner UInt64,
    inputs Array(UInt64),
    outputs Array(UInt64),
    has_columns Bool,
    columns Array(Tuple(UInt64, String, UInt64, String, Bool)) CODEC(ZSTD(1))
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, generation, position, id)
SETTINGS index_granularity = 128, min_compress_block_size = 4096, $durable;

CREATE TABLE IF NOT EXISTS $db.sightings $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    is_facet Bool,
    owner UInt64,
    digest UInt64,
    first_ns SimpleAggregateFunction(min, Int128),
    last_ns SimpleAggregateFunction(max, Int128),
    name SimpleAggregateFunction(max, String),
    body SimpleAggregateFunction(max, String) CODEC(ZSTD(1))
) ENGINE = ${replicated}AggregatingMergeTree
ORDER BY (workspace, generation, is_facet, owner, digest)
SETTINGS index_granularity = 256, min_compress_block_size = 4096, $seldom_merged, $durable;

CREATE TABLE IF NOT EXISTS $db.quality_log $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    dataset UInt64,
    time_us Int64,
    id UInt64,
    run_id String,
    assertion String,
    name String,
    column String,
    success Bool,
    severity String,
    expected String,
    actual String
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY (workspace, generation, dataset, time_us, id)
SETTINGS index_granularity = 1024, $durable;

-- Each run, listed by id, by time, under each owner of its shapes, and under its parent. They share a
-- table so that one insert changes all of them or none.
CREATE TABLE IF NOT EXISTS $db.run_index $on_cluster (
    workspace LowCardinality(String),
    generation UInt64,
    listing Enum8('id' = 1, 'time' = 2, 'owner' = 3, 'parent' = 4),
    key UInt64,
    age Int64,
    run_id UUID,
    version UInt64,
    gone Bool,
    kind Enum8('openlineage' = 1, 'lab' = 2, 'declaration' = 3),
    job UInt64,
    status Enum8('RUNNING' = 0, 'COMPLETE' = 1, 'ABORT' = 2, 'FAIL' = 3),
    started_us Nullable(Int64),
    ended_us Nullable(Int64),
    last_us Int64,
    wrote_us Nullable(Int64),
    event_count UInt32,
    parent String,
    error String,
    providers Array(String),
    shapes Array(UInt64),
    moves Array(UInt64) CODEC(ZSTD(1)),
    state String CODEC(ZSTD(1)),
    INDEX by_version version TYPE minmax GRANULARITY 16,
    INDEX by_end ifNull(ended_us, 4611686018427387904) TYPE minmax GRANULARITY 4
) ENGINE = ${replicated}ReplacingMergeTree(version)
ORDER BY (workspace, generation, listing, key, age, run_id)
SETTINGS index_granularity = 512, min_compress_block_size = 4096, $seldom_merged, $durable;

CREATE TABLE IF NOT EXISTS $db.run_changes $on_cluster (
    workspace String,
    generation UInt64,
    run_id String,
    run_key UInt64,
    age Int64,
    version UInt64,
    gone Bool,
    owners Array(UInt64),
    parent_key UInt64,
    kind String,
    job UInt64,
    status String,
    started_us Nullable(Int64),
    ended_us Nullable(Int64),
    last_us Int64,
    wrote_us Nullable(Int64),
    event_count UInt32,
    parent String,
    error String,
    providers Array(String),
    shapes Array(UInt64),
    moves Array(UInt64),
    state String
) ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS $db.run_index_feed $on_cluster TO $db.run_index AS
SELECT
    workspace, generation, entry.1 AS listing, entry.2 AS key, if(entry.1 = 1, 0, c.age) AS age,
    toUUID(c.run_id) AS run_id, version, gone, kind, job, status, started_us, ended_us, last_us, wrote_us,
    event_count, parent, error, providers, shapes, if(entry.1 = 2, c.moves, []) AS moves,
    if(entry.1 = 1, c.state, '') AS state
FROM $db.run_changes AS c
ARRAY JOIN arrayConcat(
    if(kind = 'declaration' OR gone, [], [(1, run_key)]),
    if(kind = 'declaration', [], [(2, 0)]),
    arrayMap(owner -> (3, owner), owners),
    if(parent = '', [], [(4, parent_key)])
) AS entry;

CREATE TABLE IF NOT EXISTS $db.rebuilds $on_cluster (
    workspace String,
    generation UInt64,
    position UInt64
) ENGINE = ${replicated}ReplacingMergeTree(generation)
ORDER BY workspace
SETTINGS $durable;

-- A copy from the control plane, for the views.
CREATE TABLE IF NOT EXISTS $db.connector_rules $on_cluster (
    workspace String,
    connector String,
    version UInt64,
    fold_case Bool,
    namespaces Map(String, String),
    private_namespaces Array(String)
) ENGINE = ${replicated}ReplacingMergeTree(version)
ORDER BY (workspace, connector)
SETTINGS $durable;
