-- What a DBA would write instead of installing anything: hold time per tag from a JSON events log,
-- in DuckDB. It pairs BEGIN with COMMIT and knows nothing of pins or pool waits.
WITH statements AS (
    SELECT thread_id, starttime_timestamp_us AS started, endtime_timestamp_us AS ended,
           nullif(regexp_extract(query, 'conn_tag:(\w+)', 1), '') AS tag,
           regexp_matches(query, '^(/\*.*?\*/)?\s*(BEGIN|START TRANSACTION)')::INT AS opens,
           regexp_matches(query, '^(/\*.*?\*/)?\s*(COMMIT|ROLLBACK)')::INT AS closes
    FROM read_json(getvariable('log'), format = 'newline_delimited', columns = {
        thread_id: 'BIGINT', hostgroup_id: 'INT', query: 'VARCHAR',
        starttime_timestamp_us: 'BIGINT', endtime_timestamp_us: 'BIGINT'})
    WHERE hostgroup_id >= 0
), depths AS (
    SELECT *, coalesce(sum(opens - closes) OVER (PARTITION BY thread_id ORDER BY started
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS depth
    FROM statements
), numbered AS (
    SELECT *, sum((depth <= 0)::INT) OVER (PARTITION BY thread_id ORDER BY started ROWS UNBOUNDED PRECEDING) AS hold
    FROM depths
), holds AS (
    SELECT coalesce(arg_min(tag, started), 'untagged') AS tag, max(ended) - min(started) AS held
    FROM numbered GROUP BY thread_id, hold
)
SELECT tag, sum(held) / 1e6 AS hold_seconds FROM holds GROUP BY tag ORDER BY hold_seconds DESC
