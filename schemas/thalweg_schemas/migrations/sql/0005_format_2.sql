-- A row of format 1 shows masking only in its warnings, of which an item keeps the first 20.
ALTER TABLE $db.delivery_log $on_cluster
    ADD COLUMN IF NOT EXISTS deduplication_id String CODEC(ZSTD(1)) AFTER source,
    ADD COLUMN IF NOT EXISTS has_masked_values Bool
        DEFAULT position(warnings, 'masked') > 0 OR JSONLength(warnings) >= 20;

ALTER TABLE $db.run_changes $on_cluster ADD COLUMN IF NOT EXISTS is_owner_only Bool;

ALTER TABLE $db.run_index_feed $on_cluster MODIFY QUERY
SELECT
    workspace, generation, entry.1 AS listing, entry.2 AS key, if(entry.1 = 1, 0, c.age) AS age,
    toUUID(c.run_id) AS run_id, version, gone, kind, job, status, started_us, ended_us, last_us, wrote_us,
    event_count, parent, error, providers, shapes, if(entry.1 = 2, c.moves, []) AS moves,
    if(entry.1 = 1, c.state, '') AS state
FROM $db.run_changes AS c
ARRAY JOIN arrayConcat(
    if(is_owner_only OR kind = 'declaration' OR gone, [], [(1, run_key)]),
    if(is_owner_only OR kind = 'declaration', [], [(2, 0)]),
    arrayMap(owner -> (3, owner), owners),
    if(is_owner_only OR parent = '', [], [(4, parent_key)])
) AS entry;
