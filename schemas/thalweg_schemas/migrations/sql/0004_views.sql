-- The views named current_* are steps towards the analysts' views, and may change.

CREATE OR REPLACE VIEW $db.current_watermarks $on_cluster AS
SELECT
    workspace,
    max(w.log_offset) AS log_offset,
    max(w.event_count) AS event_count,
    argMax(w.generation, (w.log_offset, w.generation)) AS generation
FROM $db.watermarks AS w
GROUP BY workspace;

CREATE OR REPLACE VIEW $db.current_nodes $on_cluster AS
SELECT
    n.workspace AS workspace, id, kind, any(connector) AS connector, max(reported) AS reported,
    any(namespace) AS namespace, any(name) AS name,
    any(folded_namespace) AS folded_namespace, any(folded_name) AS folded_name
FROM $db.node_log AS n
JOIN $db.current_watermarks AS w ON n.workspace = w.workspace AND n.generation = w.generation
WHERE n.position <= w.event_count
GROUP BY workspace, id, kind;

CREATE OR REPLACE VIEW $db.current_symlinks $on_cluster AS
SELECT DISTINCT l.workspace AS workspace, members[1] AS dataset, members[2] AS target, CAST(kind = 'table', 'Bool') AS to_table
FROM $db.link_log AS l
JOIN $db.current_watermarks AS w ON l.workspace = w.workspace AND l.generation = w.generation
WHERE l.position <= w.event_count AND kind != 'together';

CREATE OR REPLACE VIEW $db.current_sightings $on_cluster AS
SELECT
    s.workspace AS workspace, is_facet, owner, digest, max(s.name) AS name, max(s.body) AS body,
    max(s.last_ns) AS last_ns,
    fromUnixTimestamp64Micro(toInt64(intDiv(min(first_ns) - pmod(min(first_ns), 1000), 1000)), 'UTC') AS first_seen_at,
    fromUnixTimestamp64Micro(toInt64(intDiv(last_ns - pmod(last_ns, 1000), 1000)), 'UTC') AS last_seen_at
FROM $db.sightings AS s
WHERE (s.workspace, s.generation) IN (SELECT workspace, generation FROM $db.current_watermarks)
GROUP BY workspace, is_facet, owner, digest;

CREATE OR REPLACE VIEW $db.current_shapes $on_cluster AS
SELECT s.workspace AS workspace, id, s.owner AS owner, inputs, outputs, columns, first_seen_at, last_seen_at
FROM (
    SELECT s.workspace AS workspace, id, owner, inputs, outputs, columns
    FROM $db.shape_log AS s
    JOIN $db.current_watermarks AS w ON s.workspace = w.workspace AND s.generation = w.generation
    WHERE s.position <= w.event_count
    LIMIT 1 BY workspace, id
) AS s
JOIN (SELECT workspace, owner, first_seen_at, last_seen_at FROM $db.current_sightings WHERE NOT is_facet) AS t
    ON s.workspace = t.workspace AND s.id = t.owner;

-- A node after its connector's rules. Of the names that symlinks join, the one with the least rank is shown.
CREATE OR REPLACE VIEW $db.current_keys $on_cluster AS
WITH if(r.fold_case, n.folded_namespace, n.namespace) AS ruled_namespace
SELECT
    n.workspace AS workspace, n.id AS id, n.kind AS kind, r.fold_case AS fold_case,
    (n.namespace, n.name) AS as_sent,
    if(mapContains(r.namespaces, ruled_namespace), r.namespaces[ruled_namespace], ruled_namespace) AS key_namespace,
    if(r.fold_case, n.folded_name, n.name) AS key_name,
    if(has(r.private_namespaces, ruled_namespace), n.connector, '') AS key_scope,
    sipHash128(n.workspace, n.kind, key_namespace, key_name, key_scope) AS key,
    (
        NOT n.reported,
        (n.workspace, n.id) NOT IN (SELECT workspace, target FROM $db.current_symlinks WHERE to_table),
        key_namespace, key_name, key_scope
    ) AS rank
FROM $db.current_nodes AS n
LEFT JOIN (SELECT * FROM $db.connector_rules FINAL) AS r ON n.workspace = r.workspace AND n.connector = r.connector;

