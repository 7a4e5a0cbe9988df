CREATE DATABASE IF NOT EXISTS $db $on_cluster;

CREATE TABLE IF NOT EXISTS $db.schema_migrations $on_cluster (
    number UInt32,
    name String,
    applied_at DateTime DEFAULT now()
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY number
SETTINGS $durable;

-- The Kafka log that this database was filled from. Sequences mean nothing in any other.
CREATE TABLE IF NOT EXISTS $db.log_identity $on_cluster (
    log_id String
) ENGINE = ${replicated}ReplacingMergeTree
ORDER BY log_id
SETTINGS $durable;