CREATE OR REPLACE VIEW $db.current_names $on_cluster AS
WITH RECURSIVE
    linked AS (
        SELECT k.key AS node, min(k.rank) AS rank, groupUniqArrayArray(l.links) AS links
        FROM $db.current_keys AS k
        LEFT JOIN (
            SELECT workspace, id, groupArray(link) AS links
            FROM (SELECT *, sipHash128(workspace, dataset, target) AS link FROM $db.current_symlinks)
            ARRAY JOIN [dataset, target] AS id
            GROUP BY workspace, id
        ) AS l ON k.workspace = l.workspace AND k.id = l.id
        GROUP BY node
        HAVING notEmpty(links)
    ),
    -- Each round hands the least rank on from names to their links and back, until nothing changes.
    spread AS (
        SELECT target AS node, min(rank) AS best, groupUniqArrayArray(if(target = l.node, links, [l.node])) AS next
        FROM linked AS l
        ARRAY JOIN arrayPushBack(links, l.node) AS target
        GROUP BY target
        UNION ALL
        SELECT target, min(offer) AS least, anyIf(next, own)
        FROM (
            SELECT arrayJoin(arrayPushBack(next, node)) AS target, target = node AS own, best AS offer, next
            FROM spread
        )
        GROUP BY target
        QUALIFY max(least < anyIf(offer, own)) OVER ()
    )
SELECT
    k.workspace AS workspace, k.id AS id, k.kind AS kind, k.fold_case AS fold_case, k.as_sent AS as_sent,
    if(s.found, s.rank, k.rank).3 AS namespace,
    if(s.found, s.rank, k.rank).4 AS name,
    if(s.found, s.rank, k.rank).5 AS connector_id
FROM $db.current_keys AS k
LEFT JOIN (SELECT node, true AS found, min(best) AS rank FROM spread GROUP BY node) AS s ON k.key = s.node;

CREATE OR REPLACE VIEW $db.current_facets $on_cluster AS
SELECT
    n.workspace AS workspace, kind, namespace, n.name AS name, connector_id,
    s.name AS facet, argMax(s.body, (last_ns, digest)) AS value, max(last_seen_at) AS seen_at
FROM $db.current_sightings AS s
JOIN $db.current_names AS n ON s.workspace = n.workspace AND s.owner = n.id
WHERE is_facet
GROUP BY workspace, kind, namespace, name, connector_id, facet
HAVING value != 'null';

CREATE OR REPLACE VIEW $db.current_runs $on_cluster AS
SELECT * EXCEPT (listing, key, state, version, gone)
FROM $db.run_index FINAL
WHERE listing = 'time' AND NOT gone
    AND (workspace, generation) IN (SELECT workspace, generation FROM $db.current_watermarks);

CREATE OR REPLACE VIEW $db.events $on_cluster $as_owner AS
SELECT
    e.workspace AS workspace,
    sequence,
    toUUID(simpleJSONExtractString(body, 'id')) AS id,
    kind,
    toUUIDOrNull(e.run_id) AS run_id,
    type,
    operation,
    fromUnixTimestamp64Micro(time_us, 'UTC') AS timestamp,
    connector AS connector_id,
    provider AS provider_key,
    toUUID(simpleJSONExtractString(right(body, 100), 'deliveryId')) AS delivery_id,
    parseDateTime64BestEffort(simpleJSONExtractString(right(body, 100), 'createdAt'), 3, 'UTC') AS created_at,
    body AS event
FROM $db.event_log AS e FINAL
JOIN $db.current_watermarks AS w ON e.workspace = w.workspace
WHERE position <= w.event_count;

CREATE OR REPLACE VIEW $db.deliveries $on_cluster $as_owner AS
SELECT
    d.workspace AS workspace,
    toUUID(id) AS delivery_id,
    fromUnixTimestamp64Milli(received_ms, 'UTC') AS received_at,
    kind,
    ifNull(connector, '') AS connector_id,
    ifNull(provider, '') AS provider_key,
    state,
    item_count,
    duplicate_item_count,
    rejected_item_count AS invalid_item_count,
    sequences,
    JSONExtract(d.errors, 'Array(Tuple(index UInt16, pointer String, message String))') AS errors,
    JSONExtract(d.warnings, 'Array(Tuple(index UInt16, pointer String, message String))') AS warnings
FROM $db.delivery_log AS d FINAL
JOIN $db.current_watermarks AS w ON d.workspace = w.workspace
WHERE d.log_offset <= w.log_offset;

CREATE OR REPLACE VIEW $db.runs $on_cluster $as_owner AS
SELECT
    r.workspace AS workspace,
    run_id,
    toString(r.kind) AS kind,
    j.namespace AS job_namespace,
    j.name AS job_name,
    toString(status) AS state,
    fromUnixTimestamp64Micro(started_us, 'UTC') AS started_at,
    fromUnixTimestamp64Micro(ended_us, 'UTC') AS ended_at,
    (ended_us - started_us) / 1e6 AS duration_seconds,
    fromUnixTimestamp64Micro(last_us, 'UTC') AS last_event_at,
    event_count,
    toUUIDOrNull(parent) AS parent_run_id,
    error,
    providers AS provider_keys
FROM $db.current_runs AS r
LEFT JOIN (SELECT * FROM $db.current_nodes WHERE kind = 'job') AS j ON r.workspace = j.workspace AND r.job = j.id;

CREATE OR REPLACE VIEW $db.jobs $on_cluster $as_owner AS
SELECT
    j.workspace AS workspace,
    j.namespace AS namespace,
    j.name AS name,
    JSONExtractString(f.facets['documentation'], 'description') AS description,
    arrayMap(o -> JSONExtractString(o, 'name'), JSONExtractArrayRaw(f.facets['ownership'], 'owners')) AS owners,
    JSONExtract(f.facets['tags'], 'tags', 'Array(Tuple(key String, value String))') AS tags,
    r.run_count AS run_count,
    r.last_run_id AS last_run_id,
    r.last_run_state AS last_run_state,
    f.facets AS facets
FROM (SELECT * FROM $db.current_nodes WHERE kind = 'job') AS j
LEFT JOIN (
    SELECT workspace, namespace, name, mapSort(CAST(groupArray((facet, value)), 'Map(String, String)')) AS facets
    FROM $db.current_facets WHERE kind = 'job' GROUP BY ALL
) AS f ON j.workspace = f.workspace AND j.namespace = f.namespace AND j.name = f.name
LEFT JOIN (
    SELECT
        workspace, job, count() AS run_count,
        toNullable(argMin(run_id, (age, run_id))) AS last_run_id,
        toNullable(toString(argMin(status, (age, run_id)))) AS last_run_state
    FROM $db.current_runs GROUP BY ALL
) AS r ON j.workspace = r.workspace AND j.id = r.job;

CREATE OR REPLACE VIEW $db.datasets $on_cluster $as_owner AS
SELECT
    d.workspace AS workspace,
    d.namespace AS namespace,
    d.name AS name,
    d.connector_id AS connector_id,
    d.aliases AS aliases,
    JSONExtractString(f.facets['documentation'], 'description') AS description,
    arrayMap(o -> JSONExtractString(o, 'name'), JSONExtractArrayRaw(f.facets['ownership'], 'owners')) AS owners,
    JSONExtract(f.facets['tags'], 'tags', 'Array(Tuple(key String, value String))') AS tags,
    fromUnixTimestamp64Micro(d.wrote_us, 'UTC') AS last_write_at,
    toBool(
        JSONExtractString(f.facets['lifecycleStateChange'], 'lifecycleStateChange') = 'DROP'
        AND ifNull(d.writer_started_us <= toUnixTimestamp64Micro(f.changed_at), true)
    ) AS dropped,
    f.facets AS facets
FROM (
    SELECT
        n.workspace AS workspace, namespace, name, connector_id,
        CAST(
            arraySort(groupUniqArrayIf(as_sent, as_sent != (namespace, name))),
            'Array(Tuple(namespace String, name String))'
        ) AS aliases,
        max(w.wrote_us) AS wrote_us,
        max(w.started_us) AS writer_started_us
    FROM (SELECT * FROM $db.current_names WHERE kind = 'dataset') AS n
    LEFT JOIN (
        SELECT s.workspace AS workspace, s.output AS id, max(r.wrote_us) AS wrote_us, max(r.started_us) AS started_us
        FROM (SELECT workspace, id, owner, output FROM $db.current_shapes ARRAY JOIN outputs AS output) AS s
        JOIN (
            SELECT workspace, shape, max(c.wrote_us) AS wrote_us, toNullable(-min(age)) AS started_us
            FROM $db.current_runs AS c ARRAY JOIN shapes AS shape WHERE c.wrote_us IS NOT NULL GROUP BY workspace, shape
        ) AS r ON s.workspace = r.workspace AND s.id = r.shape
        WHERE s.owner != s.output
        GROUP BY ALL
    ) AS w ON n.workspace = w.workspace AND n.id = w.id
    GROUP BY workspace, namespace, name, connector_id
) AS d
LEFT JOIN (
    SELECT
        workspace, namespace, name, connector_id,
        mapSort(CAST(groupArray((facet, value)), 'Map(String, String)')) AS facets,
        maxIf(seen_at, facet = 'lifecycleStateChange') AS changed_at
    FROM $db.current_facets WHERE kind = 'dataset' GROUP BY ALL
) AS f ON d.workspace = f.workspace AND d.namespace = f.namespace AND d.name = f.name AND d.connector_id = f.connector_id;

CREATE OR REPLACE VIEW $db.dataset_columns $on_cluster $as_owner AS
SELECT
    workspace,
    namespace,
    name,
    connector_id,
    position,
    JSONExtractString(field, 'name') AS column,
    JSONExtractString(field, 'type') AS type,
    JSONExtractString(field, 'description') AS description
FROM (
    SELECT *, JSONExtractArrayRaw(value, 'fields') AS fields
    FROM $db.current_facets WHERE kind = 'dataset' AND facet = 'schema'
)
ARRAY JOIN fields AS field, arrayEnumerate(fields) AS position;

CREATE OR REPLACE VIEW $db.edges $on_cluster $as_owner AS
SELECT
    e.workspace AS workspace,
    toString(s.kind) AS source_kind,
    s.namespace AS source_namespace,
    s.name AS source_name,
    s.connector_id AS source_connector_id,
    toString(t.kind) AS target_kind,
    t.namespace AS target_namespace,
    t.name AS target_name,
    t.connector_id AS target_connector_id,
    min(e.first_seen_at) AS first_seen_at,
    max(e.last_seen_at) AS last_seen_at
FROM (
    SELECT workspace, edge.1 AS source, edge.2 AS target, first_seen_at, last_seen_at
    FROM $db.current_shapes
    ARRAY JOIN arrayConcat(
        arrayMap(input -> (input, owner), inputs),
        arrayMap(output -> (owner, output), arrayFilter(output -> output != owner, outputs))
    ) AS edge
) AS e
JOIN $db.current_names AS s ON e.workspace = s.workspace AND e.source = s.id
JOIN $db.current_names AS t ON e.workspace = t.workspace AND e.target = t.id
GROUP BY ALL;

CREATE OR REPLACE VIEW $db.column_edges $on_cluster $as_owner AS
SELECT
    e.workspace AS workspace,
    s.namespace AS source_namespace,
    s.name AS source_name,
    s.connector_id AS source_connector_id,
    if(s.fold_case, lowerUTF8(e.edge.2), e.edge.2) AS source_column,
    t.namespace AS target_namespace,
    t.name AS target_name,
    t.connector_id AS target_connector_id,
    if(t.fold_case, lowerUTF8(e.edge.4), e.edge.4) AS target_column,
    j.namespace AS job_namespace,
    j.name AS job_name,
    min(e.edge.5) AS indirect,
    min(e.first_seen_at) AS first_seen_at,
    max(e.last_seen_at) AS last_seen_at
FROM (
    SELECT workspace, owner, edge, edge.1 AS source, edge.3 AS target, first_seen_at, last_seen_at
    FROM $db.current_shapes ARRAY JOIN columns AS edge
) AS e
JOIN $db.current_names AS s ON e.workspace = s.workspace AND e.source = s.id
JOIN $db.current_names AS t ON e.workspace = t.workspace AND e.target = t.id
LEFT JOIN (SELECT * FROM $db.current_nodes WHERE kind = 'job') AS j ON e.workspace = j.workspace AND e.owner = j.id
GROUP BY ALL;

CREATE OR REPLACE VIEW $db.quality_results $on_cluster $as_owner AS
SELECT
    q.workspace AS workspace,
    n.namespace AS namespace,
    n.name AS name,
    n.connector_id AS connector_id,
    fromUnixTimestamp64Micro(time_us, 'UTC') AS checked_at,
    toUUIDOrNull(q.run_id) AS run_id,
    assertion,
    q.name AS test_name,
    column,
    success,
    severity,
    expected,
    actual
FROM $db.quality_log AS q FINAL
JOIN $db.current_names AS n ON q.workspace = n.workspace AND q.dataset = n.id
WHERE (q.workspace, q.generation) IN (SELECT workspace, generation FROM $db.current_watermarks);
